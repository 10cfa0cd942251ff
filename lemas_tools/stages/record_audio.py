"""Stream a record's audio for the speech models."""

import os
from collections.abc import Iterator

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import read_audio_info, stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.records.schema import Record, get_audio_span
from lemas_tools.runner.progress import create_progress_bar

LONG_RECORD_SECONDS = 120

_SMALL_FILE_BYTES = 1 << 19  # three minutes at 24 kbit/s


def is_small_file(record: Record) -> bool:
    """Return whether the record's file is too small for its length to be worth a second opening."""
    try:
        return os.stat(get_audio_span(record)[0]).st_size < _SMALL_FILE_BYTES  # noqa: PTH116
    except (OSError, ValueError):
        return False


def measure_seconds(record: Record) -> float:
    """Return the record's `duration`, or else that of its file from `offset` on."""
    path, offset, duration = get_audio_span(record)
    return duration or read_audio_info(path).duration - offset


def stream_samples(record: Record, seconds: float = 0) -> Iterator[Samples]:
    """Yield the record's 16 kHz mono samples, with a progress bar if `seconds` is long."""
    path, offset, duration = get_audio_span(record)
    blocks = stream_mono(path, SPEECH_SAMPLE_RATE, offset, duration)
    if seconds <= LONG_RECORD_SECONDS:
        yield from blocks
        return
    with create_progress_bar(str(record.get("id", "")), round(seconds), "s") as bar:
        for block in blocks:
            yield block
            bar.update(round(len(block) / SPEECH_SAMPLE_RATE))
