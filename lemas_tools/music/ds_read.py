"""Read the notes of DiffSinger's `.ds` phrases and data set rows, whose sequences are strings."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

import msgspec

from lemas_tools.music.notes import HOLD, Note
from lemas_tools.music.syllables import merge_syllables
from lemas_tools.music.voice import (
    HUM_MARK,
    PartSummary,
    ScoreFile,
    Voice,
    check_note_count,
    choose_part,
    create_format_error,
)
from lemas_tools.text.tokens import tokenize

SILENCE, BREATH, REST_NAME = "SP", "AP", "rest"
SPACE_MARK = "‿"
"""Replaces a space inside one entry of `text`."""
LEAD_IN_SECONDS = 0.0405
"""The rest that is taken from a note at time zero, since its consonants belong to the note before it.
It is off the millisecond grid, so that the reader can tell it from a written rest."""
PITCH_CLASSES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")

_NOTE_NAME = re.compile(r"([A-Ga-g])([#♯]*)([b♭]*)(-?\d)([+-]\d{1,3})?(?:/.*)?")  # as Opencpop's `C#4/Db4`


class DsNotes(msgspec.Struct):
    note_seq: str
    note_dur: str
    note_slur: str = ""
    text: str = ""
    offset: float = 0


def read_ds(file: ScoreFile) -> Voice:
    try:
        content = msgspec.json.decode(file.decode_text(), type=list[DsNotes] | DsNotes, strict=False)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise create_format_error(error) from None
    phrases = content if isinstance(content, list) else [content]
    check_note_count(sum(len(phrase.note_seq.split()) for phrase in phrases))
    notes_by_phrase = [parse_ds_notes(phrase) for phrase in sorted(phrases, key=lambda phrase: phrase.offset)]
    choose_part([PartSummary("", sum(map(len, notes_by_phrase)))], file)
    unmatched = [notes[0].start for notes in notes_by_phrase if notes and not notes[0].lyric]
    file.warn_at("a phrase whose `text` does not match its notes is hummed", unmatched)
    first, *others = (note for notes in notes_by_phrase for note in notes)
    if abs(first.start - LEAD_IN_SECONDS) < 1e-9:
        first = first._replace(start=0.0)
    line_starts = [notes[0].start for notes in notes_by_phrase[1:] if notes]
    return Voice(resolve_ds_lyrics([first, *others]), None, line_starts)


def parse_ds_notes(phrase: DsNotes) -> list[Note]:
    """Return the sung notes, each with its entry of `text`, or `-` if it is a slur."""
    names, durations = phrase.note_seq.split(), parse_durations(phrase.note_dur, "note_dur")
    slur_mask = [flag != "0" for flag in phrase.note_slur.split()] or [False] * len(names)
    if not len(names) == len(durations) == len(slur_mask):
        raise create_format_error(
            f"`note_seq` has {len(names)} entries, `note_dur` {len(durations)} "
            f"and `note_slur` {len(slur_mask)}"
        )
    texts, spans = _match_text(phrase.text, names, slur_mask), pairwise([0, *accumulate(durations)])
    return [
        Note(phrase.offset + start, phrase.offset + end, _parse_pitch(name), HOLD if is_slur else text)
        for name, (start, end), is_slur, text in zip(names, spans, slur_mask, texts, strict=True)
        if name != REST_NAME and text not in (SILENCE, BREATH)
    ]


def resolve_ds_lyrics(notes: list[Note]) -> list[Note]:
    """Return the result of `parse_ds_notes` with whole words and slurs."""
    texts = ("" if note.lyric == HUM_MARK else note.lyric.replace(SPACE_MARK, " ") for note in notes)
    return merge_syllables(
        [note._replace(lyric=text) for note, text in zip(notes, texts, strict=True)], "words", None
    )


def parse_durations(text: str, name: str) -> list[float]:
    try:
        durations = list(map(float, text.split()))
        if all(0 <= duration < 1e9 for duration in durations):
            return durations
    except ValueError:
        pass
    raise create_format_error(f"`{name}` is {text!r:.60}, expected seconds separated by spaces")


def _match_text(text: str, names: Sequence[str], slur_mask: Sequence[bool]) -> list[str]:
    """Return each note's entry of `text`, which has one per group, per note, or per sung group."""
    group_indices = [index for index, is_slur in enumerate(slur_mask) if not is_slur]
    sung_indices = [index for index in group_indices if names[index] != REST_NAME]
    for entries in (text.split(), [token.text for token in tokenize(text)]):
        words = [entry for entry in entries if entry not in (SILENCE, BREATH)]
        for indices, texts in ((group_indices, entries), (range(len(names)), entries), (sung_indices, words)):
            if len(indices) == len(texts):
                text_by_index = dict(zip(indices, texts, strict=True))
                return [text_by_index.get(index, "") for index in range(len(names))]
    return [""] * len(names)


def _parse_pitch(name: str) -> float:
    if not (match := _NOTE_NAME.fullmatch(name)):
        raise create_format_error(f"`note_seq` has {name!r:.20}, expected a name such as D#4, C4+12 or rest")
    step, sharps, flats, octave, cents = match.groups()
    pitch = 12 * (int(octave) + 1) + PITCH_CLASSES.index(step.upper()) + len(sharps) - len(flats)
    return round(pitch + int(cents) / 100, 2) if cents else pitch
