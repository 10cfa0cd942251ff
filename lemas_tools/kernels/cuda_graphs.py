"""CUDA graphs: a step of hundreds of small kernels, launched as one."""

from collections.abc import Callable
from functools import cache
from threading import Lock, RLock
from typing import NamedTuple
from weakref import WeakSet

import torch
from torch import Tensor

CAPTURE_LOCK = RLock()
"""Held to capture, and by any call that may synchronize the whole device, which invalidates a capture."""

_MAX_GRAPH_COUNT = 32
_INSTANCES: WeakSet["GraphedFunction"] = WeakSet()


class _Graph(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    inputs: tuple[Tensor, ...]
    output: Tensor


class GraphedFunction:
    """A function of tensors, captured once for each set of shapes. Off CUDA it is simply called.

    The function must not wait for the host, and must have no effect but its result: it also runs to warm up.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._graphs: dict[tuple[torch.Size, ...], _Graph] = {}
        self._lock = Lock()
        _INSTANCES.add(self)

    def clear(self) -> None:
        with self._lock:
            self._graphs.clear()

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        with self._lock, torch.cuda.device(inputs[0].device), torch.inference_mode():
            # Taken out and put back, so that the first in the dictionary is the longest unused.
            self._graphs[shapes] = captured = self._graphs.pop(shapes, None) or self._capture(inputs)
            if len(self._graphs) > _MAX_GRAPH_COUNT:
                del self._graphs[next(iter(self._graphs))]
            for fixed, tensor in zip(captured.inputs, inputs, strict=True):
                fixed.copy_(tensor)
            captured.graph.replay()
            return captured.output.clone()

    def _capture(self, inputs: tuple[Tensor, ...]) -> _Graph:
        inputs = tuple(tensor.clone() for tensor in inputs)
        # Graphs never run at once and their results are copied out, so they can share their memory.
        pool = next((other.graph.pool() for other in self._graphs.values()), None)
        with CAPTURE_LOCK:
            stream, graph = _get_capture_stream(inputs[0].device), torch.cuda.CUDAGraph()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self._function(*inputs)  # libraries choose kernels and allocate on first use
            torch.cuda.current_stream().wait_stream(stream)
            _release_cublas_workspace(stream)
            # Other threads go on using the device for other models meanwhile.
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                output = self._function(*inputs)
        return _Graph(graph, inputs, output)


def clear_graphs() -> None:
    """Have every `GraphedFunction` capture anew, after the kernels of a network have changed."""
    for graphed in list(_INSTANCES):
        graphed.clear()


def _release_cublas_workspace(stream: "torch.cuda.Stream") -> None:
    """Make the next capture on `stream` allocate its cuBLAS workspace in its own memory pool.

    In some versions of torch, destroying a graph frees the workspace of its stream, although other graphs
    still use that address (pytorch#193402). Destroying a trivial graph frees it before they can.
    """
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=stream, capture_error_mode="thread_local"):
        torch.ones(1, device="cuda")


@cache
def _get_capture_stream(device: torch.device) -> "torch.cuda.Stream":
    """Always the same one: freed memory is reused only within its stream."""
    return torch.cuda.Stream(device)
