"""Weighted means and their bootstrap confidence intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

WeightedScores = NDArray[np.float64]
"""[2, records]: each record's score times its weight, then its weight."""

_RESAMPLE_COUNT = 1000
_MAX_RESAMPLE_SIZE = 2000


def compute_weighted_mean(column: NDArray[np.float64]) -> Any:
    """Reduce [2, ..., records] to [...]. A total weight of 0 (only empty references) is taken as 1."""
    totals, weights = column.sum(-1)
    return totals / np.maximum(weights, 1)


def compute_record_scores(column: WeightedScores) -> NDArray[np.float64]:
    """Return each record's score, without its weight."""
    return compute_weighted_mean(column[..., None])


def compute_confidence_interval(
    statistic: Callable[..., Any], *columns: WeightedScores, seed: int
) -> list[float]:
    """Return the 95 % percentile interval of `statistic`. All `columns` share the resampled indices."""
    record_count = columns[0].shape[1]
    # m-out-of-n bootstrap: rescaling by sqrt(m / n) makes the cost independent of the record count.
    sample_size = min(record_count, _MAX_RESAMPLE_SIZE)
    draws = np.random.default_rng(seed % 2**64).integers(record_count, size=(_RESAMPLE_COUNT, sample_size))
    centre = statistic(*columns)
    bounds = np.quantile(statistic(*(column[:, draws] for column in columns)), [0.025, 0.975])
    return [round_figure(centre + (bound - centre) * np.sqrt(sample_size / record_count)) for bound in bounds]


def round_figure(number: float) -> float:
    """Round off floating-point error, which could flip a gate whose threshold equals the figure."""
    return round(float(number), 10) + 0.0
