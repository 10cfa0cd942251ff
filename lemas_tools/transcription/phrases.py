"""Phrase detection by SoulX-Singer's rules, from the voicing at 50 frames per second."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.f0 import to_f0_frame
from lemas_tools.transcription.contour import Contour

FrameMask = NDArray[np.bool_]
FrameRange = tuple[int, int]

_PHRASE_FRAME_RATE = 50
_SMOOTHING_FRAMES, _MIN_ACTIVE_FRAMES, _MIN_INACTIVE_FRAMES = 10, 6, 10
_PRE_ROLL_FRAMES, _HANGOVER_FRAMES = 4, 7
_MARGIN_BEFORE, _MARGIN_AFTER = 10, 5
_MIN_PHRASE_FRAMES, _MAX_PHRASE_FRAMES = 50, 1000
_MAX_BREATH_FRAMES, _MAX_FRAGMENT_GAP_FRAMES = 25, 400
_MIN_WORD_SECONDS = 0.2  # a shorter word would not start a phrase
_MAX_MERGED_GAP_SECONDS = 10


class HasTimeSpan(Protocol):
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


class TimeSpan(NamedTuple):
    start: float
    end: float


def find_phrases(
    contour: Contour, words: Sequence[HasTimeSpan] = (), keep_short: bool = False
) -> list[TimeSpan]:
    """Return the phrases in seconds, each at most 20 s long.

    The spans of `words` count as voiced. `keep_short` keeps isolated phrases shorter than 1 s.
    """
    voiced = contour.voiced
    for word in words:
        start = max(0, min(word.start, contour.duration - _MIN_WORD_SECONDS))
        voiced[to_f0_frame(start) : to_f0_frame(max(word.end, start + _MIN_WORD_SECONDS))] = True
    return [
        TimeSpan(first / _PHRASE_FRAME_RATE, min(stop / _PHRASE_FRAME_RATE, contour.duration))
        for first, stop in find_phrase_frames(voiced[::2], keep_short)
    ]


def find_phrase_frames(voiced: FrameMask, keep_short: bool = False) -> list[FrameRange]:
    """Return the start and stop frame of each phrase, for `voiced` at 50 frames per second."""
    counts = np.convolve(voiced, np.ones(_SMOOTHING_FRAMES, int))[_SMOOTHING_FRAMES // 2 - 1 :][: len(voiced)]
    active = counts >= _SMOOTHING_FRAMES // 2
    candidates = [
        part for phrase in _find_active_ranges(active) for part in _split_long_phrase(phrase, active)
    ]
    joined = _join_phrases(candidates)
    kept = [
        (first, stop) for first, stop in joined if keep_short or stop - first >= _MIN_PHRASE_FRAMES
    ] or candidates
    starts = [max(0, first - _MARGIN_BEFORE) for first, _ in kept]
    limits = [*starts[1:], len(active)]
    stops = (min(stop + _MARGIN_AFTER, limit) for (_, stop), limit in zip(kept, limits, strict=False))
    parts = (
        part for phrase in zip(starts, stops, strict=True) for part in _split_long_phrase(phrase, active)
    )
    return [(first, stop) for first, stop in parts if active[first:stop].any()]


def _find_active_ranges(active: FrameMask) -> Iterator[FrameRange]:
    phrase_start = None
    edges = [0, *(np.flatnonzero(np.diff(active)) + 1).tolist(), len(active)]
    for first, stop in pairwise(edges):
        if phrase_start is None and active[first] and stop - first >= _MIN_ACTIVE_FRAMES:
            phrase_start = max(0, first - _PRE_ROLL_FRAMES)
        elif phrase_start is not None and not active[first] and stop - first >= _MIN_INACTIVE_FRAMES:
            yield phrase_start, first + _HANGOVER_FRAMES
            phrase_start = None
    if phrase_start is not None:
        yield phrase_start, len(active)


def _split_long_phrase(phrase: FrameRange, active: FrameMask) -> Iterator[FrameRange]:
    pending = [phrase]
    while pending:
        first, stop = pending.pop()
        if stop - first <= _MAX_PHRASE_FRAMES:
            yield first, stop
            continue
        cut = (first + stop - 1) // 2
        if len(inactive_runs := find_true_runs(~active[first:stop])):
            cut = first + max(1, int(inactive_runs[np.diff(inactive_runs).argmax()].sum()) // 2)
        pending += [(cut, stop), (first, cut)]


def _join_phrases(phrases: list[FrameRange]) -> list[FrameRange]:
    joined = phrases[:1]
    for first, stop in phrases[1:]:
        phrase_start, phrase_stop = joined[-1]
        is_fragment = (
            phrase_stop - phrase_start < _MIN_PHRASE_FRAMES and first - phrase_stop < _MAX_FRAGMENT_GAP_FRAMES
        )
        if is_fragment or (
            first - phrase_stop < _MAX_BREATH_FRAMES and stop - phrase_start < _MAX_PHRASE_FRAMES
        ):
            first = joined.pop()[0]
        joined.append((first, stop))
    return joined


def move_boundaries_outside(phrases: Sequence[TimeSpan], items: Sequence[HasTimeSpan]) -> list[TimeSpan]:
    """Move each phrase boundary inside one of the sorted `items` (words or notes) to its nearer end."""
    starts = np.array([item.start for item in items])

    def move_boundary(boundary: float) -> float:
        index = int(np.searchsorted(starts, boundary)) - 1
        if index < 0 or boundary >= (item := items[index]).end:
            return boundary
        return item.start if boundary - item.start < item.end - boundary else item.end

    return [
        span
        for start, end in phrases
        if (span := TimeSpan(move_boundary(start), move_boundary(end))).start < span.end
    ]


def group_phrases[Item: HasTimeSpan](phrases: Iterable[Item], max_duration: float) -> list[list[Item]]:
    """Return groups of consecutive phrases, each at most `max_duration` seconds including gaps."""
    groups: list[list[Item]] = []
    for phrase in phrases:
        if (
            groups
            and phrase.start - groups[-1][-1].end <= _MAX_MERGED_GAP_SECONDS
            and phrase.end - groups[-1][0].start <= max_duration
        ):
            groups[-1].append(phrase)
        else:
            groups.append([phrase])
    return groups
