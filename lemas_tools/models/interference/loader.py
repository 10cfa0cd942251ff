"""Detect music and overlapping speech."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.models.checkpoint import read_checkpoint, translate_load_errors
from lemas_tools.models.interference.network import InterferenceNetwork
from lemas_tools.models.metric_support import create_float32_runtime
from lemas_tools.models.pitch_mask.network import BIN_COUNT, HOP_SECONDS, HOPS_PER_WINDOW, compute_stft
from lemas_tools.models.runtime import Runtime

FRAME_SECONDS = 2 * HOP_SECONDS
WINDOW_SECONDS = 9.6
"""The longest input that is efficient: the network's moving averages are quadratic in its length."""

_HOP = to_samples(HOP_SECONDS, SPEECH_SAMPLE_RATE)


class Interference(NamedTuple):
    """Probabilities, one for each `FRAME_SECONDS`."""

    overlap: Samples
    music: Samples


class InterferenceDetector:
    def __init__(self, runtime: Runtime) -> None:
        runtime = create_float32_runtime(runtime)
        self.files = runtime.fetch("interference", None)
        self.description = runtime.describe(self.files)
        self._device = runtime.hardware.device
        network = InterferenceNetwork().eval()
        with translate_load_errors(self.files.name, "the interference detector"):
            network.load_state_dict(read_checkpoint(self.files.get_weights_path()))
        self._network = network.to(self._device).to(memory_format=torch.channels_last)
        self._batcher = runtime.create_batcher(self._detect_windows, lambda _: 1, 0)

    def detect(self, samples: Samples) -> Interference:
        """Return the probabilities in 16 kHz audio. They do not depend on its level."""
        pairs = np.pad(samples - samples.mean(), (0, -len(samples) % (2 * _HOP))).reshape(-1, 2 * _HOP)
        windows = np.array_split(pairs, np.ceil(len(pairs) * FRAME_SECONDS / WINDOW_SECONDS))
        return Interference(*np.concatenate(list(self._batcher.map(map(np.ravel, windows)))).T)

    def _detect_windows(self, windows: Sequence[Samples]) -> list[Samples]:
        return [self._detect_window(window) for window in windows]

    def _detect_window(self, samples: Samples) -> Samples:
        waveform = torch.from_numpy(np.pad(samples, (0, HOPS_PER_WINDOW * _HOP))).to(self._device)
        logits, _ = self._network(compute_stft(waveform[None], _HOP)[:, : len(samples) // _HOP, :BIN_COUNT])
        return logits[0].sigmoid().cpu().numpy()
