"""The note type, and its conversion from and to a record's `notes` field."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import msgspec
import regex

from lemas_tools.errors import RecordError
from lemas_tools.records.schema import Record
from lemas_tools.text.tokens import join_words

MAX_TIME_SECONDS = 24 * 3600
MAX_LEGATO_GAP_SECONDS = 0.2
HOLD, NEXT_SYLLABLE = "-", "+"
REST_MARKS = ("<SP>", "<AP>")
END_MARK = "End of the lemas score"
"""A text event in MIDI files from lemas. It preserves a final rest, and marks gaps and words as exact."""

_LANGUAGE_BY_SCRIPT = {
    r"\p{Hiragana}\p{Katakana}": "ja",
    r"\p{Hangul}": "ko",
    r"\p{Han}": "zh",
    r"\p{Thai}": "th",
}
_ROUNDING_SECONDS = 1e-4  # a gap or a note shorter than this comes from rounded times

NoteType = Literal["rest", "lyric", "slur"]


class Note(NamedTuple):
    start: float
    end: float
    pitch: float
    """A MIDI number, which may be fractional. 0 in a rest, unless SoulX-Singer's metadata gave it one."""

    lyric: str = ""
    """The whole word or Han character, repeated on each of its slurs. Empty in a rest and in humming."""

    type: NoteType = "lyric"
    """A word starts on a `lyric` note and continues over its `slur` notes."""

    syllable: int | None = None
    """The zero-based syllable index in the word. None lets the singing engine distribute the syllables."""


class _NoteFields(msgspec.Struct):
    start: float
    end: float
    pitch: float | None = None
    lyric: str | None = None
    type: NoteType | None = None
    syllable: int | None = None


def create_rest(start: float, end: float) -> Note:
    return Note(start, end, 0, "", "rest")


def format_time(seconds: float) -> str:
    """Format `seconds` as `m:ss.hh`, for messages."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


def parse_notes(record: Record) -> list[Note]:
    """Return the validated `notes` of a record, or of its `ref`, sorted by start time.

    `type` is optional: a note without a pitch is a rest, and the lyrics `-` and `+` are slurs.
    """
    try:
        rows = msgspec.convert(record.get("notes") or [], list[_NoteFields])
    except msgspec.ValidationError as error:
        raise RecordError(
            "bad_notes", f"`notes` must be a list of {{start, end, pitch, lyric, type}}: {error}"
        ) from None
    return list(resolve_slurs(sorted(map(_parse_note, rows), key=lambda note: note.start)))


def _parse_note(row: _NoteFields) -> Note:
    pitch, lyric = row.pitch or 0.0, (row.lyric or "").strip()
    if not (
        0 <= row.start <= row.end <= MAX_TIME_SECONDS and 0 <= pitch < 127.5 and (row.syllable or 0) >= 0
    ):
        raise RecordError(
            "bad_notes",
            "a note needs 0 <= start <= end <= 24 h, a MIDI pitch of 0 to 127 and syllable >= 0,"
            f" got {msgspec.structs.asdict(row)!r:.100}",
        )
    pitch = int(pitch) if pitch.is_integer() else pitch
    if row.type == "rest" or not (row.type or pitch):
        return Note(row.start, row.end, pitch, "", "rest")
    return Note(row.start, row.end, pitch, lyric, row.type or "lyric", row.syllable)


def resolve_slurs(notes: Iterable[Note]) -> Iterator[Note]:
    """Turn the lyrics `-` and `+` into slurs, and give every slur its word, also across a rest."""
    word: list[Note] = []
    for note in notes:
        if note.type == "lyric" and note.lyric not in (HOLD, NEXT_SYLLABLE):
            yield from _resolve_word_slurs(word)
            word = []
        word.append(note)
    yield from _resolve_word_slurs(word)


def _resolve_word_slurs(notes: list[Note]) -> Iterator[Note]:
    # Without a `+`, a `-` means only that the word continues, which is how SoulX-Singer uses it.
    has_syllable_marks = any(note.lyric == NEXT_SYLLABLE for note in notes)
    word, syllable = None, 0
    for note in notes:
        if note.type == "rest":
            yield note
            continue
        if word is None:
            word = "" if note.lyric in (HOLD, NEXT_SYLLABLE) else note.lyric
            note = note._replace(lyric=word, type="lyric")
        else:
            syllable += note.lyric == NEXT_SYLLABLE
            note = note._replace(lyric=word, type="slur")
        yield note._replace(syllable=syllable) if has_syllable_marks and word else note


def split_into_words(notes: Iterable[Note]) -> list[list[Note]]:
    """Group the notes by word: each `lyric` note with its slurs. Rests are omitted."""
    words: list[list[Note]] = []
    for note in notes:
        if note.type == "slur" and words:
            words[-1].append(note)
        elif note.type != "rest":
            words.append([note])
    return words


def join_lyrics(notes: Iterable[Note]) -> str:
    """Return the lyrics of `notes` as one string."""
    return join_words(note.lyric for note in notes if note.type == "lyric")


def join_lyric_lines(notes: Iterable[Note], line_starts: Sequence[float]) -> str:
    """Return the lyrics with a line break before the first word at or after each of `line_starts`."""
    lines = groupby(notes, lambda note: bisect_right(line_starts, note.start + _ROUNDING_SECONDS))
    return "\n".join(filter(None, (join_lyrics(line) for _, line in lines)))


def infer_language_from_script(text: str) -> str | None:
    """Return the language code that the script of `text` implies, or None if many languages share it.

    Han characters without kana or Hangul imply Mandarin.
    """
    return next(
        (lang for script, lang in _LANGUAGE_BY_SCRIPT.items() if regex.search(f"[{script}]", text)), None
    )


def serialize_notes(notes: Iterable[Note]) -> list[Record]:
    """Return the value of a record's `notes` field."""
    rounded = (note._replace(start=round(note.start, 6), end=round(note.end, 6)) for note in notes)
    return [{name: value for name, value in note._asdict().items() if value is not None} for note in rounded]


def close_short_gaps(notes: Sequence[Note], *, only_in_words: bool = False) -> list[Note]:
    """Extend notes over short gaps: sequencers end each note slightly early, which is not a rest."""
    return [
        note._replace(end=next_note.start)
        if next_note.start - note.end <= MAX_LEGATO_GAP_SECONDS + 1e-9
        and (next_note.type == "slur" or not only_in_words)
        else note
        for note, next_note in pairwise(notes)
    ] + list(notes[-1:])


def make_contiguous(
    notes: Iterable[Note], duration: float | None = None, *, keep_rest_pitch: bool = False
) -> list[Note]:
    """Return notes that cover 0 to `duration` seconds (default: the last end), with one rest in each gap.

    A note is trimmed at the next onset, and dropped if that leaves it empty. `keep_rest_pitch` keeps
    the rests that have a pitch, which SoulX-Singer reads.
    """
    ordered = sorted(notes, key=lambda note: note.start)
    if duration is None:
        duration = max((note.end for note in ordered), default=0.0)
    retained_notes = [
        note
        for note in ordered
        if (note.type != "rest" or (keep_rest_pitch and note.pitch))
        and note.end - note.start >= _ROUNDING_SECONDS
    ]
    result, previous_end = [], 0.0
    for note, limit in zip(
        retained_notes, [*(note.start for note in retained_notes[1:]), duration], strict=False
    ):
        end = min(note.end, limit, duration)
        if end - note.start < _ROUNDING_SECONDS:
            continue
        if note.start - previous_end >= _ROUNDING_SECONDS:
            result.append(create_rest(previous_end, note.start))
            previous_end = note.start
        result.append(note._replace(start=previous_end, end=end))
        previous_end = end
    if duration - previous_end >= _ROUNDING_SECONDS:
        result.append(create_rest(previous_end, duration))
    elif result:
        result[-1] = result[-1]._replace(end=duration)
    return result
