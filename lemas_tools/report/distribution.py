"""The distribution of one figure over any number of records, in bounded memory."""

import math
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

_MAX_BINS = 28
_MAX_TICKS = 5


class Bin(NamedTuple):
    low: float
    high: float
    record_count: int


class Histogram(NamedTuple):
    bins: list[Bin]
    ticks: list[float]
    below: int
    above: int
    """`below` and `above` count outliers, which are excluded to keep the bins narrow."""

    def to_fraction(self, value: float) -> float:
        """Map `value` to the x axis: 0 at the left edge, 1 at the right."""
        return (value - self.bins[0].low) / (self.bins[-1].high - self.bins[0].low)


class RunningMean:
    def __init__(self) -> None:
        self.record_count = 0
        self.total = 0.0

    def add(self, value: float) -> None:
        self.record_count += 1
        self.total += value

    @property
    def mean(self) -> float:
        return self.total / self.record_count


class Distribution(RunningMean):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Counter[float] = Counter()

    def add(self, value: float) -> None:
        super().add(value)
        self._counts[float(f"{round(value, 4):.4g}")] += 1  # four digits leave few distinct values

    def compute_quantiles(self, *fractions: float) -> list[float]:
        values = sorted(self._counts)
        cumulative_counts = list(accumulate(self._counts[value] for value in values))
        return [
            values[bisect_left(cumulative_counts, fraction * self.record_count)] for fraction in fractions
        ]

    def build_histogram(self) -> Histogram:
        low, high = self.compute_quantiles(0.02, 0.98)
        margin = (high - low) or math.inf
        inliers = {
            value: count for value, count in self._counts.items() if low - margin <= value <= high + margin
        }
        minimum, maximum = min(inliers), max(inliers)
        # With one distinct value, the axis extends to zero.
        left, right = (minimum, maximum) if minimum < maximum else sorted((0, minimum or 1))
        step = _round_step((right - left) / _MAX_BINS)
        first, last = _to_bin_index(left, step), -_to_bin_index(-right, step)
        counts: Counter[int] = Counter()
        for value, count in inliers.items():
            counts[min(_to_bin_index(value, step), last - 1)] += count
        stride = int(_round_step(max(1, (last - first) / _MAX_TICKS)))
        return Histogram(
            [Bin(index * step, (index + 1) * step, counts[index]) for index in range(first, last)],
            [index * step for index in range(first, last + 1) if index % stride == 0],
            below=sum(count for value, count in self._counts.items() if value < minimum),
            above=sum(count for value, count in self._counts.items() if value > maximum),
        )


def _round_step(min_step: float) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that is at least `min_step`."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)


def _to_bin_index(value: float, step: float) -> int:
    return math.floor(round(value / step, 6))
