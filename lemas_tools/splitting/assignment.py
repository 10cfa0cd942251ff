"""Choose the held-out groups of one stratum."""

import heapq
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from lemas_tools.errors import UsageError
from lemas_tools.splitting.groups import Group

MICROSECONDS_PER_HOUR = 3_600_000_000

_SCALE_BY_UNIT = {"": 1, "%": 0.01, "h": MICROSECONDS_PER_HOUR, "m": MICROSECONDS_PER_HOUR / 60}


class SplitSize(NamedTuple):
    value: float
    is_duration: bool
    """Whether `value` is in microseconds. Otherwise it is a fraction."""

    @classmethod
    def parse(cls, name: str, setting: float | str) -> "SplitSize":
        text = str(setting).strip().lower()
        unit = text[-1:] if text[-1:] in _SCALE_BY_UNIT else ""
        try:
            size = cls(float(text.removesuffix(unit)) * _SCALE_BY_UNIT[unit], unit.isalpha())
            if 0 <= size.value < (math.inf if size.is_duration else 1):
                return size
        except ValueError:
            pass
        raise UsageError(
            f"--{name} takes a fraction below 1 (0.05 or 5%) or a duration (2h or 30m), not {setting!r}"
        )

    def to_fraction(self, total_microseconds: int) -> float:
        return self.value / total_microseconds if self.is_duration else self.value


def select_held_out(
    groups: Iterable[Group], group_count: int, targets: Mapping[str, float]
) -> Iterator[tuple[Group, str]]:
    """Yield groups with their split, such that each split's weight is near its value in `targets`.

    Groups that fit are taken in order, and then the smallest of the rest if that comes nearer. Each split
    gets a group, and one is left for training, so `group_count` must exceed the number of targets.
    """
    deficits, empty_splits, spare_count = dict(targets), set(targets), group_count - 1 - len(targets)
    smallest: list[tuple[int, int, Group]] = []

    def take_group(group: Group, split: str) -> tuple[Group, str]:
        nonlocal spare_count
        spare_count -= split not in empty_splits
        empty_splits.discard(split)
        deficits[split] -= group.weight
        return group, split

    for index, group in enumerate(groups):
        fitting = [
            split
            for split, deficit in deficits.items()
            if group.weight <= deficit and (spare_count or split in empty_splits)
        ]
        if fitting:
            yield take_group(group, max(fitting, key=lambda split: deficits[split] / targets[split]))
        else:
            push = heapq.heappush if len(smallest) < len(targets) else heapq.heappushpop
            push(smallest, (-group.weight, -index, group))
    smallest.sort()
    for split in sorted(targets, key=targets.__getitem__):
        if split in empty_splits or (spare_count and smallest[-1][2].weight < 2 * deficits[split]):
            yield take_group(smallest.pop()[2], split)
