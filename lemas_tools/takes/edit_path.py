"""Viterbi search for a take's path through its text, with skip, repeat and insert operations.

An operation is chosen only where it improves the log-likelihood by more than its penalty, so the
penalties are thresholds on likelihood ratios.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from lemas_tools.alignment.viterbi import Float64Array, IndexArray
from lemas_tools.takes.spans import WordSpanScores

MATCH, SKIP, REPEAT, INSERT = range(4)

_MAX_REPEATED_WORDS = 4
_MIN_INSERTION_FRAMES = 3
# Each word boundary has three states, so that one operation cannot cancel another at no cost.
_MATCHED, _SKIPPED, _READY = range(3)


class EditPenalties(NamedTuple):
    """Penalties of the edit operations, in nats."""

    skips: Float64Array
    """[words]"""
    repeats: Float64Array
    """[frames + 1]"""
    insertions: Float64Array
    """[words + 1]: for starting an insertion before each word, or after the last."""
    insertion_per_frame: float


class EditOperation(NamedTuple):
    kind: int
    words: range
    """The skipped or repeated words. For an insertion, an empty range that starts at the next word."""
    frames: range


def find_min_cost_path(
    span_scores: WordSpanScores, penalties: EditPenalties
) -> tuple[float, list[EditOperation]]:
    """Return the cost of the best path in nats, and its edit operations in order."""
    total, backpointers = _run_viterbi(span_scores, penalties)
    operations, (frame, word, state) = [], (len(span_scores.scores), len(penalties.skips), _READY)
    frame_by_word = {word: frame}  # the frame at which the path next reaches each word
    while frame or word:
        kind, previous_frame, previous_word, state = backpointers[frame, word, state].tolist()
        frame_by_word[word] = frame
        if kind == REPEAT:
            operations.append(
                EditOperation(kind, range(word, previous_word), range(frame, frame_by_word[previous_word]))
            )
        elif kind != MATCH:
            operations.append(EditOperation(kind, range(previous_word, word), range(previous_frame, frame)))
        frame, word = previous_frame, previous_word
    return -total, operations[::-1]


@njit(cache=True, nogil=True)
def _run_viterbi(span_scores: WordSpanScores, penalties: EditPenalties) -> tuple[float, IndexArray]:
    """Return the best score and the backpointers [frame, word, state] -> (operation, frame, word, state)."""
    scores, word_offsets = span_scores
    skips, repeats, insertions, insertion_per_frame = penalties
    frame_count, word_count = len(scores), len(skips)
    totals = np.full((frame_count + 1, word_count + 1, 3), -np.inf)
    backpointers = np.zeros((frame_count + 1, word_count + 1, 3, 4), np.int64)
    totals[0, 0] = 0

    def update_state(
        frame: int, word: int, state: int, gain: float, backpointer: tuple[int, int, int, int]
    ) -> None:
        total = totals[backpointer[1], backpointer[2], backpointer[3]] + gain
        for target_state in range(state, 3):
            if total > totals[frame, word, target_state]:
                totals[frame, word, target_state] = total
                for component in range(4):
                    backpointers[frame, word, target_state, component] = backpointer[component]

    insertion_starts = np.zeros(word_count + 1, np.int64)
    for frame in range(frame_count + 1):
        latest = frame - _MIN_INSERTION_FRAMES
        for word in range(word_count + 1 if latest >= 0 else 0):
            start = insertion_starts[word]
            if totals[latest, word, _SKIPPED] > totals[start, word, _SKIPPED] - insertion_per_frame * (
                latest - start
            ):
                start = insertion_starts[word] = latest
            penalty = insertions[word] + insertion_per_frame * (frame - start)
            update_state(frame, word, _SKIPPED, -penalty, (INSERT, start, word, _SKIPPED))
        for word in range(word_count):
            update_state(frame, word + 1, _SKIPPED, -skips[word], (SKIP, frame, word, _SKIPPED))
            for later_word in range(word + 1, min(word_count, word + _MAX_REPEATED_WORDS) + 1):
                update_state(frame, word, _READY, -repeats[frame], (REPEAT, frame, later_word, _MATCHED))
            for elapsed in range(min(word_offsets[word + 1] - word_offsets[word], frame_count - frame)):
                score = scores[frame, word_offsets[word] + elapsed]
                if totals[frame, word, _READY] + score > totals[frame + elapsed + 1, word + 1, _MATCHED]:
                    update_state(frame + elapsed + 1, word + 1, _MATCHED, score, (MATCH, frame, word, _READY))
    return totals[frame_count, word_count, _READY], backpointers
