"""Read the two containers that `torch.save` writes: a zip archive, and the legacy sequence of pickles.

`torch.load` cannot do this safely. With `weights_only` it refuses pickled config objects and, since 2.16,
legacy files. Without it, some versions extract tar members or run TorchScript, whatever the unpickler.
"""

import pickle
import struct
import zlib
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, is_zipfile

import torch
from torch import Tensor

from lemas_tools.models.restricted_unpickler import Placeholder, RestrictedUnpickler

_ZIP_SIGNATURE = b"PK\x03\x04"
_LEGACY_SIGNATURES = tuple(
    pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1)
)
_LEGACY_HEADER_PICKLE_COUNT = 3  # magic number, format version, system information
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
_CORRUPTION_ERRORS = (
    *(pickle.UnpicklingError, BadZipFile, zlib.error, struct.error, EOFError, OSError, MemoryError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RuntimeError),
)


def is_torch_file(header: bytes) -> bool:
    return header.startswith((_ZIP_SIGNATURE, *_LEGACY_SIGNATURES))


def create_corruption_error(file: Path, error: Exception) -> ValueError:
    cause = str(error).partition("\n")[0] or type(error).__name__
    return ValueError(f"{file.name} is truncated or corrupt ({cause}); replace it with a complete copy")


def read_torch_file(file: Path) -> dict[str, Any]:
    """Return the saved dictionary, with a `Placeholder` for each object. Raises only ValueError."""
    with file.open("rb") as stream:
        is_zip = stream.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
        stream.seek(0)
        try:
            content, unpickler = _read_zip(file, stream) if is_zip else _read_legacy(stream)
        except NotImplementedError as error:
            raise ValueError(f"{file.name} is not a supported checkpoint: {error}") from None
        except _CORRUPTION_ERRORS as error:
            raise create_corruption_error(file, error) from None
    if unpickler.replaced_globals and (isinstance(content, Placeholder) or not unpickler.storages):
        raise ValueError(
            f"{file.name} holds a pickled {unpickler.replaced_globals[0]} instead of a state dict; "
            "unpickling it could run code"
        )
    if not isinstance(content, dict):
        raise ValueError(f"{file.name} holds a {type(content).__name__}; expected a state dict")
    return content


def _read_zip(file: Path, stream: IO[bytes]) -> tuple[Any, RestrictedUnpickler]:
    """Storages are memory-mapped, copy-on-write, so unused ones (optimizer state) cost no memory."""
    if not is_zipfile(stream):
        raise EOFError("the zip archive has no central directory")
    with ZipFile(stream) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        if "constants.pkl" in members:
            raise NotImplementedError("it is a TorchScript archive, which could run code")
        if "data.pkl" not in members:
            raise NotImplementedError("it is a zip archive that torch.save did not write; extract it first")
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise NotImplementedError("its byte order is not little-endian")
        mapping = torch.UntypedStorage.from_file(str(file), False, file.stat().st_size)

        def load_storage(key: str, dtype: torch.dtype, element_count: int) -> Tensor:
            member, byte_count = members[f"data/{key}"], element_count * dtype.itemsize
            stream.seek(member.header_offset)
            variable_size = sum(_ZIP_LOCAL_HEADER.unpack(stream.read(_ZIP_LOCAL_HEADER.size)))
            start = stream.tell() + variable_size
            if member.file_size != byte_count:
                raise ValueError(f"storage {key} has {member.file_size} bytes, expected {byte_count}")
            if member.compress_type == ZIP_STORED and start % dtype.itemsize == 0:
                return torch.empty(0, dtype=dtype).set_(mapping[start : start + byte_count])
            with archive.open(member) as data:  # repacked by another zip tool
                return _fill_storage(torch.empty(element_count, dtype=dtype), data)

        with archive.open(members["data.pkl"]) as data:
            unpickler = RestrictedUnpickler(data, load_storage)
            return unpickler.load(), unpickler


def _read_legacy(stream: IO[bytes]) -> tuple[Any, RestrictedUnpickler]:
    """The header's pickles, the content, the list of storage keys, then each storage's length and bytes."""

    def create_unpickler() -> RestrictedUnpickler:
        return RestrictedUnpickler(stream, lambda _, dtype, count: torch.empty(count, dtype=dtype))

    for _ in range(_LEGACY_HEADER_PICKLE_COUNT):
        create_unpickler().load()
    unpickler = create_unpickler()
    content = unpickler.load()
    keys = create_unpickler().load()
    if not isinstance(keys, list) or sorted(keys) != sorted(unpickler.storages):
        raise ValueError("its list of storages does not match its tensors")
    for key in keys:
        storage = unpickler.storages[key]
        (element_count,) = struct.unpack("<q", stream.read(8))
        if element_count != len(storage):
            raise ValueError(f"storage {key} has {element_count} elements, expected {len(storage)}")
        _fill_storage(storage, stream)
    return content, unpickler


def _fill_storage(storage: Tensor, stream: Any) -> Tensor:
    # Not through numpy's view of `storage` itself: numpy has no bfloat16.
    if storage.nbytes and stream.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:
        raise EOFError("the file ends inside a tensor")
    return storage
