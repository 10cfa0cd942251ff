"""Read an audio file or a span of it, at once or in blocks. `offset` and `duration` are in seconds."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from lemas_tools.audio.decoders import AudioInfo, Samples, TruncatedAudioError
from lemas_tools.audio.downmix import mix_blocks_to_mono
from lemas_tools.audio.file_decoder import FileDecoder
from lemas_tools.audio.resampling import resample_blocks as resample_blocks
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError

# Manifests round durations, and lossy files gain or lose a few frames between decoders.
_MAX_SHORTFALL_SECONDS = 0.5


class Audio(NamedTuple):
    samples: Samples
    """[frames, channels]"""
    sample_rate: int


def read_audio_info(path: str | Path) -> AudioInfo:
    """Return the sample rate, channel count and length of a file without decoding all of it."""
    with open_decoder(path) as decoder:
        return decoder.get_info()


def require_complete(path: str | Path, info: AudioInfo) -> AudioInfo:
    """Return `info`, or raise `RecordError` if the file is truncated.

    For callers that take the end of the file as the end of a record.
    """
    if info.is_truncated:
        raise _create_truncation_error(path, info.duration)
    return info


def read_audio(path: str | Path, offset: float = 0.0, duration: float | None = None) -> Audio:
    """Decode only the given span (seconds), at the file's sample rate and channel count."""
    with open_decoder(path) as decoder:
        blocks = list(_read_span(decoder, path, offset, duration))
        return Audio(blocks[0] if len(blocks) == 1 else np.concatenate(blocks), decoder.sample_rate)


def stream_audio(path: str | Path, offset: float = 0.0, duration: float | None = None) -> Iterator[Samples]:
    """Yield a span as [frames, channels] blocks, at the file's sample rate."""
    with open_decoder(path) as decoder:
        yield from _read_span(decoder, path, offset, duration)


def stream_mono(
    path: str | Path, sample_rate: int, offset: float = 0.0, duration: float | None = None
) -> Iterator[Samples]:
    """Yield a span as mono [frames] blocks at `sample_rate`, in constant memory."""
    with open_decoder(path) as decoder:
        blocks = mix_blocks_to_mono(_read_span(decoder, path, offset, duration))
        yield from resample_blocks(blocks, decoder.sample_rate, sample_rate)


@contextmanager
def open_decoder(path: str | Path, exact: bool = False) -> Iterator[FileDecoder]:
    """Yield a decoder. Decoding errors inside the block become a `RecordError` that names `path`."""
    try:
        with closing(FileDecoder(os.fspath(path), _get_regular_file_status(path), exact)) as decoder:
            yield decoder
    except TruncatedAudioError:
        raise _create_truncation_error(path, None) from None
    except (soundfile.SoundFileError, ValueError, OSError) as error:
        raise RecordError("bad_audio", f"{path} cannot be decoded: {error}") from None


def _get_regular_file_status(path: str | Path) -> os.stat_result:
    try:
        if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116  (Path would double the time)
            return status
    except PermissionError:
        raise
    except (OSError, ValueError):
        pass
    raise RecordError("missing_audio", f"{path} does not exist or is not a file")


def _read_span(
    decoder: FileDecoder, path: str | Path, offset: float, duration: float | None
) -> Iterator[Samples]:
    position = start = to_samples(offset, decoder.sample_rate)
    stop = None if duration is None else start + to_samples(duration, decoder.sample_rate)
    for block in decoder.read_blocks(start, stop):
        if not decoder.is_integer_pcm and not np.isfinite(block).all():
            raise RecordError("bad_audio", f"{path} contains samples that are NaN or infinite")
        position += len(block)
        yield block
    end = position / decoder.sample_rate
    if position != stop and decoder.is_truncated(position):
        raise _create_truncation_error(path, end if position > start else None)
    if position == start:
        raise RecordError(
            "empty_audio", f"{path} contains no audio" + (f" after {offset} s" if offset else "")
        )
    if duration is not None and offset + duration - end > _MAX_SHORTFALL_SECONDS:
        raise RecordError(
            "short_audio", f"{path} ends at {end:.2f} s, before offset + duration = {offset + duration:.2f} s"
        )


def _create_truncation_error(path: str | Path, end_seconds: float | None) -> RecordError:
    message = f"{path} is truncated: its headers declare more data than it contains. Copy it again"
    if end_seconds:
        message += f", or give the record a `duration` that ends by {end_seconds:.2f} s"
    return RecordError("short_audio", message)
