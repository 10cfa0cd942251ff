"""Decode with FFmpeg. A gap in the timestamps is silence, and an overlap is dropped."""

import os
from collections.abc import Iterator
from functools import lru_cache
from io import RawIOBase
from itertools import chain, islice, pairwise

import av
import numpy as np
from av.container import InputContainer

from lemas_tools.audio.decoders import BLOCK_FRAMES, AudioInfo, Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.audio.timestamps import FrameGrid, TimedFrame, remove_jitter

_PREROLL_SECONDS = 1.5  # a lossy decoder needs the preceding packets to be correct at a seek point
_TAIL_SECONDS = 2
_MAX_TRAILING_INVALID_PACKETS = 3
_BROADCAST_FORMATS = ("mpegts", "mpeg")
_MAX_BACKWARD_JUMP_SECONDS = 1
_MAX_BROADCAST_GAP_SECONDS = 10
_MAX_GAP_SECONDS = 24 * 3600


def open_container(source: str | RawIOBase) -> InputContainer:
    """Open a local path or a file object for demuxing."""
    if isinstance(source, str):
        source = f"file:{source}"
    else:
        source.seek(0)
    # A playlist with an audio suffix must not make FFmpeg open a network connection.
    return av.open(source, "r", options={"protocol_whitelist": "file"})


class FFmpegDecoder:
    is_integer_pcm = False

    def __init__(self, source: str | RawIOBase) -> None:
        self._source = source
        self._open()
        context = self._stream.codec_context
        if not context or not context.rate or not context.channels:
            self.close()
            raise ValueError("the file has no decodable audio stream")
        self.sample_rate, self.channel_count, self._layout = context.rate, context.channels, context.layout
        # Time zero is where a player starts: after the encoder's delay, and at a video's first frame.
        self._origin = max(0, self._container.start_time or 0) / av.time_base
        self._grid: FrameGrid | None = None

    def _open(self) -> None:
        try:
            self._container = open_container(self._source)
        except av.FFmpegError as error:
            raise ValueError(f"not a known audio or video format ({error.strerror})") from None
        if not self._container.streams.audio:
            self.close()
            raise ValueError("the file has no audio stream")
        self._stream = self._container.streams.audio[0]
        self._is_at_start = True

    def get_info(self) -> AudioInfo:
        """Headers only estimate the length, so the last seconds are decoded to find the end."""
        tail_start = max(
            0, to_samples((self._container.duration or 0) / 1e6 - _TAIL_SECONDS, self.sample_rate)
        )
        try:
            ends = (position + len(samples) for position, samples in self._decode_from(tail_start))
            return AudioInfo(self.sample_rate, self.channel_count, max(chain([0], ends)), None)
        except av.FFmpegError as error:
            raise _create_corruption_error(error) from None

    def read_blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        pending: list[Samples] = []
        pending_count = 0
        try:
            for samples in self._read_contiguous(start, stop):
                pending.append(samples)
                pending_count += len(samples)
                if pending_count >= BLOCK_FRAMES:
                    yield np.concatenate(pending)
                    pending, pending_count = [], 0
        except av.FFmpegError as error:
            raise _create_corruption_error(error) from None
        if pending_count:
            yield np.concatenate(pending)

    def _read_contiguous(self, start: int, stop: int | None) -> Iterator[Samples]:
        for position, samples in self._decode_from(start):
            if position - start > _MAX_GAP_SECONDS * self.sample_rate:
                raise ValueError(
                    f"a timestamp jumps from {start // self.sample_rate} to {position // self.sample_rate} s"
                )
            while (gap := (position if stop is None else min(position, stop)) - start) > 0:
                yield np.zeros((min(gap, BLOCK_FRAMES), self.channel_count), np.float32)
                start += min(gap, BLOCK_FRAMES)
            if start != stop and position + len(samples) > start:
                samples = samples[start - position : None if stop is None else stop - position]
                yield samples
                start += len(samples)
            if start == stop:
                return

    def _decode_from(self, start: int) -> Iterator[TimedFrame]:
        """Return frames that begin before sample `start`, or at the start of the file."""
        preroll_seconds = _PREROLL_SECONDS
        initial_frames: Iterator[TimedFrame] | None = self._decode_from_start()
        while (seconds := start / self.sample_rate - preroll_seconds) > 0 and not self._has_restart():
            initial_frames = None
            try:
                self._container.seek(int((seconds + self._origin) * av.time_base))
            except av.FFmpegError:
                break
            frames = self._correct_timestamps(self._decode(is_after_seek=True))
            # A seek can land late: in a gap, past the end of the audio, or in a file with no index.
            preroll_count = 0
            for position, samples in frames:
                preroll_count += max(0, min(len(samples), start - position))
                if preroll_count >= _PREROLL_SECONDS / 2 * self.sample_rate:
                    return chain([(position, samples)], frames)
                if position >= start:
                    break
            preroll_seconds *= 4
        return self._correct_timestamps(initial_frames or self._decode_from_start())

    def _decode_from_start(self) -> Iterator[TimedFrame]:
        if not self._is_at_start:  # a seek to 0 would not skip the encoder's delay in every format
            self.close()
            self._open()
        self._is_at_start = False
        frames = self._decode(is_after_seek=False)
        if (self._stream.time_base or 0) * self.sample_rate <= 1:
            return frames
        head = list(islice(frames, 2))  # the first frame may be shortened by the encoder's delay
        if len(head) == 2:
            self._grid = FrameGrid(head[0][0] + len(head[0][1]), len(head[1][1]))
        return chain(head, frames)

    def _correct_timestamps(self, frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
        if grid := self._grid:
            frames = (grid.align_frame(frame, self.sample_rate) for frame in frames)
        return remove_jitter(frames, self.sample_rate)

    def _has_restart(self) -> bool:
        """After a restart, timestamps no longer identify a position, so the file cannot be seeked."""
        name = self._container.format.name
        is_live_matroska = name.startswith("matroska") and not self._container.duration
        if not isinstance(self._source, str) or not (is_live_matroska or name in _BROADCAST_FORMATS):
            return False
        return _scan_for_restart(self._source, os.stat(self._source).st_ctime_ns)  # noqa: PTH116

    def _decode(self, is_after_seek: bool) -> Iterator[TimedFrame]:
        """Yield each frame with its position, as float32 at the stream's first sample rate and layout."""
        format_name, origin = self._container.format.name, self._origin
        input_format, resampler, end_time = None, None, None
        for frame in self._decode_packets(is_after_seek):
            time = (end_time or 0.0) if frame.time is None else frame.time - origin
            if end_time is not None and _is_restart(time - end_time, format_name):
                origin, time = origin + time - end_time, end_time
            end_time = time + frame.samples / frame.rate
            frame_format = frame.rate, frame.format.name, frame.layout.name
            if resampler is None or frame_format != input_format:
                input_format, resampler = (
                    frame_format,
                    av.AudioResampler("flt", self._layout, self.sample_rate),
                )
            frame.pts = None
            for converted in resampler.resample(frame):
                samples = converted.to_ndarray().astype(np.float32, copy=False)
                yield round(time * self.sample_rate), samples.reshape(-1, self.channel_count)

    def _decode_packets(self, is_after_seek: bool) -> Iterator[av.AudioFrame]:
        """Packets may be incomplete directly after a seek and at the end of the file, and nowhere else."""
        errors: list[av.FFmpegError] = []
        for packet in self._container.demux(self._stream):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                errors += [] if is_after_seek else [error]
                frames = []
            if (errors and frames and packet.size) or len(errors) > _MAX_TRAILING_INVALID_PACKETS:
                raise errors[0]
            is_after_seek &= not frames
            yield from frames

    def close(self) -> None:
        self._container.close()


def _create_corruption_error(error: av.FFmpegError) -> ValueError:
    return ValueError(f"the audio stream is corrupt ({error.strerror})")


def _is_restart(jump_seconds: float, format_name: str) -> bool:
    """Concatenated streams restart their clocks, and players continue without a pause."""
    is_discontinuity = jump_seconds > _MAX_BROADCAST_GAP_SECONDS and format_name in _BROADCAST_FORMATS
    return is_discontinuity or jump_seconds < -_MAX_BACKWARD_JUMP_SECONDS


@lru_cache(maxsize=4096)
def _scan_for_restart(path: str, change_time: int) -> bool:
    with open_container(path) as container:
        packets = container.demux(container.streams.audio[0])
        times = (float(packet.pts * packet.time_base) for packet in packets if packet.pts is not None)
        return any(_is_restart(end - start, container.format.name) for start, end in pairwise(times))
