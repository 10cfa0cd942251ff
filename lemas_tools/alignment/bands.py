"""Levels in three frequency bands, which distinguish vowels, nasals, fricatives and silence.

A "step" is a 5 ms frame of these levels, as opposed to a frame of the CTC model.
"""

import numpy as np
import torch
from torch import Tensor

from lemas_tools.alignment.viterbi import Float32Array
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE

HOP_LENGTH = 80
FRAME_RATE = SPEECH_SAMPLE_RATE // HOP_LENGTH

_WINDOW_LENGTH = 256
_BANDS_HZ = ((60, 500), (500, 3000), (3500, 8001))  # voicing, formants, frication
_BIN_FREQUENCIES = np.fft.rfftfreq(_WINDOW_LENGTH, 1 / SPEECH_SAMPLE_RATE)
_BAND_BINS = np.searchsorted(_BIN_FREQUENCIES, _BANDS_HZ).tolist()
_POWER_EPSILON = 1e-12
_ABOVE_FLOOR_DB, _BELOW_PEAK_DB = 15, 30


def compute_band_levels(waveforms: Tensor) -> Tensor:
    """Return the levels in dB of 16 kHz `waveforms` [batch, samples], as [batch, steps, 3].

    Step i is centered on sample i * HOP_LENGTH. Zero padding changes no level.
    """
    window = torch.hann_window(_WINDOW_LENGTH, device=waveforms.device)
    spectrum = torch.stft(
        waveforms, _WINDOW_LENGTH, HOP_LENGTH, window=window, pad_mode="constant", return_complex=True
    )
    power = torch.view_as_real(spectrum.mT).square().flatten(2)
    band_power = torch.stack([power[..., 2 * start : 2 * stop].sum(2) for start, stop in _BAND_BINS], 2)
    return 10 * torch.log10(band_power + _POWER_EPSILON)


def find_non_silent_span(levels: Float32Array) -> tuple[int, int]:
    """Return the first and last non-silent step of `levels` [steps, 3].

    A step is silent if every band is both near its noise floor and far below the peak. Without the first
    condition, quiet speech next to a loud noise would count as silence.
    """
    by_band = np.ascontiguousarray(levels.T)
    rank, fraction = divmod(0.05 * (len(levels) - 1), 1)  # np.quantile takes longer than the FFT
    lower, upper = np.sort(by_band)[:, [int(rank), min(int(rank) + 1, len(levels) - 1)]].T
    thresholds = np.minimum(
        lower + fraction * (upper - lower) + _ABOVE_FLOOR_DB, levels.max() - _BELOW_PEAK_DB
    )
    steps = np.flatnonzero((by_band > thresholds[:, None]).any(0))
    return int(steps[0]), int(steps[-1])
