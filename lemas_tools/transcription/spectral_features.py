"""Spectral features every 10 ms that mark vowel onsets, vowel offsets and the consonants between."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.networks.mel import create_mel_filters

HOP_LENGTH = 160
FRAME_RATE = SPEECH_SAMPLE_RATE // HOP_LENGTH

_WINDOW_LENGTH = 400
_HANN_WINDOW = np.hanning(_WINDOW_LENGTH + 1)[:-1].astype(np.float32)
_MEL_FILTERS = create_mel_filters(20, _WINDOW_LENGTH, SPEECH_SAMPLE_RATE)[
    :, :16
]  # up to 4 kHz, within telephone bandwidth
_RANGE_DB = 55
_CONSONANT_FRAMES = 19
_DELTA_FRAMES = 2


def compute_spectral_features(samples: Samples) -> Samples:
    """Return [4, frames] in dB for 16 kHz `samples`: level, rise, fall and dip.

    The last three are means over the mel bands: of the positive delta, of the negative delta, and of the
    depth of any valley shorter than a consonant.
    """
    frames = sliding_window_view(np.pad(samples, _WINDOW_LENGTH // 2), _WINDOW_LENGTH)[::HOP_LENGTH]
    power = np.abs(np.fft.rfft(frames * _HANN_WINDOW)) ** 2 @ _MEL_FILTERS + np.float32(1e-14)
    level = 10 * np.log10(power.sum(1))
    floor = ndimage.maximum_filter1d(level, FRAME_RATE // 2) - _RANGE_DB
    bands = np.maximum(10 * np.log10(power), floor[:, None])
    padded = np.pad(bands, ((_DELTA_FRAMES, _DELTA_FRAMES), (0, 0)), "edge")
    delta = padded[2 * _DELTA_FRAMES :] - padded[: -2 * _DELTA_FRAMES]
    dip = ndimage.grey_closing(bands, (_CONSONANT_FRAMES, 1)) - bands
    return np.stack([level, delta.clip(min=0).mean(1), -delta.clip(max=0).mean(1), dip.mean(1)])
