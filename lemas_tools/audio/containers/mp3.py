"""MP3: find the frames among tags and concatenated files, and compare their count with the header's."""

import mmap
import re
import struct
from functools import cache
from itertools import groupby
from typing import NamedTuple

from lemas_tools.audio.containers.layout import ContainerLayout, Section, map_file

_MPEG1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_MPEG1_SAMPLE_RATES = (44100, 48000, 32000, 0)
_FRAME_OR_TAG = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|ID3[\2-\4]\0")
_NON_ZERO = re.compile(rb"[^\0]")
_ID3V1_BYTES = 128
_APE_FOOTER = struct.Struct("<8s4xI4xI8x")
_MAX_FRAME_BYTES = 1441
_SYNC_FRAME_COUNT = 4  # consecutive frame headers that rule out a chance match


class _Frame(NamedTuple):
    size: int
    sample_rate: int
    xing_offset: int


class _Totals(NamedTuple):
    """From a Xing, Info or VBRI header. 0 where it gives no value."""

    frame_count: int = 0
    byte_count: int = 0


def parse_mp3(path: str) -> ContainerLayout:
    """Return the layout of an MP3 file.

    Only tags are removed, so the encoder delay and padding at each join remain, as they do in a player.
    """
    with map_file(path) as content:
        start = _skip_id3_tags(content, 0)
        start = match.start() if (match := _NON_ZERO.search(content, start)) else start
        if not _is_synchronized(content, start):  # raw AAC, for example, has the same signatures and tags
            stop = _find_trailing_tags(content)
            return ContainerLayout((Section((range(stop),)),)) if stop < len(content) else ContainerLayout()
        stop = start + _read_totals(content, start).byte_count
        is_at_end = stop == len(content) or (stop + _ID3V1_BYTES == len(content) and _has_id3v1(content))
        # An interrupted download can have its full size, with zeros at the end.
        if is_at_end and _NON_ZERO.search(content, max(start, stop - _MAX_FRAME_BYTES), stop):
            return ContainerLayout((Section(needs_ffmpeg=True),))
        return _scan_frames(content, start)


def _has_id3v1(content: mmap.mmap) -> bool:
    return len(content) > _ID3V1_BYTES and content[-_ID3V1_BYTES:].startswith(b"TAG")


def _find_trailing_tags(content: mmap.mmap) -> int:
    """Return the offset of the trailing APE and ID3v1 tags, or the file size."""
    stop = len(content) - _ID3V1_BYTES * _has_id3v1(content)
    if stop > _APE_FOOTER.size:
        signature, size, flags = _APE_FOOTER.unpack_from(content, stop - _APE_FOOTER.size)
        if signature == b"APETAGEX":
            return max(0, stop - size - _APE_FOOTER.size * (flags >> 31))  # the top flag announces a header
    return stop


def _scan_frames(content: mmap.mmap, offset: int) -> ContainerLayout:
    runs: list[tuple[int, range]] = []
    frame_count = missing_count = remaining_count = 0
    while first_frame := _parse_header(content[offset : offset + 4]):
        start, sample_rate = offset, first_frame.sample_rate
        while (frame := _parse_header(content[offset : offset + 4])) and frame.sample_rate == sample_rate:
            if (offset == start or remaining_count <= 0) and (
                declared_count := _read_totals(content, offset).frame_count
            ):
                missing_count += max(0, remaining_count)
                remaining_count = declared_count + 1
            offset += frame.size
            frame_count += 1
            remaining_count -= 1
        runs.append((sample_rate, range(start, min(offset, len(content)))))
        offset = _find_next_frame(content, offset)
    sections = tuple(
        Section(tuple(span for _, span in group), needs_ffmpeg=True)
        for _, group in groupby(runs, lambda run: run[0])
    )
    return ContainerLayout(sections, (missing_count + max(0, remaining_count)) / frame_count)


def _find_next_frame(content: mmap.mmap, offset: int) -> int:
    """Return the offset of the next frame, or the file size if there is none."""
    while match := _FRAME_OR_TAG.search(content, offset):
        if _is_synchronized(content, match.start()):
            return match.start()
        offset = max(match.start() + 1, _skip_id3_tags(content, match.start()))
    return len(content)


def _is_synchronized(content: mmap.mmap, offset: int) -> bool:
    for index in range(_SYNC_FRAME_COUNT):
        if not (frame := _parse_header(content[offset : offset + 4])):
            return index > 1 and offset >= len(content)
        offset += frame.size
    return True


def _skip_id3_tags(content: mmap.mmap, offset: int) -> int:
    while len(header := content[offset : offset + 10]) == 10 and header.startswith(b"ID3"):
        size = sum((byte & 127) << shift for byte, shift in zip(header[6:], (21, 14, 7, 0), strict=True))
        offset += size + (20 if header[5] & 16 else 10)
    return offset


def _parse_header(header: bytes) -> _Frame | None:
    """Parse a Layer III frame header. Return None for anything else."""
    if len(header) < 4 or header[0] != 0xFF:
        return None
    return _parse_header_fields(header[1], header[2], header[3] >> 6 == 3)


@cache
def _parse_header_fields(version_byte: int, rate_byte: int, is_mono: bool) -> _Frame | None:
    version = version_byte >> 3 & 3
    is_mpeg1 = version == 3
    kilobits = (_MPEG1_KILOBITS if is_mpeg1 else _MPEG2_KILOBITS)[rate_byte >> 4]
    sample_rate = _MPEG1_SAMPLE_RATES[rate_byte >> 2 & 3] // (4, 1, 2, 1)[version]
    if version_byte & 0xE6 != 0xE2 or version == 1 or not kilobits or not sample_rate:
        return None
    size = (144_000 if is_mpeg1 else 72_000) * kilobits // sample_rate + (rate_byte >> 1 & 1)
    side_info_bytes = (17 if is_mono else 32) if is_mpeg1 else (9 if is_mono else 17)
    return _Frame(size, sample_rate, 4 + side_info_bytes)


def _read_totals(content: mmap.mmap, offset: int) -> _Totals:
    data = content[offset : offset + 54].ljust(54, b"\0")
    frame = _parse_header(data)
    if frame and data.startswith((b"Xing", b"Info"), frame.xing_offset):
        flags, frame_count, byte_count = struct.unpack_from(">III", data, frame.xing_offset + 4)
        return _Totals(frame_count, byte_count if flags & 2 else 0) if flags & 1 else _Totals()
    if data.startswith(b"VBRI", 36):
        byte_count, frame_count = struct.unpack_from(">II", data, 46)
        return _Totals(frame_count, byte_count)
    return _Totals()
