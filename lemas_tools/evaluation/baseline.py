"""Paired comparison of a run with a baseline."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lemas_tools.evaluation.bootstrap import (
    WeightedScores,
    compute_confidence_interval,
    compute_record_scores,
    compute_weighted_mean,
    round_figure,
)
from lemas_tools.evaluation.catalog import Figure, Metric
from lemas_tools.evaluation.score_table import Indices, ScoreTable
from lemas_tools.records.schema import Record

# Five changes share a sign by chance with p = 1/16, regardless of the bootstrap interval.
_MIN_CHANGED_RECORDS = 6
# A sampled system fails on different records in each run, so only a clear excess of failures counts.
_MAX_LARGE_LOSSES_PER_GAIN = 2


class PairedScores(NamedTuple):
    indices: Indices
    """Of the paired records, in the new run."""
    new: WeightedScores
    old: WeightedScores
    lost_count: int
    """Records that the baseline scored, and that are absent, failed or unscored in the new run."""


def compare_to_baseline(
    new: ScoreTable, old: ScoreTable, selected_metrics: Sequence[Metric] | None, seed: int
) -> Record:
    """Compare each metric of `old` that `new` reports, or all of them if no metrics were selected."""
    baseline_indices = _pair_records(new, old)
    paired_count = int((baseline_indices >= 0).sum())
    reported = [scores.metric for scores in new.reported_scores]
    results = {}
    for old_scores in old.reported_scores:
        if (metric := old_scores.metric) in reported or not selected_metrics:
            pairs = pair_scores(new, old, metric, old_scores.figures[0], baseline_indices)
            result = _compare_pairs(metric, pairs.new, pairs.old, seed) | {"records_lost": pairs.lost_count}
            results[metric.name] = result | {"verdict": "worse"} if pairs.lost_count else result
    return {
        "paired": paired_count,
        "only_here": len(new.ids) - paired_count,
        "only_in_baseline": len(old.ids) - paired_count,
        "metrics": results,
    }


def count_regressions(comparison: Record) -> int | None:
    """Return how many metrics are worse, or None if none was compared."""
    outcomes = [result["verdict"] for result in comparison["metrics"].values()]
    return outcomes.count("worse") if outcomes else None


def pair_scores(
    new: ScoreTable, old: ScoreTable, metric: Metric, figure: Figure, baseline_indices: Indices | None = None
) -> PairedScores:
    """Return `figure` for the records that have it in both runs. `baseline_indices` saves pairing again."""
    if baseline_indices is None:
        baseline_indices = _pair_records(new, old)
    new_scores, old_scores = new.get_scores(metric), old.get_scores(metric)
    indices, new_column = new_scores.get_column(figure)
    old_indices, old_column = old_scores.get_column(figure)
    _, new_positions, old_positions = np.intersect1d(
        baseline_indices[indices], old_indices, return_indices=True
    )
    new_column, old_column = new_column[:, new_positions], old_column[:, old_positions]
    retained = np.union1d(np.setdiff1d(indices, new_scores.missing_indices), new_scores.singing_indices)
    old_scored = np.setdiff1d(old_indices, old_scores.missing_indices)
    lost_count = len(np.setdiff1d(old_scored, baseline_indices[retained]))
    if metric.unpaired_total:
        lost_count += int((new_column[1] < old_column[1] / 2).sum())
    return PairedScores(indices[new_positions], new_column, old_column, lost_count)


def _pair_records(new: ScoreTable, old: ScoreTable) -> Indices:
    """Return the index in `old` of each record of `new`, or -1."""
    old_index_by_key = {key: index for index, key in enumerate(_get_pairing_keys(old))}
    return np.array([old_index_by_key.get(key, -1) for key in _get_pairing_keys(new)], np.int64)


def _get_pairing_keys(score_table: ScoreTable) -> list[tuple[str, int]]:
    """Return (id, occurrence) for each record, so that duplicate ids are paired in order."""
    occurrences: Counter[str] = Counter()
    keys = []
    for record_id in score_table.ids:
        occurrences[record_id] += 1
        keys.append((record_id, occurrences[record_id]))
    return keys


def _compare_pairs(metric: Metric, new: WeightedScores, old: WeightedScores, seed: int) -> Record:
    direction = 1 if metric.higher_is_better else -1
    gains = direction * (compute_record_scores(new) - compute_record_scores(old)).round(9)
    difference = round_figure(_compute_mean_difference(new, old))
    low, high = (
        compute_confidence_interval(_compute_mean_difference, new, old, seed=seed)
        if len(gains)
        else (0.0, 0.0)
    )
    beyond_noise = bool(np.count_nonzero(gains) >= _MIN_CHANGED_RECORDS) and (low > 0 or high < 0)
    large_losses, large_gains = (int((sign * gains > metric.record_tolerance).sum()) for sign in (-1, 1))
    if beyond_noise:
        outcome = "better" if direction * low > 0 else "worse"
    else:
        # A small sample cannot show significance, so large losses are tested against tolerances.
        is_large_loss = -direction * difference > metric.tolerance
        has_collapsed = large_losses > _MAX_LARGE_LOSSES_PER_GAIN * large_gains
        outcome = "worse" if is_large_loss or has_collapsed else "within noise"
    figures = {
        "baseline": round_figure(compute_weighted_mean(old)),
        "current": round_figure(compute_weighted_mean(new)),
        "difference": difference,
        "interval": [low, high],
    }
    return {
        "pairs": len(gains),
        **(figures if len(gains) else dict.fromkeys(figures)),
        "records_better": int((gains > 0).sum()),
        "records_worse": int((gains < 0).sum()),
        "records_much_better": large_gains,
        "records_much_worse": large_losses,
        "beyond_noise": beyond_noise,
        "verdict": outcome,
    }


def _compute_mean_difference(new: WeightedScores, old: WeightedScores) -> Any:
    return compute_weighted_mean(new) - compute_weighted_mean(old)
