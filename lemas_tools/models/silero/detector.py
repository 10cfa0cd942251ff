"""Detect speech with Silero VAD, in audio of any length."""

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.windows import WindowPlan, cut_windows
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.metric_support import create_float32_runtime
from lemas_tools.models.runtime import Runtime

HOP = 512
FRAME_SECONDS = HOP / SPEECH_SAMPLE_RATE
SPEECH_PROBABILITY = 0.5

_CONTEXT_SAMPLES = 64
_STATE_SHAPE = (1, 1, 128)
_WINDOW_PLAN = WindowPlan(max_length=512 * HOP, context_length=0, hop_length=HOP)
_MIN_PEAK, _MAX_GAIN = 0.25, 100.0


class SpeechDetector:
    """Thread-safe. Runs in the caller's thread on the CPU, since each frame depends on the previous one."""

    def __init__(self, runtime: Runtime) -> None:
        runtime = create_float32_runtime(runtime, "cpu")
        self.files = runtime.fetch("vad", None)
        self.description = runtime.describe(self.files)
        with translate_load_errors(self.files.name, "Silero VAD"):
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.inter_op_num_threads = options.intra_op_num_threads = 1
            self._session = onnxruntime.InferenceSession(
                self.files.get_weights_path(), options, ["CPUExecutionProvider"]
            )

    def compute_probabilities(self, blocks: Iterable[Samples]) -> npt.NDArray[np.float32]:
        """Return the probability of speech in each 32 ms frame of `blocks`, mono audio at 16 kHz."""
        hidden = cell = np.zeros(_STATE_SHAPE, np.float32)
        context, probabilities = np.zeros(_CONTEXT_SAMPLES, np.float32), [np.zeros(0, np.float32)]
        for samples, _ in cut_windows(blocks, _WINDOW_PLAN):
            # The model misses quiet speech, so quiet windows are amplified.
            gain = max(1.0, _MIN_PEAK / max(float(np.abs(samples).max()), _MIN_PEAK / _MAX_GAIN))
            padded = np.concatenate([context, np.pad(gain * samples, (0, -len(samples) % HOP))])
            frames = sliding_window_view(padded, _CONTEXT_SAMPLES + HOP)[::HOP].copy()
            output, hidden, cell = self._session.run(None, {"input": frames, "h": hidden, "c": cell})
            probabilities.append(output.ravel())
            context = padded[-_CONTEXT_SAMPLES:]
        return np.concatenate(probabilities)
