"""Mix speech over the accompaniment of a recording, which is ducked while the speech plays."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.loudness import MIN_LUFS, compute_loudness_gain, measure_loudness
from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.diarization.regions import find_speech_regions
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.silero.detector import SpeechDetector
from lemas_tools.runner.lazy import Lazy
from lemas_tools.separation.separator import Separator, Stems
from lemas_tools.separation.spans import FADE_SECONDS, TimeSpan, separate_spans
from lemas_tools.singing.mixing import MixFiles, Track, Vocal, write_mix

log = logging.getLogger(__name__)

_DUCK_DB = 12.0  # at least this far below both its own level and the speech
_RAMP_SECONDS = 0.25
_MIN_RECOVERY_SECONDS = 1.0  # in shorter pauses the level would pump
_DETECTOR_SETTLING_SECONDS = 0.3  # it takes the first frames of some music for speech
_SEPARATION_MARGIN_SECONDS = FADE_SECONDS + 0.1


class _AccompanimentSeparator(Separator):
    """Swaps the stems, so that `separate_spans` keeps the accompaniment where it would keep the vocals."""

    def stream(self, blocks: Iterable[Samples], sample_rate: int) -> Iterator[Stems]:
        return (Stems(stems.mixture, stems.accompaniment) for stems in super().stream(blocks, sample_rate))


class BackingMixer:
    """Thread-safe. The recording's own speech is removed, and the rest of it is kept unchanged."""

    def __init__(self, path: Path, runtime: Runtime) -> None:
        try:
            self.path, self._track = path, Track.from_file(path)
        except RecordError as error:
            raise UsageError(f"--backing: {error}") from None
        self._detector = SpeechDetector(runtime)
        self._speech_spans = Lazy(self._find_speech_spans)
        self._separator = Lazy(lambda: _AccompanimentSeparator(runtime, dereverb=False))

    def mix(self, speech_path: Path, spans: Sequence[TimeSpan], output_path: Path) -> float:
        """Write the mix, and return its duration. Intermediate files go beside `speech_path`."""
        backing = self._extract_accompaniment(speech_path.with_name("accompaniment.flac"))
        speech = Vocal.from_file(speech_path)
        # The speech is copied to every channel, so each channel of the backing is compared with it.
        backing_lufs = measure_loudness(backing.stream(), backing.sample_rate)
        backing_lufs -= 10 * math.log10(backing.channel_count)
        gain = max(1.0, compute_loudness_gain(speech.stream(), speech.sample_rate, backing_lufs))
        speech_lufs = measure_loudness(speech.stream(), speech.sample_rate) + 20 * math.log10(gain)
        depth_db = _DUCK_DB + (max(0.0, backing_lufs - speech_lufs) if speech_lufs > MIN_LUFS else 0.0)
        fields = write_mix(
            speech._replace(stream=lambda: (gain * block for block in speech.stream())),
            backing._replace(stream=lambda: _apply_ducking(backing, spans, depth_db)),
            MixFiles(output_path, speech_path.with_name("vocals.flac")),
        )
        return fields["duration"]

    def _find_speech_spans(self) -> list[TimeSpan]:
        try:
            probabilities = self._detector.compute_probabilities(stream_mono(self.path, SPEECH_SAMPLE_RATE))
        except RecordError as error:
            raise RecordError(error.code, f"the backing: {error}") from None
        regions = find_speech_regions(probabilities, math.inf).tolist()
        if regions := [(start, end) for start, end in regions if end > _DETECTOR_SETTLING_SECONDS]:
            seconds = sum(end - start for start, end in regions)
            log.info("%s has %.0f s of speech, which is removed by separation", self.path.name, seconds)
        return _widen_spans(regions, _SEPARATION_MARGIN_SECONDS)

    def _extract_accompaniment(self, path: Path) -> Track:
        if not (spans := self._speech_spans()):
            return self._track
        blocks = separate_spans(self._separator(), self._track.stream(), self._track.sample_rate, spans)
        # Stored, since the mixer reads it four times.
        self._track._replace(stream=lambda: (stems.vocals for stems in blocks)).write(path)
        return Track.from_file(path)


def _widen_spans(spans: Sequence[TimeSpan], margin: float) -> list[TimeSpan]:
    """Add `margin` seconds on both sides, and merge the spans that are then close."""
    merged: list[TimeSpan] = []
    for start, end in spans:
        if merged and start - margin - merged[-1][1] < _MIN_RECOVERY_SECONDS:
            merged[-1] = (merged[-1][0], end + margin)
        else:
            merged.append((start - margin, end + margin))
    return merged


def _apply_ducking(track: Track, spans: Sequence[TimeSpan], depth_db: float) -> Iterator[Samples]:
    times = np.ravel(
        [(start - _RAMP_SECONDS, start, end, end + _RAMP_SECONDS) for start, end in _widen_spans(spans, 0)]
    )
    ducked_gain, position = 10 ** (-depth_db / 20), 0
    gains = np.tile([1, ducked_gain, ducked_gain, 1], len(times) // 4)
    for block in track.stream():
        block_times = np.arange(position, position := position + len(block)) / track.sample_rate
        yield block * np.interp(block_times, times, gains).astype(np.float32)[:, None]
