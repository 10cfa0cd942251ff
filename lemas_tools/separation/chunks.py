"""Run a model over overlapping chunks of a stream and cross-fade its results, in constant memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from lemas_tools.audio.decoders import Samples

BlockStream = Iterator[Samples]
"""A stream of [frames, channels], in blocks of any length."""

CHUNK_TO_FADE_RATIO = 10


@dataclass(frozen=True)
class ChunkPlan:
    """Lengths in samples. Chunks must overlap by at least the fade length."""

    length: int
    step: int


def apply_overlap_add(
    blocks: Iterable[Samples], plan: ChunkPlan, model: Callable[[BlockStream], BlockStream]
) -> BlockStream:
    """Yield the cross-faded output of `model`, with as many frames as `blocks`.

    `model` must yield one result per chunk, and may read ahead.
    """
    final_ranges: deque[slice] = deque()

    def iterate_chunks() -> BlockStream:
        for chunk, final_range in _cut_chunks(iter(blocks), plan):
            final_ranges.append(final_range)
            yield chunk

    fade_in = np.linspace(0, 1, plan.length // CHUNK_TO_FADE_RATIO, dtype=np.float32)
    first_window = np.concatenate([np.ones(plan.length - len(fade_in), np.float32), fade_in[::-1]])[:, None]
    window = first_window * first_window[::-1]
    total = weights = np.zeros((0, 1), np.float32)
    for index, result in enumerate(model(iterate_chunks())):
        weight = window if index else first_window
        total, weights = (
            _add_overlap(result * weight, total, plan),
            _add_overlap(weight.copy(), weights, plan),
        )
        final_range = final_ranges.popleft()
        yield total[final_range] / weights[final_range]


def _add_overlap(current: Samples, previous: Samples, plan: ChunkPlan) -> Samples:
    overlap = previous[plan.step :]
    current[: len(overlap)] += overlap
    return current


def _cut_chunks(blocks: BlockStream, plan: ChunkPlan) -> Iterator[tuple[Samples, slice]]:
    """Yield each chunk, and the range of its unpadded samples that no later chunk covers."""
    padding, head = plan.length - plan.step, []
    for block in blocks:
        head.append(block)
        if sum(map(len, head)) > 2 * padding:
            break
    else:
        padding = 0  # too short for reflection padding
    if not head:
        return
    buffer, leading_padding = _pad_reflect(np.concatenate(head), padding, 0), padding
    while True:
        while len(buffer) > plan.length:
            yield buffer[: plan.length], slice(leading_padding, plan.step)
            buffer, leading_padding = buffer[plan.step :], max(0, leading_padding - plan.step)
        if (next_block := next(blocks, None)) is None:
            break
        buffer = np.concatenate([buffer, next_block])
    # Chunks that would start in the trailing padding do not affect the output.
    end, buffer = len(buffer), _pad_reflect(buffer, 0, padding)
    for start in range(0, end, plan.step):
        chunk = buffer[start : start + plan.length]
        missing_count = plan.length - len(chunk)
        chunk = (
            _pad_reflect(chunk, 0, missing_count)
            if len(chunk) > plan.length // 2
            else np.pad(chunk, ((0, missing_count), (0, 0)))
        )
        yield chunk, slice(max(0, leading_padding - start), min(plan.step, end - start))


def _pad_reflect(samples: Samples, before: int, after: int) -> Samples:
    return np.pad(samples, ((before, after), (0, 0)), "reflect")
