"""A recording that is being transcribed, and its phrases."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import stream_mono
from lemas_tools.music.notes import Note
from lemas_tools.runner.progress import create_progress_bar
from lemas_tools.transcription.contour import Contour
from lemas_tools.transcription.phrases import TimeSpan
from lemas_tools.transcription.words import SungWord

_MIN_PROGRESS_SECONDS = 120


class SungPhrase(NamedTuple):
    """All times are in seconds from the start of the song."""

    start: float
    end: float
    words: Sequence[SungWord] = ()
    notes: Sequence[Note] = ()
    """Without rests."""
    match: float | None = None
    insertions: int = 0
    deletions: int = 0
    untranscribed: Sequence[TimeSpan] = ()
    """Singing without words, in a song that has lyrics."""


class Song(NamedTuple):
    path: str | Path
    offset: float
    contour: Contour

    def read_samples(self, sample_rate: int, span: TimeSpan) -> Samples:
        """Return the mono samples of `span`."""
        return np.concatenate(
            list(stream_mono(self.path, sample_rate, self.offset + span.start, span.end - span.start))
        )

    def stream_blocks(self, sample_rate: int, label: str) -> Iterator[Samples]:
        """Return the song as a stream of mono blocks. `label` prefixes the progress bar."""
        blocks = stream_mono(self.path, sample_rate, self.offset, self.contour.duration)
        return with_progress(blocks, sample_rate, f"{label} {Path(self.path).name}", self.contour.duration)

    def report_progress[Result](
        self, results: Iterable[Result], spans: Sequence[object], label: str
    ) -> Iterator[Result]:
        """Yield `results`, one per element of `spans`, with a progress bar if the song is long."""
        if self.contour.duration <= _MIN_PROGRESS_SECONDS:
            yield from results
            return
        with create_progress_bar(f"{label} {Path(self.path).name}", len(spans), "phrases") as bar:
            for result in results:
                yield result
                bar.update()


def with_progress(
    blocks: Iterable[Samples], sample_rate: int, label: str, seconds: float
) -> Iterator[Samples]:
    """Yield `blocks`, with a progress bar if their total duration, `seconds`, is long."""
    if seconds <= _MIN_PROGRESS_SECONDS:
        yield from blocks
        return
    with create_progress_bar(label, round(seconds), "s") as bar:
        for block in blocks:
            yield block
            bar.update(round(len(block) / sample_rate))
