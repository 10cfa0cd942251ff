"""Read records from manifests, stdin, audio files and directories, in chunks as they arrive."""

import codecs
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from io import BufferedIOBase, BufferedReader
from itertools import chain
from pathlib import Path
from typing import cast

from lemas_tools.compression import get_inner_suffix, open_decompressed
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import is_stream
from lemas_tools.records.directory import DirectoryListing
from lemas_tools.records.nesting import MAX_NESTING_DEPTH, decode_records
from lemas_tools.records.paths import create_absolute_rewriter, rewrite_all_paths
from lemas_tools.records.schema import Chunks, Record, mark_failed
from lemas_tools.records.state import is_new_failure

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".aif", ".aiff", ".caf", ".sph"}
    | {".mp3", ".ogg", ".oga", ".opus", ".m4a", ".m4b", ".aac", ".wma", ".mka"}
    | {".mp4", ".mkv", ".mov", ".webm", ".avi"}
)
MEDIA_SUFFIXES = AUDIO_SUFFIXES | (
    {".wave", ".bwf", ".rf64", ".w64", ".aifc", ".au", ".snd", ".nist", ".voc", ".wv", ".ape", ".tta"}
    | {".mp2", ".mpga", ".m4r", ".ac3", ".eac3", ".dts", ".amr", ".spx", ".weba", ".3ga", ".dsf"}
    | {".m4v", ".3gp", ".3g2", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".flv", ".f4v", ".wmv"}
    | {".asf", ".ogv", ".mxf"}
)
"""All suffixes read as audio. `AUDIO_SUFFIXES` are the common ones, to try when a suffix is unknown."""
MAX_LINE_BYTES = 256 << 20  # a day of speech with its word times takes about 15 MB

_FOREIGN_SUFFIXES = frozenset(
    {".csv", ".tsv", ".srt", ".vtt", ".textgrid", ".rttm", ".parquet", ".arrow", ".tar"}
)
_BLOCK_BYTES = 1 << 16
_SAMPLE_BYTES = 4 << 20
_MAX_SAMPLED_MANIFESTS = 8
_NOT_A_NUMBER = re.compile(rb"[:,\[]\s*(NaN|-?Infinity)\s*[,}\]]")
_OBJECT_START = re.compile(r"""\{\s*["']\w""")
_JSON_DOCUMENT_START = re.compile(rb'\{$|\[\s*($|[\[\]{"]|-?[\d.]+\s*(,|\]$))')
_MAX_LEADING_FAILURE_COUNT = 100
_ARCHIVE_MAGICS = (b"BZh", b"\xfd7zXZ", b"PK\x03\x04", b"\x1f\x8b")
_STDIN = Path("-")


@dataclass(frozen=True)
class Source:
    """The inputs of a command: `paths`, or else stdin. `root` is the base of relative paths in records."""

    paths: Sequence[Path] = ()
    root: Path | None = None
    _reported_directories: set[Path] = field(default_factory=set, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "paths", list(map(Path, self.paths)))
        object.__setattr__(self, "root", self.root and Path(self.root))
        if self.root and not self.root.is_dir():
            raise UsageError(f"--root {self.root} is not a directory")
        if not self.paths and sys.stdin.isatty():
            raise UsageError("no input: name a manifest, an audio file or a directory, or pipe records in")
        for path in self.paths:
            if path != _STDIN and not path.exists():
                raise UsageError(f"{path} does not exist")
            if get_inner_suffix(path) in _FOREIGN_SUFFIXES:
                raise UsageError(f"{path} is not a JSONL manifest; convert it with `lemas import`")
        object.__setattr__(self, "paths", [shard for path in self.paths for shard in _list_shards(path)])

    def __iter__(self) -> Iterator[list[Record]]:
        for path in self.paths or [_STDIN]:
            if path.is_dir():
                listing = DirectoryListing(path, MEDIA_SUFFIXES)
                yield from ([create_audio_record(file, path)] for file in listing.list_files())
                if path not in self._reported_directories:  # a source may be read twice
                    self._reported_directories.add(path)
                    listing.report_skipped()
            elif is_audio(path):
                yield [create_audio_record(path, path.parent)]
            else:
                yield from self._read_manifest(path)

    @property
    def is_piped(self) -> bool:
        return _is_piped(self.paths)

    def estimate_count(self) -> int | None:
        """Return the approximate record count, or None for a pipe. Large manifests are sampled."""
        return None if self.is_piped else _estimate_record_count(self.paths)

    def _read_manifest(self, path: Path) -> Iterator[list[Record]]:
        is_piped = path == _STDIN or is_stream(path)
        to_absolute_path = create_absolute_rewriter(self.root or (Path() if is_piped else path.parent))
        name = "stdin" if path == _STDIN else str(path)
        with (
            nullcontext(sys.stdin.buffer) if path == _STDIN else path.open("rb") as file,
            open_decompressed(cast(BufferedReader, file), name) as content,
        ):
            for chunk in read_json_lines(content, name):
                records = [record if "id" in record else _add_default_id(record) for record in chunk]
                yield rewrite_all_paths(records, to_absolute_path)


@dataclass(frozen=True)
class DerivedSource:
    """Records that a command builds from `paths` itself, such as scores or a text file."""

    chunks: Chunks
    paths: Sequence[Path]

    def __iter__(self) -> Iterator[list[Record]]:
        return iter(self.chunks)

    @property
    def is_piped(self) -> bool:
        return _is_piped(self.paths)


def _is_piped(paths: Sequence[Path]) -> bool:
    return not paths or any(path == _STDIN or is_stream(path) for path in paths)


def read_records(*paths: str | Path, root: str | Path | None = None) -> Iterator[Record]:
    """Iterate over the records of manifests, audio files and directories, with absolute paths."""
    return chain.from_iterable(Source([Path(path) for path in paths], Path(root) if root else None))


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in MEDIA_SUFFIXES


def list_audio_files(directory: Path) -> Iterator[Path]:
    return DirectoryListing(directory, MEDIA_SUFFIXES).list_files()


def create_audio_record(file: Path, root_directory: Path) -> Record:
    """Return the record of an audio file. Its id is its path below `root_directory`, without the suffix."""
    path = str(file.parent.resolve() / file.name)
    printable_path = path.encode(errors="replace").decode()
    if printable_path != path:
        return mark_failed(
            {"id": printable_path}, "read", RecordError("bad_name", "the file's name is not UTF-8")
        )
    return {"id": file.relative_to(root_directory).with_suffix("").as_posix(), "audio": path}


def read_json_lines(file: BufferedIOBase, name: str) -> Iterator[list[Record]]:
    """Yield chunks of records from JSONL. An invalid line becomes a failed record that quotes it.

    Raises `UsageError` if none of the first lines is an object, since the file then has another format.
    """
    chunks, first_records = _decode_chunks(file, name), []
    for chunk in chunks:
        first_records += chunk
        if len(first_records) >= _MAX_LEADING_FAILURE_COUNT or not all(map(_is_foreign_line, chunk)):
            break
    if first_records and all(map(_is_foreign_line, first_records[:_MAX_LEADING_FAILURE_COUNT])):
        raise UsageError(
            f"{name} is not a manifest of records: it starts {first_records[0]['line'][:40]!r}; "
            "`lemas import` converts other formats"
        )
    yield from chain([first_records] if first_records else [], chunks)


def _decode_chunks(file: BufferedIOBase, name: str) -> Iterator[list[Record]]:
    line_offset = 0
    for lines in _read_lines(file, name):
        try:
            records = decode_records(lines)
        except (ValueError, RecursionError):
            records = list(_parse_each_line(lines, name, line_offset))
        yield records
        line_offset += len(lines)


def _is_foreign_line(record: Record) -> bool:
    """True for a line that is not even a malformed object."""
    return is_new_failure(record) and not _OBJECT_START.match(record["line"])


def _parse_each_line(lines: Iterable[bytes], name: str, line_offset: int) -> Iterator[Record]:
    for line_number, line in enumerate(lines, line_offset + 1):
        # Any line may start with a byte order mark, since manifests get joined with cat.
        line = line.removeprefix(codecs.BOM_UTF8).strip()
        if line_number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, *_ARCHIVE_MAGICS)):
            raise UsageError(f"{name} is UTF-16 or an archive; manifests are UTF-8: plain, gzip or zstd")
        if line_number == 1 and _JSON_DOCUMENT_START.match(line):
            raise UsageError(f"{name} is JSON, not one object a line; `jq -c` or `jq -c '.[]'` converts it")
        if not line:
            continue
        try:
            record = _decode_line(line)
        except RecordError as error:
            invalid_record = {"id": f"{name}:{line_number}", "line": line.decode(errors="backslashreplace")}
            record = mark_failed(invalid_record, "read", error)
        yield record


def _decode_line(line: bytes) -> Record:
    try:
        return decode_records([line])[0]
    except RecursionError:  # from our limit or the decoder's own, which is far higher
        message = f"objects and arrays are nested more than {MAX_NESTING_DEPTH} levels deep"
    except ValueError as error:
        cause = "JSON has no NaN or Infinity; write null" if _NOT_A_NUMBER.search(line) else error
        message = f"not a JSON object in UTF-8: {cause}"
    raise RecordError("bad_json", message)


def _read_lines(file: BufferedIOBase, name: str) -> Iterator[list[bytes]]:
    # `read1` returns what has arrived, so a slow pipe does not wait for a full block.
    # The last, unfinished line is carried over: `readline` would leave the next block only 4 kB.
    partial_line = bytearray()
    while block := file.read1(_BLOCK_BYTES):
        complete_lines, newline, remainder = block.rpartition(b"\n")
        if newline:
            yield _split_lines(b"".join((partial_line, complete_lines)))
            partial_line.clear()
        partial_line += remainder
        if len(partial_line) > MAX_LINE_BYTES:
            raise UsageError(f"{name} has a line longer than {MAX_LINE_BYTES >> 20} MB")
    if partial_line:
        yield _split_lines(bytes(partial_line))


def _split_lines(block: bytes) -> list[bytes]:
    # Searching for one byte is several times faster than `splitlines`.
    return (block + b"\n").splitlines() if b"\r" in block else block.split(b"\n")


def _add_default_id(record: Record) -> Record:
    has_audio = isinstance(record.get("audio"), str)
    return {"id": get_default_id(record["audio"], record.get("offset")), **record} if has_audio else record


def get_default_id(audio: str, offset: float | None) -> str:
    """Return the id for a record that has none: its audio path as written, without the suffix."""
    return os.path.splitext(audio)[0] + (f"@{offset}" if offset else "")  # noqa: PTH122


def _list_shards(path: Path) -> list[Path]:
    """Return the sorted manifests of a directory that has no audio; otherwise `[path]`."""
    if path.is_dir() and not any(list_audio_files(path)):
        visible_files = (file for file in path.iterdir() if not file.name.startswith(".") and file.is_file())
        return sorted(file for file in visible_files if get_inner_suffix(file) == ".jsonl") or [path]
    return [path]


def _estimate_record_count(paths: Sequence[Path]) -> int:
    """Only a sample of many or large manifests is read."""
    count, manifests_by_suffix = 0.0, defaultdict(list)
    for path in paths:
        if path.is_dir():
            count += sum(1 for _ in list_audio_files(path))
        elif is_audio(path):
            count += 1
        else:
            manifests_by_suffix[path.suffix].append(path)
    for manifests in manifests_by_suffix.values():
        sample = manifests[:: 1 + len(manifests) // _MAX_SAMPLED_MANIFESTS]
        count += (
            sum(map(_estimate_line_count, sample))
            * _get_total_size(manifests)
            / max(1, _get_total_size(sample))
        )
    return round(count)


def _estimate_line_count(path: Path) -> float:
    with path.open("rb") as file, open_decompressed(file, str(path)) as content:
        return (
            max(1, content.read(_SAMPLE_BYTES).count(b"\n")) * _get_total_size([path]) / max(1, file.tell())
        )


def _get_total_size(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths)
