"""Score every word against every span of a take, by CTC likelihood and by duration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lemas_tools.alignment.ctc_graph import BLANK, Spelling
from lemas_tools.alignment.viterbi import Float32Array, IndexArray

_LOG_ZERO = -1e9

_DURATION_WEIGHT = 4.0  # nats for a word that is e times longer or shorter than expected
_DURATION_TOLERANCE_FRAMES = 3
_MAX_DURATION_RATIO, _MAX_EXTRA_FRAMES = 2.5, 15


class WordSpanScores(NamedTuple):
    scores: Float32Array
    """`scores[t, word_offsets[i] + n - 1]` is the score of word i over n frames from frame t."""
    word_offsets: IndexArray
    """[words + 1]"""


def score_word_spans(
    scores: Float32Array, words: Sequence[Spelling], durations: NDArray[np.float64]
) -> WordSpanScores:
    """Return the span scores of `words`, given the log-likelihoods `scores` [columns, frames].

    The relative `durations` are scaled to sum to the frame count, which adapts them to the speaking rate.
    """
    tables = []
    for word, expected_length in zip(words, durations / durations.sum() * scores.shape[1], strict=True):
        letters = np.array(word, np.int64)
        letters = letters[np.diff(letters, prepend=-1) != 0]  # a double letter is one phone
        max_length = max(len(word), int(_MAX_DURATION_RATIO * expected_length) + _MAX_EXTRA_FRAMES)
        ratios = (np.arange(1, max_length + 1) + _DURATION_TOLERANCE_FRAMES) / (
            expected_length + _DURATION_TOLERANCE_FRAMES
        )
        table = _compute_ctc_span_scores(scores, letters, max_length)
        table -= _DURATION_WEIGHT * np.log(ratios[:, None]) ** 2
        tables.append(table)
    return WordSpanScores(np.ascontiguousarray(np.concatenate(tables).T), np.cumsum([0, *map(len, tables)]))


@njit(cache=True, nogil=True, fastmath=True)
def _compute_ctc_span_scores(scores: Float32Array, letters: IndexArray, max_length: int) -> Float32Array:
    """Return CTC scores [max_length, frames] from every start frame at once, in a vectorizable loop."""
    frame_count, state_count = scores.shape[1], 2 * len(letters) + 1
    span_scores = np.full((max_length, frame_count), _LOG_ZERO, np.float32)
    best = np.full(
        (state_count + 1, frame_count), _LOG_ZERO, np.float32
    )  # state s is row s + 1; odd states are letters
    best[1] = 0
    for elapsed in range(min(max_length, frame_count)):
        for state in range(min(state_count - 1, 2 * elapsed + 1), -1, -1):
            emissions = scores[letters[state // 2] if state % 2 else BLANK, elapsed:]
            current, previous, over_blank = best[state + 1], best[state], best[state - state % 2]
            for start in range(frame_count - elapsed):
                current[start] = max(current[start], previous[start], over_blank[start]) + emissions[start]
        for start in range(frame_count - elapsed):
            span_scores[elapsed, start] = max(best[state_count, start], best[state_count - 1, start])
    return span_scores
