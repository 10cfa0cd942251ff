"""Detect each window's defects in the waveform, since embeddings confuse a defect with a similar voice."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import scipy.fft

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.diarization.second_pitch import score_second_pitch

_FRAME_LENGTH = 512
_TAPER = np.hanning(_FRAME_LENGTH).astype(np.float32)
_HIGH_BAND = slice(3500 * _FRAME_LENGTH // SPEECH_SAMPLE_RATE, None)
_FLOOR_QUANTILE = 0.1
_MIN_NOISE_FLOOR, _MAX_HIGH_BAND_POWER = 10 ** (-14 / 10), 10 ** (-35 / 10)  # relative to the mean power
_CLIPPING_LEVEL, _MIN_CLIPPED_FRACTION = 0.9, 0.01  # the level is relative to the peak
_MIN_SECOND_PITCH = 0.01


class Defect(IntEnum):
    NOISE = 0
    NARROW_BAND = 1
    CLIPPING = 2
    MUSIC = 3
    OVERLAP = 4


class WindowFeatures(NamedTuple):
    has_noise_floor: bool
    has_narrow_band: bool
    is_clipped: bool
    second_pitch: float


def compute_features(window: Samples) -> WindowFeatures:
    """`window` is a result of `normalize_window`."""
    spectra = np.abs(scipy.fft.rfft(window.reshape(-1, _FRAME_LENGTH) * _TAPER)) ** 2
    frame_power, magnitudes = spectra.sum(1), np.abs(window)
    return WindowFeatures(
        np.quantile(frame_power, _FLOOR_QUANTILE) > _MIN_NOISE_FLOOR * frame_power.mean(),
        spectra[:, _HIGH_BAND].sum() < _MAX_HIGH_BAND_POWER * frame_power.sum(),
        np.mean(magnitudes > _CLIPPING_LEVEL * magnitudes.max()) > _MIN_CLIPPED_FRACTION,
        score_second_pitch(window),
    )


class DefectEvidence:
    """The features of all windows of a recording."""

    def __init__(self, features: Sequence[WindowFeatures]) -> None:
        has_noise_floor, has_narrow_band, is_clipped, second_pitch = map(
            np.array, zip(*features, strict=True)
        )
        self.second_pitch = second_pitch - np.median(second_pitch)
        """Relative to the median, since reverberation raises the score everywhere."""
        has_second_pitch = self.second_pitch > _MIN_SECOND_PITCH
        self.is_detected = np.column_stack(
            [
                has_noise_floor,
                has_narrow_band,
                is_clipped,
                has_noise_floor & has_second_pitch,
                has_second_pitch,
            ]
        )
        """[windows, Defect]."""
