"""The argument and the result of every score reader, and the steps that readers share."""

import json
import logging
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from lemas_tools.errors import RecordError
from lemas_tools.music.encodings import decode_lyrics
from lemas_tools.music.notes import Note, format_time
from lemas_tools.music.syllables import merge_syllables

log = logging.getLogger(__name__)

DEFAULT_TEMPO = 120.0
HUM_MARK = "♪"
"""The text of a note without a lyric, in formats where no text means that a syllable is held."""
MAX_NOTE_COUNT = 100_000
MAX_NESTING_DEPTH = 32
VOCAL_NAME = re.compile(
    r"vocal|voice|vox|voz|melod|gesang|^(solo|lead|canto|chant)$|人声|主旋律|主唱", re.IGNORECASE
)

_MAX_CHORD_SPREAD_SECONDS = 0.03  # onset spread of a chord that is played live
_MAX_LEGATO_OVERLAP_SECONDS = 0.3  # a longer overlap is a second voice
_MAX_LISTED_PARTS = 20
_LINE_MARKS = tuple("/\\\r\n")


class ScoreFile(NamedTuple):
    """A file's content, and the arguments of `read_score`."""

    path: Path
    content: bytes
    track: int | str | None
    encoding: str | None
    lang: str | None
    verse: int | None

    def decode_text(self, default_encoding: str | None = None) -> str:
        encoding = self.encoding or default_encoding or json.detect_encoding(self.content)
        return decode_lyrics([self.content], encoding)[0]

    def warn(self, message: str) -> None:
        log.warning("%s: %s", self.path.name, message)

    def warn_at(self, description: str, times: Sequence[float]) -> None:
        """Log `description` with the first few of `times`, unless there are none."""
        if times:
            remainder = f" and {len(times) - 3} more" if times[3:] else ""
            self.warn(f"{description} at {', '.join(map(format_time, times[:3]))}{remainder}")


class Voice(NamedTuple):
    notes: list[Note]
    """With whole words and resolved slurs. A gap is a rest."""

    tempo: float | None = None
    """Quarter notes per minute at the first note, if the format has a musical tempo."""

    line_starts: Sequence[float] = ()
    """The onset of each note that starts a line of the lyrics."""

    verse_count: int = 1

    lang: str | None = None
    """The language that the file declares."""


class PartSummary(NamedTuple):
    name: str
    note_count: int
    has_lyrics: bool = True


class TempoMap:
    """Converts positions to seconds. `tempos` maps positions, including 0, to beats per minute."""

    def __init__(self, tempos: Mapping[float, float], units_per_beat: float = 1) -> None:
        self._positions = sorted(tempos)
        self._tempos = [check_score_tempo(tempos[position]) for position in self._positions]
        self._unit_seconds = [60 / tempo / units_per_beat for tempo in self._tempos]
        spans = zip(self._positions, self._positions[1:], self._unit_seconds, strict=False)
        self._times = [0.0, *accumulate((end - start) * seconds for start, end, seconds in spans)]

    def to_seconds(self, position: float) -> float:
        index = max(0, bisect_right(self._positions, position) - 1)
        return self._times[index] + (position - self._positions[index]) * self._unit_seconds[index]

    def get_tempo(self, seconds: float) -> float:
        return round(self._tempos[max(0, bisect_right(self._times, seconds) - 1)], 3)


def check_score_tempo(tempo: float) -> float:
    if not 0 < tempo < 1e9:
        raise create_format_error(f"a tempo is {tempo:g}, expected a positive number")
    return tempo


def check_note_count(note_count: int) -> None:
    if note_count > MAX_NOTE_COUNT:
        raise RecordError("too_long", f"is over the limit of {MAX_NOTE_COUNT:,} notes")


def create_format_error(cause: object) -> RecordError:
    return RecordError("bad_score", f"is invalid: {' '.join(str(cause).split()):.200}")


def format_track_choices(descriptions: Sequence[str]) -> str:
    listed = [*descriptions[:_MAX_LISTED_PARTS], *["..."] * (len(descriptions) > _MAX_LISTED_PARTS)]
    return f"choose one with --track: {', '.join(listed)}"


def choose_part(parts: Sequence[PartSummary], file: ScoreFile) -> int:
    """Return the index of the part that `file.track` names, or else of the first that is sung."""
    indices = [index for index, part in enumerate(parts) if part.note_count]
    if not indices:
        raise RecordError("no_notes", "contains no notes")

    def format_choices(choices: list[int]) -> str:
        return format_track_choices(
            [f"{index} ({parts[index].name!r:.40}, {parts[index].note_count} notes)" for index in choices]
        )

    if file.track is None:
        candidates = (
            [index for index in indices if parts[index].has_lyrics]
            or [index for index in indices if VOCAL_NAME.search(parts[index].name)]
            or indices
        )
    else:
        label = str(file.track).strip()
        candidates = [index for index in indices if label == str(index)] or [
            index for index in indices if label.casefold() == parts[index].name.casefold()
        ]
        if not candidates:
            raise RecordError("bad_track", f"has no notes in track {label!r:.40}; {format_choices(indices)}")
    if candidates[1:]:
        file.warn(f"the first of {len(candidates)} parts is used; {format_choices(candidates)}")
    return candidates[0]


def make_monophonic(notes: Sequence[Note], file: ScoreFile) -> list[Note]:
    """Return the top note of each chord of `notes`, which are sorted, trimmed at the next onset."""
    voice: list[Note] = []
    chord_times: dict[float, None] = {}
    for note in notes:
        if voice and (overlap := min(voice[-1].end, note.end) - note.start) > 0:
            previous = voice[-1]
            if note.start - previous.start <= min(_MAX_CHORD_SPREAD_SECONDS, overlap):
                if note.pitch != previous.pitch:
                    chord_times[previous.start] = None
                voice[-1] = max(
                    previous, note, key=lambda candidate: (candidate.pitch, candidate.end)
                )._replace(start=previous.start)
                continue
            if overlap > _MAX_LEGATO_OVERLAP_SECONDS:
                chord_times[note.start] = None
            voice[-1] = previous._replace(end=note.start)
        voice.append(note)
    file.warn_at("a chord, of which one note is sung,", list(chord_times))
    return voice


def assemble_words(notes: Sequence[Note]) -> list[Note]:
    """Join syllables into words, for formats in which a hyphen marks every join and nothing else does."""
    spaced = [note._replace(lyric=note.lyric and f"{note.lyric} ") for note in notes]
    return [
        note._replace(lyric=note.lyric.strip("-").removeprefix(HUM_MARK))
        for note in merge_syllables(spaced, "syllables", None)
    ]


def find_line_starts(notes: Sequence[Note]) -> list[float]:
    """Return the onsets of the syllables that follow a line mark. `notes` have their raw text."""
    line_starts, follows_mark = [], False
    for note in notes:
        text = note.lyric.strip(" ")
        if any(map(str.isalnum, text)):
            line_starts += [note.start] * (follows_mark or text.startswith(_LINE_MARKS))
            follows_mark = False
        follows_mark |= text.endswith(_LINE_MARKS)
    return line_starts
