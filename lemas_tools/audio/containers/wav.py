"""WAV and RF64: compare the declared size of the `data` chunk with the file."""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from lemas_tools.audio.containers.layout import ContainerLayout, Section

type ReadBytes = Callable[[int, int], bytes]
"""Takes an offset and a byte count."""

WAV_SIGNATURE = re.compile(rb"(?s)(RIFF|RF64|BW64)....WAVE")

_UINT32_MAX = 2**32 - 1
# Programs that write to a pipe declare a size near one of these: FFmpeg, SoX, arecord, GStreamer, eSpeak.
_PLACEHOLDER_SIZES = (2**30, 0x7F000000, 2**31, 2**32)
_PLACEHOLDER_TOLERANCE = 2**17
_MAX_CHUNK_COUNT = 1000
_MAX_FORMAT_BYTES = 2**16
_MAX_PADDING_BYTES = 4096
_MIN_HEADER_BYTES = 44
_CHUNK_ID = re.compile(rb"[\w ]{4}")
_TAG = re.compile(rb"ID3[\2-\4]|TAG|APETAGEX")


class _Header(NamedTuple):
    format_chunk: bytes
    riff_end: int
    data_start: int
    data_size: int


def is_placeholder_size(size: int) -> bool:
    """Return whether `size` is a value that streaming writers declare for an unknown length."""
    return size >= 2**62 or any(abs(size - value) <= _PLACEHOLDER_TOLERANCE for value in _PLACEHOLDER_SIZES)


def parse_wav(read: ReadBytes, file_size: int) -> ContainerLayout:
    """Return the layout of a WAV file. Samples past the declared size get a corrected header."""
    sections, start = list[Section](), 0
    while header := _parse_header(read, start, file_size):
        data = range(header.data_start, file_size)
        if header.data_size > len(data) and not is_placeholder_size(header.data_size):
            missing_ratio = (header.data_size - len(data)) / max(1, file_size - _MIN_HEADER_BYTES)
            return ContainerLayout((*sections, _create_section(header, data)), missing_ratio)
        start = max(header.riff_end, header.data_start)
        is_concatenated = start + 12 < file_size and WAV_SIGNATURE.match(read(start, 12))
        is_finalized = header.data_size > 0 and header.riff_end == file_size
        if header.data_size <= len(data) and (
            is_finalized or is_concatenated or _is_end_of_samples(read, data[header.data_size :])
        ):
            if not (sections or is_concatenated):
                break
            data = data[: header.data_size]
        sections.append(_create_section(header, data))
        if not is_concatenated:
            break
    return ContainerLayout(tuple(sections)) if sections else ContainerLayout()


def _parse_header(read: ReadBytes, start: int, file_size: int) -> _Header | None:
    offset, format_chunk = start + 12, b""
    riff_size, large_data_size = int.from_bytes(read(start + 4, 4), "little"), _UINT32_MAX
    for _ in range(_MAX_CHUNK_COUNT):
        if offset + 8 > file_size:
            break
        chunk_id, size = struct.unpack("<4sI", read(offset, 8))
        if chunk_id == b"ds64" and offset + 24 <= file_size:
            riff_size, large_data_size = struct.unpack("<QQ", read(offset + 8, 16))
        elif chunk_id == b"fmt " and size <= _MAX_FORMAT_BYTES:
            format_chunk = read(offset, 8 + size + size % 2)
        elif chunk_id == b"data" and format_chunk:
            data_size = large_data_size if size == _UINT32_MAX else size
            return _Header(format_chunk, start + 8 + riff_size, offset + 8, data_size)
        offset += 8 + size + size % 2
    return None


def _is_end_of_samples(read: ReadBytes, remainder: range) -> bool:
    """True if the bytes after the `data` chunk are padding, a chunk or a tag."""
    if len(remainder) < 8:
        return True
    content = read(remainder.start, _MAX_PADDING_BYTES)
    if len(remainder) <= _MAX_PADDING_BYTES and not content.strip(b"\0"):
        return True
    if b"APETAGEX" in read(max(remainder.start, remainder.stop - 160), 160):  # its header is optional
        return True
    return any(  # not every writer pads a chunk of odd size
        _TAG.match(header)
        or (_CHUNK_ID.match(header) and int.from_bytes(header[4:8], "little") <= len(remainder))
        for header in (content, content[1:])
    )


def _create_section(source: _Header, data: range) -> Section:
    format_chunk, data_size = source.format_chunk, len(data)
    riff_size = 12 + len(format_chunk) + data_size
    if riff_size <= _UINT32_MAX:
        header = struct.pack("<4sI4s", b"RIFF", riff_size, b"WAVE")
    else:
        header = struct.pack("<4sI4s", b"RF64", _UINT32_MAX, b"WAVE")
        header += struct.pack("<4sIQQQI", b"ds64", 28, riff_size + 36, data_size, 0, 0)
    header += format_chunk + struct.pack("<4sI", b"data", min(data_size, _UINT32_MAX))
    return Section((header, data))
