"""UltraStar karaoke songs: headers such as `#BPM:300`, then a line per note such as `: 16 4 7 word `."""

import re
from collections.abc import Mapping, Sequence
from statistics import median

from lemas_tools.errors import RecordError
from lemas_tools.music.notes import HOLD, Note, close_short_gaps
from lemas_tools.music.score_text import quantize_notes, spell_syllables
from lemas_tools.music.voice import (
    HUM_MARK,
    PartSummary,
    ScoreFile,
    Voice,
    assemble_words,
    check_note_count,
    check_score_tempo,
    choose_part,
    create_format_error,
    find_line_starts,
)
from lemas_tools.text.languages import normalize_lang
from lemas_tools.text.tokens import join_words

_MIDDLE_C = 60
_CREATOR = "lemas"
_WRITTEN_BPM = 1500  # a beat of 10 ms
_NOTE = re.compile(r"[:*RGF][ \t]*(-?\d{1,9})[ \t]+(\d{1,9})[ \t]+(-?\d{1,3})(?:[ \t](.*))?")
_LINE_BREAK = re.compile(r"-[ \t]*(-?\d{1,9})?(?:[ \t]+(-?\d{1,9}))?\s*")
_PLAYER = re.compile(r"P ?([123])\s*")
_HEADER = re.compile(r"^[ \t]*#(\w+) *:([^\r\n]*)", re.MULTILINE)
_CODE_PAGE = re.compile(rb"#ENCODING:(CP125[02])", re.IGNORECASE)


def parse_headers(text: str) -> dict[str, str]:
    return {key.upper(): value.strip() for key, value in _HEADER.findall(text.replace("\r", "\n"))}


def read_ultrastar(file: ScoreFile) -> Voice:
    code_page = _CODE_PAGE.search(file.content)
    text = file.decode_text(code_page[1].decode() if code_page else None)
    headers = parse_headers(text)
    beat_seconds = 15 / check_score_tempo(_parse_number(headers, "BPM"))
    gap_seconds = _parse_number(headers, "GAP") / 1000
    players = _parse_players(text, is_relative=headers.get("RELATIVE", "").lower() == "yes")
    summaries = [
        PartSummary(
            headers.get(f"P{number}") or headers.get(f"DUETSINGERP{number}") or f"P{number}", len(notes)
        )
        for number, notes in enumerate(players, 1)
    ]
    notes = [
        Note(gap_seconds + start * beat_seconds, gap_seconds + end * beat_seconds, pitch, lyric)
        for start, end, pitch, lyric, *_ in sorted(
            players[choose_part(summaries, file)], key=lambda note: note.start
        )
    ]
    words = assemble_words(_mark_word_joins(notes))
    if headers.get("CREATOR") != _CREATOR:
        words = close_short_gaps(_move_to_vocal_range(words), only_in_words=True)
    return Voice(words, None, find_line_starts(notes), lang=_parse_language(headers))


def _parse_language(headers: Mapping[str, str]) -> str | None:
    """`#LANGUAGE` is free text: usually a name in English, or several."""
    try:
        return normalize_lang(headers.get("LANGUAGE", ""))
    except RecordError:
        return None


def _parse_number(headers: Mapping[str, str], key: str) -> float:
    try:
        return float(headers.get(key, "").replace(",", ".") or 0)
    except ValueError:
        raise create_format_error(f"#{key} is {headers[key]!r:.40}, expected a number") from None


def _parse_players(text: str, is_relative: bool) -> list[list[Note]]:
    """Return the notes of both players, in beats. The text of a line's last note ends with a newline."""
    players: list[list[Note]] = [[], [], []]  # P3 has the notes that both sing
    notes, origin = players[0], 0
    for line_number, line in enumerate(map(str.lstrip, re.split(r"\r\n|[\r\n]", text)), 1):
        if match := _NOTE.fullmatch(line):
            start, length = origin + int(match[1]), max(1, int(match[2]))
            notes.append(Note(start, start + length, _MIDDLE_C + int(match[3]), match[4] or ""))
            check_note_count(len(notes))
        elif match := _LINE_BREAK.fullmatch(line):
            origin += int(match[2] or match[1] or 0) if is_relative else 0
            _end_line(notes)
        elif match := _PLAYER.fullmatch(line):
            _end_line(notes)
            notes, origin = players[int(match[1]) - 1], 0
        elif line.rstrip() in ("E", "END"):
            break
        elif line and not line.startswith("#"):
            raise create_format_error(
                f"line {line_number} is {line!r:.60}, expected a note such as ': 16 4 7 la'"
            )
    return [notes + players[2] for notes in players[:2]]


def _end_line(notes: list[Note]) -> None:
    notes[-1:] = [note._replace(lyric=note.lyric.rstrip() + "\n") for note in notes[-1:]]


def _mark_word_joins(notes: list[Note]) -> list[Note]:
    """Put a hyphen before each syllable that no space separates from the previous one."""
    marked, follows_space = list[Note](), True
    for note in notes:
        text = note.lyric.strip()
        follows_space |= note.lyric[:1].isspace()
        if text.startswith("~") and text.strip("~-") and marked and not follows_space:
            # The end of a held syllable, as in `ni|~|~ght`.
            index = next((index for index in reversed(range(len(marked))) if marked[index].lyric != HOLD), 0)
            marked[index] = marked[index]._replace(lyric=marked[index].lyric + text.strip("~"))
            text = ""
        if text.strip("~-"):
            marked.append(note._replace(lyric=("" if follows_space else "-") + text.strip("~")))
            follows_space = False
        else:
            marked.append(note._replace(lyric=HOLD))
        follows_space |= note.lyric[-1:].isspace()
    return marked


def _move_to_vocal_range(notes: list[Note]) -> list[Note]:
    """The game ignores octaves, so some editors write MIDI numbers where 0 should be middle C."""
    is_offset = median(note.pitch for note in notes) >= 96
    return [note._replace(pitch=note.pitch - _MIDDLE_C * is_offset) for note in notes]


def encode_ultrastar(lines: Sequence[Sequence[Note]], headers: Mapping[str, str]) -> bytes:
    """Return a song of version 1.0.0. `lines` has the sung notes of each line, with syllable indices."""
    headers = {"VERSION": "1.0.0", **headers, "CREATOR": _CREATOR, "BPM": str(_WRITTEN_BPM), "GAP": "0"}
    rows = [f"#{key}:{' '.join(value.split())}" for key, value in headers.items()]
    notes = quantize_notes([note for line in lines for note in line], 15 / _WRITTEN_BPM)
    starts_line = [index == 0 for line in lines for index in range(len(line))]
    for index, (note, syllable) in enumerate(zip(notes, spell_syllables(notes), strict=True)):
        text = syllable.text or ("~" if note.type == "slur" else HUM_MARK)
        if index and starts_line[index]:
            rows.append(f"- {notes[index - 1].end}")
        elif index and note.type == "lyric":
            pair = [notes[index - 1].lyric or "a", note.lyric or "a"]
            rows[-1] += " " * (join_words(pair) != "".join(pair))
        rows.append(f": {note.start} {note.end - note.start} {round(note.pitch) - _MIDDLE_C} {text}")
    return "".join(f"{row}\n" for row in [*rows, "E"]).encode()
