"""Mix the vocal of a cover with the song's accompaniment."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0_FRAME_RATE, Series, to_f0_frame
from lemas_tools.audio.read import read_audio_info, stream_audio
from lemas_tools.errors import RecordError
from lemas_tools.records.schema import Record
from lemas_tools.singing.cover.gate import compute_gate_gain, interpolate_to_samples
from lemas_tools.singing.cover.stems import StemFiles
from lemas_tools.singing.cover.step_cache import StepCache
from lemas_tools.singing.mixing import MixFiles, Track, Vocal, compute_backing_shift, write_mix
from lemas_tools.singing.timeline import BLOCK_SAMPLES, normalize_block_size
from lemas_tools.transcription.phrases import HasTimeSpan

_ECHO_FRAMES = 50


def remix_song(
    vocal: Vocal,
    spans: Sequence[HasTimeSpan],
    stems: StemFiles,
    shift: int,
    cache: StepCache,
    files: MixFiles,
) -> Record:
    """Write `files` at the song's length, and return the record's fields. `shift` is the vocal's.

    `spans` are the parts of the song that are sung.
    """
    backing, path = _restore_interludes(stems, spans), Path(stems.accompaniment)
    if semitones := compute_backing_shift(shift):
        path = cache.with_dependencies(semitones, [(span.start, span.end) for span in spans]).get_path(
            "transposed", ".wav"
        )
        if not path.exists():
            backing.write(path, semitones)
        backing = Track.from_file(path)
    return write_mix(vocal._replace(seconds=0), backing, files) | {"accompaniment": str(path)}


def _restore_interludes(stems: StemFiles, spans: Sequence[HasTimeSpan]) -> Track:
    """Return the accompaniment plus the vocal stem away from `spans`, where it holds only leakage."""
    info, vocals_info = read_audio_info(stems.accompaniment), read_audio_info(stems.vocals)
    if (info.sample_rate, info.channel_count) != (vocals_info.sample_rate, vocals_info.channel_count):
        raise RecordError("bad_field", "`audio` and `accompaniment` differ in sample rate or channel count")
    sample_count = sum(map(len, stream_audio(stems.accompaniment)))
    interlude_gain = _compute_interlude_gain(spans, sample_count / info.sample_rate)
    hop_length = info.sample_rate / F0_FRAME_RATE

    def stream() -> Iterator[Samples]:
        streams = (normalize_block_size(stream_audio(stem), sample_count) for stem in stems[:2])
        for index, (vocal, accompaniment) in enumerate(zip(*streams, strict=True)):
            gain = interpolate_to_samples(interlude_gain, index * BLOCK_SAMPLES, len(vocal), hop_length)
            yield accompaniment + gain[:, None] * vocal

    return Track(stream, info.sample_rate, info.channel_count)


def _compute_interlude_gain(spans: Sequence[HasTimeSpan], seconds: float) -> Series:
    activity = np.zeros(to_f0_frame(seconds) + 1)
    for span in spans:
        activity[to_f0_frame(span.start) : to_f0_frame(span.end)] = 1
    return 1 - compute_gate_gain(activity, _ECHO_FRAMES, _ECHO_FRAMES)
