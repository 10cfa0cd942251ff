"""Predict the mean opinion score of a recording, with Distill-MOS."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
import torch

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.checkpoint import read_checkpoint, translate_load_errors
from lemas_tools.models.metric_support import MIN_SAMPLE_COUNT, create_float32_runtime
from lemas_tools.models.runtime import Runtime

_WINDOW_SAMPLES = 122_880
_MAX_BATCH_WINDOWS = 32


class QualityModel:
    def __init__(self, runtime: Runtime) -> None:
        runtime = create_float32_runtime(runtime)
        self.files = runtime.fetch("quality", None)
        self.description = runtime.describe(self.files)
        self._device = runtime.hardware.device
        with translate_load_errors(self.files.name, "Distill-MOS"):
            from distillmos import ConvTransformerSQAModel

            # By default it prints to stdout, and holds every window of a recording in memory at once.
            network = ConvTransformerSQAModel(load_weights=False, segmenting_in_forward=False)
            checkpoint = read_checkpoint(self.files.directory / "distill_mos_v7.pt")
            network.load_state_dict(checkpoint["model"])
        self._network = network.to(self._device, memory_format=torch.channels_last).eval()
        self._batcher = runtime.create_batcher(self._score_windows, lambda _: 1, _MAX_BATCH_WINDOWS)

    def score(self, samples: Samples) -> float:
        """Return the mean opinion score, from 1 to 5, of 16 kHz audio."""
        require_sound(samples, MIN_SAMPLE_COUNT)
        return fmean(self._batcher.map(_iterate_windows(samples)))

    def _score_windows(self, windows: Sequence[Samples]) -> list[float]:
        return self._network(torch.from_numpy(np.stack(windows)).to(self._device)).flatten().tolist()


def _iterate_windows(samples: Samples) -> Iterator[Samples]:
    """Yield the authors' windows: evenly spaced at most a second apart, or a single zero-padded one."""
    last_start = max(0, len(samples) - _WINDOW_SAMPLES)
    for start in np.linspace(0, last_start, math.ceil(last_start / SPEECH_SAMPLE_RATE) + 1).astype(int):
        window = samples[start : start + _WINDOW_SAMPLES]
        yield np.pad(window, (0, _WINDOW_SAMPLES - len(window)))
