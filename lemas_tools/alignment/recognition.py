"""Transcribe and segment a recording that has no transcript.

Whisper gets one speaker's turn at a time, so each turn has its own language. Speech that no segment with a
matching transcript covers is then recognized again: Whisper skipped it, or translated it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lemas_tools.alignment.segments import SPLIT_PAUSE_SECONDS
from lemas_tools.alignment.speakers import SpeakerSegment, SpeakerTimeline
from lemas_tools.audio.spans import TimeSpans, measure_coverage
from lemas_tools.diarization.turns import Turn

type Span = tuple[float, float]

_MIN_CHUNK_SECONDS, _MAX_CHUNK_SECONDS = 12.0, 29.0  # where a long turn is split
_PADDING_SECONDS = 0.25
_EDGE_SECONDS = 0.2
_MIN_MATCH = 0.5
_MIN_MISSED_SECONDS = 0.4
_MIN_LANGUAGE_SECONDS = 2.5  # less speech in a language is probably a detection error
_MAX_RETRY_COUNT = 3


class RecognitionSpan(NamedTuple):
    start: float
    end: float
    lang: str | None
    """None detects the language."""


type Attempt = tuple[RecognitionSpan, ...]
"""Consecutive spans that are recognized separately, and whose segments replace earlier ones together."""

type Recognize = Callable[[list[RecognitionSpan]], Iterator[list[SpeakerSegment]]]
"""Yields the segments of each span. The spans are in order of time."""


class RecordingSegmenter:
    def __init__(self, regions: TimeSpans, timeline: SpeakerTimeline, lang: str | None) -> None:
        """`regions` are the spans of speech. Those outside every turn are ignored."""
        self._regions = regions[measure_coverage(regions, timeline.spans) > 0]
        self._timeline, self._lang = timeline, lang
        self._segments_by_chunk: dict[Span, list[SpeakerSegment]] = {
            chunk: [] for chunk in plan_chunks(self._regions, timeline)
        }

    def recognize_all(self, recognize: Recognize) -> list[SpeakerSegment]:
        """Return the segments in order of time."""
        chunks = list(self._segments_by_chunk)
        spans = [RecognitionSpan(*chunk, self._lang) for chunk in chunks]
        self._segments_by_chunk = dict(zip(chunks, recognize(spans), strict=True))
        finished_attempts: set[Attempt] = {(span,) for span in spans}
        for _ in range(_MAX_RETRY_COUNT):
            languages = self._find_languages()
            if not (chunk_by_attempt := dict(self._plan_retries(languages, finished_attempts))):
                break
            finished_attempts.update(chunk_by_attempt)
            results = iter(list(recognize([span for attempt in chunk_by_attempt for span in attempt])))
            for attempt, chunk in chunk_by_attempt.items():
                segments = [segment for _ in attempt for segment in next(results)]
                self._keep_better_segments(chunk, (attempt[0].start, attempt[-1].end), segments, languages)
        return [segment for segments in self._segments_by_chunk.values() for segment in segments]

    def find_missed_speech(self, duration: float) -> list[Turn]:
        """Return the speech that is in no segment."""
        return [
            Turn(self._timeline.find_speakers([(start + end) / 2])[0], start, min(end, duration))
            for chunk, segments in self._segments_by_chunk.items()
            for start, end in self._find_gaps(chunk, segments)
        ]

    def _find_languages(self) -> list[str]:
        """Return the languages that are credibly spoken in the recording, the most frequent first."""
        seconds: dict[str, float] = defaultdict(float)
        for segments in self._segments_by_chunk.values():
            for segment in segments:
                seconds[segment.lang] += _score_segment(segment)
        languages = sorted(seconds, key=seconds.__getitem__, reverse=True)
        return languages[:1] + [lang for lang in languages[1:] if seconds[lang] >= _MIN_LANGUAGE_SECONDS]

    def _plan_retries(
        self, languages: list[str], finished_attempts: set[Attempt]
    ) -> Iterator[tuple[Attempt, Span]]:
        for chunk, segments in self._segments_by_chunk.items():
            # Another attempt would not improve overlapped speech.
            final_segments = [
                segment
                for segment in segments
                if len(segment.overlaps) or (segment.match >= _MIN_MATCH and segment.lang in languages)
            ]
            for gap in self._find_gaps(chunk, final_segments):
                span = RecognitionSpan(*gap, self._lang)
                attempts = [(span,), self._split_at_longest_pause(span)]
                gap_languages = {segment.lang for segment in segments if _is_inside(segment, gap)}
                if languages and not self._lang and gap_languages != {languages[0]}:
                    attempts.append((span._replace(lang=languages[0]),))
                if attempt := next(
                    (attempt for attempt in attempts if attempt not in finished_attempts), None
                ):
                    yield attempt, chunk

    def _keep_better_segments(
        self, chunk: Span, span: Span, new_segments: list[SpeakerSegment], languages: list[str]
    ) -> None:
        def score_segments(segments: list[SpeakerSegment]) -> float:
            return sum(
                _score_segment(segment) * (1 if segment.lang in languages else 0.5) for segment in segments
            )

        segments = self._segments_by_chunk[chunk]
        if score_segments(new_segments) > score_segments(
            [segment for segment in segments if _is_inside(segment, span)]
        ):
            other_segments = [segment for segment in segments if not _is_inside(segment, span)]
            self._segments_by_chunk[chunk] = sorted(
                other_segments + new_segments, key=lambda segment: segment.start
            )

    def _find_gaps(self, chunk: Span, segments: list[SpeakerSegment]) -> list[Span]:
        """Return the spans of `chunk` between `segments` that contain speech."""
        edges = [chunk[0], *(time for segment in segments for time in (segment.start, segment.end)), chunk[1]]
        gaps = np.reshape(edges, (-1, 2))
        return [
            (start, end)
            for start, end in gaps[measure_coverage(gaps, self._regions) >= _MIN_MISSED_SECONDS].tolist()
        ]

    def _split_at_longest_pause(self, span: RecognitionSpan) -> Attempt:
        pauses = self._regions.ravel()[1:-1].reshape(-1, 2)
        pauses = pauses[(pauses[:, 0] > span.start + 1) & (pauses[:, 1] < span.end - 1)]
        if not len(pauses):
            return (span,)
        midpoint = float(pauses[np.diff(pauses).argmax()].mean())
        return span._replace(end=midpoint), span._replace(start=midpoint)


def plan_chunks(regions: TimeSpans, timeline: SpeakerTimeline) -> list[Span]:
    """Group `regions` into padded spans that end where the speaker changes at a pause, and fit Whisper."""
    if not len(regions):
        return []
    starts, ends = regions.T
    pauses, inset = starts[1:] - ends[:-1], np.minimum(_EDGE_SECONDS, (ends - starts) / 2)
    is_change = timeline.find_speakers(ends - inset)[:-1] != timeline.find_speakers(starts + inset)[1:]
    padding = np.concatenate([starts[:1], pauses / 2, [np.inf]]).clip(max=_PADDING_SECONDS)
    chunks = []
    for first, stop in pairwise(
        [0, *np.flatnonzero(is_change | (pauses >= SPLIT_PAUSE_SECONDS)) + 1, len(regions)]
    ):
        while first < stop:
            lengths, last = ends[first:stop] - starts[first], stop - 1
            if lengths[-1] > _MAX_CHUNK_SECONDS and first < last:
                scores = pauses[first:last] + SPLIT_PAUSE_SECONDS * (lengths[:-1] >= _MIN_CHUNK_SECONDS)
                last = first + np.argmax(scores * (lengths[:-1] <= _MAX_CHUNK_SECONDS))
            chunks.append((float(starts[first] - padding[first]), float(ends[last] + padding[last + 1])))
            first = last + 1
    return chunks


def _score_segment(segment: SpeakerSegment) -> float:
    """Return the seconds of speech that its transcript can be trusted for."""
    return (segment.end - segment.start) * segment.match


def _is_inside(segment: SpeakerSegment, span: Span) -> bool:
    return span[0] <= (segment.start + segment.end) / 2 <= span[1]
