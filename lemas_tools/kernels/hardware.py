"""Select the device and the precision that the machine supports."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lemas_tools.errors import UnavailableError, UsageError

_NOMINAL_MEMORY_BYTES = 16 << 30
_DTYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "int8": torch.float32,
}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @property
    def dtype(self) -> torch.dtype:
        """The type of activations. Under int8, only the matrix products leave float32."""
        return _DTYPES[self.precision]

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    def with_float32(self) -> "Hardware":
        return Hardware(self.device, "float32")

    def get_free_memory(self) -> int:
        """Return the bytes that this process may still allocate on CUDA, or a nominal figure elsewhere."""
        if self.device.type != "cuda":
            return _NOMINAL_MEMORY_BYTES
        free_bytes, total_bytes = torch.cuda.mem_get_info(self.device)
        # Workers that share a GPU load at the same time, so each would otherwise claim the same free memory.
        share_bytes = total_bytes // int(os.environ.get("LEMAS_JOBS_PER_GPU", 1))
        return max(0, min(free_bytes, share_bytes - torch.cuda.memory_allocated(self.device)))

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        """Copy a host tensor to the device, on CUDA without waiting for the work that is queued there."""
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def stack_on_device(self, arrays: Sequence[NDArray[np.float32]]) -> Tensor:
        """Stack arrays on the device, zero-padded along their first axis."""
        shape = len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]
        batch = torch.empty(shape, pin_memory=self.device.type == "cuda")
        for row, array in zip(batch.numpy(), arrays, strict=True):
            row[: len(array)], row[len(array) :] = array, 0
        return self.copy_to_device(batch)


def detect_accelerator() -> str | None:
    """Return `cuda`, `mps`, or None."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else None


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """Resolve the values of `--device` and `--precision`."""
    torch_device = _parse_device((detect_accelerator() or "cpu") if device == "auto" else device.lower())
    if precision == "auto":
        return Hardware(torch_device, _choose_precision(torch_device))
    if precision not in _DTYPES:
        raise UsageError(f"unknown precision {precision!r}; use auto, {', '.join(_DTYPES)}")
    if precision == "int8" and not (torch_device.type == "cpu" and _has_cpu_feature("avx2")):
        raise UnavailableError("int8 runs only on an x86 CPU with AVX2; omit --precision")
    return Hardware(torch_device, precision)


def count_cpu_cores() -> int:
    """Return the usable core count, given OMP_NUM_THREADS and the affinity mask."""
    allowed_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _TORCH_THREAD_COUNT
    return min(allowed_count, _TORCH_THREAD_COUNT)


def set_thread_count(thread_count: int) -> None:
    """Set torch's intra-op thread count for the calling thread."""
    torch.get_num_threads()  # a thread's first use of torch would otherwise undo the setting
    torch.set_num_threads(thread_count)


_TORCH_THREAD_COUNT = torch.get_num_threads()


def _parse_device(name: str) -> torch.device:
    device_type, _, index = name.partition(":")
    if device_type not in ("cpu", "cuda", "mps") or (name != device_type and not index.isdecimal()):
        raise UsageError(f"unknown device {name!r}; use auto, cpu, cuda, cuda:N or mps")
    device_counts = {
        "cpu": 1,
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
    }
    if int(index or 0) >= device_counts[device_type]:
        raise UnavailableError(f"device {name} is not available on this machine; try --device auto")
    return torch.device(name)


def _choose_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"
    if device.type == "cpu" and _has_cpu_feature("amx-bf16"):
        return "bfloat16"
    return "int8" if device.type == "cpu" and _has_cpu_feature("avx2") else "float32"


def _has_cpu_feature(feature: str) -> bool:
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get(feature))
