"""The provenance index: for each file that lemas wrote in a directory, its source and its content digest.

The index is one hidden file in that directory, so it moves and is copied with it. It is a binary trie of
fixed-size buckets, stored level by level and addressed by the digest of a file name. A lookup reads one
bucket at each level, and an update writes one slot in place under `flock`. Unlike a database with a
journal, it cannot be corrupted as a whole by a kill or by writers on several nodes.
"""

import fcntl
import hashlib
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec

INDEX_NAME = ".lemas-provenance"

_KEY_BYTES = 16
_SLOT = struct.Struct(f"{_KEY_BYTES}s8s8s16s16s")  # the key, then the fields of `ProvenanceEntry`
_BUCKET_BYTES = 16 * _SLOT.size
_EMPTY_KEY = bytes(_KEY_BYTES)
_SAMPLE_COUNT, _SAMPLE_BYTES = 8, 4096


class ProvenanceEntry(NamedTuple):
    source_location: bytes
    source_content: bytes
    digest: bytes
    previous_digest: bytes
    """Of the version that was replaced. The entry is written first, so a kill can leave that one in place."""

    def has_digest(self, digest: bytes) -> bool:
        return digest in (self.digest, self.previous_digest)


@dataclass(frozen=True)
class OutputOrigin:
    """What an output is made from. Two origins are the same if their `paths` or their `content` agree.

    So an output stays replaceable when its source is revised in place, and when either of them is moved.
    """

    kind: object
    """Must agree in both cases: the command, and the offset into a recording."""
    paths: Sequence[str | Path]
    content: object

    @classmethod
    def from_file(cls, kind: object, path: str) -> "OutputOrigin":
        return cls(kind, [path], sample_file(path))

    def create_entry(
        self, directory: Path, digest: bytes = b"", previous_digest: bytes = b""
    ) -> ProvenanceEntry:
        relative_paths = [_get_relative_path(str(path), directory) for path in self.paths]
        content = _hash_value([self.kind, self.content])
        location = _hash_value([self.kind, relative_paths]) if relative_paths else content
        return ProvenanceEntry(location, content, digest, previous_digest)

    def is_source_of(self, entry: ProvenanceEntry, directory: Path) -> bool:
        expected = self.create_entry(directory)
        return (
            entry.source_location == expected.source_location
            or entry.source_content == expected.source_content
        )


def read_entry(path: Path) -> ProvenanceEntry | None:
    """`path` must be resolved."""
    try:
        with _open_locked_index(path.parent, os.O_RDONLY, fcntl.LOCK_SH) as descriptor:
            return _find_slot(descriptor, _get_key(path))[1]
    except FileNotFoundError:
        return None


def write_entry(path: Path, entry: ProvenanceEntry) -> None:
    key = _get_key(path)
    with _open_locked_index(path.parent, os.O_RDWR | os.O_CREAT, fcntl.LOCK_EX) as descriptor:
        os.pwrite(descriptor, _SLOT.pack(key, *entry), _find_slot(descriptor, key)[0])


def is_modified(path: str | Path) -> bool:
    """True if lemas wrote this file and its content has changed since."""
    target = Path(path).resolve()
    entry = read_entry(target) if os.path.isfile(target) else None  # noqa: PTH113
    return entry is not None and not entry.has_digest(hash_file(target))


def hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


def sample_file(path: str) -> str:
    """Identify a source file by its size and evenly spaced blocks; an unreadable one, by its path."""
    try:
        if not os.path.isfile(path):  # noqa: PTH113
            return path
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            size = os.fstat(file.fileno()).st_size
            step = max(_SAMPLE_BYTES, size // _SAMPLE_COUNT)
            blocks = [os.pread(file.fileno(), _SAMPLE_BYTES, offset) for offset in range(0, size, step)]
    except OSError:
        return path
    return f"{size}:{hashlib.sha256(b''.join(blocks)).hexdigest()}"


@contextmanager
def _open_locked_index(directory: Path, flags: int, operation: int) -> Iterator[int]:
    descriptor = os.open(directory / INDEX_NAME, flags, 0o666)
    try:
        fcntl.flock(descriptor, operation)
        yield descriptor
    finally:
        os.close(descriptor)


def _find_slot(descriptor: int, key: bytes) -> tuple[int, ProvenanceEntry | None]:
    """The offset and entry of the slot that has `key`, or else the offset of the first empty one."""
    key_bits = int.from_bytes(key)
    for level in count():
        start = (2**level - 1 + key_bits % 2**level) * _BUCKET_BYTES
        bucket = os.pread(descriptor, _BUCKET_BYTES, start).ljust(_BUCKET_BYTES, b"\0")
        if key not in bucket and _EMPTY_KEY not in bucket[-_SLOT.size : -_SLOT.size + _KEY_BYTES]:
            continue  # full; slots are filled in order
        for index, (slot_key, *fields) in enumerate(_SLOT.iter_unpack(bucket)):
            if slot_key in (key, _EMPTY_KEY):
                return start + index * _SLOT.size, ProvenanceEntry(*fields) if slot_key == key else None
    raise AssertionError("unreachable: a bucket past the end of the file is empty")


def _get_key(path: Path) -> bytes:
    # Some file systems ignore case.
    return hashlib.blake2b(os.fsencode(path.name.casefold()), digest_size=_KEY_BYTES).digest()


def _hash_value(value: object) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(value, enc_hook=str), digest_size=8).digest()


def _get_relative_path(path: str, directory: Path) -> bytes:
    parent, name = os.path.split(os.path.abspath(path))  # noqa: PTH100
    return os.fsencode(f"{_get_relative_directory(parent, directory)}/{name}")


@lru_cache(maxsize=4096)
def _get_relative_directory(parent: str, directory: Path) -> str:
    return os.path.relpath(os.path.realpath(parent), directory)
