"""Add removals by time to a plan: `--cut`, `--remove-fillers` and `--max-pause`."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from lemas_tools.editing.plan import ChangeKind, EditPlan, MovedSpan, WordChange
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.fields import parse_seconds

Cut = str | tuple[float, float]
"""`START-END` in seconds or as `1:02.5`, or a pair of seconds. Without END, the cut extends to the end."""

_KINDS_BY_PRIORITY: tuple[ChangeKind, ...] = ("cut", "move", "text", "filler", "pause")
_MIN_MOVED_SECONDS = 0.05


class Removal(NamedTuple):
    start: float
    end: float
    kind: ChangeKind


class RemovalOptions(NamedTuple):
    cuts: list[Removal]
    fillers: bool
    max_pause: float | None


def parse_removal_options(cuts: Sequence[Cut], fillers: bool, max_pause: float | None) -> RemovalOptions:
    if max_pause is not None and not 0 < max_pause < math.inf:
        raise UsageError(f"--max-pause is {max_pause}; expected a positive number of seconds")
    return RemovalOptions(
        list(map(_parse_cut, [cuts] if isinstance(cuts, str) else cuts)), fillers, max_pause
    )


def _parse_cut(cut: Cut) -> Removal:
    try:
        start_value, end_value = cut.split("-") if isinstance(cut, str) else cut
        start = parse_seconds(start_value, "cut")
        end = math.inf if end_value in ("", math.inf) else parse_seconds(end_value, "cut")
        if 0 <= start < end:
            return Removal(start, end, "cut")
    except (RecordError, TypeError, ValueError):
        pass
    raise UsageError(
        f"--cut is {cut!r}; expected START-END with START before END, as in 12.5-14 or 1:02-1:05"
    )


def clip_cuts(cuts: Iterable[Removal], duration: float) -> Iterator[Removal]:
    for cut in cuts:
        if cut.start >= duration:
            raise RecordError(
                "bad_cut", f"--cut starts at {cut.start:g} s, and the audio ends at {duration:g} s"
            )
        yield cut._replace(end=min(cut.end, duration))


def add_removals(plan: EditPlan, removals: Iterable[Removal]) -> EditPlan:
    """Return `plan` with a deletion for each removal, merged with the changes that it overlaps.

    A word is deleted if its middle is, unless the removal is shorter than half of the word.
    """
    words, changes = plan.source_words, list(plan.changes)
    middles = list(accumulate(((word.start + word.end) / 2 for word in words), max))
    for start, end, kind in removals:
        first = bisect_right(changes, start, key=lambda change: change.end)
        stop = max(first, bisect_left(changes, end, key=lambda change: change.start))
        min_index = changes[first - 1].old.stop if first else 0
        max_index = changes[stop].old.start if stop < len(changes) else len(words)
        old = range(*(bisect_right(middles, time, min_index, max_index) for time in (start, end)))
        if len(old) == 1 and words[old.start].end - words[old.start].start > 2 * (end - start):
            old = old[:0]
        changes[first:stop] = _merge_removal(WordChange(old, [], start, end, kind), changes[first:stop])
    return EditPlan(words, changes)


def trim_moves(plan: EditPlan, deletions: Sequence[WordChange]) -> EditPlan:
    """Return `plan` with each moved span split into the parts that the sorted `deletions` leave."""
    changes: list[WordChange] = []
    for change in plan.changes:
        changes += _split_move(change, change.source, deletions) if change.source else [change]
    return EditPlan(plan.source_words, changes)


def _merge_removal(removal: WordChange, overlapping: Sequence[WordChange]) -> list[WordChange]:
    """Return one change for the union of the spans, and then the moved spans that are inserted in it."""
    parts = [removal, *overlapping]
    old = range(min(part.old.start for part in parts), max(part.old.stop for part in parts))
    start, end = min(part.start for part in parts), max(part.end for part in parts)
    new = [
        word
        for change in overlapping
        if not change.source
        and not (removal.kind == "cut" and removal.start <= change.start and change.end <= removal.end)
        for word in change.new
    ]
    kind = min((part.kind for part in parts), key=_KINDS_BY_PRIORITY.index)
    union = WordChange(old, new, start, end, kind)
    return [
        union if union.is_deletion else union._replace(kind="text"),
        *(c._replace(old=range(old.stop, old.stop), start=end, end=end) for c in overlapping if c.source),
    ]


def _split_move(
    change: WordChange, source: MovedSpan, deletions: Sequence[WordChange]
) -> Iterator[WordChange]:
    inside = [
        deletion for deletion in deletions if source.start < deletion.end and deletion.start < source.end
    ]
    starts, ends = [source.start, *(d.end for d in inside)], [*(d.start for d in inside), source.end]
    for start, end in zip(starts, ends, strict=True):
        if end - start >= _MIN_MOVED_SECONDS:
            kept = [i for i, word in enumerate(source.words) if start < (word.start + word.end) / 2 <= end]
            part = MovedSpan(start, end, [source.words[index] for index in kept])
            yield change._replace(new=[change.new[index] for index in kept], source=part)
