"""Language-independent detection of repeated speech by cepstral self-similarity."""

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lemas_tools.alignment.viterbi import Float32Array
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.networks.mel import create_mel_filters
from lemas_tools.takes.numerics import compute_running_max, create_dct_matrix

HOP_LENGTH = SPEECH_SAMPLE_RATE // 100

_WINDOW_LENGTH, _CEPSTRUM_COUNT = 512, 8  # few enough coefficients to exclude pitch
_HANN_WINDOW = np.hanning(_WINDOW_LENGTH).astype(np.float32)
_MEL_FILTERS = create_mel_filters(24, _WINDOW_LENGTH, SPEECH_SAMPLE_RATE)
_DCT_MATRIX = create_dct_matrix(_MEL_FILTERS.shape[1], _CEPSTRUM_COUNT)
_MIN_LAG_FRAMES, _MAX_LAG_FRAMES, _TOLERANCE_FRAMES = 8, 130, 4
_DIFFERENCE_FLOOR = 40.0  # keeps silence and sustained vowels from scoring as repetitions


def compute_repetition_scores(samples: Samples) -> Float32Array:
    """Return, per 10 ms of 16 kHz `samples`, the log similarity of the audio before and after that frame.

    Ordinary speech scores about 1, and an exact copy about 4.
    """
    frames = sliding_window_view(
        np.pad(samples / np.abs(samples).max(), _WINDOW_LENGTH // 2), _WINDOW_LENGTH
    )[::HOP_LENGTH]
    power = np.abs(np.fft.rfft(frames * _HANN_WINDOW)) ** 2 @ _MEL_FILTERS
    cepstra = np.log(power + 1e-5 * power.max() + 1e-20) @ _DCT_MATRIX
    return compute_running_max(
        np.log(_compute_self_similarity(cepstra.astype(np.float64))), _TOLERANCE_FRAMES
    )


@njit(cache=True, nogil=True)
def _compute_self_similarity(cepstra: NDArray[np.float64]) -> Float32Array:
    """Return, per frame, the maximum over lags of local variance / distance between the two sides."""
    frame_count, cepstrum_count = cepstra.shape
    sums, squares, differences = (
        np.zeros((frame_count + 1, cepstrum_count)),
        np.zeros(frame_count + 1),
        np.zeros(frame_count + 1),
    )
    for frame in range(frame_count):
        squares[frame + 1] = squares[frame]
        for k in range(cepstrum_count):
            sums[frame + 1, k] = sums[frame, k] + cepstra[frame, k]
            squares[frame + 1] += cepstra[frame, k] ** 2
    best = np.ones(frame_count + 1, np.float32)
    for lag in range(_MIN_LAG_FRAMES, min(_MAX_LAG_FRAMES, frame_count // 2)):
        for frame in range(frame_count - lag):
            differences[frame + 1] = differences[frame]
            for k in range(cepstrum_count):
                differences[frame + 1] += (cepstra[frame, k] - cepstra[frame + lag, k]) ** 2
        for frame in range(lag, frame_count - lag + 1):
            variation = squares[frame + lag] - squares[frame - lag]
            for k in range(cepstrum_count):
                variation -= (sums[frame + lag, k] - sums[frame - lag, k]) ** 2 / (2 * lag)
            difference = differences[frame] - differences[frame - lag] + _DIFFERENCE_FLOOR
            best[frame] = max(best[frame], variation / difference)
    return best
