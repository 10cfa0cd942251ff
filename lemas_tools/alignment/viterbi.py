"""Viterbi search over a left-to-right state graph, in bounded memory.

Backpointers are stored for one block of frames. Each earlier block stores one row of scores as a
checkpoint, from which its backpointers are recomputed during the traceback.
"""

from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
IndexArray = NDArray[np.int64]
Float64Array = NDArray[np.float64]  # float32 would lose a frame's score in the sum over an hour

MAX_STEP = 3
CELLS_IN_BLOCK = 1 << 26

_JUMP_TRANSITION = MAX_STEP + 1


class StateGraph(NamedTuple):
    """A left-to-right graph. Paths are in state 0 before the first frame."""

    columns: IndexArray
    """[states]: the column of the scores that each state emits."""
    step_costs: Float32Array
    """[MAX_STEP, states]: the cost of a transition from 1, 2 or 3 states back. Infinite if forbidden."""
    jump_sources: IndexArray
    """[states]: the source state of an epsilon transition into each state, or -1."""
    jump_costs: Float32Array
    final_states: IndexArray
    """The states in which a path may end. Ties prefer the first."""


class SearchBand(NamedTuple):
    """Frame t may use the states `low[t]:high[t]`. Both bounds are non-decreasing."""

    low: IndexArray
    high: IndexArray


class ViterbiPath(NamedTuple):
    states: IndexArray
    """[frames]"""
    score: float


def find_best_path(
    scores: Float32Array,
    graph: StateGraph,
    band: SearchBand | None = None,
    cells_in_block: int = CELLS_IN_BLOCK,
) -> ViterbiPath | None:
    """Return the best path for `scores` [frames, columns], or None. Ties prefer the self-loop."""
    frame_count, state_count = len(scores), len(graph.columns)
    if not frame_count:
        return None
    low, high = band or (np.zeros(frame_count, np.int64), np.full(frame_count, state_count, np.int64))
    blocks = [slice(0, frame_count)]
    if frame_count * state_count > cells_in_block:
        block_indices = (np.cumsum(high - low) - (high - low)) // cells_in_block
        edges = [*np.flatnonzero(np.diff(block_indices, prepend=-1)), frame_count]
        blocks = list(starmap(slice, pairwise(edges)))

    def search_block(
        block: slice, first_state: int, row: Float64Array
    ) -> tuple[NDArray[np.uint8], Float64Array]:
        return _run_forward_pass(scores[block], *graph[:4], low[block], high[block], first_state, row)

    checkpoints = [(0, np.zeros(1))]
    for block in blocks:
        backpointers, row = search_block(block, *checkpoints[-1])
        checkpoints.append((int(low[block.stop - 1]), row))

    first_state, row = checkpoints.pop()
    final_scores = [
        row[end - first_state] if 0 <= end - first_state < len(row) else -np.inf for end in graph.final_states
    ]
    if max(final_scores) == -np.inf:
        return None
    path, state = np.empty(frame_count, np.int64), graph.final_states[np.argmax(final_scores)]
    for block, checkpoint in zip(reversed(blocks), reversed(checkpoints), strict=True):
        if block is not blocks[-1]:
            backpointers, _ = search_block(block, *checkpoint)
        state = _decode_backpointers(
            backpointers, graph.jump_sources, low[block], high[block], state, path[block]
        )
    return ViterbiPath(path, float(max(final_scores)))


def compute_best_score(scores: Float32Array, graph: StateGraph) -> float:
    """Return the score of `find_best_path`, or -inf, for a graph without jumps. Much faster."""
    return float(_compute_final_scores(scores, graph.columns, graph.step_costs)[graph.final_states].max())


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _compute_final_scores(
    scores: Float32Array, columns: IndexArray, step_costs: Float32Array
) -> Float64Array:
    """With no back-pointers and no jumps, the states of a frame are independent and vectorize."""
    previous = np.full(MAX_STEP + len(columns), -np.inf)
    current = np.full(MAX_STEP + len(columns), -np.inf)
    previous[MAX_STEP] = 0
    emitted, unsigned_columns = np.empty(len(columns), np.float32), columns.astype(np.uint64)
    for frame in range(len(scores)):
        for state in range(len(columns)):
            emitted[state] = scores[frame, unsigned_columns[state]]
        for state in range(len(columns)):
            near = max(previous[state + 3], previous[state + 2] - step_costs[0, state])
            far = max(previous[state + 1] - step_costs[1, state], previous[state] - step_costs[2, state])
            current[state + 3] = max(near, far) + emitted[state]
        previous, current = current, previous
    return previous[MAX_STEP:]


@njit(cache=True, nogil=True)
def _run_forward_pass(
    scores: Float32Array,
    columns: IndexArray,
    step_costs: Float32Array,
    jump_sources: IndexArray,
    jump_costs: Float32Array,
    low: IndexArray,
    high: IndexArray,
    first_state: int,
    row: Float64Array,
) -> tuple[NDArray[np.uint8], Float64Array]:
    """Advance `row`, the scores from `first_state` on. Return the backpointers and the final row."""
    backpointers = np.empty((high - low).sum(), np.uint8)
    # Both rows are padded with MAX_STEP leading states, so that transitions need no bounds check.
    base_state = first_state - MAX_STEP
    previous, current = np.full(high[-1] - base_state, -np.inf), np.full(high[-1] - base_state, -np.inf)
    for index in range(len(row)):
        previous[MAX_STEP + index] = row[index]
    cell, previous_low = 0, first_state
    for frame in range(len(scores)):
        start, stop = low[frame], high[frame]
        for state in range(start, stop):
            offset = state - base_state
            best_score, transition = previous[offset], 0
            for step in range(1, MAX_STEP + 1):
                step_score = previous[offset - step] - step_costs[step - 1, state]
                if step_score > best_score:
                    best_score, transition = step_score, step
            best_score += scores[frame, columns[state]]
            if jump_sources[state] >= start:
                jump_score = current[jump_sources[state] - base_state] - jump_costs[state]
                if jump_score > best_score:
                    best_score, transition = jump_score, _JUMP_TRANSITION
            current[offset], backpointers[cell] = best_score, transition
            cell += 1
        for state in range(previous_low, start):
            previous[state - base_state] = current[state - base_state] = -np.inf
        previous, current, previous_low = current, previous, start
    return backpointers, previous[low[-1] - base_state :].copy()


@njit(cache=True, nogil=True)
def _decode_backpointers(
    backpointers: NDArray[np.uint8],
    jump_sources: IndexArray,
    low: IndexArray,
    high: IndexArray,
    state: int,
    path: IndexArray,
) -> int:
    """Fill in `path`, which ends in `state`, and return the state before its first frame."""
    cell = len(backpointers)
    for frame in range(len(path) - 1, -1, -1):
        cell -= high[frame] - low[frame]
        while backpointers[cell + state - low[frame]] == _JUMP_TRANSITION:
            state = jump_sources[state]
        path[frame] = state
        state -= int(backpointers[cell + state - low[frame]])
    return state
