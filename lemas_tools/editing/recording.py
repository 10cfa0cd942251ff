"""A record's span of an audio file: random-access reads, and a streamed copy with splices applied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.decoders import AudioInfo, Samples
from lemas_tools.audio.read import open_decoder, read_audio, read_audio_info, require_complete, stream_mono
from lemas_tools.audio.tags import SYNTHETIC_COMMENT, Chapter, read_metadata
from lemas_tools.audio.time_conversion import to_samples, to_seconds
from lemas_tools.audio.write import choose_copy_subtype, open_audio_writer
from lemas_tools.records.schema import Record, get_audio_span

_MIN_CHAPTER_SECONDS = 0.1  # a deleted chapter leaves only a crossfade


class Splice(NamedTuple):
    """`samples` [frames, channels] replace the frames from `start` up to `stop`."""

    start: int
    stop: int
    samples: Samples
    copied_frames: range = range(0)
    """Frames of the recording that are inserted at the middle of `samples`, without being held in memory."""

    @property
    def length_change(self) -> int:
        return len(self.samples) + len(self.copied_frames) - (self.stop - self.start)


@dataclass(frozen=True)
class Recording:
    """A span of an audio file. Frame arguments are relative to `start_frame`."""

    path: str
    info: AudioInfo
    start_frame: int
    frame_count: int

    @classmethod
    def from_record(cls, record: Record) -> "Recording":
        path, offset, duration = get_audio_span(record)
        info = read_audio_info(path) if duration else require_complete(path, read_audio_info(path))
        start_frame = to_samples(offset, info.sample_rate)
        frame_count = info.frame_count - start_frame
        if frame_count <= 0 or (duration and to_samples(duration, info.sample_rate) > frame_count):
            tail_offset = max(offset, info.duration - 1)
            read_audio(
                path, tail_offset, duration and offset + duration - tail_offset
            )  # raises if too much is missing
        return cls(
            path,
            info,
            start_frame,
            min(frame_count, to_samples(duration, info.sample_rate)) if duration else frame_count,
        )

    @property
    def seconds(self) -> float:
        return to_seconds(self.frame_count, self.info.sample_rate)

    def read(self, start: int, stop: int) -> Samples:
        """Return the frames from `start` up to `stop` as [frames, channels]."""
        return read_audio(self.path, *self._to_offset_and_duration(start, stop)).samples

    def stream_mono(self, sample_rate: int) -> Iterator[Samples]:
        return stream_mono(self.path, sample_rate, *self._to_offset_and_duration(0, self.frame_count))

    def write_spliced(self, path: Path, splices: Sequence[Splice]) -> int:
        """Stream the recording to `path` with the sorted `splices` applied. Return the frames written."""
        info, written_count = self.info, 0
        subtype, metadata = choose_copy_subtype(info), read_metadata(self.path)
        metadata = replace(metadata, chapters=self._shift_chapters(metadata.chapters, splices))
        with open_audio_writer(
            path, info.sample_rate, info.channel_count, subtype, SYNTHETIC_COMMENT, metadata
        ) as write:
            for block in self._iter_spliced_blocks(splices):
                if len(block):
                    write(block)
                    written_count += len(block)
        return written_count

    def _shift_chapters(self, chapters: Sequence[Chapter], splices: Sequence[Splice]) -> list[Chapter]:
        """Return the chapters that remain after `splices`, with their times in the new audio."""
        old_frames, new_frames = [0], [0]
        for splice in splices:
            shift = new_frames[-1] - old_frames[-1]
            old_frames += [splice.start, splice.stop]
            new_frames += [splice.start + shift, splice.stop + shift + splice.length_change]
        new_frames.append(self.frame_count + new_frames[-1] - old_frames[-1])
        old_times = (np.array([*old_frames, self.frame_count]) + self.start_frame) / self.info.sample_rate
        new_times = np.array(new_frames) / self.info.sample_rate
        shifted = (
            Chapter(
                float(np.interp(start, old_times, new_times)),
                float(np.interp(end, old_times, new_times)),
                tags,
            )
            for start, end, tags in chapters
        )
        return [chapter for chapter in shifted if chapter.end - chapter.start >= _MIN_CHAPTER_SECONDS]

    def _to_offset_and_duration(self, start: int, stop: int) -> tuple[float, float]:
        return to_seconds(self.start_frame + start, self.info.sample_rate), to_seconds(
            stop - start, self.info.sample_rate
        )

    def _iter_spliced_blocks(self, splices: Sequence[Splice]) -> Iterator[Samples]:
        """Apply `splices` in one pass, because seeking in a lossy stream is not sample-exact."""
        pending = list(reversed(splices))
        position = resume_frame = 0
        for block in self._iter_exact_blocks(range(self.frame_count)):
            while pending and pending[-1].start <= position + len(block):
                start, stop, samples, copied_frames = pending.pop()
                yield block[max(0, resume_frame - position) : start - position]
                yield samples[: len(samples) // 2]
                yield from self._iter_exact_blocks(copied_frames) if copied_frames else ()
                yield samples[len(samples) // 2 :]
                resume_frame = stop
            yield block[max(0, resume_frame - position) :]
            position += len(block)

    def _iter_exact_blocks(self, frames: range) -> Iterator[Samples]:
        missing_count = len(frames)
        with open_decoder(self.path, exact=True) as decoder:
            for block in decoder.read_blocks(self.start_frame + frames.start, self.start_frame + frames.stop):
                missing_count -= len(block)
                yield block
        # Inexact timestamps can overstate `frame_count` slightly, and a splice may start in the excess.
        yield np.zeros((missing_count, self.info.channel_count), np.float32)
