"""Speaker turns: the `turns` field of a record, and the speaker IDs in it."""

import re
import zlib
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from lemas_tools.errors import RecordError
from lemas_tools.records.schema import Record, get_audio_span

_MAX_PAUSE_SECONDS = 0.5  # a longer one ends a turn
_CHECKSUM_BYTES = 1 << 20
_LOCAL_LABEL = re.compile(r"(?:(?:speaker|spkr?|s)[ _-]?)?(?:\d{1,2}|[a-z])", re.IGNORECASE)


class Turn(NamedTuple):
    speaker: str
    start: float
    end: float


class SpeechInterval(NamedTuple):
    """A span in which the set of active speakers does not change."""

    speakers: tuple[str, ...]
    """In the order in which they started."""
    start: float
    end: float


class _TurnField(msgspec.Struct):
    speaker: str | int
    start: float
    end: float


def parse_turns(record: Record) -> list[Turn] | None:
    """Return the record's `turns` sorted by start, or None if it has no such field."""
    if record.get("turns") is None:
        return None
    try:
        fields = msgspec.convert(record["turns"], list[_TurnField])
    except msgspec.ValidationError as error:
        raise RecordError("bad_field", f"`turns` must be a list of speaker, start and end: {error}") from None
    turns = [Turn(str(field.speaker), field.start, field.end) for field in fields]
    for turn in turns:
        if not 0 <= turn.start <= turn.end < float("inf"):
            raise RecordError(
                "bad_field", f"`turns` has start {turn.start} and end {turn.end}, expected 0 <= start <= end"
            )
    return sorted(turns, key=lambda turn: turn.start)


def format_turns(turns: Iterable[Turn]) -> list[Record]:
    return [
        {"speaker": speaker, "start": round(start, 3), "end": round(end, 3)} for speaker, start, end in turns
    ]


def merge_turns(turns: Iterable[Turn]) -> list[Turn]:
    """Join each speaker's turns across short pauses in which nobody else starts. `turns` is sorted."""
    merged: list[Turn] = []
    last_index_by_speaker: dict[str, int] = {}
    for turn in turns:
        index = last_index_by_speaker.get(turn.speaker)
        if index is not None:
            is_uninterrupted = merged[-1].start < merged[index].end
            if turn.start - merged[index].end <= _MAX_PAUSE_SECONDS * is_uninterrupted:
                merged[index] = merged[index]._replace(end=max(turn.end, merged[index].end))
                continue
        last_index_by_speaker[turn.speaker] = len(merged)
        merged.append(turn)
    return merged


def compute_intervals(turns: Sequence[Turn]) -> list[SpeechInterval]:
    """Split `turns`, which are sorted by start, into disjoint intervals."""
    intervals: list[SpeechInterval] = []
    active_turns: list[Turn] = []
    next_index = 0
    for start, end in pairwise(sorted({time for turn in turns for time in turn[1:]})):
        while next_index < len(turns) and turns[next_index].start <= start:
            active_turns.append(turns[next_index])
            next_index += 1
        if active_turns := [turn for turn in active_turns if turn.end > start]:
            intervals.append(
                SpeechInterval(tuple(dict.fromkeys(turn.speaker for turn in active_turns)), start, end)
            )
    return intervals


def qualify_speakers(turns: Iterable[Turn], record: Record) -> list[Turn]:
    """Make labels such as `S1`, `A` or `SPEAKER_00` unique across recordings. Other names are kept.

    The prefix has a checksum of the audio, since files in different directories can have the same ID.
    """
    path, offset, _ = get_audio_span(record)
    with Path(path).open("rb") as file:
        checksum = zlib.crc32(file.read(_CHECKSUM_BYTES) + f"{offset:.3f}".encode())
    prefix = f"{record.get('id') or Path(str(record['audio'])).stem}-{checksum % 16**6:06x}"
    return [
        turn._replace(speaker=f"{prefix}-{turn.speaker}") if _LOCAL_LABEL.fullmatch(turn.speaker) else turn
        for turn in turns
    ]
