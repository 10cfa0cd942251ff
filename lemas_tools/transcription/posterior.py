"""The posterior median state of each frame, by the forward-backward algorithm.

Emissions for singing are weak, so the Viterbi path crowds words around the few informative frames.
The posterior median spreads them out, and minimizes the expected absolute error.
"""

import numpy as np
from numba import njit

from lemas_tools.alignment.viterbi import Float32Array, IndexArray

_LOG_ZERO = np.float32(-1e9)
_OUTSIDE_WINDOW_COST = np.float32(2)
_PRUNING_THRESHOLD = 8


@njit(cache=True, nogil=True, fastmath=True)
def compute_median_states(
    scores: Float32Array,
    columns: IndexArray,
    stay_scores: Float32Array,
    step_scores: Float32Array,
    windows: IndexArray,
) -> IndexArray:
    """Return the median state of each frame of `scores` [frames, columns].

    A state is penalized in frames outside its range in `windows` [2, states]. Paths start in the first two
    states and end in the last three. Uses 4 bytes per frame and state.
    """
    frame_count, state_count = len(scores), len(columns)
    state_scores = np.empty(state_count, np.float32)
    # Rows are three states longer, so that a step needs no bounds check.
    forward = np.full((frame_count + 1, state_count + 3), _LOG_ZERO)
    forward[0, 3:5] = 0
    for frame in range(frame_count):
        _compute_state_scores(scores, frame, columns, windows, state_scores)
        previous, current = forward[frame], forward[frame + 1]
        for s in range(state_count):
            near = _add_log_probs(previous[s + 3] + stay_scores[s], previous[s + 2] + step_scores[0, s])
            current[s + 3] = state_scores[s] + _add_log_probs(
                near, _add_log_probs(previous[s + 1] + step_scores[1, s], previous[s] + step_scores[2, s])
            )

    padded_step_scores = np.full((3, state_count + 3), _LOG_ZERO)
    padded_step_scores[:, :state_count] = step_scores
    backward, next_scores = np.full(state_count, _LOG_ZERO), np.full(state_count + 3, _LOG_ZERO)
    backward[-3:] = 0
    medians = np.empty(frame_count, np.int64)
    for frame in range(frame_count - 1, -1, -1):
        medians[frame] = _find_weighted_median(forward[frame + 1, 3:] + backward)
        _compute_state_scores(scores, frame, columns, windows, state_scores)
        for s in range(state_count):
            next_scores[s] = backward[s] + state_scores[s]
        for s in range(state_count):
            near = _add_log_probs(
                next_scores[s] + stay_scores[s], next_scores[s + 1] + padded_step_scores[0, s + 1]
            )
            backward[s] = _add_log_probs(
                near,
                _add_log_probs(
                    next_scores[s + 2] + padded_step_scores[1, s + 2],
                    next_scores[s + 3] + padded_step_scores[2, s + 3],
                ),
            )
    return medians


@njit(inline="always")
def _compute_state_scores(
    scores: Float32Array, frame: int, columns: IndexArray, windows: IndexArray, out: Float32Array
) -> None:
    for s in range(len(out)):
        out[s] = scores[frame, columns[s]] - _OUTSIDE_WINDOW_COST * (
            (frame < windows[0, s]) | (frame > windows[1, s])
        )


@njit(inline="always", fastmath=True)
def _add_log_probs(a: np.float32, b: np.float32) -> np.float32:
    """Approximate log(exp(a) + exp(b)) to within 0.02, with operations that vectorize."""
    nearness = max(np.float32(0), np.float32(1) - abs(a - b) * np.float32(1 / 5.6))
    return max(a, b) + np.float32(0.693) * (nearness * nearness) * (nearness * nearness)


@njit(cache=True, fastmath=True)
def _find_weighted_median(log_weights: Float32Array) -> int:
    peak = log_weights.max()
    indices = np.flatnonzero(log_weights >= peak - _PRUNING_THRESHOLD)
    cumulative = np.cumsum(np.exp(log_weights[indices] - peak))
    return indices[np.searchsorted(cumulative, cumulative[-1] / 2)]
