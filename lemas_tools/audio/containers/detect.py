"""Choose the parser for a file by its signature."""

import math
import os
import re
import struct
from functools import lru_cache

from lemas_tools.audio.containers.layout import ContainerLayout, Section
from lemas_tools.audio.containers.mp3 import parse_mp3
from lemas_tools.audio.containers.ogg import parse_ogg
from lemas_tools.audio.containers.wav import WAV_SIGNATURE, ReadBytes, is_placeholder_size, parse_wav

_HEADER_BYTES = 512
_MP3_SIGNATURE = re.compile(rb"ID3|\xff[\xe0-\xff]")
_EBML_ID, _SEGMENT_ID = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MP4_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"skip", b"wide", b"sidx", b"styp", b"uuid")
# AIFF, AVI, big-endian WAV, Wave64 and Sun AU: the header fields that add up to the file size.
_SIZE_FIELDS = {b"FORM": ">4xI", b"RIFF": "<4xI", b"RIFX": ">4xI", b"riff": "<16xQ", b".snd": ">4xII"}


def read_layout(path: str, status: os.stat_result) -> ContainerLayout:
    """Return the sections of a file, and how much data is missing. Plain WAV or FLAC costs one read."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        header, file_size = os.read(descriptor, _HEADER_BYTES), status.st_size

        def read(offset: int, byte_count: int) -> bytes:
            if offset + byte_count <= len(header):
                return header[offset : offset + byte_count]
            return os.pread(descriptor, byte_count, offset)

        if WAV_SIGNATURE.match(header):
            return parse_wav(read, file_size)
        if header.startswith(b"OggS") or _MP3_SIGNATURE.match(header):
            return _scan_file(path, header[:4], (status.st_ino, file_size, status.st_ctime_ns))
        if header.startswith(_EBML_ID):
            return _parse_matroska(read, file_size)
        if header.startswith(_MP4_BOX_TYPES, 4):
            return _parse_mp4(read, file_size)
        if (fields := _SIZE_FIELDS.get(header[:4])) and len(header) >= struct.calcsize(fields):
            declared_size = sum(struct.unpack_from(fields, header))
            if not is_placeholder_size(declared_size):
                return ContainerLayout(missing_ratio=max(0, declared_size / file_size - 1))
        return ContainerLayout()
    finally:
        os.close(descriptor)


@lru_cache(maxsize=4096)
def _scan_file(path: str, signature: bytes, file_version: tuple[int, int, int]) -> ContainerLayout:
    """Cached, since a scan visits the whole file and a long recording is read span by span."""
    return parse_ogg(path) if signature == b"OggS" else parse_mp3(path)


def _parse_matroska(read: ReadBytes, file_size: int) -> ContainerLayout:
    """Each concatenated file is a section. A streamed one declares no size and extends to the end."""
    starts, offset = [], 0
    while offset < file_size and (element := read(offset, 12)).startswith((_EBML_ID, _SEGMENT_ID)):
        if element.startswith(_EBML_ID):
            starts.append(offset)
        size_bytes = 9 - int.from_bytes(element[4:5]).bit_length()
        unknown_size = 2 ** (7 * size_bytes) - 1
        size = int.from_bytes(element[4 : 4 + size_bytes]) & unknown_size
        if size == unknown_size:
            break
        offset += 4 + size_bytes + size
    spans = [(span,) for span in map(range, starts, [*starts[1:], file_size])] if starts[1:] else [()]
    return ContainerLayout(tuple(Section(parts, True) for parts in spans), max(0, offset / file_size - 1))


def _parse_mp4(read: ReadBytes, file_size: int) -> ContainerLayout:
    offset, is_fragmented = 0, False
    while offset < file_size and (box := read(offset, 16)).startswith(_MP4_BOX_TYPES, 4):
        size = int.from_bytes(box[:4])
        size = int.from_bytes(box[8:]) if size == 1 else size
        if size < 8:  # 0 means that the box extends to the end of the file
            break
        offset += size
        is_fragmented |= box.startswith(b"moof", 4)
    # A fragment declares only its own size, so the amount missing after it is unknown.
    missing_ratio = math.inf if is_fragmented and offset > file_size else max(0, offset / file_size - 1)
    return ContainerLayout((Section(needs_ffmpeg=True),), missing_ratio)
