"""Features on disk, keyed by a digest of their record.

Each writer appends to a shard of its own, so processes and runs share a cache without locks. A shard's
`.data` holds each record's arrays and then their description, which its `.index` points to.
"""

import mmap
import os
import time
import uuid
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lemas_tools.training.objective import Features

_ENTRY = np.dtype([("key", "S16"), ("start", "<i8"), ("size", "<i8")])
_ALIGNMENT = 64
_COMMIT_INTERVAL_SECONDS = 2
_MAX_OPEN_SHARDS = 256


class Origin(msgspec.Struct, array_like=True):
    id: str
    speaker: str
    audio: str
    """Equal for examples of one file. A digest, so that a run directory holds no absolute path."""
    offset: float


class StoredExample(msgspec.Struct, array_like=True):
    origin: Origin
    frame_count: int
    symbols: list[str]
    lang: str
    metadata: dict[str, Any]
    arrays: dict[str, tuple[str, tuple[int, ...], int]]
    """Each array's dtype, shape and byte offset in the shard."""
    checksum: int


class CacheWriter:
    def __init__(self, directory: Path) -> None:
        self._data = directory / f"{uuid.uuid4().hex}.data"
        self._size, self._commit_time = 0, time.monotonic()
        self._entries: list[tuple[bytes, int, int]] = []
        self._lock = Lock()

    def add(self, key: bytes, origin: Origin, examples: Sequence[Features]) -> None:
        with self._lock:
            blob, stored = bytearray(), []
            for example in examples:
                arrays, checksum = {}, 0
                for name, array in example.arrays.items():
                    blob += bytes(-(self._size + len(blob)) % _ALIGNMENT)
                    arrays[name] = (array.dtype.str, array.shape, self._size + len(blob))
                    blob += (content := array.tobytes())
                    checksum = zlib.crc32(content, checksum)
                text = list(example.symbols), example.lang, dict(example.metadata)
                stored.append(StoredExample(origin, int(example.frame_count), *text, arrays, checksum))
            description = msgspec.msgpack.encode(stored)
            with self._data.open("ab") as file:
                file.write(blob + description)
            self._entries.append((key, self._size + len(blob), len(description)))
            self._size += len(blob) + len(description)
        if time.monotonic() - self._commit_time > _COMMIT_INTERVAL_SECONDS:
            self.commit()

    def commit(self) -> None:
        """Sync the data before the index, so that the index is valid after a power failure."""
        with self._lock:
            if self._entries:
                with self._data.open("ab") as data, self._data.with_suffix(".index").open("ab") as index:
                    os.fsync(data)
                    index.write(np.array(self._entries, _ENTRY).tobytes())
            self._entries, self._commit_time = [], time.monotonic()


class Cache:
    """A snapshot of the entries that were committed when it was opened."""

    def __init__(self, directory: Path) -> None:
        self._shards = sorted(directory.glob("*.data"))
        indexes = [_read_index(shard) for shard in self._shards]
        entries = np.concatenate([np.empty(0, _ENTRY), *indexes])
        order = np.argsort(entries["key"], kind="stable")
        self._keys, self._starts, self._sizes = (entries[name][order] for name in ("key", "start", "size"))
        self._shard_indices = np.repeat(np.arange(len(indexes), dtype=np.int32), [*map(len, indexes)])[order]
        self._get_mapping = lru_cache(_MAX_OPEN_SHARDS)(self._map_shard)

    def find(self, key: bytes) -> int | None:
        entry = int(self._keys.searchsorted(key))
        return entry if self._keys[entry : entry + 1].tobytes() == key else None

    def read_examples(self, entry: int) -> list[StoredExample]:
        return msgspec.msgpack.decode(self._read_description(entry), type=list[StoredExample])

    def read_example(self, entry: int, part: int) -> tuple[StoredExample, dict[str, NDArray[Any]]]:
        parts = msgspec.msgpack.decode(self._read_description(entry), type=list[msgspec.Raw])
        stored, data = (
            msgspec.msgpack.decode(parts[part], type=StoredExample),
            self._get_mapping(self._shard_indices[entry]),
        )
        layouts = stored.arrays.items()
        return stored, {
            name: np.ndarray(shape, dtype, data, start) for name, (dtype, shape, start) in layouts
        }

    def _read_description(self, entry: int) -> bytes:
        start = self._starts[entry]
        return self._get_mapping(self._shard_indices[entry])[start : start + self._sizes[entry]]

    def _map_shard(self, shard: int) -> mmap.mmap:
        with self._shards[shard].open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _read_index(shard: Path) -> NDArray[Any]:
    """Return the shard's entries, without any that a kill or an incomplete copy truncated."""
    file = shard.with_suffix(".index")
    content = file.read_bytes() if file.exists() else b""
    entries = np.frombuffer(content, _ENTRY, len(content) // _ENTRY.itemsize)
    return entries[entries["start"] + entries["size"] <= shard.stat().st_size]
