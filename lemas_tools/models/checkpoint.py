"""Read a model's files without executing any code in them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from lemas_tools.errors import UnavailableError
from lemas_tools.models.torch_file import create_corruption_error, is_torch_file, read_torch_file

_HEADER_SIZE = 64
_LOAD_ERRORS = (
    *(SafetensorError, yaml.YAMLError, OSError, EOFError),
    *(ValueError, TypeError, IndexError, AttributeError, RuntimeError, ImportError),
)


def read_json(directory: Path, name: str, optional: bool = False) -> dict[str, Any]:
    """Return the parsed file `name`. If it is missing and `optional`, return an empty dictionary."""
    if not (directory / name).exists():
        if optional:
            return {}
        raise UnavailableError(f"{directory} has no {name}; copy it there from the model's repository")
    return json.loads((directory / name).read_bytes())


class _PlainYaml(yaml.SafeLoader):
    """A safe loader that also accepts `python/tuple`, which released configs use."""


yaml.add_constructor("tag:yaml.org,2002:python/tuple", _PlainYaml.construct_yaml_seq, _PlainYaml)


def read_yaml(file: Path) -> Any:
    return yaml.load(file.read_bytes(), _PlainYaml)


def read_checkpoint(file: Path) -> dict[str, Any]:
    """Return the content of a safetensors or `torch.save` file, memory-mapped if the format allows."""
    if file.suffix == ".safetensors":
        with _wrap_safetensors_errors(file):
            return load_file(file)
    header = read_header(file)
    if file.suffix == ".onnx":
        raise ValueError(f"{file.name} is an ONNX graph; expected a PyTorch or safetensors checkpoint")
    if not is_torch_file(header):
        raise ValueError(f"{file.name} is not a PyTorch checkpoint: it starts with {header[:16]!r}")
    return read_torch_file(file)


def read_safetensors_metadata(file: Path) -> dict[str, str]:
    with _wrap_safetensors_errors(file), safe_open(file, "pt") as archive:
        return archive.metadata() or {}


@contextmanager
def _wrap_safetensors_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except SafetensorError as error:
        read_header(file)  # raises a more specific error where one applies
        raise create_corruption_error(file, error) from None


def read_header(file: Path) -> bytes:
    """Return the first bytes of a weights file. Raises ValueError for the residue of a failed download."""
    with file.open("rb") as stream:
        header = stream.read(_HEADER_SIZE)
    if not header:
        raise ValueError(f"{file.name} is empty; download it again")
    if header.startswith(b"version https://git-lfs"):
        raise ValueError(f"{file.name} is a Git LFS pointer, not the weights; run `git lfs pull`")
    if header.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise ValueError(f"{file.name} is an HTML page, not the weights; download the raw file")
    return header


def read_tensors(directory: Path) -> dict[str, torch.Tensor]:
    """Return the tensors of a directory in transformers' layout: one file, or shards."""
    files = sorted(directory.glob("model*.safetensors")) or sorted(directory.glob("pytorch_model*.bin"))
    if not files:
        raise UnavailableError(
            f"{directory} has no model.safetensors; copy it there from the model's repository"
        )
    return {name: tensor for file in files for name, tensor in read_checkpoint(file).items()}


@contextmanager
def translate_load_errors(name: str, kind: str) -> Iterator[None]:
    """Convert errors from loading the model `name` into one UnavailableError line.

    `kind` describes the expected model, as in "a Whisper model".
    """
    try:
        yield
    except KeyError as error:
        raise UnavailableError(f"{name} is not {kind}: it lacks {error}") from None
    except _LOAD_ERRORS as error:
        cause = str(error).strip().partition("\n")[0]
        raise UnavailableError(f"{name} cannot be loaded as {kind}: {cause}") from None
