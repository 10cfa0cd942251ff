"""`lemas eval`: per-record metrics and their summary."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.evaluation.catalog import METRICS, Metric, find_metrics
from lemas_tools.evaluation.clip import EvalClip
from lemas_tools.evaluation.conditions import parse_conditions
from lemas_tools.evaluation.gates import Gate
from lemas_tools.evaluation.groups import Breakdown
from lemas_tools.evaluation.metric_models import MetricModels
from lemas_tools.evaluation.presets import find_preset
from lemas_tools.evaluation.score_table import ScoreTable, get_eval_models
from lemas_tools.evaluation.summary import build_summary
from lemas_tools.records.schema import Chunks, Record, get_models, mark_failed
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.stages.options import NOT_IN_KEY, StageOptions
from lemas_tools.text.languages import parse_lang_option

if TYPE_CHECKING:
    from lemas_tools.runner.pool import WorkerPool

_CONFIGURABLE_JOBS = ("asr", "speaker", "singmos", "sheet", "utmos")


@dataclass(frozen=True, kw_only=True)
class EvalOptions(StageOptions):
    metrics: str | Sequence[str] | None = None
    """None selects, for each record, the default and gated metrics that its fields allow."""
    preset: str | None = None
    lang: str | None = None
    asr_model: str | None = None
    speaker_model: str | None = None
    singmos_model: str | None = None
    sheet_model: str | None = None
    utmos_model: str | None = None
    # These affect only the summary, which a resumed run recomputes. A metric that a gate adds is in the key.
    by: str | Sequence[str] = field(default="lang", metadata=NOT_IN_KEY)
    require: str | Sequence[str] = field(default=(), metadata=NOT_IN_KEY)
    baseline: Iterable[Record] | None = field(default=None, metadata=NOT_IN_KEY)
    seed: int = field(default=0, metadata=NOT_IN_KEY)
    watch: Callable[[Record], None] | None = field(default=None, metadata=NOT_IN_KEY)
    """Called with every result."""


class Eval(Stage):
    """Adds `metrics`, and `hyp` where speech was recognized. See `EvalOptions`."""

    name = "eval"
    options_class = EvalOptions

    def __init__(self, metrics: str | Sequence[str] | None = None, **keywords: Any) -> None:
        self._options = options = EvalOptions(metrics=metrics, **keywords)
        self._preset = find_preset(options.preset)
        names = self._preset.metrics if metrics is None else _to_list(metrics)
        self._metrics = None if names is None else find_metrics(names)
        conditions = parse_conditions(_to_list(options.require))
        self._breakdowns = [
            Breakdown(name.strip()) for names in _to_list(options.by) for name in names.split(",")
        ]
        self._lang, baseline = parse_lang_option(options.lang), options.baseline
        for condition in conditions:
            if condition.needs_baseline and baseline is None:
                raise UsageError(f"--require {condition.text} needs --baseline")
            if self._metrics and condition.metric and condition.metric not in self._metrics:
                raise UsageError(f"--require {condition.text} needs {condition.metric.name} among --metrics")
        model_names = {job: getattr(options, f"{job}_model") for job in _CONFIGURABLE_JOBS}
        self._metric_models = MetricModels(
            self._preset, options.tier, model_names, options.device, options.precision
        )
        self._model_descriptions: dict[str, Record] = {}
        gated_metrics = [condition.metric for condition in conditions if condition.metric]
        self._default_metrics = [metric for metric in METRICS if metric.is_default or metric in gated_metrics]
        self._score_table = ScoreTable(self._preset, self._metrics or (), gated_metrics)
        self._baseline = None if baseline is None else ScoreTable(self._preset)
        self._gates = [Gate(condition, self._score_table, self._baseline) for condition in conditions]
        if self._baseline:
            self._read_baseline(self._baseline, baseline or ())

    @classmethod
    def create_distributed(
        cls, start_workers: Callable[..., "WorkerPool"], /, *arguments: Any, **options: Any
    ) -> "Eval":
        """Workers compute the metrics. The main process keeps the summary and loads no model."""
        stage = cls(*arguments, **options)
        # Workers test no gate, but must compute the metrics that gates add to the defaults.
        require = [f"{name}>=0" for name in stage._list_added_metrics()]
        stage.executor = start_workers(
            *arguments, **options | {"require": require, "baseline": None, "watch": None}
        )
        return stage

    def summary(self) -> Record:
        """Return the metrics, confidence intervals and gate results of all records output so far."""
        return build_summary(
            self._score_table,
            self._preset,
            self._breakdowns,
            self._gates,
            self._baseline,
            self._metrics,
            self._options.seed,
        )

    def get_resume_key(self) -> dict[str, Any]:
        key = self._options.build_resume_key(None, self._metric_models.get_resume_key())
        return key | {"added_metrics": self._list_added_metrics()}

    def apply(self, record: Record) -> Outcome:
        clip, models = self._create_clip(record), get_models(record)
        scores = record.get("metrics") or {}
        if not isinstance(scores, dict) or not isinstance(record.get("ref") or {}, dict):
            raise RecordError("bad_field", "`metrics` and `ref` must be objects")
        if not (metrics := self._select_metrics(clip)):
            return [clip.record]
        scores = {
            name: score for name, score in scores.items() if not any(m.has_score_key(name) for m in metrics)
        }
        errors = []
        for metric in metrics:
            # A failure in one metric, such as a missing prompt, must not invalidate the others.
            try:
                scores |= _compute_metric(metric, clip)
            except RecordError as error:
                errors.append(error)
        result = clip.record | clip.added_fields | {"metrics": scores}
        if clip.models:
            result["models"] = {**models, self.name: get_eval_models(record) | clip.models}
        return [mark_failed(result, self.name, errors[0]) if errors else result]

    def resume(self, record: Record, outcome: Outcome) -> bool:
        # The resume key lacks the default tier and precision, which are known only once a model is loaded.
        inherited = get_eval_models(record)
        for job, model in get_eval_models(outcome[0]).items():
            if job != "normalizer" and model != inherited.get(job) and model != self._describe_model(job):
                return False
        self._add_to_summary(outcome[0])
        return True

    def iterate_outcomes(self, chunks: Chunks) -> Iterator[list[Outcome]]:
        for outcomes in (
            super().iterate_outcomes(chunks)
            if self.executor
            else self._run_sequentially_until_model_loads(chunks)
        ):
            for record in chain.from_iterable(outcomes):
                self._add_to_summary(record)
            yield outcomes

    def _run_sequentially_until_model_loads(self, chunks: Chunks) -> Iterator[list[Outcome]]:
        """Run sequentially at first: the concurrency query imports torch, which text metrics do not need."""
        records = chain.from_iterable(chunks)
        for record in records:
            yield [self.try_apply(record)]
            if self.concurrency > 1:
                yield from super().iterate_outcomes([record] for record in records)

    def try_apply(self, record: Record) -> Outcome:
        outcome = super().try_apply(record)
        if self.concurrency == 1 and self._metric_models.runtime:
            self.concurrency = self._metric_models.runtime.concurrency
        return outcome

    def _describe_model(self, job: str) -> Record:
        if not self.executor:
            return self._metric_models.get(job)[1]
        if job not in self._model_descriptions:
            self._model_descriptions[job] = self.executor.submit(
                methodcaller("_describe_model", job)
            ).result()
        return self._model_descriptions[job]

    def _select_metrics(self, clip: EvalClip) -> list[Metric]:
        if self._metrics is None:
            return [
                metric
                for metric in self._default_metrics
                if metric.has_reference(clip) and metric.has_output(clip) and metric.is_valid_for(clip)
            ]
        return [metric for metric in self._metrics if metric.has_reference(clip)]

    def _list_added_metrics(self) -> list[str]:
        """Return the names of the metrics that are computed only because a gate names them."""
        metrics = self._default_metrics if self._metrics is None else []
        return [metric.name for metric in metrics if not metric.is_default]

    def _add_to_summary(self, record: Record) -> None:
        clip = self._create_clip(record)
        self._score_table.add(clip, self._select_metrics(clip))
        for breakdown in self._breakdowns:
            breakdown.add(clip.record)
        if self._options.watch:
            self._options.watch(record)

    def _read_baseline(self, score_table: ScoreTable, baseline: Iterable[Record]) -> None:
        for record in baseline:
            score_table.add(self._create_clip(record))
        if not score_table.reported_scores:
            raise UsageError("the baseline holds no `metrics`; pass the records that `lemas eval` wrote")

    def _create_clip(self, record: Record) -> EvalClip:
        if self._lang and not record.get("lang"):
            record = record | {"lang": self._lang}
        return EvalClip(record, self._preset, self._metric_models)


def _compute_metric(metric: Metric, clip: EvalClip) -> dict[str, float]:
    if not metric.has_output(clip):
        fields = " or ".join(f"`{name}`" for name in metric.outputs)
        raise RecordError("no_output", f"the record has no {fields} to measure {metric.name} on")
    return metric.measure(clip)


def _to_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
