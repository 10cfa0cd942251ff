"""Write one voice as MusicXML, in 4/4 at a constant tempo."""

import re
from collections.abc import Iterator, Sequence
from statistics import median
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lemas_tools.music.notes import Note
from lemas_tools.music.score_text import WrittenSyllable, quantize_notes, spell_syllables
from lemas_tools.music.voice import HUM_MARK

_BEATS_PER_MEASURE = 4
_NOTE_TYPES = ("whole", "half", "quarter", "eighth", "16th", "32nd", "64th", "128th", "256th")
_DIVISIONS = (1, 2, 4, 8, 16, 32, 64)  # per quarter note
_MAX_ERROR_SECONDS = 0.01
_STEPS = "CCDDEFFGGAAB"
_HEADER = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE score-partwise PUBLIC '
    '"-//Recordare//DTD MusicXML 4.0 Partwise//EN" "http://www.musicxml.org/dtds/partwise.dtd">\n'
)


def encode_musicxml(lines: Sequence[Sequence[Note]], title: str, tempo: float) -> bytes:
    """Return a score. `lines` has the sung notes of each line of lyrics, with syllable indices."""
    notes = [note for line in lines for note in line]
    divisions = _choose_divisions(notes, tempo)
    root = Element("score-partwise", version="4.0")
    _add_children(SubElement(root, "work"), {"work-title": title})
    _add_children(SubElement(SubElement(root, "part-list"), "score-part", id="P1"), {"part-name": "Voice"})
    part = SubElement(root, "part", id="P1")
    is_low = bool(notes) and median(note.pitch for note in notes) < 57
    _add_first_measure(part, divisions, tempo, is_low)

    syllables = list(spell_syllables(notes))
    has_lyrics = any(syllable.text for syllable in syllables)
    line_numbers = [number for number, line in enumerate(lines) for _ in line]
    end, last_lyric, last_line_number = 0, None, 0
    for note, syllable, line_number in zip(
        quantize_notes(notes, 60 / tempo / divisions), syllables, line_numbers, strict=True
    ):
        _add_span(part, end, int(note.start), divisions)
        element = _add_span(part, int(note.start), end := int(note.end), divisions, round(note.pitch))[0]
        if syllable.text or (has_lyrics and note.type == "lyric"):
            if last_lyric is not None and line_number != last_line_number:
                SubElement(last_lyric, "end-line")
            last_lyric, last_line_number = _add_lyric(element, syllable), line_number
        elif last_lyric is not None and last_lyric[0].text in ("single", "end") and len(last_lyric) == 2:
            SubElement(last_lyric, "extend")
    _add_span(part, end, end + -end % (_BEATS_PER_MEASURE * divisions), divisions)
    indent(root)
    return f"{_HEADER}{tostring(root, 'unicode')}\n".encode()


def _choose_divisions(notes: Sequence[Note], tempo: float) -> int:
    """Return the coarsest division of the quarter note that keeps every time, for the simplest notation."""
    for divisions in _DIVISIONS:
        tick_seconds = 60 / tempo / divisions
        if all(
            max(abs(ticks.start * tick_seconds - note.start), abs(ticks.end * tick_seconds - note.end))
            <= _MAX_ERROR_SECONDS
            for note, ticks in zip(notes, quantize_notes(notes, tick_seconds), strict=True)
        ):
            break
    return divisions


def _add_children(parent: Element, texts: dict[str, object]) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", str(text))  # invalid in XML


def _add_first_measure(part: Element, divisions: int, tempo: float, is_low: bool) -> None:
    measure = SubElement(part, "measure", number="1")
    _add_children(attributes := SubElement(measure, "attributes"), {"divisions": divisions})
    _add_children(SubElement(attributes, "time"), {"beats": _BEATS_PER_MEASURE, "beat-type": 4})
    _add_children(
        SubElement(attributes, "clef"), {"sign": "F", "line": 4} if is_low else {"sign": "G", "line": 2}
    )
    direction = SubElement(measure, "direction", placement="above")
    metronome = SubElement(SubElement(direction, "direction-type"), "metronome")
    _add_children(metronome, {"beat-unit": "quarter", "per-minute": f"{tempo:.10g}"})
    SubElement(direction, "sound", tempo=f"{tempo:.10g}")


def _add_span(part: Element, start: int, end: int, divisions: int, pitch: int | None = None) -> list[Element]:
    """Append and return the tied notes, or the rests, from tick `start` to tick `end`."""
    measure_ticks, elements = _BEATS_PER_MEASURE * divisions, []
    for position, ticks in _split_span(start, end, measure_ticks):
        if position // measure_ticks == len(part):
            SubElement(part, "measure", number=str(len(part) + 1))
        elements.append(element := SubElement(part[-1], "note"))
        ties = []
        if pitch is None:
            SubElement(element, "rest")
        else:
            step = _STEPS[pitch % 12]
            alteration = {"alter": 1} if _STEPS.index(step) != pitch % 12 else {}
            _add_children(
                SubElement(element, "pitch"), {"step": step, **alteration, "octave": pitch // 12 - 1}
            )
            ties = ["stop"] * (position > start) + ["start"] * (position + ticks < end)
        _add_children(element, {"duration": ticks})
        element.extend([Element("tie", type=tie) for tie in ties])
        _add_children(element, {"type": _NOTE_TYPES[measure_ticks.bit_length() - ticks.bit_length()]})
        element.extend([Element("dot")] * (ticks.bit_count() - 1))
        if ties:
            SubElement(element, "notations").extend([Element("tied", type=tie) for tie in ties])
    return elements


def _split_span(start: int, end: int, measure_ticks: int) -> Iterator[tuple[int, int]]:
    """Yield the position and length of plain or dotted note values that cross no bar line."""
    while start < end:
        available = min(end - start, measure_ticks - start % measure_ticks)
        plain = 1 << (available.bit_length() - 1)
        ticks = plain + (available & plain >> 1)
        yield start, ticks
        start += ticks


def _add_lyric(note: Element, syllable: WrittenSyllable) -> Element:
    lyric = SubElement(note, "lyric", number="1")
    _add_children(lyric, {"syllabic": syllable.position, "text": syllable.text or HUM_MARK})
    return lyric
