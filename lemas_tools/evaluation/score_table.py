"""Compact storage of a run's per-record scores, including those assigned to missing outputs."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from lemas_tools.evaluation.bootstrap import WeightedScores
from lemas_tools.evaluation.catalog import METRICS, WER_MEAN, Figure, Metric
from lemas_tools.evaluation.clip import EvalClip
from lemas_tools.evaluation.groups import RecordSelector
from lemas_tools.evaluation.presets import Preset
from lemas_tools.filtering.measures import count_faults
from lemas_tools.records.redaction import redact_paths
from lemas_tools.records.schema import Record, has_failed

_MAX_STORED_FAILURES = 20

Indices = NDArray[np.int64]


class MetricScores:
    """One metric's scores."""

    def __init__(self, metric: Metric, preset: Preset) -> None:
        self.metric = metric
        self.figures = metric.figures
        if metric.name == "wer" and preset.wer_is_mean:
            self.figures = (replace(WER_MEAN, name="wer"), *metric.figures[1:])
        self.scored_count = 0
        self.missing_indices = array("q")
        self.singing_indices = array("q")
        """Records that a speech-only metric skipped. They are not missing."""

        self.unweighted_count = 0
        """Missing outputs whose reference, and so whose weight in the figure, is unknown."""

        self.totals: Counter[str] = Counter()
        self._rows = {figure.name: array("d") for figure in self.figures}

    def add(self, index: int, scores: Record) -> None:
        for figure in self.figures:
            value = scores.get(figure.score_key or figure.name)
            if _is_number(value):
                weight = _as_count(scores.get(figure.weight_key or "", 1))
                self._rows[figure.name].extend((index, value * max(1, weight), weight))
        for name in self.metric.totals:
            self.totals[name] += _as_count(scores.get(name))

    def add_missing(self, index: int, clip: EvalClip) -> None:
        self.missing_indices.append(index)
        self.unweighted_count += bool(
            self.metric.figures[0].weight_key and not self.metric.has_reference(clip)
        )
        self.add(index, self.metric.score_missing(clip) if self.metric.score_missing else {})

    def count_records(self, figure_name: str) -> int | None:
        """How many records have this figure. None for a total."""
        return len(self._rows[figure_name]) // 3 if figure_name in self._rows else None

    def get_figure(self, name: str) -> Figure:
        return next(figure for figure in self.figures if figure.name == name)

    def get_column(self, figure: Figure) -> tuple[Indices, WeightedScores]:
        """Return the indices of the records that have `figure`, and their weighted scores."""
        rows = np.array(self._rows[figure.name]).reshape(-1, 3).T
        return rows[0].astype(np.int64), np.ascontiguousarray(rows[1:])


class ScoreTable:
    """The scores of all metrics. Reads only finished records, so it covers resumed and sharded runs."""

    def __init__(
        self, preset: Preset, selected_metrics: Sequence[Metric] = (), gated_metrics: Sequence[Metric] = ()
    ) -> None:
        """`selected_metrics` are those of `--metrics`, which apply to singing too."""
        self.ids: list[str] = []
        self.failed_count = 0
        self.no_output_indices = array("q")
        """Records that failed or hold nothing to score. They are missing even if no metric is reported."""

        self.fault_count: int | None = None
        """None if no record was checked for faults."""

        self.unchecked_count = 0
        """Records whose faults are unknown: they failed, or were generated without a check."""

        self.first_failures: list[Record] = []
        self.models: defaultdict[str, list[Any]] = defaultdict(list)
        """The distinct model descriptions seen for each job."""

        self._create_subset = partial(ScoreTable, preset, selected_metrics, gated_metrics)
        self._subsets: dict[str, tuple[RecordSelector, ScoreTable]] = {}
        self._selected_names = {metric.name for metric in selected_metrics}
        self._requested_names = self._selected_names | {metric.name for metric in gated_metrics}
        self.metric_scores = [MetricScores(metric, preset) for metric in METRICS]

    @property
    def reported_scores(self) -> list[MetricScores]:
        """The scores of each metric that was requested or that any record has."""
        return [
            scores
            for scores in self.metric_scores
            if scores.scored_count or scores.metric.name in self._requested_names
        ]

    def get_scores(self, metric: Metric) -> MetricScores:
        return self.metric_scores[METRICS.index(metric)]

    def get_subset(self, selector: RecordSelector | None) -> "ScoreTable":
        """Return a table that also receives each record added from now on, if `selector` matches it."""
        if selector is None:
            return self
        return self._subsets.setdefault(selector.text, (selector, self._create_subset()))[1]

    def collect_counts(self) -> dict[str, int]:
        missing = set(self.no_output_indices).union(
            *(scores.missing_indices for scores in self.reported_scores)
        )
        counts = {"records": len(self.ids), "failed": self.failed_count, "missing": len(missing)}
        if self.fault_count is not None:
            counts["faults"] = self.fault_count
        for scores in self.reported_scores:
            name = scores.metric.name
            counts |= {
                f"{name}_scored": scores.scored_count,
                f"{name}_missing": len(scores.missing_indices),
                **scores.totals,
            }
        return counts

    def add(self, clip: EvalClip, requested_metrics: Sequence[Metric] = ()) -> None:
        for selector, subset in self._subsets.values():
            if selector.matches(clip.record):
                subset.add(clip, requested_metrics)
        self._requested_names.update(metric.name for metric in requested_metrics)
        record, index = clip.record, len(self.ids)
        self.ids.append(str(record.get("id", "")))
        error = _as_dict(record.get("error"))
        if is_failed := has_failed(record):
            self.failed_count += 1
            if len(self.first_failures) < _MAX_STORED_FAILURES:
                message = str(error.get("message", record["error"]))
                self.first_failures.append(
                    {"id": redact_paths(self.ids[-1]), "message": redact_paths(message)}
                )
        # One metric's error leaves the other scores valid. After any other error, scores are stale.
        is_current = not is_failed or (error.get("stage") == "eval" and error.get("code") != "unexpected")
        self._add_faults(record, is_current)
        scores = _as_dict(record.get("metrics")) if is_current else {}
        for metric_scores in self.metric_scores:
            metric = metric_scores.metric
            if _is_number(scores.get(metric.name)):
                metric_scores.scored_count += 1
                metric_scores.add(index, scores)
            elif not is_current:
                # The stage that failed may be the one that adds the reference, as `synth` adds `prompt`.
                metric_scores.add_missing(index, clip)
            elif metric.is_default or is_failed or metric.name in self._requested_names:
                self._add_unscored(metric_scores, index, clip)
        if is_failed or not (scores or any(metric.has_output(clip) for metric in METRICS)):
            self.no_output_indices.append(index)
        for job, model in get_eval_models(record).items() if scores else ():
            if model not in self.models[job]:
                self.models[job].append(model)

    def _add_unscored(self, scores: MetricScores, index: int, clip: EvalClip) -> None:
        if not scores.metric.has_reference(clip):
            return
        if scores.metric.name in self._selected_names or scores.metric.is_valid_for(clip):
            scores.add_missing(index, clip)
        else:
            scores.singing_indices.append(index)

    def _add_faults(self, record: Record, is_current: bool) -> None:
        models, faults = _as_dict(record.get("models")), record.get("faults")
        count = len(faults) if isinstance(faults, list) else count_faults({"models": models})
        is_sung_score = "sing" in models and "control" in record  # a cover is always checked, by its pitch
        is_unchecked = (count is None and "synth" in models) or (is_sung_score and "check" not in models)
        if not is_current or is_unchecked:
            self.unchecked_count += 1
        elif count is not None:
            self.fault_count = (self.fault_count or 0) + count


def get_eval_models(record: Record) -> Record:
    """Return the record's `models.eval`, or an empty dict."""
    return _as_dict(_as_dict(record.get("models")).get("eval"))


def _as_dict(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def _is_number(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float) and abs(value) < 1e18


def _as_count(value: Any) -> int:
    return max(0, int(value)) if _is_number(value) else 0
