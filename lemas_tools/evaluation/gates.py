"""Test a run against its `--require` conditions. A gate on an incomplete figure fails."""

import operator
from collections.abc import Sequence

from lemas_tools.evaluation.baseline import compare_to_baseline, count_regressions, pair_scores
from lemas_tools.evaluation.bootstrap import (
    WeightedScores,
    compute_record_scores,
    compute_weighted_mean,
    round_figure,
)
from lemas_tools.evaluation.catalog import FIGURE_NAMES, Metric
from lemas_tools.evaluation.conditions import FAULTS, REGRESSIONS, Condition
from lemas_tools.evaluation.score_table import Indices, MetricScores, ScoreTable
from lemas_tools.records.redaction import redact_paths
from lemas_tools.records.schema import Record

_MAX_UNPAIRED_FRACTION = 0.2
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}


class Gate:
    """A condition, on the tables of the records that its selector matches."""

    def __init__(self, condition: Condition, score_table: ScoreTable, baseline: ScoreTable | None) -> None:
        self._condition = condition
        self._table = score_table.get_subset(condition.selector)
        self._baseline = baseline and baseline.get_subset(condition.selector)
        self._scores = self._table.get_scores(condition.metric) if condition.metric else None

    def check(self, selected_metrics: Sequence[Metric] | None, seed: int) -> Record:
        """Return this gate's entry in the summary."""
        condition, subject = self._condition, self._condition.subject
        result: Record = {"require": redact_paths(condition.text), "value": None, "passed": False}
        threshold, note, omission = condition.offset, "", self._describe_omission()
        if self._scores and condition.name in FIGURE_NAMES:
            figure = self._scores.get_figure(condition.name)
            indices, column = self._scores.get_column(figure)
            if self._baseline and condition.baseline_factor is not None:
                pairs = pair_scores(self._table, self._baseline, self._scores.metric, figure)
                indices, column = pairs.indices, pairs.new
                if len(indices):
                    baseline_value, _ = self._reduce(indices, pairs.old)
                    threshold = round_figure(threshold + condition.baseline_factor * baseline_value)
                    result |= {"baseline": baseline_value, "threshold": threshold}
                    note = f"; the baseline's is {baseline_value:g}, so the threshold is {threshold:g}"
                if pairs.lost_count:
                    omission = f"records of the baseline are lost: {pairs.lost_count:,}"
            value, record_note = self._reduce(indices, column) if len(indices) else (None, "")
            note = record_note + note
        else:
            value = self._count(selected_metrics, seed)

        if (absence := self._describe_absence(value)) or value is None:
            detail = f"there is no {subject}: {absence}"
        elif omission:
            detail = f"{subject} is {value:g}, but {omission}"
        else:
            result["passed"] = _COMPARISONS[condition.comparison](value, threshold)
            detail = f"{subject} is {value:g}{note}"
        return result | {"value": value, "detail": redact_paths(detail)}

    def _reduce(self, indices: Indices, column: WeightedScores) -> tuple[float, str]:
        """Return the pooled figure, or the extreme score and a note that names its record."""
        if not self._condition.aggregate:
            return round_figure(compute_weighted_mean(column)), ""
        scores = compute_record_scores(column)
        position = scores.argmax() if self._condition.aggregate == "max" else scores.argmin()
        return round_figure(scores[position]), f", for record {self._table.ids[indices[position]]!r}"

    def _count(self, selected_metrics: Sequence[Metric] | None, seed: int) -> int | None:
        if self._baseline and self._condition.name == REGRESSIONS:
            return count_regressions(compare_to_baseline(self._table, self._baseline, selected_metrics, seed))
        return self._table.collect_counts().get(self._condition.name)

    def _describe_absence(self, value: float | None) -> str | None:
        """Why there is nothing to test, if so."""
        condition = self._condition
        if not self._table.ids and condition.name != "records":
            return "no record matches" if condition.selector else "the input holds no records"
        if self._scores and not self._scores.scored_count:
            return "no record could be scored"
        if value is not None:
            return None
        if condition.name == FAULTS:
            return "no record was checked by `synth`, `edit` or `sing`"
        return "no record has it in the baseline too" if condition.needs_baseline else "no record has it"

    def _describe_omission(self) -> str | None:
        """What the value leaves out that could change the gate's result, if anything."""
        if self._condition.name == FAULTS and self._table.unchecked_count:
            return f"records failed or were generated without a check: {self._table.unchecked_count:,}"
        return _describe_missing_scores(self._condition, self._scores) if self._scores else None


def _describe_missing_scores(condition: Condition, scores: MetricScores) -> str | None:
    name, metric, missing_count = condition.name, scores.metric, len(scores.missing_indices)
    is_penalized = metric.score_missing and name not in metric.unpenalized and not scores.unweighted_count
    demands_quality = condition.comparison[0] == (">" if metric.higher_is_better else "<")
    if missing_count and not (is_penalized and demands_quality):
        return f"outputs are missing: {missing_count:,}"
    if (record_count := scores.count_records(name)) is None:
        return None
    if (undefined_count := scores.scored_count + missing_count - record_count) > 0:
        return f"scored records have no {name}: {undefined_count:,}"
    if metric.unpaired_total:
        unpaired, paired = (
            scores.totals[total or ""] for total in (metric.unpaired_total, metric.figures[0].weight_key)
        )
        if unpaired > _MAX_UNPAIRED_FRACTION * (paired + unpaired):
            return f"{metric.unpaired_total} is {unpaired:,} (over {_MAX_UNPAIRED_FRACTION:.0%})"
    return None
