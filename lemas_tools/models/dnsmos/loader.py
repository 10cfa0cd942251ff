"""Rate a recording with DNSMOS P.835."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.dnsmos.network import HOP, WINDOW_FRAMES, Dnsmos
from lemas_tools.models.metric_support import MIN_SAMPLE_COUNT, create_float32_runtime
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.loading import load_network

_WINDOW_SAMPLES = (WINDOW_FRAMES + 1) * HOP
_WINDOW_SECONDS = _WINDOW_SAMPLES / SPEECH_SAMPLE_RATE
_MAX_GROUP_WINDOWS = 24
_MODULE_NAMES = {
    "Conv": ("real", "imaginary", *(f"encoder.{i}" for i in range(4)), *(f"pooled.{i}" for i in range(3))),
    "MatMul": tuple(f"dense.{i}" for i in range(3)),
}
_MODULE_NAMES["Add"] = _MODULE_NAMES["MatMul"]


class DnsmosScores(NamedTuple):
    """Ratings from 1 to 5. They depend on the level of the audio."""

    signal: float
    background: float
    overall: float


class DnsmosModel:
    def __init__(self, runtime: Runtime) -> None:
        runtime = create_float32_runtime(runtime)
        self.files = runtime.fetch("dnsmos", None)
        self.description = runtime.describe(self.files)
        self._device = runtime.hardware.device
        with translate_load_errors(self.files.name, "DNSMOS"):
            tensors = dict(_read_tensors(self.files.get_weights_path()))
            self._network = load_network(Dnsmos, tensors, runtime.hardware)
        self._batcher = runtime.create_batcher(self._score_groups, lambda _: 1, 0)

    def score(self, samples: Samples) -> DnsmosScores:
        """Return the ratings of 16 kHz audio, as the makers' code computes them."""
        require_sound(samples, MIN_SAMPLE_COUNT)
        return _average_ratings(self._batcher.map(_iterate_window_groups(samples)))

    def estimate(self, samples: Samples) -> DnsmosScores:
        """Approximate `score` from one window for every 9 s, in place of one a second."""
        require_sound(samples, MIN_SAMPLE_COUNT)
        samples = np.resize(samples, max(len(samples), _WINDOW_SAMPLES))
        parts = np.array_split(samples, len(samples) // _WINDOW_SAMPLES)
        windows = (part[(len(part) - _WINDOW_SAMPLES) // 2 :][:_WINDOW_SAMPLES] for part in parts)
        return _average_ratings(self._batcher.map((window, [0]) for window in windows))

    def _score_groups(self, groups: Sequence[tuple[Samples, list[int]]]) -> list[Samples]:
        return [
            self._network(torch.tensor(samples, dtype=torch.float32, device=self._device), starts)
            .cpu()
            .numpy()
            for samples, starts in groups
        ]


def _average_ratings(ratings: Iterator[Samples]) -> DnsmosScores:
    return DnsmosScores(*np.concatenate(list(ratings)).mean(0, dtype=np.float64).tolist())


def _iterate_window_groups(samples: Samples) -> Iterator[tuple[Samples, list[int]]]:
    """Yield spans of audio, each with the start frames of the makers' windows in it."""
    if len(samples) < _WINDOW_SAMPLES:
        samples = np.tile(samples, 2 ** math.ceil(math.log2(_WINDOW_SAMPLES / len(samples))))
    # The makers' code skips the windows that this floating-point product leaves one sample short.
    starts = [
        second * SPEECH_SAMPLE_RATE
        for second in range(max(1, len(samples) // SPEECH_SAMPLE_RATE - int(_WINDOW_SECONDS)))
        if int((second + _WINDOW_SECONDS) * SPEECH_SAMPLE_RATE)
        >= second * SPEECH_SAMPLE_RATE + _WINDOW_SAMPLES
    ]
    for run in np.split(starts, np.flatnonzero(np.diff(starts) > _WINDOW_SAMPLES) + 1):
        for group in np.array_split(run, math.ceil(len(run) / _MAX_GROUP_WINDOWS)):
            yield samples[group[0] : group[-1] + _WINDOW_SAMPLES], ((group - group[0]) // HOP).tolist()


def _read_tensors(file: Path) -> Iterator[tuple[str, Tensor]]:
    """Yield the ONNX initializers under the names of `Dnsmos`, matched by the order of their nodes."""
    import onnx

    graph = onnx.load(file, load_external_data=False).graph
    tensors = {entry.name: torch.tensor(onnx.numpy_helper.to_array(entry)) for entry in graph.initializer}
    for operator, module_names in _MODULE_NAMES.items():
        nodes = [node for node in graph.node if node.op_type == operator and node.input[1] in tensors]
        for name, node in zip(module_names, nodes, strict=True):
            parameters = ("bias",) if operator == "Add" else ("weight", "bias")
            for parameter, source in zip(parameters, node.input[1:], strict=False):
                tensor = tensors[source]
                yield f"{name}.{parameter}", tensor.T if operator == "MatMul" else tensor.squeeze(-1)
