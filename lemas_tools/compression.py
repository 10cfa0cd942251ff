"""gzip and zstd. An input's format is detected from its magic bytes, and an output's from its suffix."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader, BufferedWriter
from pathlib import Path
from typing import Any, BinaryIO, cast

from lemas_tools.errors import UsageError

COMPRESSED_SUFFIXES = (".gz", ".zst", ".zstd")

_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # the second is pzstd's index


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSED_SUFFIXES


def get_inner_suffix(path: Path) -> str:
    """Return the suffix without compression: `.jsonl` for both `a.JSONL.gz` and `a.jsonl`."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


@contextmanager
def open_decompressed(file: BufferedReader, name: str) -> Iterator[BufferedIOBase]:
    """Yield the decompressed content of `file`, which may be a pipe. `name` is for error messages."""
    magic = file.peek(4)
    corruption_errors: tuple[type[Exception], ...] = ()
    content: BufferedIOBase = file
    if magic.startswith(_GZIP_MAGIC):
        content, corruption_errors = gzip.GzipFile(fileobj=file), (gzip.BadGzipFile, zlib.error)
    elif magic.startswith(_ZSTD_MAGICS):
        content, corruption_errors = _import_zstd().ZstdFile(file), (_import_zstd().ZstdError,)
    try:
        if len(magic) < 4 and is_compressed(Path(name)):
            raise EOFError
        yield content
    except EOFError:
        raise UsageError(f"{name} is cut short: its compressed data ends too soon; copy it again") from None
    except corruption_errors as error:
        raise UsageError(f"{name} is a damaged compressed file ({error}); copy it again") from None


@contextmanager
def open_compressed(file: BinaryIO, path: Path) -> Iterator[BinaryIO]:
    """Yield a stream that writes to `file` in the compression format of `path`'s suffix."""
    if not is_compressed(path):
        yield file
        return
    compressor: Any
    if path.suffix.lower() == ".gz":
        compressor = gzip.GzipFile("", "wb", 6, file, mtime=0)
    else:
        compressor = _import_zstd().ZstdFile(
            file, "w", options={_import_zstd().CompressionParameter.checksum_flag: 1}
        )
        compressor.write(b"")  # so that an empty output still has a frame
    # The buffer absorbs flushes, which would cost space and make the bytes depend on timing.
    with BufferedWriter(compressor, 1 << 16) as buffered:
        yield cast(BinaryIO, buffered)


def _import_zstd() -> Any:
    """Imported on first use, so that the rest of this module also runs on Python 3.12."""
    from compression import zstd

    return zstd
