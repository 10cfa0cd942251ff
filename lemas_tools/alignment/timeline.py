"""Convert frame spans to times for every token and for untranscribed audio."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np
import regex
from numpy.typing import NDArray

from lemas_tools.alignment import bands
from lemas_tools.alignment.boundaries import refine_boundaries
from lemas_tools.alignment.emissions import Emissions
from lemas_tools.alignment.phone_classes import PhoneClass, get_final_phone_class, get_initial_phone_class
from lemas_tools.alignment.search import WordSearchResult
from lemas_tools.alignment.targets import Reading
from lemas_tools.audio.spans import TimeSpans
from lemas_tools.text.tokens import Token

_PRONOUNCEABLE = regex.compile(r"[\p{L}\p{N}\p{Sc}%]")
_MAX_SECONDS_PER_CHARACTER = 0.4
_PLACEHOLDER_HALF_SECONDS = 0.01
_LOUD_GAP_SECONDS, _LOUD_GAP_DB = 4, 20


def compute_paper_times(emissions: Emissions, result: WordSearchResult) -> TimeSpans:
    """Return the raw CTC spans in seconds, with frames scaled to the clip's duration as in the paper."""
    return result.spans.astype(np.float64) * emissions.duration / len(emissions.log_probs)


def compute_refined_times(
    emissions: Emissions, result: WordSearchResult, readings: Sequence[Reading], lang: str
) -> tuple[TimeSpans, TimeSpans]:
    """Return the times of the words, and of the untranscribed speech or loud noise between them."""
    spans = np.concatenate([result.spans, result.insertions])
    phone_classes = [
        (get_initial_phone_class(word.romanized, lang), get_final_phone_class(word.romanized, lang))
        for word in readings
    ]
    phone_classes += [(PhoneClass.UNKNOWN, PhoneClass.UNKNOWN)] * len(result.insertions)
    order = np.argsort(spans[:, 0], kind="stable")
    order = order[spans[order, 1] > spans[order, 0]]
    step_spans = refine_boundaries(
        emissions.band_levels,
        spans[order] * emissions.hop_length // bands.HOP_LENGTH,
        np.array(phone_classes, np.int64)[order],
    )
    times = np.full(spans.shape, np.nan)
    times[order] = np.minimum(step_spans / bands.FRAME_RATE, emissions.duration)
    return times[: len(readings)], _merge_overlapping_spans(
        [*times[len(readings) :].tolist(), *_find_loud_gaps(emissions, step_spans)]
    )


def fill_missing_times(
    times: TimeSpans, tokens: Sequence[Token], untranscribed: TimeSpans, duration: float
) -> TimeSpans:
    """Replace the NaN rows of `times` in place, and return the spans that remain untranscribed.

    A skipped word takes the untranscribed span at its position if the duration is plausible, and otherwise
    a 20 ms placeholder between its neighbors. Punctuation gets a zero-length span.
    """
    ends_by_start = dict(untranscribed.tolist())
    for is_missing, group in groupby(range(len(tokens)), key=np.isnan(times[:, 0]).__getitem__):
        if not is_missing:
            continue
        indices = list(group)
        before, after = indices[0] - 1, indices[-1] + 1
        start = times[before, 1] if before >= 0 else 0.0
        end = times[after, 0] if after < len(tokens) else duration
        character_counts = [
            len(tokens[index].text) * bool(_PRONOUNCEABLE.search(tokens[index].text)) for index in indices
        ]
        candidates = untranscribed[slice(*np.searchsorted(untranscribed[:, 0], [start, end]))]
        if not any(character_counts):
            start = end = start if before >= 0 else end
        elif len(candidates) == 1 and np.ptp(candidates) <= _MAX_SECONDS_PER_CHARACTER * sum(
            character_counts
        ):
            start, end = candidates[0, 0], ends_by_start.pop(candidates[0, 0])
        else:
            start, end = _allocate_placeholder_span(times, before, after, start, end)
        edges = start + (end - start) * np.cumsum([0, *character_counts]) / max(1, sum(character_counts))
        times[indices] = list(pairwise(edges))
    return np.array(list(ends_by_start.items())).reshape(-1, 2)


def _allocate_placeholder_span(
    times: TimeSpans, before: int, after: int, start: float, end: float
) -> tuple[float, float]:
    """Return a short span between `start` and `end`, shortening the neighbors if the gap is too small."""
    if end - start >= 2 * _PLACEHOLDER_HALF_SECONDS:
        return (
            (start, start + 2 * _PLACEHOLDER_HALF_SECONDS)
            if before >= 0
            else (end - 2 * _PLACEHOLDER_HALF_SECONDS, end)
        )
    if before >= 0:
        start = times[before, 1] = max(start - _PLACEHOLDER_HALF_SECONDS, times[before].mean())
    if after < len(times):
        end = times[after, 0] = min(end + _PLACEHOLDER_HALF_SECONDS, times[after].mean())
    return start, end


def _find_loud_gaps(emissions: Emissions, step_spans: NDArray[np.int64]) -> list[list[float]]:
    """Return the spans of music or noise near the speech level, which the model decodes as blanks."""
    gaps = np.concatenate([[0], step_spans.ravel(), [len(emissions.band_levels)]]).reshape(-1, 2)
    gaps = gaps[gaps[:, 1] - gaps[:, 0] > _LOUD_GAP_SECONDS * bands.FRAME_RATE]
    if not len(gaps) or not len(step_spans):
        return []
    loudness = emissions.band_levels.max(1)
    speech_level = np.median(np.concatenate([loudness[start:stop] for start, stop in step_spans]))
    loud_gaps = [gap for gap in gaps if np.median(loudness[gap[0] : gap[1]]) > speech_level - _LOUD_GAP_DB]
    return [(gap / bands.FRAME_RATE).tolist() for gap in loud_gaps]


def _merge_overlapping_spans(spans: list[list[float]]) -> TimeSpans:
    merged: list[list[float]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return np.array(merged).reshape(-1, 2)
