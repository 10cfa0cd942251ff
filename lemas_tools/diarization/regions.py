"""Convert speech probabilities to regions of uninterrupted speech, and those to embedding windows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.spans import TimeSpans
from lemas_tools.models.silero.detector import FRAME_SECONDS, SPEECH_PROBABILITY
from lemas_tools.models.speaker.encoder import WINDOW_SECONDS

_MIN_PAUSE_FRAMES = 2
_MIN_REGION_FRAMES = 4
_CONTINUATION_PROBABILITY = 0.35


class Windows(NamedTuple):
    spans: TimeSpans
    region_indices: NDArray[np.intp]


def find_speech_regions(probabilities: NDArray[np.float32], duration: float) -> TimeSpans:
    """Return the spans of speech between pauses, given the result of `SpeechDetector`."""
    is_speech = probabilities > _CONTINUATION_PROBABILITY
    for start, stop in find_true_runs(~is_speech):
        is_speech[start:stop] = stop - start < _MIN_PAUSE_FRAMES
    runs = [
        (start, stop)
        for start, stop in find_true_runs(is_speech)
        if stop - start >= _MIN_REGION_FRAMES and probabilities[start:stop].max() > SPEECH_PROBABILITY
    ]
    return (np.reshape(runs, (-1, 2)) * FRAME_SECONDS).clip(max=duration)


def plan_windows(regions: TimeSpans, max_hop_seconds: float) -> Windows:
    """Cover each region with evenly spaced windows. None crosses a pause, where the speaker may change."""
    spans, region_indices = [], []
    for index, (start, end) in enumerate(regions):
        slack = max(0.0, end - start - WINDOW_SECONDS)
        count = 1 + math.ceil(slack / max_hop_seconds - 0.25)
        for window_start in np.linspace(start, start + slack, count):
            spans.append((window_start, min(end, window_start + WINDOW_SECONDS)))
        region_indices += [index] * count
    return Windows(np.reshape(spans, (-1, 2)), np.array(region_indices, np.intp))
