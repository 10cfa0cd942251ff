"""The decoder interface, and its implementation with libsndfile."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import RawIOBase
from typing import Protocol, override

import numpy as np
import soundfile
from numpy.typing import NDArray

from lemas_tools.audio.time_conversion import to_seconds

Samples = NDArray[np.float32]

BLOCK_FRAMES = 1 << 18

_UNKNOWN_FRAME_COUNT = 2**62


class TruncatedAudioError(ValueError):
    """The file ends before the length that it declares."""


@dataclass(frozen=True)
class AudioInfo:
    sample_rate: int
    channel_count: int
    frame_count: int
    subtype: str | None
    """libsndfile's name for the encoding, such as PCM_24; None for audio that FFmpeg decodes."""

    is_truncated: bool = False

    @property
    def duration(self) -> float:
        return to_seconds(self.frame_count, self.sample_rate)


class AudioDecoder(Protocol):
    sample_rate: int
    channel_count: int
    is_integer_pcm: bool
    """If true, no sample can be NaN or infinite."""

    def get_info(self) -> AudioInfo: ...

    def read_blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        """Yield [frames, channels] blocks from frame `start` up to frame `stop` (None: the end)."""

    def close(self) -> None: ...


class _SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    @override
    def seekable(self) -> bool:
        """Return False: otherwise soundfile seeks around every read, and each FLAC seek decodes again."""
        return False


class SndfileDecoder:
    def __init__(self, file: soundfile.SoundFile, exact: bool) -> None:
        self._file = file
        self._subtype: str = file.subtype
        self._dtype = "float64" if exact and self._subtype in ("PCM_32", "DOUBLE") else "float32"
        self._position = 0
        self.sample_rate, self.channel_count = file.samplerate, file.channels
        self.is_integer_pcm = self._subtype.startswith("PCM")

    @classmethod
    def try_open(cls, source: str | RawIOBase, exact: bool) -> "SndfileDecoder | None":
        """Return a decoder, or None if `source` must be decoded by FFmpeg."""
        try:
            file = _SequentialSoundFile(source)
        except soundfile.LibsndfileError:
            return None
        # libsndfile guesses the length of untagged MP3 and garbles it after seeks.
        if file.format == "MP3" or file.frames >= _UNKNOWN_FRAME_COUNT:
            file.close()
            return None
        return cls(file, exact)

    def get_info(self) -> AudioInfo:
        return AudioInfo(self.sample_rate, self.channel_count, self._file.frames, self._subtype)

    def read_blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        stop = self._file.frames if stop is None else min(stop, self._file.frames)
        try:
            if self._position != start < stop:
                self._position = self._file.seek(start)
            for position in range(start, stop, BLOCK_FRAMES):
                frame_count = min(BLOCK_FRAMES, stop - position)
                block = self._file.read(frame_count, dtype=self._dtype, always_2d=True)
                self._position += len(block)
                if len(block) < frame_count and self._file.format == "FLAC":
                    raise TruncatedAudioError
                if not len(block):
                    return
                yield block
        except soundfile.LibsndfileError:
            if self._file.format == "FLAC" and not self._has_last_frame():
                raise TruncatedAudioError from None
            raise

    def _has_last_frame(self) -> bool:
        try:
            with soundfile.SoundFile(self._file.name) as file:  # a decoder stays in its error state
                file.seek(file.frames - 1)
        except soundfile.LibsndfileError:
            return False
        return True

    def close(self) -> None:
        self._file.close()
