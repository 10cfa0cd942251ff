"""Track the pitch of one voice, with SwiftF0."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0, Series
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.windows import AudioWindow, WindowPlan
from lemas_tools.errors import RecordError
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.metric_support import create_float32_runtime, iterate_windows
from lemas_tools.models.runtime import Runtime

HOP = 256
VOICED_CONFIDENCE = 0.5

_WINDOW_PLAN = WindowPlan(
    max_length=1024 * HOP, context_length=12 * HOP, hop_length=HOP
)  # the receptive field is ±11 hops
_MIN_PEAK, _MAX_GAIN = 0.5, 1000.0


class PitchEstimate(NamedTuple):
    """For every frame, the most probable pitch and the confidence (0 to 1) that it is voiced."""

    times: Series
    hz: Series
    confidence: Series

    def to_f0(self, min_confidence: float = VOICED_CONFIDENCE) -> F0:
        """Return the contour, with 0 Hz in frames below the confidence threshold."""
        return F0(self.times, np.where(self.confidence >= min_confidence, self.hz, 0.0))


class PitchTracker:
    def __init__(self, runtime: Runtime) -> None:
        runtime = create_float32_runtime(runtime, "cpu")  # ONNX Runtime would need its own CUDA runtime
        self.files = runtime.fetch("pitch", None)
        self.description = runtime.describe(self.files)
        with translate_load_errors(self.files.name, "SwiftF0"):
            from swift_f0 import SwiftF0

            self._network = SwiftF0(threads=1, spin=False)
        self._batcher = runtime.create_batcher(self._estimate_windows, lambda _: 1, 0)

    def track(self, samples: Samples) -> F0:
        """Return the F0 of 16 kHz audio every 16 ms, between 47 and 2,094 Hz. Silence is unvoiced."""
        return self.estimate(samples).to_f0()

    def estimate(self, samples: Samples) -> PitchEstimate:
        """Return the unthresholded pitch and confidence of 16 kHz audio."""
        if len(samples) < HOP:
            raise RecordError(
                "short_audio",
                f"the audio is too short to have a pitch: {len(samples)} samples, expected {HOP} or more",
            )
        # SwiftF0 treats audio below a fixed level as silence, so quiet recordings are amplified.
        peak = max(float(samples.max()), -float(samples.min()), _MIN_PEAK / _MAX_GAIN)
        gain = max(1.0, _MIN_PEAK / peak)
        windows = (
            AudioWindow(gain * waveform, core_range)
            for waveform, core_range in iterate_windows(samples, _WINDOW_PLAN)
        )
        hz, confidence = np.concatenate(list(self._batcher.map(windows)), axis=1)
        return PitchEstimate(np.arange(len(hz)) * HOP / SPEECH_SAMPLE_RATE, hz, confidence)

    def _estimate_windows(self, windows: Sequence[AudioWindow]) -> list[Series]:
        estimates = []
        for waveform, core_range in windows:
            result = self._network.detect(waveform, SPEECH_SAMPLE_RATE)
            core_frames = slice(core_range.start // HOP, core_range.stop // HOP)
            estimates.append(np.stack([result.pitch_hz, result.confidence])[:, core_frames])
        return estimates
