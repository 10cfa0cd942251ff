"""Spans of time: cut them out of a stream of samples, and intersect them."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples

TimeSpans = NDArray[np.float64]
"""[spans, 2]: start and end in seconds."""


def cut_spans(blocks: Iterable[Samples], spans: Iterable[Iterable[float]]) -> Iterator[Samples]:
    """Yield the samples of each (start, end) in seconds of mono 16 kHz `blocks`, in constant memory.

    `spans` are sorted by start, and may overlap. A span is cut off at the end of the audio.
    """
    remaining_blocks, buffer, buffer_start = iter(blocks), np.zeros(0, np.float32), 0
    for span in spans:
        start, stop = (to_samples(time, SPEECH_SAMPLE_RATE) for time in span)
        while buffer_start + len(buffer) < stop and (block := next(remaining_blocks, None)) is not None:
            skipped_count = min(start - buffer_start, len(buffer))
            buffer = np.concatenate([buffer[skipped_count:], block])
            buffer_start += skipped_count
        yield buffer[start - buffer_start : stop - buffer_start]


def measure_coverage(spans: TimeSpans, cover: TimeSpans) -> NDArray[np.float64]:
    """Return the seconds of each span that lie in `cover`, whose spans are sorted and disjoint."""
    if not len(cover):
        return np.zeros(len(spans))
    totals = np.cumsum(np.diff(cover)[:, 0]).repeat(2)
    return np.diff(np.interp(spans, cover.ravel(), np.concatenate([[0], totals[:-1]])))[:, 0]
