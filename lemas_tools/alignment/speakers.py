"""Cut an alignment into segments of one speaker each, with overlapped speech in segments of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import mode

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lemas_tools.alignment.align import Alignment
from lemas_tools.alignment.segments import AlignedSegment, DurationLimits, cut_segments
from lemas_tools.audio.spans import TimeSpans, measure_coverage
from lemas_tools.diarization.turns import Turn, compute_intervals
from lemas_tools.text.sentences import Break, breaks

_MAX_SHIFT_SECONDS = 0.7  # the error of a speaker change that no pause marks
_MIN_OVERLAP_SECONDS = 0.05
_OVERLAP_MARGIN_SECONDS = 0.5
_MIN_REMAINDER_SECONDS = 2.0  # of a sentence, outside its overlap


class SpeakerTimeline:
    """Looks up speakers by time. `turns` are sorted by start, and at least one has a duration."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        intervals = compute_intervals(turns)
        self.spans: TimeSpans = np.array([interval[1:] for interval in intervals])
        self._speakers = np.array([interval.speakers[0] for interval in intervals], object)
        self._is_overlap = np.array([len(interval.speakers) > 1 for interval in intervals])
        self.overlaps = self.spans[self._is_overlap]
        self._boundaries = (self.spans[:-1, 1] + self.spans[1:, 0]) / 2
        self.change_times = self._boundaries[self._speakers[:-1] != self._speakers[1:]]

    def find_speakers(self, times: ArrayLike) -> NDArray[np.object_]:
        """Return the nearest speaker to each time. In an overlap, that is the one who started first."""
        return self._speakers[np.searchsorted(self._boundaries, times)]

    def find_other_speech(self, speaker: str, start: float, end: float) -> TimeSpans:
        """Return the overlaps between `start` and `end`, and the whole turns of other speakers there."""
        clipped_spans = self.spans.clip(start, end)
        is_interjection = (self._speakers != speaker) & (clipped_spans == self.spans).all(1)
        is_long = np.diff(clipped_spans)[:, 0] >= _MIN_OVERLAP_SECONDS
        return clipped_spans[is_long & (self._is_overlap | is_interjection)]


@dataclass(frozen=True)
class SpeakerSegment:
    alignment: Alignment
    origin: float
    """The time in the recording at which `alignment` starts. `segment` and `overlaps` are relative to it."""
    segment: AlignedSegment
    speaker: str
    overlaps: TimeSpans

    @property
    def start(self) -> float:
        return self.origin + self.segment.start

    @property
    def end(self) -> float:
        return self.origin + self.segment.end

    @property
    def lang(self) -> str:
        return self.alignment.targets.lang

    @cached_property
    def match(self) -> float:
        return self.alignment.compute_match_score(*self.segment)


def cut_speaker_segments(
    alignment: Alignment, timeline: SpeakerTimeline, limits: DurationLimits, origin: float = 0.0
) -> list[SpeakerSegment]:
    targets, times = alignment.targets, alignment.times + origin
    token_breaks = breaks(targets.text, targets.tokens, targets.lang)
    speakers, forced_starts = assign_speakers(times, token_breaks, timeline)
    duration = alignment.emissions.duration
    results = []
    for segment in cut_segments(
        alignment.times, token_breaks, alignment.untranscribed, duration, limits, forced_starts
    ):
        first, last = segment.tokens[0], segment.tokens[-1]
        speaker = mode(speakers[first : last + 1])  # they differ only in an overlap
        overlaps = timeline.find_other_speech(speaker, times[first, 0], times[last, 1])
        results.append(SpeakerSegment(alignment, origin, segment, speaker, overlaps - origin))
    return results


def assign_speakers(
    times: TimeSpans, token_breaks: Sequence[Break], timeline: SpeakerTimeline
) -> tuple[NDArray[np.object_], list[int]]:
    """Return each token's speaker, and the indices of the tokens that must start a segment."""
    speakers = timeline.find_speakers(times.mean(1))
    changes = (np.flatnonzero(speakers[1:] != speakers[:-1]) + 1).tolist()
    previous_change = 0
    for change, next_change in pairwise([*changes, len(times)]):
        candidates = range(previous_change + 1, next_change)
        previous_change = _find_best_change(times, token_breaks, timeline, change, candidates)
        speakers[change:previous_change], speakers[previous_change:change] = (
            speakers[change - 1],
            speakers[change],
        )
    is_overlapped = _mark_overlapped_tokens(times, token_breaks, timeline.overlaps)
    is_change = (speakers[1:] != speakers[:-1]) & ~is_overlapped[1:]
    return speakers, (np.flatnonzero(is_change | np.diff(is_overlapped)) + 1).tolist()


def _find_best_change(
    times: TimeSpans, token_breaks: Sequence[Break], timeline: SpeakerTimeline, change: int, candidates: range
) -> int:
    """Move the speaker change before the token `change` to a nearby pause or end of a sentence."""
    time = timeline.change_times[np.searchsorted(timeline.change_times, times[change - 1].mean())]

    def score_change(index: int) -> float:
        pause_start, pause_end = times[index - 1, 1], times[index, 0]
        shift = max(0, pause_start - time, time - pause_end)
        if shift > _MAX_SHIFT_SECONDS and index != change:
            return -np.inf
        return (
            2 * min(pause_end - pause_start, 0.5) + 0.7 * (token_breaks[index - 1] >= Break.SENTENCE) - shift
        )

    return max(candidates, key=score_change)


def _mark_overlapped_tokens(
    times: TimeSpans, token_breaks: Sequence[Break], overlaps: TimeSpans
) -> NDArray[np.bool_]:
    """Mark the tokens in an overlap, and the rest of their sentence unless it is long enough to keep."""
    is_overlapped = measure_coverage(times, overlaps) > 0
    sentence_ends = [index + 1 for index, kind in enumerate(token_breaks[:-1]) if kind >= Break.SENTENCE]
    for first, stop in pairwise([0, *sentence_ends, len(times)]):
        sentence = times[first:stop]
        if (mask := is_overlapped[first:stop]).any():
            start, end = (
                sentence[mask][0, 0] - _OVERLAP_MARGIN_SECONDS,
                sentence[mask][-1, 1] + _OVERLAP_MARGIN_SECONDS,
            )
            start = start if start - sentence[0, 0] >= _MIN_REMAINDER_SECONDS else -np.inf
            end = end if sentence[-1, 1] - end >= _MIN_REMAINDER_SECONDS else np.inf
            mask[:] = (sentence[:, 1] > start) & (sentence[:, 0] < end)
    return is_overlapped
