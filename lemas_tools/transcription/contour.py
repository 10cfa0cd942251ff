"""The pitch contour and spectral features of a recording of any length, at 100 frames per second."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0, to_f0_frame
from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_seconds
from lemas_tools.audio.windows import AudioWindow, WindowPlan, cut_windows
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.transcription.spectral_features import FRAME_RATE, HOP_LENGTH, compute_spectral_features

VOICING_THRESHOLD = 0.5

_WINDOW_HOP = 1280  # a whole number of frames for either tracker
_WINDOW_PLAN = WindowPlan(
    max_length=256 * _WINDOW_HOP, context_length=8 * _WINDOW_HOP, hop_length=_WINDOW_HOP
)
_MIN_SAMPLE_COUNT = SPEECH_SAMPLE_RATE // 10
_RANGE_DB = 40  # frames further below the singing level are separation residue
_SILENT_DB = -75


class Contour(NamedTuple):
    """Frame i is centered on i * 10 ms. `level` to `dip` are the rows of `compute_spectral_features`."""

    hz: Samples
    """The most likely pitch, in unvoiced frames too."""
    voicing: Samples
    """Voicing confidence, 0 to 1."""
    level: Samples
    rise: Samples
    fall: Samples
    dip: Samples
    duration: float

    @property
    def voiced(self) -> NDArray[np.bool_]:
        return self.voicing >= VOICING_THRESHOLD

    def f0(self) -> F0:
        """Return the F0 track, with 0 Hz in unvoiced frames."""
        return F0(np.arange(len(self.hz)) / FRAME_RATE, np.where(self.voiced, self.hz, 0).astype(float))

    def crop(self, start: float, end: float) -> "Contour":
        """Return the contour from `start` to `end` seconds, with at least one frame."""
        frames = slice(to_f0_frame(start), to_f0_frame(start) + max(1, to_f0_frame(end - start)))
        hz, voicing, level, rise, fall, dip = (series[frames] for series in self[:-1])
        return Contour(hz, voicing, level, rise, fall, dip, end - start)


class ContourTracker:
    """Uses RMVPE in the full tier or if `model` names its checkpoint, and SwiftF0 otherwise."""

    def __init__(self, runtime: Runtime, model: str | None = None) -> None:
        if model != "swift-f0" and (model or runtime.tier == "full"):
            from lemas_tools.models.rmvpe.loader import RmvpeTracker

            files = runtime.fetch("melody", model)
            self._rmvpe, self._estimate_pitch = (
                RmvpeTracker(files.get_weights_path(), runtime),
                self._estimate_with_rmvpe,
            )
            self.description = runtime.describe(files)
        else:
            from lemas_tools.models.swift_f0.loader import PitchTracker

            self._swift, self._estimate_pitch = PitchTracker(runtime), self._estimate_with_swift
            self.description = self._swift.description
        self._batcher = runtime.create_batcher(self._measure_batch, lambda _: 1, 0)

    def of_file(self, path: str | Path, offset: float = 0, duration: float | None = None) -> Contour:
        """Return the contour of `path` from `offset` for `duration` seconds."""
        return self.track(stream_mono(path, SPEECH_SAMPLE_RATE, offset, duration))

    def track(self, blocks: Iterable[Samples]) -> Contour:
        """Return the contour of `blocks`, a stream of mono audio at 16 kHz. It takes 9 MB per hour."""
        chunks = list(self._batcher.map(cut_windows(blocks, _WINDOW_PLAN)))
        hz, voicing, level, rise, fall, dip = np.concatenate([features for features, _ in chunks], 1)
        if len(voiced_levels := level[voicing >= VOICING_THRESHOLD]):
            voicing[level < max(_SILENT_DB, np.quantile(voiced_levels, 0.95) - _RANGE_DB)] = 0
        duration = to_seconds(sum(sample_count for _, sample_count in chunks), SPEECH_SAMPLE_RATE)
        return Contour(hz, voicing, level, rise, fall, dip, duration)

    def _measure_batch(self, windows: Sequence[AudioWindow]) -> list[tuple[Samples, int]]:
        return [self._measure_window(window) for window in windows]

    def _measure_window(self, window: AudioWindow) -> tuple[Samples, int]:
        samples, core_range = window
        if len(samples) < _MIN_SAMPLE_COUNT:
            raise RecordError(
                "short_audio", f"the audio has {len(samples)} samples at 16 kHz, expected 0.1 s or more"
            )
        features = np.vstack(
            [*self._estimate_pitch(samples), compute_spectral_features(samples)], dtype=np.float32
        )
        return features[
            :, core_range.start // HOP_LENGTH : -(-core_range.stop // HOP_LENGTH)
        ], core_range.stop - core_range.start

    def _estimate_with_rmvpe(self, samples: Samples) -> tuple[Samples, Samples]:
        hz = self._rmvpe.track(samples)
        return hz, (hz > 0).astype(np.float32)

    def _estimate_with_swift(self, samples: Samples) -> tuple[Samples, Samples]:
        model_times, hz, confidence = self._swift.estimate(samples)
        frame_times = np.arange(len(samples) // HOP_LENGTH + 1) / FRAME_RATE
        nearest = hz[np.searchsorted((model_times[1:] + model_times[:-1]) / 2, frame_times)]
        interpolated = np.interp(frame_times, model_times, hz)
        # Do not interpolate across a pitch jump.
        hz = np.where(np.abs(interpolated - nearest) < 0.03 * nearest, interpolated, nearest)
        return hz.astype(np.float32), np.interp(frame_times, model_times, confidence).astype(np.float32)
