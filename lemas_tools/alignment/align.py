"""Align a transcript with CTC emissions."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lemas_tools.alignment.ctc_graph import Spelling, count_required_frames
from lemas_tools.alignment.emissions import Emissions
from lemas_tools.alignment.match import score_transcript_match
from lemas_tools.alignment.search import WordSearchResult, find_word_spans
from lemas_tools.alignment.targets import AlignmentTargets, Reading
from lemas_tools.alignment.timeline import (
    compute_paper_times,
    compute_refined_times,
    fill_missing_times,
)
from lemas_tools.alignment.viterbi import Float32Array, IndexArray
from lemas_tools.audio.spans import TimeSpans
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples


class TimedPhones(NamedTuple):
    symbols: list[str]
    times: TimeSpans


@dataclass(frozen=True)
class Alignment:
    emissions: Emissions
    targets: AlignmentTargets
    times: TimeSpans
    """[tokens, 2]: start and end in seconds."""
    scores: NDArray[np.float64]
    """[tokens]. NaN for a token without letters."""
    untranscribed: TimeSpans
    spellings: dict[int, Spelling]
    """The selected reading, by token index."""
    first_frames: IndexArray
    """[tokens]"""
    phones: dict[int, TimedPhones] = field(default_factory=dict)
    """By token index, after `add_phones`."""

    def compute_match_score(self, token_indices: range, start: float, end: float) -> float:
        """Return the match score (0 to 1) of the tokens against the audio from `start` to `end` seconds."""
        spoken_indices = [index for index in token_indices if index in self.spellings]
        if not spoken_indices:
            return 0.0
        first, stop = (
            to_samples(time, SPEECH_SAMPLE_RATE) // self.emissions.hop_length for time in (start, end)
        )
        first = min(first, int(self.first_frames[spoken_indices[0]]))
        words = [self.spellings[index] for index in spoken_indices]
        return score_transcript_match(
            self.emissions.log_probs[first : stop + 1], words, self.first_frames[spoken_indices] - first
        )


def align_text(
    emissions: Emissions, targets: AlignmentTargets, *, paper_scores: bool = False, paper_spans: bool = False
) -> Alignment:
    """Return the time and the score of each token of `targets`.

    `paper_scores` and `paper_spans` take the scores and the times from the standard CTC search, as the
    paper does. That search allows no insertions and no skipped words.
    """
    readings, result = _search_readings(
        emissions.log_probs, list(targets.readings.values()), lenient=not paper_spans
    )
    words = [reading.letters for reading in readings]
    spoken_indices, token_count = list(targets.readings), len(targets.tokens)
    times = np.full((token_count, 2), np.nan)
    scores = np.full(token_count, np.nan)
    first_frames = np.zeros(token_count, np.int64)

    if paper_spans:
        times[spoken_indices], untranscribed = compute_paper_times(emissions, result), np.zeros((0, 2))
    else:
        times[spoken_indices], untranscribed = compute_refined_times(
            emissions, result, readings, targets.lang
        )
    untranscribed = fill_missing_times(times, targets.speech_tokens, untranscribed, emissions.duration)
    scores[spoken_indices] = (
        find_word_spans(emissions.log_probs, words, lenient=False).scores if paper_scores else result.scores
    )
    first_frames[spoken_indices] = result.spans[:, 0]
    return Alignment(
        emissions,
        targets,
        times,
        scores,
        untranscribed,
        dict(zip(spoken_indices, words, strict=True)),
        first_frames,
    )


def _search_readings(
    log_probs: Float32Array, token_readings: list[list[Reading]], lenient: bool
) -> tuple[list[Reading], WordSearchResult]:
    """Search with the default readings, select each token's best-scoring reading, and search again."""
    default_readings = [alternatives[0] for alternatives in token_readings]
    result = find_word_spans(log_probs, [reading.letters for reading in default_readings], lenient)
    readings = list(default_readings)
    for index, alternatives in enumerate(token_readings):
        if len(alternatives) > 1:
            first, stop = max(0, index - 2), min(len(readings), index + 3)
            frames = slice(
                result.spans[first - 1, 1] if first else 0,
                result.spans[stop, 0] if stop < len(readings) else None,
            )
            path_scores = [
                _score_readings(
                    log_probs[frames], [*readings[first:index], alternative, *readings[index + 1 : stop]]
                )
                for alternative in alternatives
            ]
            readings[index] = alternatives[int(np.argmax(path_scores))]
    words = [reading.letters for reading in readings]
    if readings == default_readings or count_required_frames(words) > len(log_probs):
        return default_readings, result
    return readings, find_word_spans(log_probs, words, lenient)


def _score_readings(log_probs: Float32Array, readings: list[Reading]) -> float:
    words = [reading.letters for reading in readings]
    return (
        find_word_spans(log_probs, words, lenient=False).path_score
        if count_required_frames(words) <= len(log_probs)
        else -np.inf
    )
