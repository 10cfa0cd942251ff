"""A simulated CUDA device: tensors are computed on the CPU, under CUDA's device and graph rules.

Tensors on different devices cannot be mixed, GPU tensors cannot be converted to NumPy, and a graph cannot
access the host or run Python during replay. CUDA's kernels, streams and memory are not simulated.
"""

import threading
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import MagicMock, patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("cuda", 0)

_DEVICE_ATTRIBUTES = {"device": GPU, "is_cuda": True, "is_cpu": False}
_CROSS_DEVICE_OPERATIONS = {
    "copy_",
    "__getitem__",
    "__setitem__",
    "_has_compatible_shallow_copy_type",
    "__set__",
}
_OPERATIONS_WITH_HOST_LENGTHS = {"_pack_padded_sequence", "_pad_packed_sequence", "gru"}
_SYNCHRONIZING_OPERATIONS = {
    "item",
    "tolist",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "nonzero",
    "istft",
}
_local = threading.local()


def _list_tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _is_on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def _is_gpu_device(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class _CudaRulesMode(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = {key: value for key, value in (options or {}).items() if key != "pin_memory"}
        name, inputs = getattr(function, "__name__", ""), _list_tensors((arguments, options))
        if has_host_lengths := name in _OPERATIONS_WITH_HOST_LENGTHS:
            inputs = list(filter(Tensor.is_floating_point, inputs))
        gpu_flags = [_is_on_gpu(tensor) for tensor in inputs]
        device_arguments = [
            x for x in (*arguments, *(options or {}).values()) if isinstance(x, str | torch.device)
        ]
        if name in ("device", "_parse_to") or not (
            any(gpu_flags) or any(map(_is_gpu_device, device_arguments))
        ):
            return function(*arguments, **options or {})
        if name == "__get__" and function.__self__.__name__ in _DEVICE_ATTRIBUTES:
            return _DEVICE_ATTRIBUTES[function.__self__.__name__]

        is_result_on_gpu = any(map(_is_gpu_device, device_arguments)) or not (
            name == "cpu" or "cpu" in map(str, device_arguments)
        )
        if name == "to" and not device_arguments:
            is_result_on_gpu = gpu_flags[-1]
        elif name in ("copy_", "__getitem__", "__setitem__"):
            is_result_on_gpu = gpu_flags[0]
        _check_operation(name, arguments, inputs, gpu_flags, is_result_on_gpu)
        arguments, options = tree_map(lambda x: "cpu" if _is_gpu_device(x) else x, (arguments, options or {}))
        result = function(*arguments, **options)
        if name in ("to", "cpu", "as_tensor") and inputs and is_result_on_gpu != gpu_flags[0]:
            result = result.clone()
        for tensor in _list_tensors(result) if is_result_on_gpu else ():
            if tensor.is_floating_point() or not has_host_lengths:
                tensor.untyped_storage().on_gpu = True
        if (graph := getattr(_local, "graph", None)) and (_list_tensors(result) or name == "__setitem__"):
            graph.calls.append((function, arguments, options, _list_tensors(result)))
        return result


def _check_operation(name, arguments, inputs, gpu_flags, is_result_on_gpu):
    has_host_input = any(
        tensor.ndim and not is_on_gpu for tensor, is_on_gpu in zip(inputs, gpu_flags, strict=True)
    )
    is_indexing = name in ("__getitem__", "__setitem__")
    indices = tree_leaves(arguments[1:2]) if is_indexing else []
    if name in ("numpy", "__array__"):
        raise TypeError("a GPU tensor cannot be converted to a NumPy array")
    if has_host_input and name not in _CROSS_DEVICE_OPERATIONS and name != "to":
        raise RuntimeError(f"{name} received tensors on two devices")
    if not is_result_on_gpu and any(map(_is_on_gpu, _list_tensors(indices))):
        raise RuntimeError("a CPU tensor was indexed with a GPU tensor")
    is_masking = any(tensor.dtype == torch.bool for tensor in _list_tensors(indices))
    needs_host = (
        has_host_input or not is_result_on_gpu or name in ("tensor", "new_tensor", *_SYNCHRONIZING_OPERATIONS)
    )
    if getattr(_local, "graph", None) and (needs_host or is_masking):
        raise RuntimeError(f"{name} accesses the host during graph capture")


class _SimulatedGraph:
    def __init__(self):
        self.calls = []

    def pool(self):
        return None

    def replay(self):
        with torch._C.DisableTorchFunction():
            for function, arguments, options, results in self.calls:
                for captured, recomputed in zip(
                    results, _list_tensors(function(*arguments, **options)), strict=True
                ):
                    if captured.data_ptr() != recomputed.data_ptr():
                        captured.copy_(recomputed)


@contextmanager
def _capture_graph(graph, *_, **__):
    _local.graph = graph
    try:
        yield
    finally:
        _local.graph = None


def compute_varlen_attention(query, key, value, query_offsets, key_offsets, max_query_count, max_key_count):
    """A plain twin of torch's `varlen_attn`, which runs only on CUDA."""
    assert query_offsets.dtype == torch.int32 and query.dtype == key.dtype == value.dtype
    assert query_offsets[-1] == len(query) and query_offsets.diff().max() <= min(
        max_query_count, max_key_count
    )
    positions = torch.arange(len(query), dtype=torch.int32, device=query.device)
    rows, columns = (torch.bucketize(positions, x, right=True) for x in (query_offsets, key_offsets))
    inputs = (x.transpose(0, 1) for x in (query, key, value))
    return torch.nn.functional.scaled_dot_product_attention(*inputs, rows[:, None] == columns).transpose(0, 1)


@contextmanager
def use_simulated_cuda():
    """Simulate CUDA in this thread and in threads started inside the context."""

    def run_with_cuda_rules(thread, run=threading.Thread.run):
        with _CudaRulesMode():
            run(thread)

    def create_cpu_autocast(_, *arguments, autocast=torch.autocast, **options):
        return autocast("cpu", *arguments, **options)

    return_values = {"device_count": 1, "get_device_capability": (9, 0), "max_memory_reserved": 0}
    return_values |= {"mem_get_info": (1 << 34, 1 << 34), "empty_cache": None}
    return_values |= dict.fromkeys(("device", "stream"), nullcontext())
    return_values |= dict.fromkeys(("Stream", "current_stream", "set_device"), MagicMock())
    stubs = {
        name: lambda *_, return_value=return_value: return_value
        for name, return_value in return_values.items()
    }
    with ExitStack() as stack:
        stack.enter_context(
            patch.multiple(torch.cuda, CUDAGraph=_SimulatedGraph, graph=_capture_graph, **stubs)
        )
        stack.enter_context(patch.object(threading.Thread, "run", run_with_cuda_rules))
        stack.enter_context(patch.object(torch, "autocast", create_cpu_autocast))
        stack.enter_context(patch("lemas_tools.training.attention.varlen_attn", compute_varlen_attention))
        stack.enter_context(patch.object(torch.nn.RNNBase, "flatten_parameters"))
        stack.enter_context(patch.object(Tensor, "pin_memory", lambda tensor: tensor))
        stack.enter_context(patch.dict("os.environ", CC="none"))  # so that Triton is not used
        stack.enter_context(_CudaRulesMode())
        yield
