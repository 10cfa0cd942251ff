"""`read_score`: read a MIDI file, or a score in any other format, as one voice with lyrics."""

import pkgutil
from pathlib import Path
from typing import NamedTuple

from lemas_tools.errors import RecordError
from lemas_tools.music.encodings import check_encoding
from lemas_tools.music.notes import (
    MAX_TIME_SECONDS,
    Note,
    format_time,
    infer_language_from_script,
    join_lyric_lines,
    make_contiguous,
)
from lemas_tools.music.score_formats import MAX_SCORE_BYTES, SCORE_FORMATS, detect_score_format
from lemas_tools.music.verses import check_verse, require_verse
from lemas_tools.music.voice import ScoreFile, Voice, create_format_error


class Score(NamedTuple):
    notes: list[Note]
    """Contiguous from time zero."""

    text: str
    """The lyrics, with the line breaks that the file marks."""

    lang: str | None
    """As given, as the file declares, or else inferred from the script if that is unambiguous."""

    tempo: float | None = None
    """Quarter notes per minute at the first note, if the format has a musical tempo."""


def read_score(
    path: str | Path,
    track: int | str | None = None,
    encoding: str | None = None,
    lang: str | None = None,
    verse: int | None = None,
) -> Score:
    """Return the sung voice of a file in one of `SCORE_FORMATS`. What it leaves out is logged as warnings.

    `track` is a zero-based index or the name of a track or part, or `index:channel` in a MIDI file.
    `encoding` is that of the lyrics. `verse` counts from 1.
    """
    check_encoding(encoding)
    check_verse(verse)
    path = Path(path)
    try:
        voice = _read_voice(ScoreFile(path, _read_content(path), track, encoding, lang, verse))
        require_verse(verse, voice.verse_count)
        notes = _validate_notes(voice.notes)
    except RecordError as error:
        raise RecordError(error.code, f"{path.name} {error}") from None
    text = join_lyric_lines(notes, voice.line_starts)
    return Score(notes, text, lang or voice.lang or infer_language_from_script(text), voice.tempo)


def _read_content(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_SCORE_BYTES + 1)
    except OSError as error:
        raise RecordError("missing_midi", f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_SCORE_BYTES:
        raise RecordError(
            "too_long", f"is over the limit of {MAX_SCORE_BYTES >> 20} MB; export the vocal part alone"
        )
    return content


def _read_voice(file: ScoreFile) -> Voice:
    if not (score_format := detect_score_format(file.path, file.content)):
        raise RecordError("bad_score", f"is not a score in one of the formats {', '.join(SCORE_FORMATS)}")
    voice: Voice = pkgutil.resolve_name(f"{__package__}.{score_format.reader}")(file)
    return voice


def _validate_notes(notes: list[Note]) -> list[Note]:
    """Return `notes` made contiguous, or raise `RecordError` if a time or a pitch is out of range."""
    for note in notes:
        if not 0 <= note.start <= note.end:
            raise create_format_error(
                f"a note is from {note.start:g} s to {note.end:g} s, expected 0 <= start <= end"
            )
        if note.end > MAX_TIME_SECONDS:
            raise RecordError("too_long", f"lasts over the limit of {MAX_TIME_SECONDS // 3600} hours")
        if not 0 <= note.pitch < 127.5:
            raise create_format_error(
                f"the note at {format_time(note.start)} has the MIDI pitch {note.pitch:g}, expected 0 to 127"
            )
    contiguous = make_contiguous(notes)
    if all(note.type == "rest" for note in contiguous):
        raise RecordError("no_notes", "contains only rests")
    return contiguous
