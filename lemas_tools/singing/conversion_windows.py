"""Split a song at its pauses into windows that fit the input length of voice conversion."""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.f0 import Series

MAX_WINDOW_FRAMES = 1500

_TARGET_WINDOW_FRAMES = 750
_MIN_PAUSE_FRAMES = 10
_LEAD_FRAMES = 5
_MIN_VOICED_FRAMES = 10
_MIN_VOICED_FRACTION = 0.05


class ConversionWindow(NamedTuple):
    """Indices of 20 ms frames. Convert `context_start` to `end`, and keep the output from `start`."""

    context_start: int
    start: int
    end: int


def plan_conversion_windows(hz: Series) -> list[ConversionWindow]:
    """Return windows of at most `MAX_WINDOW_FRAMES` for the F0 track `hz` (20 ms hop).

    In a longer song, windows that are almost entirely unvoiced are omitted.
    """
    if len(hz) <= MAX_WINDOW_FRAMES:
        return [ConversionWindow(0, 0, len(hz))]
    split_points, windows, first_index = _find_split_points(hz), [], 0
    while first_index < len(split_points) - 1:
        last_index = min(
            bisect_left(split_points, split_points[first_index] + _TARGET_WINDOW_FRAMES),
            len(split_points) - 1,
        )
        last_index -= split_points[last_index] - split_points[first_index] > MAX_WINDOW_FRAMES
        context_index = first_index - (
            first_index > 0 and split_points[last_index] - split_points[first_index - 1] <= MAX_WINDOW_FRAMES
        )
        voiced = hz[split_points[context_index] : split_points[last_index]] > 0
        splits_voiced_run = any(
            frame < len(hz) and hz[frame] > 0
            for frame in (split_points[first_index], split_points[last_index])
        )
        if splits_voiced_run or (voiced.sum() >= _MIN_VOICED_FRAMES and voiced.mean() > _MIN_VOICED_FRACTION):
            windows.append(
                ConversionWindow(
                    split_points[context_index], split_points[first_index], split_points[last_index]
                )
            )
        first_index = last_index
    return windows


def _find_split_points(hz: Series) -> list[int]:
    pauses = [
        (start, end) for start, end in find_true_runs(~(hz > 0)).tolist() if end - start >= _MIN_PAUSE_FRAMES
    ]
    boundaries = [0, *(end - _LEAD_FRAMES for _, end in pauses), len(hz)]
    return [
        *(frame for start, end in pairwise(boundaries) for frame in range(start, end, MAX_WINDOW_FRAMES)),
        len(hz),
    ]
