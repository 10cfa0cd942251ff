"""File names, and what kind of file a path denotes."""

import re
import zlib
from pathlib import Path

from lemas_tools.errors import UsageError

STDOUT = Path("-")

_MAX_STEM_BYTES = 180  # leaves space for suffixes within the usual limit of 255
_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[.\-]')


def to_safe_stem(record_id: object) -> str:
    """Return a file stem that cannot escape its directory. A checksum keeps sanitized ids distinct."""
    name = str(record_id)
    stem = _UNSAFE_CHARACTERS.sub("_", name).encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    return stem if stem and stem == name else f"{stem or '_'}-{zlib.crc32(name.encode()):08x}"


def is_stream(path: Path) -> bool:
    """True for a pipe or a device such as /dev/null, which must never be replaced by a file."""
    return str(path).startswith(("/dev/fd/", "/dev/std")) or path.is_fifo() or path.is_char_device()


def is_stdout(path: Path | None) -> bool:
    return path is None or str(path) == "-"


def is_file_output(path: Path | None) -> bool:
    """True for an output that is written atomically, as opposed to stdout, a pipe or a device."""
    return path is not None and not is_stdout(path) and not is_stream(path)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
