"""The processes that torchrun started, or only this one, and DDP or FSDP across them."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn

from lemas_tools.errors import UsageError
from lemas_tools.kernels.hardware import Hardware, choose_hardware, detect_accelerator

_TIMEOUT = timedelta(hours=12)  # one process may finish its features long before another
_DDP_BUCKET_MEGABYTES = 100  # more than a block, or torch.compile would split the block's graph


@dataclass(frozen=True)
class DistributedContext:
    hardware: Hardware
    rank: int = 0
    world_size: int = 1
    uses_fsdp: bool = False

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes to the run directory."""
        return self.rank == 0

    def gather[Value](self, value: Value) -> list[Value]:
        """Return every process's value. It is a barrier between the hosts, and does not wait for a GPU."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def reduce_sum(self, tensor: Tensor) -> Tensor:
        """Sum `tensor` over the processes, in place and on its device."""
        if self.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def wrap(self, module: nn.Module, shard_units: Iterable[nn.Module]) -> nn.Module:
        """Return a module whose gradients are averaged over the processes.

        FSDP gathers each of `shard_units`, children first, only while it runs.
        """
        if self.world_size == 1:
            return module
        if not self.uses_fsdp:
            return nn.parallel.DistributedDataParallel(
                module, bucket_cap_mb=_DDP_BUCKET_MEGABYTES, gradient_as_bucket_view=True
            )
        from torch.distributed.fsdp import fully_shard

        mesh = distributed.device_mesh.init_device_mesh(self.hardware.device.type, (self.world_size,))
        for unit in (*shard_units, module):
            fully_shard(unit, mesh=mesh)
        return module


def skip_gradient_sync(module: nn.Module, should_skip: bool) -> AbstractContextManager[None]:
    """DDP reduces once a step. FSDP reduces for each micro-batch, so that gradients stay sharded."""
    is_ddp = isinstance(module, nn.parallel.DistributedDataParallel)
    return module.no_sync() if should_skip and is_ddp else nullcontext()  # type: ignore[operator]


@contextmanager
def join_process_group(device: str, precision: str, fsdp: bool) -> Iterator[DistributedContext]:
    world_size = int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1
    if world_size > 1 and (detect_accelerator() if device == "auto" else device.lower()) == "cuda":
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    hardware = _choose_training_hardware(device, precision)
    if hardware.device.type == "cuda":
        torch.cuda.set_device(hardware.device.index or 0)
    if world_size == 1:
        yield DistributedContext(hardware)
        return
    backend = "gloo" if hardware.is_cpu else "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_TIMEOUT)
    if distributed.get_rank():
        logging.getLogger("lemas_tools").setLevel(logging.ERROR)
    yield DistributedContext(hardware, distributed.get_rank(), world_size, fsdp)
    distributed.destroy_process_group()


def _choose_training_hardware(device: str, precision: str) -> Hardware:
    if precision == "int8":
        raise UsageError("--precision int8 is for inference; train in float32, bfloat16 or float16")
    hardware = choose_hardware(device, precision)
    return hardware.with_float32() if hardware.precision == "int8" else hardware


def gather_full_tensor(tensor: Any) -> Tensor:
    """Under FSDP every process must call it, in the same order."""
    return tensor.full_tensor() if hasattr(tensor, "placements") else tensor


def get_local_shard(tensor: Any) -> Tensor:
    """Return this process's part of `tensor`, without a copy."""
    return tensor.to_local() if hasattr(tensor, "placements") else tensor


def distribute_like(tensor: Tensor, parameter: Any) -> Tensor:
    """Move a full tensor to the device of `parameter`, and under FSDP shard it in the same way."""
    tensor = tensor.to(parameter.device)
    if not hasattr(parameter, "placements"):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, parameter.device_mesh, parameter.placements, src_data_rank=None)
