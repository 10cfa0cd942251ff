"""Find the pauses of a recording, and the spans whose removal limits their length."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.activity import compute_frame_power, compute_reference_power, find_true_runs
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.windows import WindowPlan, cut_windows
from lemas_tools.editing.plan import EditPlan
from lemas_tools.editing.recording import Recording
from lemas_tools.models.silero import detector as silero

_HOP = silero.HOP // 4
_FRAME_RATE = SPEECH_SAMPLE_RATE / _HOP
_WINDOW_PLAN = WindowPlan(max_length=2048 * _HOP, context_length=0, hop_length=_HOP)
# Levels are relative to the loud frames of the recording.
_LOUD_DB = -12  # music, applause or laughter at this level is not a pause
_SILENCE_RANGE_DB = (-40, -20)
_FLOOR_QUANTILE, _ABOVE_FLOOR_DB = 0.05, 8
_MIN_PAUSE_SECONDS = 0.2  # longer than the closure of a stop consonant
_MIN_EXCESS_SECONDS = 0.02

Mask = NDArray[np.bool_]


def detect_sound(recording: Recording, detector: silero.SpeechDetector) -> Mask:
    """Return whether each frame has speech or another loud sound. Breaths and background do not count."""
    chunks = []

    def measure_blocks() -> Iterator[Samples]:
        for samples, _ in cut_windows(recording.stream_mono(SPEECH_SAMPLE_RATE), _WINDOW_PLAN):
            chunks.append(compute_frame_power(samples - samples.mean(), _HOP))
            yield samples

    probabilities = detector.compute_probabilities(measure_blocks())
    power = np.concatenate(chunks)
    if not power.any():
        return np.zeros(len(power), bool)
    levels = 10 * np.log10(np.convolve(power, np.ones(3) / 3)[1:-1] / compute_reference_power(power) + 1e-12)
    is_speech = (probabilities >= silero.SPEECH_PROBABILITY).repeat(silero.HOP // _HOP)[: len(power)]
    # The detector reacts late to the end of speech, so the level decides where a pause starts.
    silence_db = np.clip(np.quantile(levels, _FLOOR_QUANTILE) + _ABOVE_FLOOR_DB, *_SILENCE_RANGE_DB)
    return np.asarray(levels > np.where(is_speech, silence_db, _LOUD_DB))


def find_pause_excess(sound: Mask, plan: EditPlan, max_seconds: float) -> Iterator[tuple[float, float]]:
    """Yield the spans to remove, in seconds, so that no pause exceeds `max_seconds` after `plan` is applied.

    The pauses on both sides of a deletion count as one. A pause loses its middle, or its outer end if it
    starts or ends the recording.
    """
    is_deleted = _create_mask([(c.start, c.end) for c in plan.changes if c.is_deletion], len(sound))
    is_word = _create_mask([(w.start, w.end) for w in plan.source_words if w.word.is_spoken], len(sound))
    is_new = _create_mask([(c.start, c.end) for c in plan.changes if not c.is_deletion], len(sound))
    kept_frames = np.flatnonzero(~is_deleted | is_new)
    max_count = round(max_seconds * _FRAME_RATE)
    min_count = max(_MIN_PAUSE_SECONDS, max_seconds + _MIN_EXCESS_SECONDS) * _FRAME_RATE
    for start, stop in find_true_runs(~(sound | is_word | is_new)[kept_frames]).tolist():
        if stop - start >= min_count:
            head_count = 0 if start == 0 else max_count if stop == len(kept_frames) else max_count // 2
            first, last = kept_frames[[start + head_count, stop - 1 - (max_count - head_count)]].tolist()
            yield first / _FRAME_RATE, (last + 1) / _FRAME_RATE


def _create_mask(spans: Sequence[tuple[float, float]], frame_count: int) -> Mask:
    mask = np.zeros(frame_count, bool)
    for start, end in spans:
        mask[int(start * _FRAME_RATE) : int(end * _FRAME_RATE) + 1] = True
    return mask
