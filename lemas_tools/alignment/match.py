"""Score whether a transcript matches the audio, on a scale independent of model, language and length.

A transcript's cost is the log-probability of the greedy path minus that of its own best path. The cost
depends on the model and the language, so it is normalized by that of decoys: the same letters, reordered.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np

from lemas_tools.alignment.ctc_graph import (
    FIRST_LETTER,
    PAUSE,
    Spelling,
    build_ctc_graph,
    count_required_frames,
)
from lemas_tools.alignment.viterbi import Float32Array, IndexArray, compute_best_score

_WORDS_PER_CHUNK = 60
_UNALIGNABLE_FRAME_COST = 8.0  # per required frame of a chunk that has no valid path
_DECOY_COST_OFFSET = 4.0  # needed where a text, such as "a", equals its decoy


def score_transcript_match(
    log_probs: Float32Array, words: Sequence[Spelling], start_frames: IndexArray
) -> float:
    """Return a score from 0 to 1, with the decision threshold at 0.5.

    `log_probs` is [frames, columns], and `start_frames` is each word's first frame in it.
    """
    chunk_count = math.ceil(len(words) / _WORDS_PER_CHUNK)
    word_edges = [len(words) * chunk_index // chunk_count for chunk_index in range(chunk_count + 1)]
    frame_edges = [0, *start_frames[word_edges[1:-1]], len(log_probs)]
    best_letter_log_probs = log_probs[:, FIRST_LETTER:].T.copy().max(0)  # NumPy is slow along short rows
    greedy_scores = np.maximum(best_letter_log_probs, log_probs[:, PAUSE])
    costs = [
        _compute_text_and_decoy_costs(
            log_probs[start:stop],
            float(greedy_scores[start:stop].sum(dtype=np.float64)),
            list(words[first:last]),
        )
        for (first, last), (start, stop) in zip(pairwise(word_edges), pairwise(frame_edges), strict=True)
    ]
    cost, decoy_cost = map(sum, zip(*costs, strict=True))
    gain = 1 - cost / (decoy_cost + _DECOY_COST_OFFSET)
    return _calibrate_score(gain, _compute_model_confidence(best_letter_log_probs, log_probs[:, PAUSE]))


def _compute_text_and_decoy_costs(
    log_probs: Float32Array, greedy_score: float, words: list[Spelling]
) -> tuple[float, float]:
    """Return the cost of `words` and the mean cost of their decoys."""
    reversed_words = [word[::-1] for word in reversed(words)]
    half = len(words) // 2
    decoys = [reversed_words, words[half:] + words[:half]] if half else [reversed_words]
    cost = _compute_path_cost(log_probs, greedy_score, words)
    if cost is None:
        cost = _UNALIGNABLE_FRAME_COST * count_required_frames(words)
        return cost, cost
    return cost, fmean(_compute_path_cost(log_probs, greedy_score, decoy) or cost for decoy in decoys)


def _compute_path_cost(log_probs: Float32Array, greedy_score: float, words: list[Spelling]) -> float | None:
    score = compute_best_score(log_probs, build_ctc_graph(words, lenient=False).state_graph)
    return greedy_score - score if score > -np.inf else None


def _compute_model_confidence(best_letter_log_probs: Float32Array, pause_log_probs: Float32Array) -> float:
    """Return the mean probability of the emitted letters: near 1 in a trained language, 0.7 in others."""
    emitted = best_letter_log_probs[best_letter_log_probs > pause_log_probs]
    return float(np.exp(emitted).mean()) if len(emitted) else 1.0


def _calibrate_score(gain: float, confidence: float) -> float:
    """`gain` is about 0 for a wrong transcript and 1 for a perfect one. `confidence` raises the threshold."""
    required_gain = max(0.22, 0.75 * confidence**4)
    margin = math.log(max(gain, 1e-3) / max(1 - gain, 1e-3)) - math.log(required_gain / (1 - required_gain))
    return 1 / (1 + math.exp(-2.5 * margin))
