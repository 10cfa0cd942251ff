"""The base class of the benchmarks in the `cuda` table, and their random inputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.accelerator_peers import Peer
from benchmarks.common import SHARED
from lemas_tools.models.runtime import Runtime

KITS = SHARED / "conformance"


class ModelBenchmark(ABC):
    """One model on one device. `size` is "full" (as released) or "tiny" (a small workload for tests)."""

    description: str
    blocks: Sequence[nn.Module] = ()
    """The modules that are compiled in a long job."""

    def __init__(self, directory: Path, size: str, runtime: Runtime) -> None:
        self.directory, self.is_full, self.runtime = directory, size == "full", runtime
        self.load()

    @staticmethod
    @abstractmethod
    def write(directory: Path, size: str) -> None:
        """Write the stand-in model's files into `directory`."""

    @abstractmethod
    def load(self) -> None: ...

    @abstractmethod
    def compute_outputs(self) -> Sequence[Tensor]:
        """Return the tensors to compare across devices, for an input short enough for a CPU."""

    @abstractmethod
    def run_workload(self) -> float:
        """Run the timed workload, copy its result to the host, and return the seconds of audio."""

    def create_peer(self) -> Peer | None:
        """Return another implementation of `run_workload`, if there is one."""
        return None

    def create_commands(self) -> dict[str, list[object]]:
        """Return, by description, the arguments of whole `lemas` commands, without `--model`."""
        return {}


def generate_noise(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).uniform(-0.5, 0.5, shape).astype(np.float32)


def generate_integers(limit: int, *shape: int) -> Tensor:
    return torch.randint(limit, shape, generator=torch.Generator().manual_seed(0))
