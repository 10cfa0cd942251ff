"""Read one part of a MusicXML score with music21, as it is performed."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from statistics import mode
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

from lemas_tools.music.musicxml_file import parse_musicxml
from lemas_tools.music.musicxml_repeats import collect_marks, unroll_repeats
from lemas_tools.music.notes import Note
from lemas_tools.music.verses import select_verse
from lemas_tools.music.voice import (
    DEFAULT_TEMPO,
    PartSummary,
    ScoreFile,
    TempoMap,
    Voice,
    assemble_words,
    check_note_count,
    choose_part,
    create_format_error,
    find_line_starts,
)

_MEASURE_TAGS = {"attributes", "note", "backup", "forward"}
_ATTRIBUTE_TAGS = {"divisions", "time", "staves", "transpose"}
_LAYOUT_TAGS = {"beam", "stem", "notations", "accidental", "notehead", "instrument"}
_VERSE_LABEL = re.compile(r"^\d+\.\s*(?=\D)")
_ELISION_GLYPH = re.compile("[\ue550-\ue552]")  # in SMuFL
_HOLD_TEXT = re.compile(r"[-_~–—―ー－\s/]*")


class _WrittenNote(NamedTuple):
    """Times are in quarter notes from the start of the measure."""

    start: float
    end: float
    pitches: list[float]
    texts: dict[int, str]
    """By lyric number. A hyphen marks where a word continues."""
    ends_tie: bool


class _WrittenMeasure(NamedTuple):
    duration: float
    notes: list[_WrittenNote]
    tempos: dict[float, float]


def read_musicxml(file: ScoreFile) -> Voice:
    root = parse_musicxml(file)
    parts = root.findall("part")
    names = {
        entry.get("id"): " ".join(entry.findtext("part-name", "").split())
        for entry in root.iterfind("part-list/score-part")
    }
    summaries = [
        PartSummary(
            names.get(part.get("id")) or part.get("id", ""),
            len(part.findall("measure/note/pitch")),
            any(any(map(str.isalpha, text.text or "")) for text in part.iterfind("measure/note/lyric/text")),
        )
        for part in parts
    ]
    part = parts[choose_part(summaries, file)]
    check_note_count(len(part.findall("measure/note")) + len(part))
    marks = collect_marks(parts)
    order = list(unroll_repeats([marks[index] for index in range(len(part.findall("measure")))]))
    measures = _read_measures(part, parts)
    check_note_count(sum(len(measures[index].notes) + len(measures[index].tempos) for index in order))

    notes = [note for measure in measures for note in measure.notes]
    numbers = sorted({number for note in notes for number in note.texts})
    ending_mask = [
        bool(marks[index].endings) for index, measure in enumerate(measures) for _ in measure.notes
    ]
    ending_indices = {index for index, is_in_ending in enumerate(ending_mask) if is_in_ending}
    pass_count = max(Counter(order).values())
    used_numbers = numbers[file.verse - 1 : file.verse] if file.verse else numbers[:pass_count]
    if not file.verse and len(used_numbers) < len(numbers):
        file.warn(f"has {len(numbers)} verses and starts with the first; choose another with --verse")
    verses = []
    for number in used_numbers or [1]:
        texts = iter(select_verse([note.texts for note in notes], number, ending_indices))
        verses.append([[next(texts) for _ in measure.notes] for measure in measures])

    performed, tempo_map = _perform_measures(measures, order, verses, file)
    tempo = tempo_map.get_tempo(performed[0].start if performed else 0)
    return Voice(assemble_words(performed), tempo, find_line_starts(performed), len(numbers))


def _perform_measures(
    measures: list[_WrittenMeasure], order: list[int], verses: list[list[list[str]]], file: ScoreFile
) -> tuple[list[Note], TempoMap]:
    """Return the notes in seconds, with ties merged. Each pass through a measure takes the next verse."""
    entry_tempos = [DEFAULT_TEMPO]  # a jump restores the tempo that is written at its target
    for measure in measures:
        entry_tempos.append(measure.tempos[max(measure.tempos)] if measure.tempos else entry_tempos[-1])
    notes: list[Note] = []
    tempos, chord_positions, pass_counts = dict[float, float](), [], Counter[int]()
    position = 0.0
    for index in order:
        measure, verse = measures[index], verses[pass_counts[index] % len(verses)]
        pass_counts[index] += 1
        tempos[position] = entry_tempos[index]
        tempos |= {position + offset: tempo for offset, tempo in measure.tempos.items()}
        for written, text in zip(measure.notes, verse[index], strict=True):
            note = Note(position + written.start, position + written.end, max(written.pitches), text)
            is_tied = written.ends_tie and notes and not text
            if is_tied and notes[-1].pitch == note.pitch and note.start - notes[-1].end < 1e-6:
                notes[-1] = notes[-1]._replace(end=note.end)
            else:
                notes.append(note)
                chord_positions += [note.start] * (len(written.pitches) > 1)
        position += measure.duration
    tempo_map = TempoMap(tempos)
    file.warn_at("a chord, of which one note is sung,", list(map(tempo_map.to_seconds, chord_positions)))
    to_seconds = tempo_map.to_seconds
    return [
        note._replace(start=to_seconds(note.start), end=to_seconds(note.end)) for note in notes
    ], tempo_map


def _read_measures(vocal_part: Element, parts: list[Element]) -> list[_WrittenMeasure]:
    """Return the measures of the staff of `vocal_part` that has the lyrics, with every part's tempos."""
    tempo_parts = [part for part in parts if part is not vocal_part and _has_tempo(part)]
    try:
        staves = _parse_staves(vocal_part, keeps_all_notes=True)
        staff = max(staves, key=lambda staff: sum(bool(note.lyrics) for note in staff.recurse().notes))
        staff.toSoundingPitch(inPlace=True)
        written = list(staff.getElementsByClass("Measure"))
        ends = [*(measure.offset for measure in written[1:]), staff.highestTime]
        main_voice = mode(
            [note.findtext("voice", "") for note in vocal_part.iterfind("measure/note[lyric]")] or [""]
        )
        measures = [
            _WrittenMeasure(
                duration or float(end - measure.offset), list(_read_notes(measure, main_voice)), {}
            )
            for measure, end, duration in zip(written, ends, _compute_durations(vocal_part), strict=True)
        ]
        staves += [staff for part in tempo_parts for staff in _parse_staves(part, keeps_all_notes=False)]
        for staff in staves:
            for measure, source in zip(measures, staff.getElementsByClass("Measure"), strict=False):
                for mark in source.recurse().getElementsByClass("MetronomeMark"):
                    if mark.number or mark.numberSounding:
                        offset = min(max(0.0, float(mark.getOffsetInHierarchy(source))), measure.duration)
                        measure.tempos.setdefault(offset, mark.getQuarterBPM())
    except Exception as error:  # music21 does not validate: any exception may follow from a bad element
        raise create_format_error(f"music21 reports {type(error).__name__}: {error}") from None
    return measures


def _compute_durations(part: Element) -> Iterator[float]:
    """Yield each measure's quarter notes. music21 extends a pickup's rest, and omits a final <forward>."""
    division_count = 1.0
    for measure in part.iterfind("measure"):
        position = end = 0.0
        for element in measure:
            if element.tag == "attributes":
                division_count = float(element.findtext("divisions") or division_count)
            elif element.tag in _MEASURE_TAGS and element.find("chord") is None:
                duration = float(element.findtext("duration") or 0) / division_count
                position = max(0.0, position + (-duration if element.tag == "backup" else duration))
                end = max(end, position)
        yield round(end, 9)


def _has_tempo(element: Element) -> bool:
    return element.find(".//metronome") is not None or any(
        "tempo" in sound.attrib for sound in element.iter("sound")
    )


def _parse_staves(part: Element, keeps_all_notes: bool) -> list[Any]:
    """Return music21's staves for `part`. It is given only what sounds, since its time is per element."""
    from music21.musicxml.xmlToM21 import MusicXMLImporter

    root = Element("score-partwise")
    SubElement(SubElement(root, "part-list"), "score-part", id="P1")
    reduced_part = SubElement(root, "part", id="P1")
    for number, measure in enumerate(part.iterfind("measure"), 1):
        tags = _MEASURE_TAGS if keeps_all_notes or _has_tempo(measure) else {"attributes"}
        SubElement(reduced_part, "measure", number=str(number)).extend(
            _reduce_element(element)
            for element in measure
            if element.tag in tags or (element.tag in ("direction", "sound") and _has_tempo(element))
        )
    with warnings.catch_warnings(action="ignore"):
        importer = MusicXMLImporter()
        importer.xmlRootToScore(root, importer.stream)
    return list(importer.stream.parts)


def _reduce_element(element: Element) -> Element:
    """Remove the layout of a measure's child, and rewrite what music21 would not read."""
    if element.tag == "attributes":
        element[:] = [child for child in element if child.tag in _ATTRIBUTE_TAGS]
        for transpose in element.iterfind("transpose"):
            if transpose.find("diatonic") is None:  # optional, but music21 needs it for an octave change
                steps = round(float(transpose.findtext("chromatic", "0")) * 7 / 12)
                SubElement(transpose, "diatonic").text = str(steps)
    elif element.tag == "direction":  # <sound> has the played tempo, and <metronome> the printed one
        is_played = element.find("sound[@tempo]") is not None
        for direction_type in element.findall("direction-type"):
            if is_played or direction_type.find("metronome") is None:
                element.remove(direction_type)
        for per_minute in element.iter("per-minute"):  # free text, such as `c. 60-66`
            if number := re.search(r"\d+(\.\d+)?", per_minute.text or ""):
                per_minute.text = number[0]
    elif element.tag == "note":
        element[:] = [child for child in element if child.tag not in _LAYOUT_TAGS]
        if element.find("cue") is not None and (pitch := element.find("pitch")) is not None:
            pitch.clear()
            pitch.tag = "rest"
        for lyric in element.iterfind("lyric"):
            if number := re.search(r"\d{1,4}$", lyric.get("number", "")):  # Sibelius writes `part1verse2`
                lyric.set("number", number[0])
            _merge_text_runs(lyric)
            for text in lyric.findall("text")[-1:] if lyric.find("end-line") is not None else ():
                text.text = f"{text.text or ''}/"
    return element


def _merge_text_runs(lyric: Element) -> None:
    """Join adjacent <text> elements: MuseScore starts one at each change of font, as for an elision."""
    previous = None
    for child in list(lyric):
        if child.tag != "text":
            previous = None
            continue
        child.text = _ELISION_GLYPH.sub(" ", child.text or "")
        if previous is None:
            previous = child
        else:
            previous.text = f"{previous.text}{child.text}"
            lyric.remove(child)


def _read_notes(measure: Any, main_voice: str) -> Iterator[_WrittenNote]:
    """Yield the notes of the voice with the most lyrics, or else of the one whose `id` is `main_voice`.

    A grace note gives its lyric to the next note.
    """
    voice = max(
        (measure, *measure.voices),
        key=lambda voice: (
            sum(bool(note.lyrics) for note in voice.notes),
            str(voice.id) == main_voice,
            bool(voice.notes),
        ),
    )
    texts: dict[int, str] = {}
    for note in voice.notes:
        for lyric in note.lyrics:
            if text := _format_lyric(lyric):
                texts[lyric.number] = (texts.get(lyric.number, "") + " " + text).replace("- ", "").strip()
        if note.quarterLength and note.pitches:
            start = float(note.getOffsetInHierarchy(measure))
            top = max(note.notes, key=lambda member: member.pitch.ps) if note.isChord else note
            ends_tie = bool(top.tie) and top.tie.type in ("stop", "continue")
            pitches = [int(pitch.ps) if pitch.ps.is_integer() else pitch.ps for pitch in note.pitches]
            yield _WrittenNote(start, start + float(note.quarterLength), pitches, texts, ends_tie)
            texts = {}


def _format_lyric(lyric: Any) -> str:
    components = lyric.components or [lyric]
    text = _VERSE_LABEL.sub("", " ".join(component.text or "" for component in components).strip())
    if _HOLD_TEXT.fullmatch(text):
        return ""
    # `end` joins nothing: Finale writes it for every syllable, and the hyphens in the text.
    return text + ("-" if components[-1].syllabic in ("begin", "middle") else "")
