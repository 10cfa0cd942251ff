"""Import corpora in other formats as records."""

import logging
import re
import shutil
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from io import BufferedReader
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import cast

from lemas_tools.compression import get_inner_suffix
from lemas_tools.errors import UsageError
from lemas_tools.files import is_stream
from lemas_tools.formats.catalog import READERS, Reader, get_format
from lemas_tools.formats.inputs import InputFile, PipedRows, ReadOptions, is_file
from lemas_tools.formats.names import DiskUniqueNames
from lemas_tools.music.encodings import check_encoding
from lemas_tools.music.verses import check_verse
from lemas_tools.records.directory import DirectoryListing
from lemas_tools.records.read import is_audio, list_audio_files
from lemas_tools.records.schema import Record, has_failed
from lemas_tools.text.languages import parse_lang_option

log = logging.getLogger(__name__)

_STDIN = Path("-")
_TABLE_SUFFIXES = ("", ".csv", ".tsv", ".psv", ".tab", ".txt", ".lst", ".list")
_PROBE_ROW_COUNT = 20
_CHUNK_RECORD_COUNT = 256
_AUDIO_FOLDER_ROW = re.compile(r'"file_name"\s*:')
_JSON_LINE = re.compile(rb'\{\s*".*\}\s*\n')


def import_records(
    paths: Sequence[str | Path], format_name: str | None = None, options: ReadOptions | None = None
) -> Iterator[Record]:
    """Lazily yield the records of `paths`, with unique IDs and absolute paths.

    `-` is stdin. Without `format_name`, each input's format is detected. An invalid row gives a failed
    record.
    """
    return _start_import([Path(path) for path in paths], format_name, options or ReadOptions(), [])


def import_chunks(paths: list[Path], format_name: str | None, options: ReadOptions) -> Iterator[list[Record]]:
    """Like `import_records`, in chunks. A chunk ends early if the next record has not arrived on a pipe."""
    pipes: list[PipedRows] = []
    records = _start_import(paths, format_name, options, pipes)

    def iterate_chunks() -> Iterator[list[Record]]:
        chunk = []
        for record in records:
            chunk.append(record)
            if len(chunk) == _CHUNK_RECORD_COUNT or (pipes and not pipes[0].pending_rows):
                yield chunk
                chunk = []
        yield chunk

    return iterate_chunks()


def _start_import(
    paths: list[Path], format_name: str | None, options: ReadOptions, pipes: list[PipedRows]
) -> Iterator[Record]:
    """An input that is read as it arrives is appended to `pipes`."""
    _check_arguments(paths, options)
    is_file.cache_clear()
    reader = get_format(READERS, format_name) if format_name else None
    return _make_ids_unique(_read_inputs(paths, reader, options, pipes))


def _check_arguments(paths: list[Path], options: ReadOptions) -> None:
    for path in filter(None, [*paths, options.audio, options.root]):
        if path != _STDIN and not path.exists():
            raise UsageError(f"{path} does not exist")
    if options.audio and len(paths) > 1:
        raise UsageError("--audio names the recording of one file, but there are several")
    if options.audio and options.audio.is_dir():
        raise UsageError("--audio names one recording; for a directory of recordings, use --root")
    parse_lang_option(options.lang)
    check_encoding(options.encoding)
    check_verse(options.verse)


def _read_inputs(
    paths: list[Path], reader: Reader | None, options: ReadOptions, pipes: list[PipedRows]
) -> Iterator[Record]:
    with ExitStack() as stack:
        sources = [_prepare_input(path, reader, options, stack) for path in paths]
        pipes += [source for source in sources if isinstance(source, PipedRows)]
        inputs = [entry for source in sources for entry in _select_readers(source, reader, options)]
        for group_reader, group in groupby(inputs, itemgetter(0)):
            _check_supported_options(group_reader, options)
            yield from group_reader.load()([source for _, source in group], options)


def _select_readers(
    source: InputFile, reader: Reader | None, options: ReadOptions
) -> list[tuple[Reader, InputFile]]:
    """Return the files to read, each with its reader. A directory gives the files of its format."""
    if not source.path.is_dir():
        return [(reader or _detect_file_format(source, options), source)]
    reader = reader or _detect_directory_format(source.path)
    if reader is READERS["folder"]:
        return [(reader, source)]
    paths = _list_layout_files(source.path, reader) or _list_files_by_suffix(source.path, reader)
    if not paths:
        expected = " or ".join([*reader.file_patterns[:1], *(f"*{suffix}" for suffix in reader.suffixes[:1])])
        raise UsageError(f"{source.name} is a directory with no {expected or 'known layout'}; name a file")
    if options.audio and len(paths) > 1:
        raise UsageError(f"--audio names the recording of one file, but {source.name} has {len(paths)}")
    base_directory = options.root or source.path
    return [
        (
            reader,
            InputFile(path, str(path), (base_directory / path.parent.relative_to(source.path)).resolve()),
        )
        for path in paths
    ]


def _check_supported_options(reader: Reader, options: ReadOptions) -> None:
    if options.audio and "audio" not in reader.supported_options:
        raise UsageError(
            "--audio is for subtitles, labels and songs; other formats name their audio, and take --root"
        )
    for option in ("track", "encoding", "verse"):
        if getattr(options, option) is not None and option not in reader.supported_options:
            names = [
                name for name, other_reader in READERS.items() if option in other_reader.supported_options
            ]
            raise UsageError(f"--{option} is only for the formats {', '.join(names)}")


def _prepare_input(path: Path, reader: Reader | None, options: ReadOptions, stack: ExitStack) -> InputFile:
    if path != _STDIN and not is_stream(path):
        return InputFile(path, str(path), (options.root or path.parent).resolve())
    pipe = cast(BufferedReader, sys.stdin.buffer if path == _STDIN else stack.enter_context(path.open("rb")))
    copy = stack.enter_context(NamedTemporaryFile())  # noqa: SIM115
    fields = Path(copy.name), "stdin" if path == _STDIN else str(path), (options.root or Path()).resolve()
    if _JSON_LINE.match(head := pipe.peek()):
        Path(copy.name).write_bytes(head)
        if (reader or _detect_file_format(InputFile(*fields), options)).is_single_pass:
            return PipedRows(*fields, pipe, deque())
    # Other readers read an input more than once, which a pipe does not allow.
    shutil.copyfileobj(pipe, copy)
    copy.flush()
    return InputFile(*fields)


def _detect_directory_format(directory: Path) -> Reader:
    for reader in READERS.values():
        if (paths := _list_layout_files(directory, reader)) and _is_dataset_file(paths[0], reader):
            return reader
    if not any(list_audio_files(directory)):
        for name in ("parquet", "webdataset", "textgrid", "rttm"):
            if _list_files_by_suffix(directory, READERS[name]):
                return READERS[name]
    return READERS["folder"]


def _is_dataset_file(path: Path, reader: Reader) -> bool:
    """`metadata.csv` and `metadata.jsonl` are common names, so their content decides."""
    from lemas_tools.formats.table import has_transcripts

    source = InputFile(path, str(path), path.parent)
    if reader is READERS["jsonl"]:
        return bool(_AUDIO_FOLDER_ROW.search(source.read_head()))
    return reader is not READERS["table"] or has_transcripts(source)


def _list_layout_files(directory: Path, reader: Reader) -> list[Path]:
    return [path for pattern in reader.file_patterns for path in sorted(directory.glob(pattern))]


def _list_files_by_suffix(directory: Path, reader: Reader) -> list[Path]:
    return list(DirectoryListing(directory, reader.suffixes).list_files())


def _detect_file_format(source: InputFile, options: ReadOptions) -> Reader:
    if is_audio(source.path):
        return READERS["folder"]
    suffix = get_inner_suffix(source.path)
    for reader in READERS.values():
        if suffix in reader.suffixes:
            return reader
    head = source.read_head()
    reader = next(
        reader
        for reader in READERS.values()
        if reader.signature is not None and re.search(reader.signature, head, re.MULTILINE | re.IGNORECASE)
    )
    is_table_name = suffix in _TABLE_SUFFIXES and not head.lstrip().startswith("<")
    if reader is READERS["table"] and not (
        is_table_name or options.columns or _has_valid_row(source, options)
    ):
        hint = "save a spreadsheet as CSV UTF-8, or " * (suffix in (".xls", ".xlsx", ".ods"))
        raise UsageError(
            f"cannot detect the format of {source.name}, which starts {head.strip()[:40]!r}; "
            f"{hint}name one with --from: {', '.join(READERS)}"
        )
    return reader


def _has_valid_row(source: InputFile, options: ReadOptions) -> bool:
    """Almost any text parses as a table, with an error in every row."""
    try:
        records = islice(READERS["table"].load()([source], options), _PROBE_ROW_COUNT)
        return not all(map(has_failed, records))
    except UsageError:
        return False


def _make_ids_unique(records: Iterable[Record]) -> Iterator[Record]:
    ids, renamed_count, missing_count = DiskUniqueNames(key=str), 0, 0
    record = missing_example = None
    for record in records:
        if not has_failed(record):
            if (unique_id := ids.claim(original_id := str(record["id"]))) != original_id:
                record["id"], renamed_count = unique_id, renamed_count + 1
            if "audio" in record and not is_file(record["audio"]):
                missing_count, missing_example = missing_count + 1, missing_example or record["audio"]
        yield record
    if record is None:
        log.warning("the input contains no records")
    if renamed_count:
        log.warning("duplicate ids renamed with -2, -3 and so on: %d", renamed_count)
    if missing_count:
        log.warning(
            "records with missing audio: %d, such as %s; set its directory with --root",
            missing_count,
            missing_example,
        )
