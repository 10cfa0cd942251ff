"""Find the frame span and the score of each word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from lemas_tools.alignment.ctc_graph import (
    BLANK,
    INSERTION,
    PAUSE,
    Spelling,
    build_ctc_graph,
    count_required_frames,
)
from lemas_tools.alignment.search_band import compute_search_band
from lemas_tools.alignment.viterbi import (
    CELLS_IN_BLOCK,
    Float32Array,
    Float64Array,
    IndexArray,
    find_best_path,
)
from lemas_tools.errors import RecordError

# Per frame of a long silence inside a word. Without it, a weak letter could drift across music.
_SILENCE_IN_WORD_COST = 0.2
_LONG_SILENCE_FRAMES = 25


class WordSearchResult(NamedTuple):
    spans: IndexArray
    """[words, 2]: start and stop frames. Empty for a skipped word."""
    scores: Float64Array
    """[words]: the paper's score, the mean over the letters of each letter's mean probability."""
    insertions: IndexArray
    """[spans, 2]: start and stop frames of speech that is not in the transcript."""
    path_score: float


def find_word_spans(log_probs: Float32Array, words: Sequence[Spelling], lenient: bool) -> WordSearchResult:
    """Return the best alignment of `words` with `log_probs` [frames, columns].

    Without `lenient` this is the standard CTC search. It is exhaustive up to CELLS_IN_BLOCK trellis cells,
    and banded beyond. Raises `RecordError` if no path exists.
    """
    if (required_frames := count_required_frames(words)) > len(log_probs):
        raise RecordError(
            "text_too_long", f"the text needs {required_frames} frames and the audio has {len(log_probs)}"
        )
    graph = build_ctc_graph(words, lenient)
    is_exhaustive = len(log_probs) * len(graph.state_graph.columns) <= CELLS_IN_BLOCK
    band = None if is_exhaustive else compute_search_band(log_probs, graph)
    path = find_best_path(
        _apply_silence_penalty(log_probs) if lenient else log_probs, graph.state_graph, band
    )
    if path is None:
        raise RecordError("no_alignment", "no CTC path aligns the text with this audio")

    columns = graph.state_graph.columns[path.states]
    spans, scores = _measure_words(log_probs, path.states, columns, graph.letter_states, graph.word_offsets)
    return WordSearchResult(spans, scores, _find_insertions(log_probs, columns, spans), path.score)


@njit(cache=True)
def _measure_words(
    log_probs: Float32Array,
    states: IndexArray,
    columns: IndexArray,
    letter_states: IndexArray,
    word_offsets: IndexArray,
) -> tuple[IndexArray, Float64Array]:
    """Return the span and the score of each word, given each frame's state and column."""
    spans, scores = np.empty((len(word_offsets) - 1, 2), np.int64), np.zeros(len(word_offsets) - 1)
    frame = 0
    for word in range(len(spans)):
        first, stop = word_offsets[word], word_offsets[word + 1]
        for letter in range(first, stop):
            while frame < len(states) and states[frame] < letter_states[letter]:
                frame += 1
            if letter == first:
                spans[word, 0] = frame
            start, total = frame, 0.0
            while frame < len(states) and states[frame] == letter_states[letter]:
                total += np.exp(log_probs[frame, columns[frame]])
                frame += 1
            scores[word] += total / max(1, frame - start) / (stop - first)
        spans[word, 1] = frame
    return spans, scores


def _find_insertions(log_probs: Float32Array, columns: IndexArray, spans: IndexArray) -> IndexArray:
    frames = np.flatnonzero((columns == INSERTION) & (log_probs[:, INSERTION] > log_probs[:, PAUSE]))
    if not len(frames):
        return np.empty((0, 2), np.int64)
    # Merge insertions that are separated only by skipped words.
    group_indices = np.searchsorted(spans[spans[:, 1] > spans[:, 0], 0], frames)
    is_group_start = np.diff(group_indices, prepend=-1) != 0
    is_group_end = np.diff(group_indices, append=-1) != 0
    return np.stack([frames[is_group_start], frames[is_group_end] + 1], 1)


def _apply_silence_penalty(log_probs: Float32Array) -> Float32Array:
    frames = np.arange(len(log_probs))
    last_letter_frames = np.maximum.accumulate(np.where(log_probs[:, PAUSE] < np.log(0.5), frames, 0))
    penalized = log_probs.copy()
    penalized[frames - last_letter_frames > _LONG_SILENCE_FRAMES, BLANK] -= _SILENCE_IN_WORD_COST
    return penalized
