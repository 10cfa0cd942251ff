"""Split a stream of samples into model input windows at low-energy points, so that no word is split."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.decoders import Samples

_MIN_PAUSE_HOPS = 8  # longer than the closure of a stop consonant


class AudioWindow(NamedTuple):
    samples: Samples
    core_range: slice
    """The range of `samples` that this window covers. The rest is context that overlaps its neighbours."""


@dataclass(frozen=True)
class WindowPlan:
    """Lengths in samples. `max_length`, `context_length` and all splits are multiples of `hop_length`."""

    max_length: int
    context_length: int
    hop_length: int


def cut_windows(blocks: Iterable[Samples], plan: WindowPlan) -> Iterator[AudioWindow]:
    """Yield windows of the mono `blocks`. Audio of at most `plan.max_length` samples is not split.

    The split points do not depend on the block sizes.
    """
    buffer, start = np.zeros(0, np.float32), 0
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) - start > plan.max_length:
            # The search range reserves the context, and avoids a very short last window.
            split_point = start + _find_split_point(
                buffer[start : start + plan.max_length * 7 // 8 - plan.context_length], plan.hop_length
            )
            yield AudioWindow(buffer[: split_point + plan.context_length], slice(start, split_point))
            start = min(plan.context_length, split_point)
            buffer = buffer[split_point - start :]
    if len(buffer) > start:
        yield AudioWindow(buffer, slice(start, len(buffer)))


def _find_split_point(samples: Samples, hop_length: int) -> int:
    """Return the centre of the lowest-energy span in the last 60 % of `samples`; on a tie, the last."""
    frames = samples[: len(samples) // hop_length * hop_length].reshape(-1, hop_length)
    power = np.convolve(frames.var(axis=1), np.ones(_MIN_PAUSE_HOPS), "valid")
    return (
        len(power) - 1 - int(np.argmin(power[len(power) * 2 // 5 :][::-1])) + _MIN_PAUSE_HOPS // 2
    ) * hop_length
