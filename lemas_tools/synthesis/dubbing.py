"""Plan a dub: each of a record's `cues` starts at its time, and ends before the next one."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Annotated, NamedTuple

import msgspec

from lemas_tools.errors import RecordError
from lemas_tools.records.schema import Record
from lemas_tools.synthesis.duration_plan import NO_PAUSE, DurationPlan, scale_plan
from lemas_tools.synthesis.request import MAX_TARGET_SECONDS
from lemas_tools.text.annotations import mask_annotations

MAX_CUE_SPEED = 2.0

_GAP_SECONDS = 0.04  # the silence before the next cue
_MIN_SHOWN_FRACTION = 0.5  # a cue that the next one interrupts earlier is simultaneous speech
_MAX_DELAY_SECONDS = 0.01

_Time = Annotated[float, msgspec.Meta(ge=0, le=MAX_TARGET_SECONDS)]


class Cue(msgspec.Struct):
    start: _Time
    end: _Time
    text: str
    speaker: str | None = None


class NumberedCue(NamedTuple):
    number: int
    """Its position in `cues`, from 1."""
    cue: Cue


class PlannedCue(NamedTuple):
    number: int
    cue: Cue
    plan: DurationPlan
    speed: float
    """The factor by which it was sped up to fit."""
    start: float


def parse_cues(record: Record) -> list[NumberedCue]:
    """Return the record's cues that have speech, in the order of their times."""
    try:
        cues = msgspec.convert(record["cues"], list[Cue])
    except msgspec.ValidationError as error:
        raise RecordError("bad_field", f"`cues` must be a list of {{start, end, text}}: {error}") from None
    numbered = [NumberedCue(*pair) for pair in enumerate(cues, 1)]
    for number, cue in numbered:
        if cue.end < cue.start:
            raise RecordError("bad_cue", f"cue {number} ends at {cue.end} s, before its start, {cue.start} s")
    spoken = [item for item in numbered if any(map(str.isalnum, mask_annotations(item.cue.text)))]
    if not spoken:
        raise RecordError("no_text", "no cue has text to speak")
    return sorted(spoken, key=lambda item: item.cue.start)


def fit_cues(
    cues: Sequence[NumberedCue], plan_cue: Callable[[NumberedCue], DurationPlan]
) -> Iterator[PlannedCue]:
    """A cue may use the pause after it. Only then is it sped up, and only then does it delay the next."""
    free_time = 0.0
    for item, following in pairwise([*cues, None]):
        assert item
        number, cue = item
        start, plan = max(cue.start, free_time), _remove_edge_pauses(plan_cue(item))
        deadline = following.cue.start if following else MAX_TARGET_SECONDS
        if deadline - cue.start < _MIN_SHOWN_FRACTION * (cue.end - cue.start):
            deadline = min(cue.end, start + plan.seconds + _GAP_SECONDS)
        scalable_seconds = plan.seconds - plan.exact_pause_seconds
        available_seconds = max(
            deadline - _GAP_SECONDS - start - plan.exact_pause_seconds, scalable_seconds / MAX_CUE_SPEED
        )
        speed = max(1.0, scalable_seconds / available_seconds)
        plan = _limit_sentences(scale_plan(plan, speed), available_seconds * speed / scalable_seconds, start)
        yield PlannedCue(number, cue, plan, speed, start)
        free_time = start + available_seconds + plan.exact_pause_seconds + _GAP_SECONDS


def _remove_edge_pauses(plan: DurationPlan) -> DurationPlan:
    *lines, last = plan.lines
    leading_pause = plan.leading_pause if plan.leading_pause.is_exact else NO_PAUSE
    return plan._replace(leading_pause=leading_pause, lines=[*lines, last._replace(pause=NO_PAUSE)])


def _limit_sentences(plan: DurationPlan, slack_ratio: float, start: float) -> DurationPlan:
    """Place the first sentence, and let each exceed its planned duration by `slack_ratio`."""
    first, *others = (line._replace(max_seconds=line.seconds * slack_ratio) for line in plan.lines)
    return plan._replace(lines=[first._replace(start=start + plan.leading_pause.seconds), *others])


def join_cue_plans(cues: Sequence[PlannedCue]) -> DurationPlan:
    lines = [line for cue in cues for line in cue.plan.lines]
    end = max(max(item.cue.end, item.start + item.plan.seconds) for item in cues)
    return DurationPlan(NO_PAUSE, lines, None, end)


def find_overruns(cues: Sequence[PlannedCue]) -> list[Record]:
    """Return a fault for each cue that delays the next one, with the span of that delay."""
    return [
        {
            "kind": "overrun",
            "word": None,
            "start": following.cue.start,
            "end": round(following.start, 3),
            "cue": item.number,
        }
        for item, following in pairwise(cues)
        if following.start - following.cue.start > _MAX_DELAY_SECONDS
    ]
