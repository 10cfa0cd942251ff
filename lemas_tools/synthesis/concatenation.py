"""Trim takes to their speech, and concatenate them with the pauses of a duration plan."""

from collections.abc import Callable

import numpy as np
import soxr

from lemas_tools.audio.activity import compute_frame_power, compute_reference_power
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.audio.write import SampleWriter
from lemas_tools.synthesis.duration_plan import DurationPlan, Pause, PlannedSentence
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE

_HOP = SYNTH_SAMPLE_RATE // 500
_FADE_SAMPLES = 2 * _HOP
_MIN_THRESHOLD_DB, _MAX_THRESHOLD_DB = -45, -28
_MAX_AMPLITUDE = 0.999
_MAX_SHORTFALL_SECONDS = 0.15


def trim_to_speech(samples: Samples) -> Samples:
    """Return `samples` without edge silence, faded to prevent clicks, and attenuated if they would clip."""
    power = compute_frame_power(samples, _HOP)
    if len(power) < 10 or not power.any():
        return samples
    # A cloned voice has its prompt's background noise, so the threshold follows the noise floor.
    noise_floor = np.convolve(power, np.ones(10) / 10, "valid").min()
    reference_power = compute_reference_power(power)
    threshold = min(
        max(8 * noise_floor, reference_power * 10 ** (_MIN_THRESHOLD_DB / 10)),
        reference_power * 10 ** (_MAX_THRESHOLD_DB / 10),
    )
    first, last = np.flatnonzero(power >= threshold)[[0, -1]] * _HOP
    speech = samples[max(0, first - _FADE_SAMPLES) : last + _HOP + _FADE_SAMPLES]
    edge_distance = np.minimum(np.arange(len(speech)), np.arange(len(speech))[::-1])
    gain = min(1.0, _MAX_AMPLITUDE / float(np.abs(speech).max()))
    return (speech * gain * (edge_distance / _FADE_SAMPLES).clip(max=1)).astype(np.float32)


def synthesize_to_duration(
    synthesize: Callable[[float], Samples], seconds: float, max_seconds: float | None = None
) -> Samples:
    """Return trimmed speech from `synthesize(duration)` that nearly fills `seconds` and never exceeds it.

    With `max_seconds`, any duration up to that is accepted.
    """
    max_sample_count = int((max_seconds or seconds) * SYNTH_SAMPLE_RATE)
    takes = [trim_to_speech(synthesize(seconds))]
    shortfall = (max_sample_count - len(takes[0])) / SYNTH_SAMPLE_RATE
    if shortfall < 0 or (shortfall > _MAX_SHORTFALL_SECONDS and not max_seconds):
        takes.append(
            trim_to_speech(synthesize(seconds + min(shortfall, seconds) - _MAX_SHORTFALL_SECONDS / 2))
        )
    if fitting := [take for take in takes if len(take) <= max_sample_count]:
        return max(fitting, key=len)
    shortest = min(takes, key=len)
    return soxr.resample(shortest, len(shortest), max_sample_count)[:max_sample_count]


class SentenceConcatenator:
    """Writes each sentence as soon as it is added, so that the output can be streamed."""

    def __init__(self, plan: DurationPlan, write: SampleWriter) -> None:
        self._target_seconds, self._write = plan.target_seconds, write
        self._padded_seconds = plan.padded_seconds or 0.0
        self._pending_pause, self._planned_seconds = plan.leading_pause, plan.leading_pause.seconds
        self.position = 0

    def add(self, line: PlannedSentence, samples: Samples) -> int:
        """Write the pending pause and `samples`. Return the sample index at which the sentence starts."""
        if line.start is None:
            self._write_pause(self._pending_pause)
        else:
            self._write_silence_until(to_samples(line.start, SYNTH_SAMPLE_RATE))
        start = self.position
        if self._target_seconds is not None:  # earlier pauses may each have been rounded up
            samples = samples[: to_samples(self._target_seconds, SYNTH_SAMPLE_RATE) - start]
        self._write(samples[:, None])
        self.position += len(samples)
        self._pending_pause, self._planned_seconds = (
            line.pause,
            self._planned_seconds + line.seconds + line.pause.seconds,
        )
        return start

    def finish(self) -> None:
        if self._target_seconds is None:
            self._write_pause(self._pending_pause)
            self._write_silence_until(to_samples(self._padded_seconds, SYNTH_SAMPLE_RATE))
        else:
            self._write_silence_until(to_samples(self._target_seconds, SYNTH_SAMPLE_RATE))

    def _write_pause(self, pause: Pause) -> None:
        """Write `pause`. With a target duration, an inexact pause absorbs the speech's shortfall."""
        if self._target_seconds is None or pause.is_exact:
            self._write_silence_until(self.position + to_samples(pause.seconds, SYNTH_SAMPLE_RATE))
        else:
            self._write_silence_until(to_samples(self._planned_seconds, SYNTH_SAMPLE_RATE))

    def _write_silence_until(self, stop: int) -> None:
        for start in range(self.position, stop, SYNTH_SAMPLE_RATE):
            self._write(np.zeros((min(SYNTH_SAMPLE_RATE, stop - start), 1), np.float32))
        self.position = max(self.position, stop)
