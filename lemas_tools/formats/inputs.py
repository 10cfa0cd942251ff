"""The arguments of every reader, and helpers that read rows and locate audio files."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

import msgspec

from lemas_tools.compression import open_decompressed
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.music.encodings import decode_lyrics
from lemas_tools.records.read import AUDIO_SUFFIXES, MEDIA_SUFFIXES, read_json_lines
from lemas_tools.records.schema import Record, has_failed, mark_failed

_HEAD_BYTES = 1 << 16
_MAX_TEXT_BYTES = 64 << 20
_SUFFIXES = sorted(AUDIO_SUFFIXES, key=lambda suffix: (suffix != ".wav", suffix))
_RARE_SUFFIXES = sorted(MEDIA_SUFFIXES - AUDIO_SUFFIXES)

is_file = lru_cache(maxsize=256)(os.path.isfile)
"""A row's audio is located and then counted. Each import clears the cache."""


@dataclass(frozen=True)
class ReadOptions:
    lang: str | None = None
    speaker: str | None = None
    source: str | None = None
    """`lang`, `speaker` and `source` are defaults for records that lack them."""

    speaker_from_folder: bool = False
    root: Path | None = None
    audio: Path | None = None
    """The recording that subtitles, lyrics or a score belong to."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Maps a field to its column: a name or, in a table without a header, a one-based number."""

    track: int | str | None = None
    encoding: str | None = None
    folder: Path = Path("f0")
    """The output directory for F0 contours that are embedded in an input."""

    channel_directory: Path = Path("channels")
    """The output directory for extracted channels, when a Lhotse supervision covers only some."""

    audio_directory: Path = Path("audio")
    """The output directory for audio that is embedded in Parquet or tar shards."""

    force: bool = False
    verse: int | None = None


@dataclass(frozen=True)
class InputFile:
    path: Path
    name: str
    """The display name, for messages."""

    base_directory: Path
    """The directory against which its relative paths are resolved."""

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        with self.path.open("rb") as file, open_decompressed(file, self.name) as content:
            yield content

    def read_head(self) -> str:
        """Return the first 64 KiB as text, for format detection."""
        with self.open() as file:
            content = file.read(_HEAD_BYTES)
        return content.decode(json.detect_encoding(content), errors="replace")

    def read_text(self, encoding: str | None) -> str:
        """Decode a whole song or subtitle file. Without `encoding`, a byte order mark selects UTF-16."""
        with self.open() as file:
            content = file.read(_MAX_TEXT_BYTES + 1)
        if len(content) > _MAX_TEXT_BYTES:
            raise UsageError(
                f"{self.name} is over the limit of {_MAX_TEXT_BYTES >> 20} MB for a song or subtitles"
            )
        try:
            return decode_lyrics([content], encoding or json.detect_encoding(content))[0]
        except RecordError as error:
            raise UsageError(f"{self.name} {error}") from None

    def read_json_rows(self) -> Iterator[tuple[str, Record]]:
        """Yield each JSON object with its location, which is the `id` of a row that fails."""
        rows = self._iterate_rows()
        return ((f"{self.name}, record {number}", row) for number, row in enumerate(rows, 1))

    def _iterate_rows(self) -> Iterator[Record]:
        with self.open() as file:
            yield from chain.from_iterable(read_json_lines(file, self.name))


@dataclass(frozen=True, eq=False)
class PipedRows(InputFile):
    """JSONL that is read once from `pipe`, as it arrives."""

    pipe: BufferedIOBase
    pending_rows: deque[Record]
    """Rows that have arrived and are unread. If it is empty, the next read may block."""

    def _iterate_rows(self) -> Iterator[Record]:
        for chunk in read_json_lines(self.pipe, self.name):
            self.pending_rows.extend(chunk)
            while self.pending_rows:
                yield self.pending_rows.popleft()


def convert_row(location: str, row: Record, convert: Callable[[Record], Record]) -> Record:
    """Return `convert(row)`, or a failed record that contains `row` and has the `id` `location`."""
    if has_failed(row) and isinstance(row["error"], dict):
        return row
    try:
        return convert(row)
    except RecordError as error:
        return create_failed_record(location, row, error)
    except msgspec.ValidationError as error:
        return create_failed_record(location, row, RecordError("bad_field", str(error)))


def create_failed_record(location: str, row: object, error: RecordError) -> Record:
    return mark_failed({"id": location, "row": row}, "import", error)


def find_audio_by_stem(stem: Path) -> Iterator[Path]:
    """Yield the existing files whose path is `stem` plus a common audio suffix, or else a rare one."""
    for suffixes in (_SUFFIXES, _RARE_SUFFIXES):
        paths = (
            f"{stem}{change_case(suffix)}" for change_case in (str.lower, str.upper) for suffix in suffixes
        )
        if first_path := next(existing_paths := filter(is_file, paths), None):
            yield from map(Path, chain([first_path], existing_paths))
            return


def find_recording(source: InputFile, stems: Sequence[str], options: ReadOptions) -> str:
    """Return the audio that a file of labels belongs to. If there is none, the path that was expected."""
    if options.audio:
        return str(options.audio.absolute())
    paths = (path for stem in stems for path in find_audio_by_stem(source.base_directory / stem))
    return str(next(paths, source.base_directory / f"{stems[0]}.wav"))


def locate_file(name: str, directories: Iterable[Path | str]) -> str | None:
    """Return the path of `name` in the first of `directories` that has it. Accepts backslashes and `~`."""
    names = [name]
    if "\\" in name or name.startswith("~"):
        names.append(os.path.expanduser(name.replace("\\", "/")))  # noqa: PTH111
    for directory in directories:
        for path in names:
            if is_file(path := join_path(directory, path)):
                return path
    return None


def join_path(directory: Path | str, path: str) -> str:
    """pathlib would account for a third of the time per row, and `os.path.join` for a tenth."""
    return path if path.startswith("/") else f"{directory}/{path}"
