"""Ogg: split a chained file into its links, and detect gaps and an incomplete last page."""

import math
import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

from lemas_tools.audio.containers.layout import ContainerLayout, Section, map_file

_CAPTURE_PATTERN = b"OggS\0"
_PAGE_HEADER = struct.Struct("<5xBqII4xB")
_CONTINUED, _BEGINNING_OF_STREAM, _END_OF_STREAM = 1, 2, 4
# At 48 kHz, by the configuration number of a packet's TOC byte (RFC 6716, section 3.1).
_OPUS_FRAME_SAMPLES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


class _Page(NamedTuple):
    start: int
    body_start: int
    stop: int
    flags: int
    granule: int
    serial: int
    sequence: int
    lacing: bytes


def parse_ogg(path: str) -> ContainerLayout:
    """Return the layout of an Ogg file, with one section per link.

    A live recording may lack the end-of-stream flag, so only an incomplete page indicates truncation.
    """
    with map_file(path) as content:
        links: list[_Link] = []
        for page in _iterate_pages(content):
            if not links or (page.flags & _BEGINNING_OF_STREAM and links[-1].has_data_page):
                links.append(_Link(content, page))
            else:
                links[-1].add_page(page)
        if not links:
            return ContainerLayout(missing_ratio=math.inf)
        last_page = links[-1].last_page
        remainder = content[last_page.stop : last_page.stop + len(_CAPTURE_PATTERN)]
        is_truncated = bool(remainder) and _CAPTURE_PATTERN.startswith(remainder)
        links = [link for link in links if link.has_audio] or links[:1]
        sections = tuple(link.to_section(len(content)) for link in links)
    return ContainerLayout(sections, math.inf if is_truncated else 0.0)


def _iterate_pages(content: mmap.mmap) -> Iterator[_Page]:
    start = 0
    while 0 <= start <= len(content) - _PAGE_HEADER.size:
        flags, granule, serial, sequence, segment_count = _PAGE_HEADER.unpack_from(content, start)
        body_start = start + _PAGE_HEADER.size + segment_count
        lacing = content[body_start - segment_count : body_start]
        stop = body_start + sum(lacing)
        next_start = stop
        if content[stop : stop + len(_CAPTURE_PATTERN)] != _CAPTURE_PATTERN:
            next_start = content.find(_CAPTURE_PATTERN, start + 1)
        if stop <= len(content) and not 0 <= next_start < stop:
            yield _Page(start, body_start, stop, flags, granule, serial, sequence, lacing)
        start = next_start


class _Link:
    """libsndfile ignores granule positions except when it seeks, so a link with gaps needs FFmpeg."""

    def __init__(self, content: mmap.mmap, first_page: _Page) -> None:
        self._content = content
        self._start = first_page.start
        header = content[first_page.body_start : first_page.stop]
        self._is_opus = header.startswith(b"OpusHead")
        is_vorbis = header.startswith(b"\1vorbis") and len(header) > 28
        self._max_vorbis_packet_samples = 2 ** (header[28] >> 4) // 2 if is_vorbis else 0
        self._needs_ffmpeg = not (self._is_opus or is_vorbis)
        self._granule = 0
        self.last_page = first_page
        self.has_data_page = self.has_audio = False

    def add_page(self, page: _Page) -> None:
        previous, self.last_page = self.last_page, page
        self.has_data_page |= not page.flags & _BEGINNING_OF_STREAM
        self.has_audio |= page.granule > 0
        if (page.serial, page.sequence) != (previous.serial, previous.sequence + 1):
            self._needs_ffmpeg = True
        if page.granule > 0 and not self._needs_ffmpeg:
            self._needs_ffmpeg = self._granule > 0 and self._has_gap(page)
            self._granule = page.granule

    def to_section(self, file_size: int) -> Section:
        span = range(self._start, self.last_page.stop)
        return Section(() if len(span) == file_size else (span,), self._needs_ffmpeg)

    def _has_gap(self, page: _Page) -> bool:
        """Overlaps count too, where the packet durations are known exactly."""
        sample_count = page.granule - self._granule
        packet_count = len(page.lacing) - page.lacing.count(255)
        if not self._is_opus:
            return not 0 <= sample_count <= packet_count * self._max_vorbis_packet_samples
        if not page.flags & _CONTINUED and sample_count == packet_count * self._count_samples(
            page.body_start
        ):
            return False
        durations = [self._count_samples(offset) for offset in _find_packet_offsets(page)]
        if page.flags & _CONTINUED:  # its first packet's TOC byte is in an earlier page
            durations[:1] = [max(durations[1:], default=sample_count)]
        excess = sample_count - sum(durations)
        return excess > 0 or (excess < 0 and not page.flags & _END_OF_STREAM)

    def _count_samples(self, packet_offset: int) -> int:
        toc, next_byte = self._content[packet_offset : packet_offset + 2].ljust(2, b"\0")
        return _OPUS_FRAME_SAMPLES[toc >> 3] * (1, 2, 2, next_byte & 63)[toc & 3]


def _find_packet_offsets(page: _Page) -> Iterator[int]:
    """Yield the offsets of the packets that end in `page`."""
    packet_offset = offset = page.body_start
    for size in page.lacing:
        offset += size
        if size < 255:
            yield packet_offset
            packet_offset = offset
