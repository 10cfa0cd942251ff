"""Read the parts of a record's audio and F0 that the page shows."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0, read_f0
from lemas_tools.audio.read import read_audio_info, stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.errors import RecordError
from lemas_tools.evaluation.clip import select_voice
from lemas_tools.records.schema import Record, get_audio_span, get_text_field
from lemas_tools.report.fields import as_number

if TYPE_CHECKING:
    from lemas_tools.models.swift_f0.loader import PitchTracker


def read_duration(record: Record) -> float:
    path, offset, duration = get_audio_span(record)
    seconds = as_number(duration) or read_audio_info(path).duration - offset
    if not seconds > 0:
        raise RecordError("empty_audio", f"{path} has no audio after {offset} s")
    return seconds


def read_samples(record: Record, start: float, seconds: float, sample_rate: int) -> Samples:
    """Return mono audio from `start`, zero-padded to `seconds` so that it lines up with the words."""
    path, offset, _ = get_audio_span(record)
    if as_number(offset) is None:
        raise RecordError("bad_field", f"`offset` is {offset}; expected a time within the audio")
    samples = np.concatenate(list(stream_mono(path, sample_rate, offset + start, seconds)))
    return np.pad(samples, (0, max(0, to_samples(seconds, sample_rate) - len(samples))))


def load_f0(source: Record, start: float, seconds: float) -> F0:
    """Return the `f0` file of a record or its `ref`, or else track `seconds` of its audio from `start`."""
    if path := get_text_field(source, "f0"):
        return read_f0(path)
    source = select_voice(source)
    if (seconds := min(seconds, read_duration(source) - start)) <= 0:
        return F0(np.zeros(0), np.zeros(0))
    times, hz = _load_tracker().track(read_samples(source, start, seconds, SPEECH_SAMPLE_RATE))
    return F0(start + times, hz)


@cache
def _load_tracker() -> "PitchTracker":
    """Imported late, since a report of speech needs no model."""
    from lemas_tools.models.runtime import Runtime
    from lemas_tools.models.swift_f0.loader import PitchTracker

    return PitchTracker(Runtime.choose("light", "cpu"))
