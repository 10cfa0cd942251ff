"""The result of parsing a container, and a file object for a section of one."""

import io
import mmap
import os
from bisect import bisect_right
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple, override


class Section(NamedTuple):
    """Bytes that a decoder can open as one file."""

    parts: tuple[bytes | range, ...] = ()
    """Literal bytes and byte ranges of the file, in order. Empty means the entire file."""

    needs_ffmpeg: bool = False


class ContainerLayout(NamedTuple):
    sections: tuple[Section, ...] = (Section(),)
    """In playback order."""

    missing_ratio: float = 0.0
    """Declared but absent data, divided by the data present. Infinite if the amount is unknown."""


@contextmanager
def map_file(path: str) -> Iterator[mmap.mmap]:
    """Yield a read-only memory map of `path`."""
    with io.FileIO(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


class SectionFile(io.RawIOBase):
    """A seekable, read-only concatenation of `Section.parts`."""

    _descriptor = -1

    def __init__(self, path: str, parts: tuple[bytes | range, ...]) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._parts = parts
        self._offsets = [0, *accumulate(map(len, parts))]
        self._position = 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._offsets[-1])[whence])
        return self._position

    @override
    def readinto(self, buffer: Buffer) -> int:
        target, byte_count = memoryview(buffer).cast("B"), 0
        while byte_count < len(target) and self._position < self._offsets[-1]:
            index = bisect_right(self._offsets, self._position) - 1
            part = self._parts[index][self._position - self._offsets[index] :][: len(target) - byte_count]
            data = os.pread(self._descriptor, len(part), part.start) if isinstance(part, range) else part
            if not data:
                break
            target[byte_count : byte_count + len(data)] = data
            byte_count += len(data)
            self._position += len(data)
        return byte_count

    @override
    def close(self) -> None:
        if not self.closed and self._descriptor >= 0:
            os.close(self._descriptor)
        super().close()
