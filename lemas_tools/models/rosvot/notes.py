"""From word durations to ROSVOT's frames, and from its logits to notes."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lemas_tools.models.rosvot.features import HOP, SAMPLE_RATE, to_frame_index

_MIN_WORD_SECONDS = 0.02
_BOUNDARY_PROBABILITY = 0.85  # SoulX-Singer's, in place of the configuration's 0.8
_MIN_NOTE_FRAMES, _WORD_SNAP_FRAMES = 17, 8


class WordGrid(NamedTuple):
    """The words that are long enough to hold a note. A shorter word's time goes to a neighbor."""

    indices: list[int]
    ends: list[float]
    frame_count: int
    boundaries: list[int]


class NoteSegment(NamedTuple):
    """A note, or a part of a rest."""

    word_index: int
    start: float
    end: float
    pitch: int


def create_word_grid(durations: Sequence[float], sample_count: int) -> WordGrid:
    word_durations: dict[int, float] = {}
    pending_seconds = 0.0
    for index, duration in enumerate(durations):
        if word_durations and duration < _MIN_WORD_SECONDS:
            word_durations[next(reversed(word_durations))] += duration
        elif (pending_seconds := pending_seconds + duration) >= _MIN_WORD_SECONDS or index == len(
            durations
        ) - 1:
            word_durations[index], pending_seconds = pending_seconds, 0.0
    ends = list(accumulate(word_durations.values()))
    frame_count = max(1, min(-(-sample_count // HOP), to_frame_index(ends[-1])))
    return WordGrid(
        list(word_durations),
        ends,
        frame_count,
        [frame for frame in map(to_frame_index, ends[:-1]) if frame < frame_count],
    )


def find_note_boundaries(
    probability: NDArray[np.float32], word_boundaries: Sequence[int], frame_count: int
) -> list[int]:
    """Return the first frame of each note but the first. A note starts at each of `word_boundaries`."""
    edges = np.flatnonzero(np.diff(probability > _BOUNDARY_PROBABILITY, prepend=False)).tolist()
    peaks: list[int] = []
    for start, stop in zip(
        edges[::2], edges[1::2], strict=False
    ):  # a run that reaches the last frame has no stop index
        peak = start + int(probability[start:stop].argmax())
        if peaks and peaks[-1] and peak - peaks[-1] < _MIN_NOTE_FRAMES:
            peak = round((peaks.pop() + peak) / 2)
        peaks.append(peak)

    boundaries = set(peaks)
    for word in word_boundaries:
        window = set(range(word - _WORD_SNAP_FRAMES, word + _WORD_SNAP_FRAMES))
        nearby = boundaries & window
        if len(nearby) == 1 and word not in nearby:
            boundaries = (boundaries - window) | window.intersection(word_boundaries)
        elif len(nearby) > 1:
            candidates = (word + side * gap for gap in range(1, _WORD_SNAP_FRAMES + 1) for side in (-1, 1))
            boundaries -= {
                next(
                    (frame for frame in candidates if frame in boundaries and frame not in word_boundaries),
                    None,
                )
            }
        boundaries.add(word)
    return sorted(frame for frame in boundaries if 0 < frame < frame_count - 1)


def create_note_segments(
    grid: WordGrid, boundaries: Sequence[int], pitches: Sequence[int]
) -> list[NoteSegment]:
    """Segments tile the words. Each belongs to the word in which it starts, and equal neighbors merge."""
    word_end_times = dict(zip(grid.boundaries, grid.ends, strict=False))
    edges = [
        0.0,
        *(word_end_times.get(frame, frame * HOP / SAMPLE_RATE) for frame in boundaries),
        grid.ends[-1],
    ]
    segments: list[NoteSegment] = []
    for frame, (start, end), pitch in zip([0, *boundaries], pairwise(edges), pitches, strict=True):
        word = grid.indices[bisect_right(grid.boundaries, frame)]
        if segments and (segments[-1].word_index, segments[-1].pitch) == (word, pitch):
            start = segments.pop().start
        segments.append(NoteSegment(word, start, end, pitch))
    return segments
