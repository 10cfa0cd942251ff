"""Diarization error rate, with overlapping speech and without a collar."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Turn = tuple[Hashable, float, float]
"""Speaker, start and end."""


class DiarizationErrors(NamedTuple):
    """Speaker time in seconds: two speakers at once count twice."""

    reference: float
    missed: float
    false_alarm: float
    confusion: float


def compute_diarization_errors(hypothesis: Sequence[Turn], reference: Sequence[Turn]) -> DiarizationErrors:
    """Return the errors under the one-to-one mapping of speakers that minimizes them."""
    from scipy.optimize import linear_sum_assignment

    boundaries = np.unique([time for _, *times in (*hypothesis, *reference) for time in times])
    durations = np.diff(boundaries)
    actual, expected = (_compute_activity(turns, boundaries) for turns in (hypothesis, reference))
    actual_counts, expected_counts = actual.sum(0), expected.sum(0)
    shared_seconds = (expected * durations) @ actual.T
    correct_seconds = shared_seconds[linear_sum_assignment(shared_seconds, maximize=True)].sum()
    return DiarizationErrors(
        float(expected_counts @ durations),
        float(np.maximum(expected_counts - actual_counts, 0) @ durations),
        float(np.maximum(actual_counts - expected_counts, 0) @ durations),
        max(0.0, float(np.minimum(actual_counts, expected_counts) @ durations - correct_seconds)),
    )


def _compute_activity(turns: Sequence[Turn], boundaries: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return [speakers, intervals between `boundaries`]. Overlapping turns of one speaker count once."""
    rows = {speaker: row for row, speaker in enumerate(dict.fromkeys(turn[0] for turn in turns))}
    activity = np.zeros((len(rows), max(0, len(boundaries) - 1)), bool)
    for speaker, *times in turns:
        activity[rows[speaker], slice(*boundaries.searchsorted(times))] = True
    return activity
