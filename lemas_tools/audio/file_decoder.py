"""Decode a file as one timeline, whichever library decodes it and however many sections it has."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import lru_cache

from lemas_tools.audio.containers.detect import read_layout
from lemas_tools.audio.containers.layout import Section, SectionFile
from lemas_tools.audio.decoders import AudioDecoder, AudioInfo, Samples, SndfileDecoder, TruncatedAudioError
from lemas_tools.audio.downmix import mix_to_mono
from lemas_tools.audio.resampling import resample_blocks

# Some writers count the header in the size, and a file may lose only its index or tags.
_MAX_MISSING_SECONDS = 0.5
_MAX_MISSING_RATIO = 0.1


class FileDecoder:
    """Decodes any supported file. With `exact`, samples that float32 would round are float64."""

    def __init__(self, path: str, status: os.stat_result, exact: bool = False) -> None:
        sections, self._missing_ratio = read_layout(path, status)
        self._stack = ExitStack()
        self._decoder: AudioDecoder
        try:
            if len(sections) == 1:
                self._decoder = self._stack.enter_context(_open_section(path, sections[0], exact))
            else:
                self._decoder = _ChainDecoder(path, _read_section_infos(path, sections, status.st_ctime_ns))
        except ValueError:
            if self._missing_ratio:
                raise TruncatedAudioError from None
            raise
        self.sample_rate, self.channel_count = self._decoder.sample_rate, self._decoder.channel_count
        self.is_integer_pcm = self._decoder.is_integer_pcm

    def get_info(self) -> AudioInfo:
        info = self._decoder.get_info()
        return replace(info, is_truncated=True) if self.is_truncated(info.frame_count) else info

    def read_blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        return self._decoder.read_blocks(start, stop)

    def is_truncated(self, frame_count: int) -> bool:
        """Return whether significant audio is missing, given the `frame_count` that is present."""
        missing_seconds = self._missing_ratio * frame_count / self.sample_rate
        return self._missing_ratio > _MAX_MISSING_RATIO or missing_seconds > _MAX_MISSING_SECONDS

    def close(self) -> None:
        self._stack.close()


@contextmanager
def _open_section(path: str, section: Section, exact: bool = False) -> Iterator[AudioDecoder]:
    file = SectionFile(path, section.parts) if section.parts else None
    try:
        decoder: AudioDecoder | None = (
            None if section.needs_ffmpeg else SndfileDecoder.try_open(file or path, exact)
        )
        if decoder is None:
            from lemas_tools.audio.ffmpeg_decoder import FFmpegDecoder

            decoder = FFmpegDecoder(file or path)
        with closing(decoder):
            yield decoder
    finally:
        if file:
            file.close()


@lru_cache(maxsize=256)
def _read_section_infos(
    path: str, sections: tuple[Section, ...], change_time: int
) -> dict[Section, AudioInfo]:
    infos = {}
    for section in sections:
        with _open_section(path, section) as decoder:
            infos[section] = decoder.get_info()
    return infos


class _ChainDecoder:
    """Concatenates sections, at the highest sample rate and channel count among them."""

    is_integer_pcm = False

    def __init__(self, path: str, infos: dict[Section, AudioInfo]) -> None:
        self._path = path
        self.sample_rate = max(info.sample_rate for info in infos.values())
        self.channel_count = max(info.channel_count for info in infos.values())
        subtypes = {info.subtype for info in infos.values()}
        self._subtype = subtypes.pop() if len(subtypes) == 1 else None
        self._frame_counts = {
            section: info.frame_count * self.sample_rate // info.sample_rate
            for section, info in infos.items()
        }

    def get_info(self) -> AudioInfo:
        return AudioInfo(
            self.sample_rate, self.channel_count, sum(self._frame_counts.values()), self._subtype
        )

    def read_blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        offset = 0
        for section, frame_count in self._frame_counts.items():
            local_start = max(0, start - offset)
            local_stop = frame_count if stop is None else min(frame_count, stop - offset)
            if local_start < local_stop:
                with _open_section(self._path, section) as decoder:
                    yield from map(self._match_channels, self._read_section(decoder, local_start, local_stop))
            offset += frame_count

    def _read_section(self, decoder: AudioDecoder, start: int, stop: int) -> Iterator[Samples]:
        if decoder.sample_rate == self.sample_rate:
            yield from decoder.read_blocks(start, stop)
            return
        # The two rates share a sample at every whole second, and the filter needs context on both sides.
        first_second, last_second = max(0, start // self.sample_rate - 1), stop // self.sample_rate + 2
        blocks = decoder.read_blocks(first_second * decoder.sample_rate, last_second * decoder.sample_rate)
        position = first_second * self.sample_rate
        for block in resample_blocks(blocks, decoder.sample_rate, self.sample_rate, decoder.channel_count):
            if len(selected := block[max(0, start - position) : max(0, stop - position)]):
                yield selected
            position += len(block)

    def _match_channels(self, block: Samples) -> Samples:
        if block.shape[1] == self.channel_count:
            return block
        return mix_to_mono(block)[:, None].repeat(self.channel_count, 1)

    def close(self) -> None:
        """Sections are open only while they are read."""
