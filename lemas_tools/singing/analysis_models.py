"""The lazily loaded models with which `sing` analyzes prompts, songs and generated takes."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import soxr

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.fetch import check_model_name, compute_model_fingerprint
from lemas_tools.models.lyrics.loader import SHERPA_MODEL_NAME
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.schema import Record, get_audio_span
from lemas_tools.runner.lazy import Lazy
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.transcription.contour import Contour, ContourTracker
from lemas_tools.transcription.transcriber import Transcriber

_PITCH_TOLERANCE_RATIO = 2 ** (50 / 1200)
_MIN_TRACKER_SAMPLES = SPEECH_SAMPLE_RATE // 10


@dataclass(frozen=True)
class AnalysisModelNames:
    """Model names as `transcribe-notes` accepts them. None selects the tier's default."""

    pitch_model: str | None = None
    notes_model: str | None = None
    asr_model: str | None = None

    def __post_init__(self) -> None:
        if self.asr_model not in (None, SHERPA_MODEL_NAME):
            check_model_name(self.asr_model, "asr")


class AnalysisModels:
    def __init__(self, runtime: Runtime, names: AnalysisModelNames, align_model: str | None) -> None:
        self._runtime, self._names, self._align_model = runtime, names, align_model
        pitch_model, notes_model, asr_model = astuple(names)
        self.tracker = Lazy(lambda: ContourTracker(runtime, pitch_model))
        self.transcriber = Lazy(
            lambda: Transcriber(
                runtime,
                model=notes_model,
                tracker=self.tracker(),
                align_model=align_model,
                asr_model=asr_model,
            )
        )

    def get_resume_key(self) -> list[Any]:
        return [
            self._runtime.tier,
            *map(compute_model_fingerprint, (*astuple(self._names), self._align_model)),
        ]

    def track_contour(self, samples: Samples) -> Contour:
        """Return the pitch contour of mono `samples` at 24 kHz."""
        resampled_samples = soxr.resample(samples, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE)
        return self.tracker().track(
            [np.pad(resampled_samples, (0, max(0, _MIN_TRACKER_SAMPLES - len(resampled_samples))))]
        )

    def track_record_f0(self, record: Record) -> F0:
        """Return the F0 of the audio span of `record`."""
        return self.tracker().of_file(*get_audio_span(record)).f0()

    def measure_pitch_accuracy(self, take: Samples, expected_f0: F0) -> float:
        """Return the fraction of voiced frames in `expected_f0` that `take` matches within 50 cents."""
        voiced = expected_f0.hz > 0
        ratios = self.track_contour(take).f0().sample_at(expected_f0.times[voiced]) / expected_f0.hz[voiced]
        return (
            float(((ratios > 1 / _PITCH_TOLERANCE_RATIO) & (ratios < _PITCH_TOLERANCE_RATIO)).mean())
            if voiced.any()
            else 1.0
        )
