"""Output paths for the files that a stage generates, and the stage that applies the overwrite policy."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import blake2b
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING, Any

import msgspec

from lemas_tools.audio.write import SEPARATED_COMMENT, SYNTHETIC_COMMENT, get_writable_suffix, read_comment
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import is_stream, to_safe_stem
from lemas_tools.files.overwrite import FilePredicate, OutputGuard
from lemas_tools.files.provenance import OutputOrigin
from lemas_tools.records.arrays import AudioArray, replace_paths_with_arrays
from lemas_tools.records.origin import get_origin
from lemas_tools.records.paths import PATH_FIELDS, list_paths
from lemas_tools.records.schema import Chunks, Record, has_failed
from lemas_tools.records.state import DEFAULT_STATE, RecordState, get_state, with_state
from lemas_tools.runner.disk_set import DiskSet
from lemas_tools.runner.stage import Outcome, Stage, StageProxy
from lemas_tools.runner.subdirectories import get_output_directory, mark_nested_records

if TYPE_CHECKING:
    from lemas_tools.runner.pool import WorkerPool


# These belong to the record that the current thread is processing.
_state = ContextVar("state", default=DEFAULT_STATE)
_guard: ContextVar[OutputGuard] = ContextVar("guard")
_temporary_directory: ContextVar[Path] = ContextVar("temporary_directory")


def has_lemas_comment(path: Path) -> bool:
    return read_comment(path) in (SYNTHETIC_COMMENT, SEPARATED_COMMENT)


def _is_synthetic(path: Path) -> bool:
    return read_comment(path) == SYNTHETIC_COMMENT


@dataclass(frozen=True)
class Destination:
    """A `directory` with files named by id, or one `file` for a single result. With neither, no output."""

    directory: Path | None = None
    file: Path | None = None
    audio_suffix: str = ".wav"
    force: bool = False
    returns_arrays: bool = False
    """A record's files go in a temporary directory, and its results get their content as arrays."""

    @classmethod
    def from_options(
        cls,
        directory: str | Path | None,
        file: str | Path | None = None,
        audio_format: str = "wav",
        force: bool = False,
    ) -> "Destination":
        if file is not None:
            if directory is not None:
                raise UsageError("give -d DIR or -o with an audio file, not both")
            if is_stream(Path(file)):
                raise UsageError(f"{file} is a pipe or a device; expected a regular file")
            return cls(None, Path(file).absolute(), get_writable_suffix(file), force)
        if directory is None:
            raise UsageError("say where the files go: -d DIR, or -o FILE.wav for a single result")
        if Path(directory).exists() and not Path(directory).is_dir():
            raise UsageError(f"-d {directory} is not a directory")
        return cls(Path(directory).resolve(), None, get_writable_suffix(f"name.{audio_format}"), force)

    def get_path(self, record: Record, suffix: str) -> Path:
        """Return the path without reserving it. To write, use an `allocate_` method or `write_all`."""
        if self.file:
            return self.file if suffix == self.audio_suffix else self.file.with_name(self.file.stem + suffix)
        if self.returns_arrays:
            return _temporary_directory.get() / f"result{suffix}"
        assert self.directory
        state = _state.get()
        stem = to_safe_stem(record.get("id")) + state.stem_suffix
        return get_output_directory(self.directory, stem, state.is_nested) / (stem + suffix)

    def allocate_audio_path(
        self, record: Record, part: str = "", is_replaceable: FilePredicate = _is_synthetic
    ) -> Path:
        """Reserve and return an audio path. `part`, such as `.vocals`, distinguishes a record's files."""
        return self.allocate_path(record, part + self.audio_suffix, is_replaceable)

    def allocate_path(
        self,
        record: Record,
        suffix: str,
        is_replaceable: FilePredicate | None = None,
        *,
        may_be_identical: FilePredicate | None = None,
    ) -> Path:
        """Reserve and return a path for `make`, or raise `would_overwrite`. See `OutputGuard.reserve`."""
        path, inputs = self.get_path(record, suffix), _list_inputs(record)
        if path == self.file:
            _guard.get().check_named_audio(path, inputs, has_lemas_comment)
        else:
            _guard.get().reserve(path, inputs, is_replaceable, may_be_identical=may_be_identical)
        return path

    def write_all(self, record: Record, contents: dict[Path, bytes]) -> None:
        _guard.get().write_all(contents, _list_inputs(record))


class WritingStage(Stage):
    """A stage that writes files. Subclasses implement `make`."""

    files_per_record = 2
    """An estimate, which sets the record count above which files go in subdirectories."""

    resumes_in_worker = False

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self._first_uses, self._first_uses_lock = DiskSet(), Lock()

    @classmethod
    def create_distributed(
        cls, start_workers: Callable[..., "WorkerPool"], /, *arguments: Any, **options: Any
    ) -> Stage:
        return _WritingStageProxy(cls, start_workers(*arguments, **options))

    @abstractmethod
    def make(self, record: Record) -> Outcome:
        """Like `apply`, for a record whose file names are unique in the run."""

    def get_origin(self, record: Record, input_paths: Sequence[Path]) -> OutputOrigin:
        """Return the source of the record's files. `input_paths` are the run's input files, if known."""
        return get_origin(self.name, record, input_paths)

    @classmethod
    def register_outputs(cls, manifest: Path, destination: Destination) -> None:
        """Add to the provenance index the files that an earlier run's `manifest` shows that it wrote."""

    def prepare_output(self, manifest: Path) -> None:
        self.register_outputs(manifest, self.destination)

    def apply(self, record: Record) -> Outcome:
        state = get_state(record)
        if state.is_duplicate:
            if self.destination.file:
                raise RecordError("several_results", "-o takes a single result; use -d DIR for more")
            raise RecordError("duplicate_id", "an earlier record has this id, and thus the same file names")
        if file := self.destination.file:
            origin = OutputOrigin(self.name, (), file.stem)  # its companions are replaced whenever it is
        else:
            origin = self.get_origin(record, state.input_paths)
        _state.set(state)
        _guard.set(guard := OutputGuard(origin, force=self.destination.force))
        with guard.activate(), self._open_temporary_directory() as directory:
            outcome = self.make(dict(record))  # results must not pass the state on to the next stage
            return [replace_paths_with_arrays(result, record, directory) for result in outcome]

    @contextmanager
    def _open_temporary_directory(self) -> Iterator[Path | None]:
        if not self.destination.returns_arrays:
            yield None
            return
        with TemporaryDirectory(prefix="lemas-") as name:
            _temporary_directory.set(directory := Path(name).resolve())
            yield directory

    def admit(self, chunks: Chunks) -> Chunks:
        # Names are claimed here, before sharding, so that the later duplicate fails in any shard.
        input_paths = () if getattr(chunks, "is_piped", True) else getattr(chunks, "paths", ())
        claims = _NameClaims(self.destination, [path.absolute() for path in input_paths], self._get_suffix)
        if self.destination.directory:
            chunks = mark_nested_records(chunks, self.destination.directory, self.files_per_record)
        return (list(map(claims.admit, chunk)) for chunk in chunks)

    def resume(self, record: Record, outcome: Outcome) -> bool:
        paths = (result.get(name) for result in outcome if not has_failed(result) for name in PATH_FIELDS)
        return all(Path(path).exists() for path in paths if isinstance(path, str) and path)

    def _get_suffix(self, stem: str, record: Record) -> str:
        """Separate calls may reuse an id. Another record then gets other files, so no result is lost."""
        digest = _hash_record(record)
        with self._first_uses_lock:
            if self._first_uses.add(stem):
                self._first_uses.add(f"{stem}/{digest}")
                return ""
            return "" if f"{stem}/{digest}" in self._first_uses else f"-{digest}"


class _NameClaims:
    """The file names of one run, or of one call from Python."""

    def __init__(
        self, destination: Destination, input_paths: list[Path], get_suffix: Callable[[str, Record], str]
    ) -> None:
        self._destination, self._get_suffix = destination, get_suffix
        # Each record carries them to its worker, and a shell pattern can expand to thousands.
        self._input_paths = input_paths if len(input_paths) <= 16 else []
        self._names = DiskSet()
        self._repeats: Counter[str] = Counter()

    def admit(self, record: Record) -> Record:
        if has_failed(record):
            return record
        is_nested = get_state(record).is_nested
        if record.get("id") in (None, ""):
            record_id = self._create_id(record)
            record = {"id": record_id, **record} | {"id": record_id}
        if not (self._destination.directory or self._destination.file):
            return record
        # Some file systems ignore case.
        stem = "" if self._destination.file else to_safe_stem(record["id"]).casefold()
        if not self._names.add(stem):
            return with_state(record, RecordState(is_duplicate=True))
        stem_suffix = stem and self._get_suffix(stem, record)
        return with_state(record, RecordState(False, is_nested, False, stem_suffix, self._input_paths))

    def _create_id(self, record: Record) -> str:
        """Derive an id from the content, so that records of another manifest get other file names."""
        digest = _hash_record(record)
        if self._names.add(f"/{digest}"):  # no file's name has a slash
            return digest
        self._repeats[digest] += 1
        return f"{digest}-{self._repeats[digest] + 1}"


class _WritingStageProxy(StageProxy, WritingStage):
    """Claims, in the main process, the names of the files that the workers write."""

    def __init__(self, stage_class: type[WritingStage], pool: "WorkerPool") -> None:
        StageProxy.__init__(self, stage_class, pool)
        destination, self.files_per_record = pool.submit(
            attrgetter("destination", "files_per_record")
        ).result()
        WritingStage.__init__(self, destination)

    def make(self, record: Record) -> Outcome:
        return self.apply(record)

    def prepare_output(self, manifest: Path) -> None:
        assert issubclass(self._stage_class, WritingStage)
        self._stage_class.register_outputs(manifest, self.destination)

    def resume(self, record: Record, outcome: Outcome) -> bool:
        resume = StageProxy.resume if self._stage_class.resumes_in_worker else WritingStage.resume
        return resume(self, record, outcome)


def _list_inputs(record: Record) -> list[str]:
    return [*list_paths(record), *map(str, _state.get().input_paths)]


def _hash_record(record: Record) -> str:
    record = {name: str(value) if type(value) is AudioArray else value for name, value in record.items()}
    return blake2b(msgspec.json.encode(record, enc_hook=repr), digest_size=6).hexdigest()
