"""Build the JSON object that `--summary` writes."""

from collections.abc import Iterator, Sequence
from typing import Any

from lemas_tools.evaluation.baseline import compare_to_baseline, count_regressions
from lemas_tools.evaluation.bootstrap import compute_confidence_interval, compute_weighted_mean, round_figure
from lemas_tools.evaluation.catalog import Metric
from lemas_tools.evaluation.conditions import REGRESSIONS
from lemas_tools.evaluation.gates import Gate
from lemas_tools.evaluation.groups import Breakdown
from lemas_tools.evaluation.presets import Preset
from lemas_tools.evaluation.score_table import ScoreTable
from lemas_tools.evaluation.sim_levels import SIM_LEVELS
from lemas_tools.records.redaction import redact_json, redact_paths
from lemas_tools.records.schema import Record

FORMAT_VERSION = 1
"""Incremented when a key of the summary is removed or changes its meaning."""


def build_summary(
    score_table: ScoreTable,
    preset: Preset,
    breakdowns: Sequence[Breakdown],
    gates: Sequence[Gate],
    baseline: ScoreTable | None,
    selected_metrics: Sequence[Metric] | None,
    seed: int,
) -> Record:
    """Return the pooled figures, intervals, counts, warnings and gate results. `seed` is the bootstrap's."""
    figures, intervals, labels = {}, {}, {}
    for scores in score_table.reported_scores:
        for figure in scores.figures:
            indices, column = scores.get_column(figure)
            if len(indices):
                figures[figure.name], labels[figure.name] = (
                    round_figure(compute_weighted_mean(column)),
                    figure.label,
                )
            if len(indices) > 1 and figure.is_estimate:
                intervals[figure.name] = compute_confidence_interval(compute_weighted_mean, column, seed=seed)
    summary: Record = {
        "format": FORMAT_VERSION,
        **figures,
        "labels": labels,
        "intervals": intervals,
        "counts": score_table.collect_counts(),
        "preset": preset.name,
        "normalizer": ", ".join(sorted(map(str, score_table.models.get("normalizer", [])))) or None,
        "models": redact_json(dict(_iter_models(score_table))),
        "seed": seed,
        "by": {
            breakdown.name: breakdown.pool_scores(score_table.reported_scores) for breakdown in breakdowns
        },
        "failures": score_table.first_failures,
        "warnings": [
            *_iter_coverage_warnings(score_table),
            *_iter_singing_warnings(score_table, selected_metrics),
            *_iter_similarity_warnings(score_table),
            *_iter_preset_warnings(score_table, preset),
        ],
    }
    if baseline:
        comparison = summary["baseline"] = compare_to_baseline(score_table, baseline, selected_metrics, seed)
        summary["warnings"] += _iter_baseline_warnings(score_table, baseline, comparison)
        if (regression_count := count_regressions(comparison)) is not None:
            summary["counts"][REGRESSIONS] = regression_count
    return summary | {"gates": [gate.check(selected_metrics, seed) for gate in gates]}


def _iter_models(score_table: ScoreTable) -> Iterator[tuple[str, Any]]:
    if "normalizer" in score_table.models and "asr" not in score_table.models:
        yield "asr", {"model": "none: `hyp` was given"}
    for job, models in score_table.models.items():
        for number, model in enumerate(models, 1) if job != "normalizer" else ():
            yield job if number == 1 else f"{job}-{number}", model


def get_model_name(model: object) -> str:
    return redact_paths(str(model.get("model") if isinstance(model, dict) else model))


def _iter_coverage_warnings(score_table: ScoreTable) -> Iterator[str]:
    if not score_table.ids:
        yield "the input holds no records"
    for scores in score_table.reported_scores:
        metric, missing = scores.metric, len(scores.missing_indices)
        if missing:
            treatment = (
                "given the worst score" if metric.score_missing else "excluded, so gates on this metric fail"
            )
            yield f"{metric.name}: failed or missing outputs: {missing:,}; they are {treatment}"
        if unlabelled := len(score_table.ids) - scores.scored_count - missing - len(scores.singing_indices):
            yield f"{metric.name}: records with no {metric.reference} to score against: {unlabelled:,}"
    for job, models in score_table.models.items():
        if job != "normalizer" and len(models) > 1:
            yield f"{job}: the figures mix {len(models)} models or precisions"


def _iter_singing_warnings(
    score_table: ScoreTable, selected_metrics: Sequence[Metric] | None
) -> Iterator[str]:
    for scores in score_table.metric_scores if selected_metrics is None else score_table.reported_scores:
        if scores.singing_indices:
            yield (
                f"{scores.metric.name} is valid for speech only, so singing records are not scored: "
                f"{len(scores.singing_indices):,}; name it in --metrics to score them, or use singmos"
            )


def _iter_similarity_warnings(score_table: ScoreTable) -> Iterator[str]:
    for name in dict.fromkeys(map(get_model_name, score_table.models.get("speaker", []))):
        if name not in SIM_LEVELS:
            yield (
                f"sim: the same-speaker and different-speaker levels of {name} have not been measured; "
                "score pairs of real recordings to obtain them"
            )
        elif name == "resemblyzer":
            yield "sim: light voices are fitted to resemblyzer, so it overrates their similarity"


def _iter_preset_warnings(score_table: ScoreTable, preset: Preset) -> Iterator[str]:
    for job, published in preset.published_models.items():
        if job in score_table.models:
            actual = " and ".join(map(get_model_name, score_table.models[job]))
            yield f"{preset.name}: {job} here is {actual}; published figures use {published}"
    yield from (f"{preset.name}: {difference}" for difference in preset.differences)


def _iter_baseline_warnings(
    score_table: ScoreTable, baseline: ScoreTable, comparison: Record
) -> Iterator[str]:
    only_current, only_baseline = comparison["only_here"], comparison["only_in_baseline"]
    if not any(result["pairs"] for result in comparison["metrics"].values()):
        yield "baseline: it shares no id and metric with this run"
    elif only_current or only_baseline:
        yield f"baseline: unpaired records: {only_current:,} in this run, {only_baseline:,} in the baseline"
    for scores in score_table.reported_scores:
        if scores.metric.name not in comparison["metrics"]:
            yield f"baseline: it has no {scores.metric.name} scores, so that metric is not compared"
    for job, models in score_table.models.items():
        if job in baseline.models and any(model not in baseline.models[job] for model in models):
            yield f"baseline: it was scored with another {job}, which may explain a difference"
