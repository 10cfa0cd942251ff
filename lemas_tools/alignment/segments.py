"""Split a long alignment into utterances, at sentence ends where possible and otherwise at pauses."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.spans import TimeSpans
from lemas_tools.text.sentences import Break

MIN_SEGMENT_SECONDS = 0.5
SPLIT_PAUSE_SECONDS = 2.0

_PADDING_SECONDS = 0.15
_SPLIT_UNTRANSCRIBED_SECONDS = 0.5
_CLAUSE_BONUS_SECONDS = 0.25  # added to the pause after a clause
_SENTENCE_BONUS_SECONDS = 1.0


class DurationLimits(NamedTuple):
    """In seconds. A sentence shorter than `minimum` is merged with a neighbor where possible."""

    minimum: float = 1.5
    maximum: float = 30.0


class AlignedSegment(NamedTuple):
    tokens: range
    start: float
    end: float


def cut_segments(
    times: TimeSpans,
    breaks: Sequence[Break],
    untranscribed: TimeSpans,
    duration: float,
    limits: DurationLimits,
    forced_starts: Sequence[int] = (),
) -> list[AlignedSegment]:
    """Return segments that contain every token once, and no long pause or untranscribed span.

    `times` is [tokens, 2], and `breaks` is the break after each token. All times are in seconds.
    `forced_starts` are the indices of tokens that must start a segment.
    """
    excluded_spans = untranscribed[np.diff(untranscribed)[:, 0] >= _SPLIT_UNTRANSCRIBED_SECONDS]
    pauses = times[1:, 0] - times[:-1, 1]
    is_split = pauses >= SPLIT_PAUSE_SECONDS
    preceding_tokens = np.searchsorted(times[:, 0], excluded_spans.mean(1)) - 1
    is_split[preceding_tokens[(preceding_tokens >= 0) & (preceding_tokens < len(is_split))]] = True

    passages = pairwise(sorted({0, *(np.flatnonzero(is_split) + 1).tolist(), *forced_starts, len(times)}))
    groups = [group for first, stop in passages for group in _cut_passage(times, breaks, first, stop, limits)]
    return [_pad_segment(times, group, excluded_spans, duration, limits.maximum) for group in groups]


def _cut_passage(
    times: TimeSpans, breaks: Sequence[Break], first: int, stop: int, limits: DurationLimits
) -> Iterator[range]:
    while first < stop:
        last = _find_last_token(times, breaks, first, stop, limits)
        yield range(first, last + 1)
        first = last + 1


def _find_last_token(
    times: TimeSpans, breaks: Sequence[Break], first: int, stop: int, limits: DurationLimits
) -> int:
    """Return the index that ends the first sentence within the limit, or else the best-scoring pause."""
    max_unpadded_seconds = limits.maximum - 2 * _PADDING_SECONDS
    min_seconds = max(limits.minimum, MIN_SEGMENT_SECONDS)
    # The start of an interrupted sentence is often misaligned, so it must not join a complete one.
    is_cut_off = stop < len(times) and breaks[stop - 1] < Break.SENTENCE
    best_index, best_score = first, -np.inf
    for last in range(first, stop):
        length = times[last, 1] - times[first, 0]
        if length > max_unpadded_seconds:
            break
        if last == stop - 1:
            return last
        remaining = times[stop - 1, 1] - times[last + 1, 0]
        shorter_part = min(length, remaining)
        is_remainder_separate = remaining >= min_seconds or is_cut_off
        if breaks[last] >= Break.SENTENCE and length >= min_seconds and is_remainder_separate:
            return last
        score = times[last + 1, 0] - times[last, 1] + _CLAUSE_BONUS_SECONDS * (breaks[last] > Break.NONE)
        score += _SENTENCE_BONUS_SECONDS * (breaks[last] >= Break.SENTENCE)
        score += min(shorter_part / max_unpadded_seconds, 1 / 4)  # penalizes short fragments
        score -= 2 * (shorter_part < limits.minimum) + 10 * (shorter_part < MIN_SEGMENT_SECONDS)
        if score >= best_score:
            best_index, best_score = last, score
    return best_index


def _pad_segment(
    times: TimeSpans, tokens: range, excluded_spans: TimeSpans, duration: float, max_duration: float
) -> AlignedSegment:
    """Pad both sides with silence, and extend the padding to reach MIN_SEGMENT_SECONDS."""
    start, end = times[tokens[0], 0], times[tokens[-1], 1]
    earliest = (times[tokens[0] - 1, 1] + start) / 2 if tokens[0] else 0.0
    latest = (end + times[tokens.stop, 0]) / 2 if tokens.stop < len(times) else duration
    earliest = excluded_spans[excluded_spans[:, 1] <= start, 1].max(initial=earliest)
    latest = excluded_spans[excluded_spans[:, 0] >= end, 0].min(initial=latest)
    padding = min(_PADDING_SECONDS, max(0, max_duration - (end - start)) / 2)
    start, end = max(earliest, start - padding), min(latest, end + padding)
    end = max(end, min(latest, start + MIN_SEGMENT_SECONDS))
    start = min(start, max(earliest, end - MIN_SEGMENT_SECONDS))
    return AlignedSegment(tokens, round(float(start), 3), min(round(float(end), 3), duration))
