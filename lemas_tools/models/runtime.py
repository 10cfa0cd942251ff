"""How a stage runs its models: the tier, the hardware and the batching."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.kernels.compilation import DeferredCompiler
from lemas_tools.kernels.hardware import (
    Hardware,
    choose_hardware,
    count_cpu_cores,
    detect_accelerator,
    set_thread_count,
)
from lemas_tools.kernels.tf32 import disable_tf32
from lemas_tools.models.fetch import ModelFiles, fetch_model
from lemas_tools.models.registry import get_default_spec
from lemas_tools.runner.batcher import Batcher

log = logging.getLogger(__name__)


_ACCELERATOR_CONCURRENCY = 128
_FULL_BATCH_BYTES = 16 << 30  # the free memory that the models' batch budgets assume


def choose_tier(tier: str | None = None) -> str:
    """Return `full` or `light`. An unavailable model is an error, and never changes the tier."""
    tier_name = (
        tier or os.environ.get("LEMAS_TIER") or ("full" if detect_accelerator() else "light")
    ).lower()
    if tier_name not in ("full", "light"):
        raise UsageError(f"unknown tier {tier_name!r}; use full or light")
    return tier_name


@dataclass(frozen=True)
class Runtime:
    tier: str
    hardware: Hardware
    seed: int = 0

    @classmethod
    def choose(
        cls, tier: str | None = None, device: str = "auto", precision: str = "auto", seed: int = 0
    ) -> "Runtime":
        """Resolve the values of `--tier`, `--device`, `--precision` and `--seed`."""
        return cls(choose_tier(tier), choose_hardware(device, precision), seed)

    @property
    def concurrency(self) -> int:
        """The number of records in flight that keeps the models busy."""
        return 2 * count_cpu_cores() + 1 if self.hardware.is_cpu else _ACCELERATOR_CONCURRENCY

    def fetch(self, job: str, name: str | None) -> ModelFiles:
        """Return the files of the model `name`, or of the tier's default for `job`."""
        return fetch_model(name or get_default_spec(job, self.tier).name, job)

    def log_model(self, files: ModelFiles) -> None:
        log.info(
            "%s tier: %s on %s in %s", self.tier, files.name, self.hardware.device, self.hardware.precision
        )

    def describe(self, files: ModelFiles) -> dict[str, Any]:
        """Return a stage's entry in a record's `models` field."""
        settings = {"precision": self.hardware.precision, "seed": self.seed, "tier": self.tier}
        return {"model": files.name, "revision": files.revision, **settings}

    def create_batcher[Item, Result](
        self,
        model: Callable[[Sequence[Item]], Sequence[Result]],
        length: Callable[[Item], float],
        budget: float,
        blocks: Iterable[nn.Module] = (),
    ) -> Batcher[Item, Result]:
        """Return a batcher that shares `model` among the threads of a stage.

        A CPU is fastest with one item on each core: nothing is padded, and no core waits for another.

        Args:
            length: The size of an item.
            budget: The largest padded size of a batch on an accelerator. It shrinks if memory is scarce.
            blocks: The repeated blocks of the network, which CUDA compiles in a long job.
        """
        is_cuda = self.hardware.device.type == "cuda"
        compiler = DeferredCompiler(blocks, self.hardware.device)
        precision_scope = disable_tf32 if is_cuda and self.hardware.precision == "float32" else nullcontext

        @torch.inference_mode()
        def infer(items: Sequence[Item]) -> Sequence[Result]:
            try:
                with precision_scope(), compiler.track_call():
                    return model(items)
            except torch.AcceleratorError as error:  # these are sticky: every later record would fail too
                raise UnavailableError(f"the device failed: {str(error).splitlines()[0]}") from None

        if self.hardware.is_cpu:
            return Batcher(infer, length, 0, count_cpu_cores(), lambda: set_thread_count(1))
        return Batcher(infer, length, budget * min(1, self.hardware.get_free_memory() / _FULL_BATCH_BYTES))
