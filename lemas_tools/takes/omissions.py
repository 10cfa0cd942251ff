"""The log-likelihood gained by omitting each word from a take's phone sequence."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lemas_tools.alignment.viterbi import Float32Array, Float64Array, IndexArray

SILENCE = 0

_LOG_ZERO = -1e9
_MAX_PHONE_FRAMES = 25
_DURATION_WEIGHT = 5.0  # nats for a phone that is e times longer or shorter than expected
_PAUSE_FRAME_PENALTY = 0.05


def compute_omission_gains(
    scores: Float32Array, phones: IndexArray, word_offsets: IndexArray, durations: Float64Array
) -> Float64Array:
    """Return the gain of omitting each word, in nats. It is usually negative for a spoken word.

    `scores` is [frames, phone classes]. Word i is `phones[word_offsets[i]:word_offsets[i + 1]]`.
    `durations` holds each phone's expected frame count.
    """
    ends_word = _mark_word_ends(phones, word_offsets)
    prefix_scores = _compute_prefix_scores(scores, phones, ends_word, durations)[word_offsets]
    reversed_inputs = scores[::-1].copy(), phones[::-1].copy(), ends_word[::-1].copy(), durations[::-1].copy()
    suffix_scores = _compute_prefix_scores(*reversed_inputs)[::-1, ::-1][word_offsets]
    return (prefix_scores[:-1] + suffix_scores[1:]).max(1) - prefix_scores[-1, -1]


def compute_sequence_cost(
    scores: Float32Array, phones: IndexArray, word_offsets: IndexArray, durations: Float64Array
) -> float:
    """Return the cost of all the phones, in nats per frame of `durations`. See `compute_omission_gains`."""
    best = _compute_prefix_scores(scores, phones, _mark_word_ends(phones, word_offsets), durations)
    return -best[-1, -1] / max(1.0, durations.sum())


def _mark_word_ends(phones: IndexArray, word_offsets: IndexArray) -> NDArray[np.bool_]:
    return np.isin(np.arange(len(phones) + 1), word_offsets)


@njit(cache=True, nogil=True)
def _compute_prefix_scores(
    scores: Float32Array, phones: IndexArray, ends_word: NDArray[np.bool_], durations: Float64Array
) -> Float64Array:
    """Return [phones + 1, frames + 1]: the best score of each prefix, with optional pauses between words."""
    frame_count = len(scores)
    best = np.full((len(phones) + 1, frame_count + 1), _LOG_ZERO)
    best[0, 0] = 0
    for phone_index in range(len(phones) + 1):
        if ends_word[phone_index]:
            for frame in range(frame_count):
                paused = best[phone_index, frame] + scores[frame, SILENCE] - _PAUSE_FRAME_PENALTY
                best[phone_index, frame + 1] = max(best[phone_index, frame + 1], paused)
        if phone_index < len(phones):
            sums = np.concatenate((np.zeros(1), np.cumsum(scores[:, phones[phone_index]].astype(np.float64))))
            starts, next_scores = best[phone_index] - sums, best[phone_index + 1]
            for duration in range(min(_MAX_PHONE_FRAMES, frame_count) + 1):
                penalty = _DURATION_WEIGHT * np.log((duration + 1) / (durations[phone_index] + 1)) ** 2
                for frame in range(duration, frame_count + 1):
                    next_scores[frame] = max(
                        next_scores[frame], starts[frame - duration] + sums[frame] - penalty
                    )
    return best
