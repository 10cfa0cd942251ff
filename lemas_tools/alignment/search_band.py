"""Restrict the search of a long recording to a band of states, so that its cost is linear in duration.

Anchors are runs of letters on which the greedy decoding and the transcript agree. The search is
exhaustive between anchors, and the band extends past the nearest ones, so it tolerates a false anchor.
"""

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from lemas_tools.alignment.ctc_graph import FIRST_LETTER, PAUSE, CtcGraph
from lemas_tools.alignment.viterbi import Float32Array, IndexArray, SearchBand

_MIN_RUN_LETTERS = 6
_LETTERS_BETWEEN_ANCHORS = 20
_MARGIN_ANCHORS = 3
_MARGIN_STATES = 256
_MAX_BAND_STATES = 8192  # about four minutes of text


def compute_search_band(log_probs: Float32Array, graph: CtcGraph) -> SearchBand:
    """Return the range of `graph` states to search in each frame of `log_probs` [frames, columns]."""
    frame_count, state_count = len(log_probs), len(graph.state_graph.columns)
    decoded_frames, decoded_letters = _decode_greedy(log_probs)
    target_letters = graph.state_graph.columns[graph.letter_states]
    matching_runs = Levenshtein.editops(
        decoded_letters.tolist(), target_letters.tolist(), score_hint=64
    ).as_matching_blocks()
    anchors = [
        (decoded_frames[run.a + letter], graph.letter_states[run.b + letter])
        for run in matching_runs
        if run.size >= _MIN_RUN_LETTERS
        for letter in range(_MIN_RUN_LETTERS // 2, run.size, _LETTERS_BETWEEN_ANCHORS)
    ]
    anchor_frames, anchor_states = np.array([(-1, 0), *anchors, (frame_count, state_count)]).T
    next_anchors = np.searchsorted(anchor_frames, np.arange(frame_count), "right")
    low = anchor_states[np.maximum(next_anchors - 1 - _MARGIN_ANCHORS, 0)] - _MARGIN_STATES
    high = anchor_states[np.minimum(next_anchors + _MARGIN_ANCHORS, len(anchor_states) - 1)] + _MARGIN_STATES

    # Between distant anchors, the position advances with each decoded letter, and slowly with time.
    def compute_progress(frame_indices: IndexArray) -> NDArray[np.float64]:
        return np.searchsorted(decoded_frames, frame_indices) + frame_indices / 50

    center = np.interp(
        compute_progress(np.arange(frame_count)), compute_progress(anchor_frames), anchor_states
    ).astype(np.int64)
    return SearchBand(
        np.maximum(low, center - _MAX_BAND_STATES // 2).clip(min=0),
        np.minimum(high, center + _MAX_BAND_STATES // 2).clip(max=state_count),
    )


def _decode_greedy(log_probs: Float32Array) -> tuple[IndexArray, IndexArray]:
    """Return the frame index and the column of each letter of the greedy CTC decoding."""
    letter_log_probs = log_probs[:, FIRST_LETTER:]
    best_columns = np.where(
        letter_log_probs.max(1) > log_probs[:, PAUSE], letter_log_probs.argmax(1) + FIRST_LETTER, PAUSE
    )
    frames = np.flatnonzero((best_columns != PAUSE) & (np.diff(best_columns, prepend=PAUSE) != 0))
    return frames, best_columns[frames]
