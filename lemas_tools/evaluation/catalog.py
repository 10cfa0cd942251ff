"""The metric registry: each metric's inputs, scoring function and pooling."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lemas_tools.errors import UsageError
from lemas_tools.evaluation import measures
from lemas_tools.evaluation.clip import EvalClip
from lemas_tools.evaluation.measures import ScoreByName


@dataclass(frozen=True)
class Figure:
    """A mean over records of one entry in `metrics`."""

    name: str
    label: str
    weight_key: str | None = None
    """The key in `metrics` of a record's weight. If None, every record has weight 1."""

    score_key: str | None = None
    """The key in `metrics` of the score, if it differs from `name`."""

    is_estimate: bool = True
    """False for a constant of the model, which has no confidence interval."""


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Callable[[EvalClip], ScoreByName]
    reference: str
    has_reference: Callable[[EvalClip], object]
    outputs: tuple[str, ...]
    """Record fields that hold the output; any one suffices."""

    higher_is_better: bool
    figures: tuple[Figure, ...]
    """The first has the metric's name."""

    tolerance: float
    """The largest loss of the pooled figure against a baseline that may pass as noise."""

    record_tolerance: float
    """The same for the score of one record."""

    totals: tuple[str, ...] = ()
    score_missing: Callable[[EvalClip], ScoreByName] | None = None
    """Returns the scores of a missing output. None if the metric has no worst value."""

    unpenalized: tuple[str, ...] = ()
    """Figures and totals that `score_missing` does not worsen, so a gate cannot rely on them."""

    unpaired_total: str | None = None
    """The total of reference items that the figures leave out, in the unit of their weight."""

    is_default: bool = True
    """False if it is computed only where `--metrics`, a preset or a gate names it."""

    is_speech_only: bool = False

    def is_valid_for(self, clip: EvalClip) -> bool:
        return not (self.is_speech_only and clip.is_singing)

    def has_output(self, clip: EvalClip) -> bool:
        return any(clip.record.get(name) is not None for name in self.outputs)

    def has_score_key(self, key: str) -> bool:
        return any(key == figure.name or key.startswith(f"{figure.name}_") for figure in self.figures)


def _has_pitch_reference(clip: EvalClip) -> object:
    # If the record has `f0`, its `notes` were derived from it and are not a valid reference.
    reference_notes = not clip.record.get("f0") and clip.record.get("notes")
    return reference_notes or any(map(clip.ref.get, ("f0", "audio", "notes")))


def _has_target(clip: EvalClip) -> object:
    # An empty text is a reference too: every recognised word is an insertion.
    return any(clip.record.get(name) is not None for name in ("new_text", "text"))


def _create_opinion_metric(
    name: str, measure: Callable[[EvalClip], ScoreByName], *figures: Figure, **options: Any
) -> Metric:
    """Return a metric that predicts opinion scores from 1 to 5, and needs no reference."""
    return Metric(
        name=name,
        measure=measure,
        reference="`audio`",
        has_reference=lambda _: True,
        outputs=("audio",),
        higher_is_better=True,
        figures=figures,
        tolerance=0.25,
        record_tolerance=1.0,
        score_missing=lambda _: {figure.name: 1 for figure in figures},
        **options,
    )


WER_POOLED = Figure("wer_pooled", "errors over all words", "wer_units", "wer")
WER_MEAN = Figure("wer_mean", "mean of the utterances' rates", score_key="wer")
_FFE_FIGURES = (
    Figure("ffe", "frames with a pitch or voicing error"),
    Figure("ffe_pitch", "frames over 20 % off pitch"),
    Figure("ffe_voicing", "frames with the wrong voicing"),
    Figure("ffe_gpe", "off pitch, of the frames voiced in both"),
)
_NOTE_FIGURES = (
    Figure("notes", "F1 of onset and pitch"),
    Figure("notes_onset", "F1 of onset"),
    Figure("notes_offset", "F1 of onset, pitch and offset"),
)

METRICS = (
    Metric(
        name="wer",
        measure=measures.measure_wer,
        reference="`text` or `new_text`",
        has_reference=_has_target,
        outputs=("hyp", "audio"),
        higher_is_better=False,
        figures=(Figure("wer", WER_POOLED.label, "wer_units"), WER_POOLED, WER_MEAN),
        tolerance=0.05,
        record_tolerance=0.5,
        totals=("wer_units", "wer_errors", "wer_substitutions", "wer_deletions", "wer_insertions"),
        score_missing=measures.measure_wer_of_silence,
        unpenalized=("wer_units", "wer_substitutions", "wer_insertions"),
    ),
    Metric(
        name="cer",
        measure=measures.measure_cer,
        reference="`text` or `new_text`",
        has_reference=_has_target,
        outputs=("hyp", "audio"),
        higher_is_better=False,
        figures=(Figure("cer", "errors over all characters", "cer_units"),),
        tolerance=0.05,
        record_tolerance=0.5,
        totals=("cer_units", "cer_errors"),
        score_missing=measures.measure_cer_of_silence,
        unpenalized=("cer_units",),
        is_default=False,
    ),
    Metric(
        name="sim",
        measure=measures.measure_sim,
        reference="`prompt` or `original`",
        has_reference=lambda clip: clip.record.get("prompt") or clip.record.get("original"),
        outputs=("audio",),
        higher_is_better=True,
        figures=(
            Figure("sim", "cosine of speaker embeddings"),
            Figure("sim_same_speaker", "this model's level for one real speaker", is_estimate=False),
            Figure("sim_different_speaker", "its level for two unrelated speakers", is_estimate=False),
        ),
        tolerance=0.05,
        record_tolerance=0.2,
        score_missing=lambda _: {"sim": 0},
    ),
    _create_opinion_metric(
        "mos", measures.measure_mos, Figure("mos", "predicted opinion score, 1 to 5"), is_speech_only=True
    ),
    _create_opinion_metric(
        "dnsmos",
        measures.measure_dnsmos,
        Figure("dnsmos", "DNSMOS P.835 overall quality, 1 to 5"),
        Figure("dnsmos_signal", "its speech quality"),
        Figure("dnsmos_background", "its background quality"),
        is_default=False,
        is_speech_only=True,
    ),
    *(
        _create_opinion_metric(
            name,
            partial(measures.measure_opinion_score, name),
            Figure(name, f"opinion score by {title}, 1 to 5"),
            is_default=False,
            is_speech_only=name == "utmos",
        )
        for name, title in (("utmos", "UTMOS"), ("singmos", "SingMOS-Pro"), ("sheet", "Sheet"))
    ),
    Metric(
        name="stoi",
        measure=measures.measure_stoi,
        reference="`ref.audio` or `ref.vocals`",
        has_reference=lambda clip: clip.ref.get("audio") or clip.ref.get("vocals"),
        outputs=("audio",),
        higher_is_better=True,
        figures=(Figure("stoi", "short-time objective intelligibility, 0 to 1"),),
        tolerance=0.05,
        record_tolerance=0.2,
        score_missing=lambda _: {"stoi": 0},
        is_default=False,
        is_speech_only=True,
    ),
    Metric(
        name="ffe",
        measure=measures.measure_ffe,
        reference="`ref.f0`, `ref.audio`, `ref.notes` or `notes`",
        has_reference=_has_pitch_reference,
        outputs=("f0", "audio"),
        higher_is_better=False,
        figures=_FFE_FIGURES,
        tolerance=0.05,
        record_tolerance=0.3,
        score_missing=lambda _: {"ffe": 1, "ffe_pitch": 0, "ffe_voicing": 1, "ffe_gpe": 1},
        unpenalized=("ffe_pitch",),
    ),
    Metric(
        name="mcd",
        measure=measures.measure_mcd,
        reference="`ref.audio`",
        has_reference=lambda clip: clip.ref.get("audio"),
        outputs=("audio",),
        higher_is_better=False,
        figures=(Figure("mcd", "mel-cepstral distortion, dB"),),
        tolerance=0.5,
        record_tolerance=3.0,
    ),
    Metric(
        name="timing",
        measure=measures.measure_timing,
        reference="`ref.words`",
        has_reference=lambda clip: clip.ref.get("words"),
        outputs=("words",),
        higher_is_better=False,
        figures=(
            Figure("timing", "mean error of word boundaries, ms", "timing_pairs"),
            Figure("timing_within_50ms", "boundaries within 50 ms", "timing_pairs"),
        ),
        tolerance=10.0,
        record_tolerance=100.0,
        totals=("timing_pairs", "timing_unpaired"),
        unpaired_total="timing_unpaired",
    ),
    Metric(
        name="notes",
        measure=measures.measure_notes,
        reference="`ref.notes`",
        has_reference=lambda clip: clip.ref.get("notes"),
        outputs=("notes",),
        higher_is_better=True,
        figures=_NOTE_FIGURES,
        tolerance=0.05,
        record_tolerance=0.3,
        score_missing=lambda _: {figure.name: 0 for figure in _NOTE_FIGURES},
    ),
    Metric(
        name="sdr",
        measure=measures.measure_sdr,
        reference="`ref.vocals`",
        has_reference=lambda clip: clip.ref.get("vocals"),
        outputs=("audio",),
        higher_is_better=True,
        figures=(
            Figure("sdr", "signal to distortion, dB"),
            Figure("si_sdr", "the same at the best volume, dB"),
            Figure("sdr_gain", "SDR above the mixture's, dB"),
            Figure("si_sdr_gain", "SI-SDR above the mixture's, dB"),
        ),
        tolerance=1.0,
        record_tolerance=5.0,
    ),
    Metric(
        name="der",
        measure=measures.measure_der,
        reference="`ref.turns`",
        has_reference=lambda clip: clip.ref.get("turns") is not None,
        outputs=("turns",),
        higher_is_better=False,
        figures=(
            Figure("der", "diarization errors over all speaker time", "der_reference_ms"),
            Figure("der_missed", "missed speech", "der_reference_ms"),
            Figure("der_false_alarm", "false alarms", "der_reference_ms"),
            Figure("der_confusion", "speech given to the wrong speaker", "der_reference_ms"),
        ),
        tolerance=0.05,
        record_tolerance=0.3,
        totals=("der_reference_ms",),
        score_missing=measures.measure_der_of_silence,
        unpenalized=("der_false_alarm", "der_confusion", "der_reference_ms"),
    ),
)

FIGURE_NAMES = frozenset(figure.name for metric in METRICS for figure in metric.figures)

METRIC_BY_FIGURE = {
    name: metric
    for metric in METRICS
    for name in (*(figure.name for figure in metric.figures), *metric.totals)
}
"""For each figure and total, the metric that it belongs to."""


def find_metrics(names: Iterable[str]) -> list[Metric]:
    """Return the named metrics in registry order. Names may be comma-separated; `none` selects nothing."""
    requested = {part.strip().lower().replace("-", "_") for name in names for part in name.split(",")}
    if unknown := sorted(requested - {"none", *METRIC_BY_FIGURE}):
        known = ", ".join(metric.name for metric in METRICS)
        raise UsageError(f"unknown metric {unknown[0]!r}; choose from {known}, or none")
    if any(name.startswith("cer") for name in requested):
        requested.add("wer")  # it comes from the same transcript
    return [metric for metric in METRICS if any(METRIC_BY_FIGURE.get(name) is metric for name in requested)]
