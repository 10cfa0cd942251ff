"""`lemas export`: convert records to lines in one stream, a document per recording, clips or a data set."""

import logging
import pickle
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

from lemas_tools.compression import get_inner_suffix
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import STDOUT, is_file_output, is_stream, open_output, refuse_overwrite, to_safe_stem
from lemas_tools.files.overwrite import OutputGuard
from lemas_tools.formats.catalog import WRITERS, Writer, get_format
from lemas_tools.formats.names import DiskUniqueNames
from lemas_tools.formats.utterance import RecordingNames, Utterance
from lemas_tools.records.origin import get_origin
from lemas_tools.records.paths import convert_path_objects, list_paths
from lemas_tools.records.read import is_audio
from lemas_tools.records.schema import Chunks, Record, get_number_field, has_failed, mark_failed
from lemas_tools.records.state import get_state, with_state
from lemas_tools.records.write import InputGuard, check_output_suffix, get_manifest_directory
from lemas_tools.runner.run import refuse_empty_result
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.runner.subdirectories import MAX_FLAT_FILE_COUNT, get_output_directory, mark_nested_records

if TYPE_CHECKING:
    from lemas_tools.formats.clips import ClipWriter
    from lemas_tools.formats.dataset import DatasetWriter

log = logging.getLogger(__name__)

_DocumentRenderer = Callable[[Iterable[Utterance], Path], bytes]
"""Takes the utterances of one recording, and the directory of the output."""

MIN_MATCH = 0.1
"""Below this `match` the text is not the audio's transcript, so word times are meaningless."""
_DOUBTFUL_MATCH = 0.5  # the default limit of `filter`
_CLIP_FIELDS = ("audio", "mixture", "accompaniment", "vocals")
_AMBIGUOUS_SUFFIXES = (".json", ".txt")


class Export(Stage):
    """Exports each record and outputs it. An input record with an `error` is only counted."""

    name = "export"
    takes_failed_records = True
    skipped_count = exported_count = doubtful_count = 0
    min_match = 0.0

    def __init__(self, writer: Writer, passes_errors: bool) -> None:
        self.writer = writer
        self._passes_errors = passes_errors
        self._validate_record = writer.load_record_parser()

    def apply(self, record: Record) -> Outcome:
        if not has_failed(record):
            is_doubtful = self._check_match(record)
            result = self.export(record)
            self.exported_count += 1
            self.doubtful_count += is_doubtful
            return [result]
        self.skipped_count += 1
        return [record] if self._passes_errors else []

    @abstractmethod
    def export(self, record: Record) -> Record: ...

    def _check_match(self, record: Record) -> bool:
        """Return whether `match` is doubtful. A record without text, such as an interlude, passes."""
        match = get_number_field(record, "match")
        if match is None or not (record.get("text") or record.get("words")):
            return False
        if match < self.min_match:
            raise RecordError(
                "low_match",
                f"`match` is {match:g}, below --min-match {self.min_match:g}, so the audio may not say this "
                "text; correct the text and align again, or pass --min-match 0",
            )
        return match < _DOUBTFUL_MATCH

    def to_utterance(self, record: Record) -> Utterance:
        utterance = self._validate_record(record)
        is_hummed = record.get("notes") and not utterance.text
        if self.writer.needs_words and not utterance.words and not is_hummed:
            raise RecordError("no_words", "this format needs word times; run `lemas align` first")
        return utterance


class _LineExport(Export):
    def __init__(self, writer: Writer, file: IO[bytes], base_directory: Path | None) -> None:
        super().__init__(writer, passes_errors=False)
        self._file = file
        self._format_lines = writer.load()(base_directory)

    def export(self, record: Record) -> Record:
        self._file.write(self._format_lines(self.to_utterance(record)))
        return record

    def after_chunk(self) -> None:
        self._file.flush()

    def held_back(self) -> Iterable[Record]:
        self._file.writelines(getattr(self._format_lines, "finish", tuple)())
        return ()


class _SingleDocumentExport(Export):
    def __init__(
        self, writer: Writer, file: IO[bytes], directory: Path, render_document: _DocumentRenderer
    ) -> None:
        super().__init__(writer, passes_errors=False)
        self._directory = directory
        self._render_document = render_document
        self._file = file
        self._utterances: list[Utterance] = []

    def export(self, record: Record) -> Record:
        utterance = self.to_utterance(record)
        if self._utterances and self._utterances[0].audio != utterance.audio:
            raise UsageError("a file in this format covers one recording, but there are several; use -d DIR")
        self._utterances.append(utterance)
        return record

    def held_back(self) -> Iterable[Record]:
        self._file.write(self._render_document(self._utterances, self._directory))
        return ()


class _DocumentExport(Export):
    """Writes a file per recording. Segments come in any order, so they are spooled until the input ends."""

    def __init__(
        self,
        writer: Writer,
        output_directory: Path,
        inputs: list[Path],
        spool: IO[bytes],
        render_document: _DocumentRenderer,
        force: bool,
    ) -> None:
        super().__init__(writer, passes_errors=True)
        self._render_document = render_document
        self._output_directory, self._force = output_directory, force
        self._inputs = inputs if len(inputs) == 1 else []  # with several, the source is unknown
        self._names = RecordingNames(to_safe_stem)
        self._spool = spool
        self._spool_offsets: dict[str, list[int]] = {}
        for path in map(Path.resolve, inputs):
            if path.parent == output_directory and path.suffix.lower() == str(writer.suffix).lower():
                self._names.claim(path.stem)

    def admit(self, chunks: Chunks) -> Chunks:
        return mark_nested_records(chunks, self._output_directory, 1)

    def export(self, record: Record) -> Record:
        utterance = self.to_utterance(record)
        name = self._names.get_name(utterance)
        if utterance.is_whole_file():
            self._write(name, [utterance], get_state(record).is_nested)
        else:
            self._spool_offsets.setdefault(name, []).append(self._spool.tell())
            pickle.dump(utterance, self._spool)
        return record

    def held_back(self) -> Iterable[Record]:
        """Write the spooled documents. Yield a failed record for each file that may not be overwritten."""
        is_nested = len(self._spool_offsets) > MAX_FLAT_FILE_COUNT
        for name, offsets in self._spool_offsets.items():
            try:
                self._write(name, list(map(self._load_spooled, offsets)), is_nested)
            except RecordError as error:
                yield mark_failed({"id": name}, self.name, error)

    def _load_spooled(self, offset: int) -> Utterance:
        self._spool.seek(offset)
        return pickle.load(self._spool)

    def _write(self, name: str, utterances: list[Utterance], is_nested: bool) -> None:
        path = get_output_directory(self._output_directory, name, is_nested) / f"{name}{self.writer.suffix}"
        # A document covers a whole recording, whichever of its segments comes first.
        origin = get_origin(self.name, utterances[0].record | {"offset": 0}, self._inputs)
        inputs = {path for utterance in utterances for path in list_paths(utterance.record)}
        content = self._render_document(utterances, path.parent)
        OutputGuard(origin, force=self._force).write_all({path: content}, inputs)


class _ClipExport(Export):
    def __init__(self, writer: Writer, output_directory: Path, clip_writer: "ClipWriter") -> None:
        super().__init__(writer, passes_errors=True)
        self._output_directory, self._clip_writer = output_directory, clip_writer
        self._names = DiskUniqueNames()

    def admit(self, chunks: Chunks) -> Chunks:
        # Names are claimed before sharding and resuming, so that they do not depend on either.
        chunks = mark_nested_records(chunks, self._output_directory, 1)
        return (list(map(self._claim_name, chunk)) for chunk in chunks)

    def _claim_name(self, record: Record) -> Record:
        if has_failed(record):
            return record
        stem = to_safe_stem(record.get("id"))
        suffix = self._names.claim(stem).removeprefix(stem)
        return with_state(record, get_state(record)._replace(stem_suffix=suffix))

    def export(self, record: Record) -> Record:
        state = get_state(record)
        stem = to_safe_stem(record.get("id")) + state.stem_suffix
        clip_directory = get_output_directory(self._output_directory, stem, state.is_nested)
        return self._clip_writer.write(
            self._clip_writer.options.update_quality(record), clip_directory / stem
        )

    def get_resume_key(self) -> dict[str, Any]:
        options = vars(self._clip_writer.options)
        return {"directory": str(self._output_directory), "min_match": self.min_match, **options}

    def resume(self, record: Record, outcome: Outcome) -> bool:
        clips = (result.get(name) for result in outcome if not has_failed(result) for name in _CLIP_FIELDS)
        return all(Path(clip).is_file() for clip in clips if clip)


class _DatasetExport(Export):
    def __init__(self, writer: Writer, dataset: "DatasetWriter") -> None:
        super().__init__(writer, passes_errors=True)
        self._dataset = dataset

    def export(self, record: Record) -> Record:
        return self._dataset.export(self.to_utterance(self._dataset.clip_options.update_quality(record)))

    def held_back(self) -> Iterable[Record]:
        self._dataset.commit()
        return ()


def choose_writer(format_name: str | None, output: Path | None) -> Writer:
    """Return the writer for `format_name`, or else for the suffix of `output`."""
    if format_name:
        return get_format(WRITERS, format_name)
    suffix = get_inner_suffix(output) if output else ""
    suffix = ".mid" if suffix == ".midi" else suffix
    for writer in WRITERS.values():
        if writer.suffix and suffix == writer.suffix.lower() and suffix not in _AMBIGUOUS_SUFFIXES:
            return writer
    raise UsageError(f"name a format with --to: {', '.join(WRITERS)}")


@contextmanager
def open_export(
    writer: Writer,
    output: Path | None = None,
    folder: Path | None = None,
    *,
    audio_format: str | None = None,
    sample_rate: int | None = None,
    mono: bool = False,
    loudness: float | None = None,
    shard_size: float | None = None,
    tempo: float | None = None,
    min_match: float | None = None,
    force: bool = False,
    inputs: Iterable[Path] = (),
) -> Iterator[Export]:
    """Yield a stage that writes files in `folder`, or else one stream to `output` or stdout."""
    inputs, writer = list(inputs), (folder and writer.directory_writer) or writer
    writes_audio = writer.kind in ("clips", "dataset")
    _check_output_paths(writer, output, folder, inputs)
    _check_supported_options(writer, tempo=tempo, shard_size=shard_size)
    if not writes_audio and (sample_rate is not None or mono or loudness is not None):
        raise UsageError("--sample-rate, --mono and --loudness are only for formats that write audio to -d")
    if shard_size is not None and not shard_size > 0:
        raise UsageError(f"--shard-size takes megabytes above 0, not {shard_size:g}")
    render_document = _create_document_renderer(writer, tempo)
    with ExitStack() as stack:
        stage: Export
        if folder and writes_audio:
            from lemas_tools.formats.clips import ClipOptions
            from lemas_tools.formats.dataset import DatasetOptions

            clip_options = ClipOptions(audio_format, sample_rate, mono, loudness)
            manifests = [path for path in inputs if path != STDOUT and not is_stream(path)]
            if writer.kind == "clips":
                stage = _ClipExport(writer, folder.resolve(), writer.load()(clip_options, force))
            else:
                options = DatasetOptions(folder.resolve(), clip_options, manifests, force, shard_size)
                stage = _DatasetExport(writer, stack.enter_context(writer.load()(options)))
        elif folder:
            spool = stack.enter_context(TemporaryFile())
            stage = _DocumentExport(writer, folder.resolve(), inputs, spool, render_document, force)
        else:
            file: IO[bytes] = stack.enter_context(open_output(output))
            directory = get_manifest_directory(output)
            if writer.kind == "lines":
                stage = _LineExport(writer, file, directory)
            else:
                stage = _SingleDocumentExport(writer, file, (directory or Path()).resolve(), render_document)
        stage.min_match = (MIN_MATCH if writer.is_timed_text else 0.0) if min_match is None else min_match
        yield stage
        if output and is_file_output(output) and not (folder or force or stage.exported_count):
            refuse_empty_result([output], "no record was exported")
    if stage.doubtful_count:
        log.warning(
            "records exported with `match` below %g, whose text may be wrong: %d; `lemas filter` drops them",
            _DOUBTFUL_MATCH,
            stage.doubtful_count,
        )
    if stage.skipped_count:
        log.warning("records not exported because they carry an `error`: %d", stage.skipped_count)


def export_records(
    records: Iterable[Record],
    format_name: str | None = None,
    output: str | Path | None = None,
    folder: str | Path | None = None,
    audio_format: str | None = None,
    tempo: float | None = None,
    **options: Any,
) -> list[Record]:
    """Return `records` as written, the failed ones with their `error`. `options` are `open_export`'s."""
    output_path, directory = (Path(path) if path else None for path in (output, folder))
    writer = choose_writer(format_name, output_path)
    with open_export(
        writer, output_path, directory, audio_format=audio_format, tempo=tempo, **options
    ) as stage:
        guard = InputGuard([output_path] if output_path else [])
        chunks = stage.admit([guard.check(list(map(convert_path_objects, records)))])
        outcomes = chain.from_iterable(stage.iterate_outcomes(chunks))
        return [*chain.from_iterable(outcomes), *stage.held_back()]


def _check_output_paths(
    writer: Writer, output: Path | None, directory: Path | None, inputs: list[Path]
) -> None:
    refuse_overwrite([output], inputs)
    if output and is_audio(output):
        raise UsageError(f"-o names a text file, not {output}; for audio use --to clips -d DIR")
    if directory and writer.kind == "lines":
        raise UsageError("this format is one stream: use -o FILE or stdout, not -d")
    if directory and directory.exists() and not directory.is_dir():
        raise UsageError(f"-d {directory} is not a directory")
    if not directory and writer.kind in ("clips", "dataset"):
        raise UsageError(
            f"{'clips' if writer.kind == 'clips' else 'data sets'} need an output directory: add -d DIR"
        )
    if not directory:
        suffixes = [writer.suffix.lower()] if writer.suffix else []
        check_output_suffix(output, "another format", suffixes + [".midi", ".kar"] * (".mid" in suffixes))


def _check_supported_options(writer: Writer, **options: object) -> None:
    for option, value in options.items():
        if value is not None and option not in writer.supported_options:
            names = [name for name, other in WRITERS.items() if option in other.supported_options]
            raise UsageError(f"--{option.replace('_', '-')} is only for the formats {', '.join(names)}")


def _create_document_renderer(writer: Writer, tempo: float | None) -> _DocumentRenderer:
    options: dict[str, object] = {}
    if tempo is not None:
        from lemas_tools.music.midi_write import check_tempo

        options["tempo"] = check_tempo(tempo)

    def render_document(utterances: Iterable[Utterance], directory: Path) -> bytes:
        keywords = options | ({"directory": directory} if "directory" in writer.supported_options else {})
        return writer.load()(sorted(utterances, key=lambda utterance: utterance.offset), **keywords)

    return render_document
