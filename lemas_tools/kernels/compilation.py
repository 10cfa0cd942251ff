"""`torch.compile` for the repeated blocks of a network, once a job is long enough to repay it."""

import logging
import os
import shutil
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn

from lemas_tools.errors import UsageError
from lemas_tools.kernels.cuda_graphs import CAPTURE_LOCK, clear_graphs

log = logging.getLogger(__name__)

# The seconds that a network runs eagerly, by LEMAS_COMPILE. After a minute, compiling costs less than
# eager execution has already lost, so no job becomes much slower and a one-off command never compiles.
_EAGER_SECONDS = {"auto": 60.0, "always": 0.0, "never": float("inf")}


def supports_triton(device: torch.device) -> bool:
    """Triton needs an Ampere or later GPU, and builds its launcher with a C compiler and Python's headers."""
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and find_spec("triton") is not None
        and any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]))
        and Path(sysconfig.get_path("include"), "Python.h").exists()
    )


def compile_blocks(blocks: Iterable[nn.Module]) -> None:
    """Blocks of one class share a compiled graph for all lengths, which Inductor caches on disk."""
    for block in blocks:
        # With fullgraph, reaching the limit on recompilations would raise; without, it runs eagerly.
        block.compile(dynamic=True)
    clear_graphs()


class DeferredCompiler:
    """Compiles `blocks` when the calls that `track_call` surrounds have run long enough."""

    def __init__(self, blocks: Iterable[nn.Module], device: torch.device) -> None:
        mode = os.environ.get("LEMAS_COMPILE", "auto").lower()
        if mode not in _EAGER_SECONDS:
            raise UsageError(f"LEMAS_COMPILE is {mode!r}; expected one of {', '.join(_EAGER_SECONDS)}")
        self._blocks = list(blocks) if supports_triton(device) else []
        self._remaining_seconds, self._is_compiled = _EAGER_SECONDS[mode], False

    @contextmanager
    def track_call(self) -> Iterator[None]:
        if self._blocks and self._remaining_seconds <= 0:
            log.info("compiling %s for the rest of the job", type(self._blocks[0]).__name__)
            compile_blocks(self._blocks)
            self._blocks, self._is_compiled = [], True
        start_time = time.monotonic()
        # Any call of a compiled block may recompile, and Inductor's autotuning synchronizes the device.
        with CAPTURE_LOCK if self._is_compiled else nullcontext():
            yield
        self._remaining_seconds -= time.monotonic() - start_time
