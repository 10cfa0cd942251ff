"""Mix a vocal with a backing track, at the backing's sample rate, in constant memory."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import Series
from lemas_tools.audio.loudness import MAX_PEAK, MIN_LUFS, measure_loudness
from lemas_tools.audio.pitch_shift import shift_pitch
from lemas_tools.audio.read import read_audio_info, resample_blocks, stream_audio, stream_mono
from lemas_tools.audio.time_conversion import to_samples, to_seconds
from lemas_tools.audio.write import SYNTHETIC_COMMENT, open_audio_writer
from lemas_tools.records.schema import Record
from lemas_tools.singing.cover.gate import interpolate_to_samples
from lemas_tools.singing.timeline import BLOCK_SAMPLES, normalize_block_size
from lemas_tools.singing.tune import Span
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE

_PEAK_HOP = 256
_LIMITER_SECONDS = 0.04
_MAX_BACKING_SEMITONES = 7


class Track(NamedTuple):
    stream: Callable[[], Iterator[Samples]]
    """Yields [frames, channels] blocks from the start, each time that it is called."""
    sample_rate: int
    channel_count: int

    @classmethod
    def from_file(cls, path: str | Path, excerpt: Span | None = None) -> "Track":
        info = read_audio_info(path)
        start, end = excerpt or (0, math.inf)
        duration = end - start if end < info.duration else None
        return cls(lambda: stream_audio(path, start, duration), info.sample_rate, info.channel_count)

    def write(self, path: Path, semitones: int = 0, subtype: str | None = "FLOAT") -> None:
        """Write the track to `path`, transposed by `semitones`."""
        blocks = shift_pitch(self.stream(), self.sample_rate, semitones) if semitones else self.stream()
        with open_audio_writer(
            path, self.sample_rate, self.channel_count, subtype, SYNTHETIC_COMMENT
        ) as write:
            for block in blocks:
                write(block)


class Vocal(NamedTuple):
    stream: Callable[[], Iterator[Samples]]
    """Yields mono [frames] blocks from the start, each time that it is called."""
    seconds: float
    sample_rate: int = SYNTH_SAMPLE_RATE

    @classmethod
    def from_file(cls, path: str | Path, offset: float = 0, duration: float | None = None) -> "Vocal":
        info = read_audio_info(path)
        seconds = duration or info.duration - offset
        return cls(lambda: stream_mono(path, info.sample_rate, offset, duration), seconds, info.sample_rate)


class MixFiles(NamedTuple):
    mix: Path
    vocals: Path
    subtype: str | None = None


def compute_backing_shift(vocal_shift: int) -> int:
    """Return the semitones that put a backing in the vocal's key. Octaves would only degrade it."""
    shift = int(math.fmod(vocal_shift, 12))
    return shift if abs(shift) <= _MAX_BACKING_SEMITONES else shift - int(math.copysign(12, shift))


def match_vocal_loudness(vocal: Vocal, backing: Track) -> Vocal:
    """Return the vocal, scaled to be as loud in the mix as `backing`."""
    vocal_lufs = measure_loudness(vocal.stream(), vocal.sample_rate) + 10 * math.log10(backing.channel_count)
    backing_lufs = measure_loudness(backing.stream(), backing.sample_rate)
    gain = 10 ** ((backing_lufs - vocal_lufs) / 20) if min(backing_lufs, vocal_lufs) > MIN_LUFS + 10 else 1
    return vocal._replace(stream=lambda: (gain * block for block in vocal.stream()))


def write_mix(vocal: Vocal, backing: Track, files: MixFiles) -> Record:
    """Write the limited mix and the vocal, as long as the longer input, and return the record's fields."""
    _, sample_rate, channel_count = backing
    sample_count = max(sum(map(len, backing.stream())), to_samples(vocal.seconds, sample_rate))

    def iterate_blocks() -> Iterator[tuple[Samples, Samples]]:
        streams = resample_blocks(vocal.stream(), vocal.sample_rate, sample_rate), backing.stream()
        for vocal_block, backing_block in zip(
            *(normalize_block_size(stream, sample_count) for stream in streams), strict=True
        ):
            yield vocal_block[:, None], backing_block + vocal_block[:, None]

    peaks = [
        np.maximum.reduceat(np.abs(mix).max(1), range(0, len(mix), _PEAK_HOP)) for _, mix in iterate_blocks()
    ]
    gains = compute_limiter_gains(np.concatenate(peaks), round(_LIMITER_SECONDS * sample_rate / _PEAK_HOP))
    with (
        open_audio_writer(files.mix, sample_rate, channel_count, files.subtype, SYNTHETIC_COMMENT) as write,
        open_audio_writer(files.vocals, sample_rate, 1, files.subtype, SYNTHETIC_COMMENT) as write_vocal,
    ):
        for index, (vocal_block, mix) in enumerate(iterate_blocks()):
            write(mix * interpolate_to_samples(gains, index * BLOCK_SAMPLES, len(mix), _PEAK_HOP)[:, None])
            write_vocal(vocal_block)
    return {
        "audio": str(files.mix),
        "vocals": str(files.vocals),
        "duration": to_seconds(sample_count, sample_rate),
    }


def compute_limiter_gains(peaks: Samples, radius: int) -> Series:
    """Return a gain per hop that keeps `peaks` under the ceiling, smoothed over `radius` hops each way."""
    max_gains = MAX_PEAK / peaks.astype(float).clip(MAX_PEAK)
    # One hop wider than the smoothing, since a hop's samples get gains between its own and the next.
    return uniform_filter1d(minimum_filter1d(max_gains, 2 * radius + 3), 2 * radius + 1).round(9)
