"""Evidence of two simultaneous voices: harmonics that the strongest pitch does not explain."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE

_DECIMATION = 4
_FRAME_LENGTH, _HOP, _FFT_SIZE = 200, 80, 512  # 50 ms and 20 ms, after decimation
_BINS = slice(8, 150)  # 60 to 1,170 Hz, where harmonics are resolved
_MIN_RELATIVE_POWER = 0.05

_OCTAVES = np.arange(115) / 48
_BIN_HZ = scipy.fft.rfftfreq(_FFT_SIZE, _DECIMATION / SPEECH_SAMPLE_RATE)[_BINS]
_COMBS = np.cos(2 * np.pi * _BIN_HZ / (70 * 2 ** _OCTAVES[:, None])).astype(np.float32)
_INTERVALS = np.abs(_OCTAVES - _OCTAVES[:, None])
# A nearby pitch, an octave or a twelfth can belong to the same voice.
_IS_UNRELATED = (
    (_INTERVALS > 0.15) & (np.abs(_INTERVALS - 1) > 0.08) & (np.abs(_INTERVALS - np.log2(3)) > 0.06)
)
_TAPER = np.hanning(_FRAME_LENGTH).astype(np.float32)


def score_second_pitch(window: Samples) -> float:
    """Return the mean salience of a second pitch in the loud frames of 16 kHz audio of 50 ms or more."""
    decimated = scipy.fft.irfft(scipy.fft.rfft(window), len(window) // _DECIMATION)
    frames = sliding_window_view(decimated, _FRAME_LENGTH)[::_HOP] * _TAPER
    magnitudes = np.abs(scipy.fft.rfft(frames, _FFT_SIZE)[:, _BINS])
    power = np.square(magnitudes).sum(1)
    magnitudes = magnitudes[power >= _MIN_RELATIVE_POWER * np.quantile(power, 0.9)]
    magnitudes /= magnitudes.sum(1, keepdims=True) + 1e-9
    first_pitches = (magnitudes @ _COMBS.T).argmax(1)
    residuals = magnitudes * (1 - _COMBS[first_pitches]) / 2
    return float((residuals @ _COMBS.T * _IS_UNRELATED[first_pitches]).max(1).mean())
