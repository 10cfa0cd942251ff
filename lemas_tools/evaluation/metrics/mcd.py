"""Mel-cepstral distortion (Kubichek, 1993) between two recordings at 16 kHz, after time warping.

1. Frames are 32 ms under a Hann window, every 10 ms. Those 40 dB below the reference power are dropped.
2. L[b] is the natural log of the amplitude in each of 80 Slaney mel bands, clamped to 60 dB below the
   frame's strongest band.
3. c[d] = (2 / 80) sum_b L[b] cos(pi d (b + 1/2) / 80) for d = 1 to 13. Without c[0], the gain is ignored.
4. Two frames are (10 / ln 10) sqrt(2 sum_d (c[d] - c'[d])^2) apart: the RMS difference of their smoothed
   spectra, in dB.
5. The result is the mean along the warping path of least total distance. The path steps by one frame in
   either recording or in both, and stays within 15 s of the diagonal.

Tools differ in steps 1 to 3, so compare only figures that come from one tool.
"""

import math

import numba
import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from lemas_tools.audio.activity import detect_active_frames, require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.networks.mel import create_mel_filters

Cepstra = npt.NDArray[np.float32]
"""[frames, order]"""

_FFT_SIZE, _HOP_LENGTH = 512, 160
_MEL_BAND_COUNT, _ORDER = 80, 13
_SPEECH_RANGE_DB, _BAND_FLOOR = 40, 1e-6
_BLOCK_FRAMES, _BAND_RADIUS_FRAMES = 2000, 1500
_DB_SCALE = 10 / math.log(10) * math.sqrt(2)

_WINDOW = np.hanning(_FFT_SIZE + 1)[:-1]
_FILTERS = create_mel_filters(_MEL_BAND_COUNT, _FFT_SIZE, SPEECH_SAMPLE_RATE)
_DCT_MATRIX = (
    2
    / _MEL_BAND_COUNT
    * np.cos(np.pi / _MEL_BAND_COUNT * np.outer(np.arange(_MEL_BAND_COUNT) + 0.5, np.arange(1, _ORDER + 1)))
)


def compute_mcd(samples: Samples, reference_samples: Samples) -> float:
    """Return the MCD of two 16 kHz mono signals in dB. It is 0 for the same audio at any level."""
    shorter, longer = sorted((compute_mel_cepstra(samples), compute_mel_cepstra(reference_samples)), key=len)
    return _DB_SCALE * compute_dtw_distance(longer, shorter, _BAND_RADIUS_FRAMES)


def compute_mel_cepstra(samples: Samples) -> Cepstra:
    """Return the mel cepstra of the non-silent frames of 16 kHz mono `samples`."""
    require_sound(samples, _FFT_SIZE)
    frames = sliding_window_view(samples, _FFT_SIZE)[::_HOP_LENGTH]
    cepstra, power = np.empty((len(frames), _ORDER), np.float32), np.empty(len(frames), np.float32)
    for start in range(0, len(frames), _BLOCK_FRAMES):
        block = slice(start, start + _BLOCK_FRAMES)
        mel = np.abs(np.fft.rfft(frames[block] * _WINDOW)) ** 2 @ _FILTERS
        floor = _BAND_FLOOR * mel.max(axis=1, keepdims=True) + 1e-30
        cepstra[block], power[block] = np.log(np.maximum(mel, floor)) / 2 @ _DCT_MATRIX, mel.sum(axis=1)
    return cepstra[detect_active_frames(power, _SPEECH_RANGE_DB)]


@numba.njit(cache=True, nogil=True)
def compute_dtw_distance(longer: Cepstra, shorter: Cepstra, band_radius: int) -> float:
    """Return the mean frame distance along the minimum-cost DTW path within `band_radius` of the diagonal.

    Each cell stores its path length, so only one row is kept and no backtracking is needed.
    """
    total = np.full(len(shorter) + 1, np.inf)  # shifted by one: cell 0 lies before the first frame
    steps = np.zeros(len(shorter) + 1, np.int64)
    total[0] = 0.0
    for row in range(len(longer)):
        centre = row * (len(shorter) - 1) // max(1, len(longer) - 1)
        first = max(0, centre - band_radius)
        best, length = total[first], steps[first]
        total[first] = np.inf
        for column in range(first, min(len(shorter), centre + band_radius + 1)):
            above, above_length = total[column + 1], steps[column + 1]
            if above < best:
                best, length = above, above_length
            if total[column] < best:
                best, length = total[column], steps[column]
            squared_distance = 0.0
            for order in range(longer.shape[1]):
                squared_distance += (longer[row, order] - shorter[column, order]) ** 2
            total[column + 1], steps[column + 1] = best + math.sqrt(squared_distance), length + 1
            best, length = above, above_length  # the next cell's diagonal
    return float(total[-1] / steps[-1])
