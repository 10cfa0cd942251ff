"""Select the time span to show: all of a short record, or the part of a long one with the most errors."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.f0 import F0, convert_notes_to_f0
from lemas_tools.errors import LemasError
from lemas_tools.evaluation.metrics.ffe import count_frame_errors
from lemas_tools.records.schema import Record
from lemas_tools.report.diff import TextDiff
from lemas_tools.report.fields import LabelledSpan, as_dict, parse_note_spans, parse_spans
from lemas_tools.report.record_audio import load_f0

_MAX_UNCUT_SECONDS = 20.0
_EXCERPT_SECONDS = 10.0
_MAX_TRACKED_SECONDS = 600.0
_MAX_SPANS = 400

Anomaly = tuple[float, float]
"""A time in seconds, and a weight for its severity."""


class Excerpt(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def to_fraction(self, time: float) -> float:
        """Map `time` to the excerpt: 0 at its start, 1 at its end, clamped."""
        return min(1, max(0, (time - self.start) / self.seconds))

    def select_overlapping(self, candidates: list[LabelledSpan]) -> list[LabelledSpan]:
        return [span for span in candidates if span.end >= self.start and span.start <= self.end][:_MAX_SPANS]

    def get_ticks(self) -> range:
        """Return whole seconds, omitting one so close to the end that its label would be clipped."""
        return range(math.ceil(self.start), math.ceil(self.end - 0.3))


def choose_excerpt(record: Record, duration: float, measure: str, diff: TextDiff | None) -> Excerpt:
    """Return the excerpt of `record` in which the errors that `measure` counts are densest."""
    if duration <= _MAX_UNCUT_SECONDS:
        return Excerpt(0, duration)
    words, ref = parse_spans(record.get("words")), as_dict(record.get("ref"))
    notes, ref_notes = parse_note_spans(record.get("notes")), parse_note_spans(ref.get("notes"))
    anomalies: list[Anomaly] = []
    if measure == "wer" and diff:
        anomalies = [(_to_time(fraction, words, duration), 1) for fraction in diff.get_error_fractions()]
    elif measure == "timing":
        anomalies = list(_find_span_anomalies(words, parse_spans(ref.get("words"))))
    elif measure == "notes":
        anomalies = list(_find_span_anomalies(notes, ref_notes))
    elif measure == "ffe":
        with suppress(LemasError):  # the card reports this error when it loads the pitch
            anomalies = _find_pitch_anomalies(record, ref)
    anomalies = anomalies or [(word.start, 1 - word.score) for word in words if word.score is not None]
    anomalies = anomalies or [(span.start, 1) for span in notes or ref_notes or words]
    start = min(max(0, _find_worst_time(anomalies) - _EXCERPT_SECONDS / 2), duration - _EXCERPT_SECONDS)
    return Excerpt(start, start + _EXCERPT_SECONDS)


def _to_time(fraction: float, words: list[LabelledSpan], duration: float) -> float:
    return words[min(int(fraction * len(words)), len(words) - 1)].start if words else fraction * duration


def _find_span_anomalies(actual: list[LabelledSpan], expected: list[LabelledSpan]) -> Iterator[Anomaly]:
    """Yield each expected span's distance to the nearest actual one. A semitone weighs as much as 100 ms."""
    if actual:
        coordinates = np.array([_to_coordinates(span) for span in actual])
        for span in expected:
            yield span.start, min(1, np.abs(coordinates - _to_coordinates(span)).sum(axis=1).min())


def _to_coordinates(span: LabelledSpan) -> tuple[float, float, float]:
    return span.start, span.end, (span.pitch or 0) / 10


def _find_pitch_anomalies(record: Record, ref: Record) -> list[Anomaly]:
    """Return the count of F0 frame errors in each second."""
    if ref.get("f0") or ref.get("audio"):
        reference = load_f0(ref, 0, _MAX_TRACKED_SECONDS)
    else:
        reference = convert_notes_to_f0(ref.get("notes") or record.get("notes") or [])
    estimate = load_f0(record, 0, _MAX_TRACKED_SECONDS)
    anomalies: list[Anomaly] = []
    for second in range(int(estimate.times.max(initial=0)) + 1):
        actual, expected = (_crop_second(curve, second) for curve in (estimate, reference))
        errors = count_frame_errors(actual, expected)
        anomalies.append((second + 0.5, errors.pitch_errors + errors.voicing_errors))
    return anomalies


def _crop_second(curve: F0, second: int) -> F0:
    frames = slice(*curve.times.searchsorted([second, second + 1]))
    return F0(curve.times[frames], curve.hz[frames])


def _find_worst_time(anomalies: list[Anomaly]) -> float:
    """Return the time of the anomaly with the largest total weight around it."""
    if not anomalies:
        return 0
    times, weights = np.array(sorted(anomalies)).T
    totals = np.concatenate([[0], np.cumsum(weights)])
    radius = _EXCERPT_SECONDS / 3
    local_totals = totals[times.searchsorted(times + radius)] - totals[times.searchsorted(times - radius)]
    return float(times[np.argmax(local_totals + weights)])
