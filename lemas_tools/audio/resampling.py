"""Resample a stream of blocks."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from lemas_tools.audio.decoders import Samples


def resample_blocks(
    blocks: Iterable[Samples], source_rate: int, target_rate: int, channel_count: int = 1
) -> Iterator[Samples]:
    """Resample blocks of shape [frames] or [frames, channels] from `source_rate` to `target_rate`."""
    if source_rate == target_rate:
        yield from blocks
        return
    resampler, block = soxr.ResampleStream(source_rate, target_rate, channel_count), None
    for block in blocks:
        yield resampler.resample_chunk(np.ascontiguousarray(block))
    if block is not None:
        yield resampler.resample_chunk(block[:0], last=True)
