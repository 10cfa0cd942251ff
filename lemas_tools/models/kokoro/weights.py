"""The weights in Kokoro's ONNX file, under the names of the modules that they were exported from."""

import hashlib
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from lemas_tools.models.checkpoint import read_header

log = logging.getLogger(__name__)

_CACHE_VERSION = 1  # increment it when the converted names or layouts change

# The exporter made these operators' weights anonymous constants, but their nodes still name the module.
_PARAMETER_NAMES = {
    "Conv": ("weight", "bias"),
    "ConvTranspose": ("weight", "bias"),
    "LayerNormalization": ("weight", "bias"),
    "MatMul": ("weight",),
    "LSTM": ("weight_ih", "weight_hh", "bias"),
}
_WRAPPER_PREFIX = re.compile(r"^(encoder\.(predictor\.)?|decoder\.decoder\.)")


def read_weights(file: Path) -> dict[str, Tensor]:
    """Return the tensors of the ONNX `file`. Parsing takes a second, so a safetensors copy is cached."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    status, key = file.stat(), hashlib.sha256(bytes(file.resolve())).hexdigest()[:16]
    cache_file = Path(HF_ASSETS_CACHE, "lemas", "kokoro", f"{key}.safetensors")
    metadata = {"source": f"{_CACHE_VERSION} {status.st_size} {int(status.st_mtime)}"}
    with suppress(OSError, SafetensorError), safe_open(cache_file, "pt") as cached:
        if cached.metadata() == metadata:
            return load_file(cache_file)
    tensors = {name: tensor.contiguous() for name, tensor in _convert_graph(file)}
    try:
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        # Shards that start together each write a copy, then rename it.
        with tempfile.TemporaryDirectory(dir=cache_file.parent) as directory:
            save_file(tensors, temporary_file := Path(directory, cache_file.name), metadata)
            temporary_file.replace(cache_file)
    except (OSError, SafetensorError) as error:
        log.debug("cannot cache %s as %s: %s", file, cache_file, error)
    return tensors


def _convert_graph(file: Path) -> Iterator[tuple[str, Tensor]]:
    import onnx
    from google.protobuf.message import DecodeError

    read_header(file)  # rejects a Git LFS pointer or an HTML page
    try:
        graph = onnx.load(file, load_external_data=False).graph
    except DecodeError:
        raise ValueError(f"{file.name} is truncated or corrupt; download it again") from None
    initializers = {
        initializer.name: torch.tensor(onnx.numpy_helper.to_array(initializer))
        for initializer in graph.initializer
        if initializer.data_type == onnx.TensorProto.FLOAT and initializer.raw_data
    }
    for node in graph.node:
        for parameter, source in zip(_PARAMETER_NAMES.get(node.op_type, ()), node.input[1:], strict=False):
            if (tensor := initializers.pop(source, None)) is None:  # ALBERT's later passes share weights
                continue
            name = f"{_get_module_name(node.name)}.{parameter}"
            if node.op_type == "LSTM":
                yield from _convert_lstm_tensor(name, tensor)
            else:
                yield name, tensor.T if node.op_type == "MatMul" else tensor
    for name, tensor in initializers.items():
        yield _WRAPPER_PREFIX.sub("", name), tensor


def _get_module_name(node_name: str) -> str:
    """A node name repeats a container's name in that of its child, as in `cnn.0/cnn.0.1/Conv`."""
    path = node_name.split("/")[:-1]
    pairs = zip(path, [*path[1:], ""], strict=False)
    parts = [part for part, child in pairs if part and not child.startswith(f"{part}.")]
    return _WRAPPER_PREFIX.sub("", ".".join(parts))


def _convert_lstm_tensor(name: str, tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    """ONNX stacks the directions, joins both biases, and orders the gates input, output, forget, cell."""
    names = [f"{name}_ih", f"{name}_hh"] if name.endswith(".bias") else [name]
    for suffix, direction in zip(("", "_reverse"), tensor, strict=True):
        for part_name, part in zip(names, direction.chunk(len(names)), strict=True):
            yield f"{part_name}_l0{suffix}", part.unflatten(0, (4, -1))[[0, 2, 3, 1]].flatten(0, 1)
