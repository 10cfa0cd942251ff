"""Assemble the chunks of a song as a stream of blocks, in constant memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from lemas_tools.audio.decoders import Samples

BLOCK_SAMPLES = 64_000  # a multiple of every analysis hop length

_FADE_SAMPLES = 120


def assemble_chunks(chunks: Iterable[tuple[int, Samples]], sample_count: int) -> Iterator[Samples]:
    """Yield `sample_count` samples from sorted (start sample, samples) pairs.

    Gaps are silent, and overlaps are summed.
    """
    return normalize_block_size(_mix_chunks(chunks), sample_count)


def _mix_chunks(chunks: Iterable[tuple[int, Samples]]) -> Iterator[Samples]:
    pending, position = np.zeros(0, np.float32), 0
    for start, samples in chunks:
        completed, pending = np.split(pending, [start - position])
        yield completed
        for gap_start in range(position + len(completed), start, BLOCK_SAMPLES):
            yield np.zeros(min(BLOCK_SAMPLES, start - gap_start), np.float32)
        pending, position = np.pad(pending, (0, max(0, len(samples) - len(pending)))), start
        pending[: len(samples)] += samples
    yield pending


def normalize_block_size(blocks: Iterable[Samples], sample_count: int) -> Iterator[Samples]:
    """Yield blocks of `BLOCK_SAMPLES`, cropped or padded to `sample_count`, so streams can be zipped."""
    blocks = iter(blocks)
    pending = next(blocks, np.zeros(0, np.float32))
    for start in range(0, sample_count, BLOCK_SAMPLES):
        size = min(BLOCK_SAMPLES, sample_count - start)
        while len(pending) < size:
            next_block = next(blocks, None)
            pending = np.concatenate(
                [
                    pending,
                    np.zeros((size, *pending.shape[1:]), np.float32) if next_block is None else next_block,
                ]
            )
        block, pending = np.split(pending, [size])
        yield block


def apply_edge_fades(samples: Samples) -> Samples:
    """Return `samples` with a 5 ms fade at each end, which prevents clicks between chunks."""
    ramp = np.minimum(np.arange(1, len(samples) + 1, dtype=np.float32) / _FADE_SAMPLES, 1)
    return samples * ramp * ramp[::-1]
