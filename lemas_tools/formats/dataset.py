"""The base class of writers that fill a directory with a data set: clips, and files that list them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from lemas_tools.errors import LemasError, RecordError, UsageError
from lemas_tools.files import open_atomic_file, provenance, to_safe_stem
from lemas_tools.files.overwrite import OutputGuard
from lemas_tools.formats.clips import ClipOptions, ClipWriter
from lemas_tools.formats.names import DiskUniqueNames
from lemas_tools.formats.utterance import Utterance
from lemas_tools.records.schema import Record


@dataclass(frozen=True)
class DatasetOptions:
    directory: Path
    clip_options: ClipOptions
    inputs: Sequence[Path] = ()
    force: bool = False
    shard_size: float | None = None
    """In megabytes."""


class DatasetWriter(ABC):
    """A context manager, which discards the files that `commit` has not completed."""

    file_patterns: tuple[str, ...]
    """Glob patterns of all files but clips. They are checked against the overwrite policy before any work."""

    clip_defaults = ClipOptions()
    requires_wav = False

    def __init__(self, options: DatasetOptions) -> None:
        self.options, self.directory = options, options.directory
        self.clip_options = options.clip_options.with_defaults(self.clip_defaults)
        if self.requires_wav and self.clip_options.suffix != ".wav":
            raise UsageError(f"this layout needs --audio-format wav, not {self.clip_options.audio_format}")
        self._clip_writer = ClipWriter(self.clip_options, options.force, is_dataset=True)
        self._names = DiskUniqueNames()
        self._open_files: dict[str, tuple[BinaryIO, ExitStack]] = {}
        self._guard: OutputGuard | None = None
        self._stale_paths: set[Path] = set()
        self._is_empty = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for _, stack in self._open_files.values():
            stack.__exit__(GeneratorExit, GeneratorExit(), None)  # any exception discards the draft

    @abstractmethod
    def add(self, utterance: Utterance) -> Record:
        """Export one record and return it as written. Raise `RecordError` before writing any of it."""

    def finish(self) -> None:  # noqa: B027
        """Write the files that depend on the whole input."""

    def export(self, utterance: Utterance) -> Record:
        if not self._guard:
            self._check_existing_files(utterance.audio)
        result = self.add(utterance)
        self._is_empty = False
        return result

    def commit(self) -> None:
        """Complete the data set, and delete the files that only an earlier export of it had."""
        if self._is_empty:
            return
        self.finish()
        for name in list(self._open_files):
            self.close_file(name)
        for path in self._stale_paths:
            if provenance.read_entry(path.resolve()):
                path.unlink(missing_ok=True)

    def claim_name(self, record_id: str) -> str:
        """Return a safe file stem that no other record of this export has."""
        return self._names.claim(to_safe_stem(record_id))

    def write_clip(self, record: Record, stem: str) -> Record:
        """Write the record's audio to `stem`, which is relative to the directory and has no suffix."""
        return self._clip_writer.write(record, self.directory / stem)

    def get_file(self, name: str) -> BinaryIO:
        """Return the stream of the file `name`, which is opened on first use."""
        if name not in self._open_files:
            path, stack = self.keep_file(name), ExitStack()
            with self._activate_guard() as guard:
                guard.reserve(path, map(str, self.options.inputs))
            self._open_files[name] = stack.enter_context(open_atomic_file(path)), stack
        return self._open_files[name][0]

    def close_file(self, name: str) -> None:
        """Give the file its final name. `commit` does so for the files that are still open."""
        with self._activate_guard():
            self._open_files.pop(name)[1].close()

    def keep_file(self, name: str) -> Path:
        """Mark an existing file as part of this export, and return its path."""
        self._stale_paths.discard(path := self.directory / name)
        return path

    def _check_existing_files(self, first_audio: str) -> None:
        """The source of a data set is its manifests or, as for a pipe, its first recording."""
        origin = provenance.OutputOrigin(
            ["export", type(self).__name__], self.options.inputs, provenance.sample_file(first_audio)
        )
        self._guard = OutputGuard(origin, force=self.options.force)
        self._stale_paths = {path for pattern in self.file_patterns for path in self.directory.glob(pattern)}
        with self._activate_guard() as guard:
            for path in sorted(self._stale_paths):
                guard.reserve(path, map(str, self.options.inputs))

    @contextmanager
    def _activate_guard(self) -> Iterator[OutputGuard]:
        """A refusal is fatal here, since these files belong to all records."""
        assert self._guard
        try:
            with self._guard.activate():
                yield self._guard
        except RecordError as error:
            raise LemasError(error.message) from None


def require_text(utterance: Utterance) -> str:
    if not utterance.text.strip():
        raise RecordError("no_text", "this format needs `text`; `lemas align` transcribes audio")
    return utterance.text
