"""Find the spans of a recording that have music."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.audio.windows import WindowPlan, cut_windows
from lemas_tools.models.interference.loader import FRAME_SECONDS, InterferenceDetector
from lemas_tools.models.runtime import Runtime
from lemas_tools.separation.spans import FADE_SECONDS, TimeSpan

_FRAME_SAMPLES = to_samples(FRAME_SECONDS, SPEECH_SAMPLE_RATE)
_WINDOW_PLAN = WindowPlan(max_length=1200 * _FRAME_SAMPLES, context_length=0, hop_length=_FRAME_SAMPLES)
_MIN_PROBABILITY = 0.6
_SMOOTHING_FRAMES = round(1.5 / FRAME_SECONDS)
_MARGIN_FRAMES = round(1 / FRAME_SECONDS)


class MusicGate:
    def __init__(self, runtime: Runtime) -> None:
        self._detector = InterferenceDetector(runtime)

    def find_spans(self, blocks: Iterable[Samples]) -> list[TimeSpan]:
        """Return the spans of music, with a margin, in `blocks` of 16 kHz mono audio."""
        windows = (samples for samples, _ in cut_windows(blocks, _WINDOW_PLAN))
        music = np.concatenate([np.zeros(0), *(self._detector.detect(window).music for window in windows)])
        mask = ndimage.uniform_filter1d(music, _SMOOTHING_FRAMES) > _MIN_PROBABILITY
        mask = ndimage.maximum_filter1d(mask, 2 * _MARGIN_FRAMES + 1)
        # At an end of the recording, the fade lies outside it.
        return [
            (start * FRAME_SECONDS or -FADE_SECONDS, stop * FRAME_SECONDS if stop < len(mask) else math.inf)
            for start, stop in find_true_runs(mask).tolist()
        ]
