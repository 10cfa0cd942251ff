"""Read the notes and the F0 of a song's record, with any corrections made in its MIDI files."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.f0 import F0, F0_FRAME_RATE, Series, read_f0, to_f0_frame
from lemas_tools.audio.read import read_audio_info
from lemas_tools.errors import RecordError
from lemas_tools.files.provenance import is_modified
from lemas_tools.music.midi_read import Score
from lemas_tools.music.notes import (
    MAX_TIME_SECONDS,
    Note,
    join_lyrics,
    make_contiguous,
    parse_notes,
    resolve_slurs,
    split_into_words,
)
from lemas_tools.music.soulx import SoulxSegment
from lemas_tools.records.schema import Record, get_number_field, get_text_field
from lemas_tools.singing.contour_edits import correct_contour
from lemas_tools.singing.tune import shift_notes
from lemas_tools.transcription.outputs import get_song_midi

log = logging.getLogger(__name__)

ScoreReader = Callable[[str, Record], Score]

_RELEASE_SECONDS = 0.3  # for the consonants after a score's last note
_ROUNDING_SECONDS = 1e-4
_MAX_SECONDS_OUTSIDE_PHRASE = 0.2


class SongSection(NamedTuple):
    """A phrase or a SoulX-Singer segment. All times are relative to `start`."""

    start: float
    seconds: float
    notes: list[Note]
    record: Record
    f0: F0 | None = None
    tempo: float | None = None
    transcribed_notes: list[Note] | None = None
    """The notes before their correction, if a MIDI file was edited."""
    lang: str | None = None
    """That of the score file, if the notes come from one."""


def read_sections(record: Record, read_score: ScoreReader) -> list[SongSection]:
    """Return the sections of `record`. An edited MIDI file takes precedence over `notes`."""
    phrases = get_object_list(record, "phrases")
    sections = [
        _read_section(phrase, get_number_field(phrase, "offset") or 0, read_score) for phrase in phrases
    ] or [_read_section(record, 0, read_score)]
    song_midi = get_song_midi(sections[0].record)
    if not (song_midi and is_modified(song_midi)):
        return sections
    if edited := [section.record["midi"] for section in sections if section.transcribed_notes]:
        raise RecordError(
            "stale_notes", f"both {song_midi} and {edited[0]} were edited; remove the one not to be sung"
        )
    log.warning("%s was edited, so it is sung in place of the phrases' `notes`", song_midi)
    return _apply_song_corrections(sections, read_score(str(song_midi), record).notes)


def _read_section(record: Record, start: float, read_score: ScoreReader) -> SongSection:
    notes, midi = parse_notes(record), get_text_field(record, "midi")
    seconds, tempo = get_number_field(record, "duration") or 0, get_number_field(record, "tempo")
    if not (0 <= start <= MAX_TIME_SECONDS and 0 <= seconds <= MAX_TIME_SECONDS):
        raise RecordError(
            "bad_field",
            f"`offset` and `duration` must be 0 to {MAX_TIME_SECONDS} s, not {start} and {seconds}",
        )
    lang = None
    if midi and not notes:
        score = read_score(midi, record)
        notes, tempo, lang = score.notes, tempo or score.tempo, score.lang
    seconds = max([seconds, *(note.end for note in notes)])
    section = SongSection(start, seconds, notes, record, tempo=tempo, lang=lang)
    if midi and record.get("notes") and is_modified(midi):
        log.warning("%s was edited, so it is sung in place of the record's `notes`", midi)
        return _apply_corrections(section, read_score(midi, record).notes)
    return section


def _apply_song_corrections(sections: list[SongSection], song_notes: list[Note]) -> list[SongSection]:
    """Give each note to the nearest phrase, except the notes of phrases that a filter may have dropped."""
    starts = np.array([get_number_field(section.record, "offset") or 0 for section in sections])
    ends = starts + [section.seconds for section in sections]
    notes_by_section: list[list[Note]] = [[] for _ in sections]
    has_no_gaps = str(sections[-1].record.get("id")).endswith(f"-{len(sections):04d}")
    for note in song_notes:
        middle = (note.start + note.end) / 2
        distances = np.maximum(starts - middle, middle - ends)
        is_selected = distances.min() <= _MAX_SECONDS_OUTSIDE_PHRASE or (has_no_gaps and middle < ends[-1])
        if is_selected and note.type != "rest":
            notes_by_section[distances.argmin()].append(note)
    return [
        _apply_corrections(
            section, [note._replace(start=note.start - start, end=note.end - start) for note in notes]
        )
        for section, start, notes in zip(sections, starts.tolist(), notes_by_section, strict=True)
    ]


def _apply_corrections(section: SongSection, notes: list[Note]) -> SongSection:
    if join_lyrics(section.notes) and not join_lyrics(notes):  # some editors drop lyric events
        notes = _copy_lyrics(section.notes, notes)
    seconds = max([section.seconds, *(note.end for note in notes)])
    return section._replace(seconds=seconds, notes=notes, transcribed_notes=section.notes)


def _copy_lyrics(source_notes: list[Note], notes: list[Note]) -> list[Note]:
    """Return the sung `notes`, each with the word of `source_notes` that it overlaps most."""
    words, result, previous_word = split_into_words(source_notes), [], None
    for note in (note for note in notes if note.type != "rest"):
        word = max(words, key=lambda word: min(word[-1].end, note.end) - max(word[0].start, note.start))
        is_slur = word is previous_word and word[0].lyric
        result.append(note._replace(lyric=word[0].lyric, type="slur" if is_slur else "lyric"))
        previous_word = word
    return result


def get_object_list(record: Record, name: str) -> list[Record]:
    rows = record.get(name) or []
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise RecordError("bad_field", f"`{name}` must be a list of objects")
    return rows


def convert_segment_to_section(segment: SoulxSegment) -> SongSection:
    seconds = segment.end - segment.start
    notes = list(resolve_slurs(make_contiguous(segment.notes, seconds, keep_rest_pitch=True)))
    return SongSection(segment.start, seconds, notes, {}, segment.f0 if len(segment.hz) else None)


def join_sections(sections: Sequence[SongSection], record: Record) -> list[Note]:
    """Return contiguous notes in song time, padded to the duration of the recording if there is one."""
    notes = [note for section in sections for note in shift_notes(section.notes, section.start)]
    audio, seconds = (
        get_text_field(record, "audio"),
        max(section.start + section.seconds for section in sections),
    )
    if not (sung_notes := make_contiguous(note for note in notes if note.type != "rest")):
        hint = "; run `lemas transcribe-notes` on a recording first, or give --cover" if audio else ""
        raise RecordError("no_notes", f"there are no notes to sing{hint}")
    if audio and record.get("phrases") and Path(audio).is_file():
        seconds = max(seconds, read_audio_info(audio).duration)
    elif not (audio or record.get("soulx") or record.get("phrases")):
        seconds = max(seconds, sung_notes[-1].end + _RELEASE_SECONDS)
    rests = [note for note in notes if note.type == "rest" and not _is_sung_at(note.start, sung_notes)]
    return make_contiguous([*rests, *sung_notes], seconds, keep_rest_pitch=True)


def _is_sung_at(seconds: float, notes: Sequence[Note]) -> bool:
    """Return whether a sung note covers `seconds`. A rest that started there would truncate it."""
    index = bisect_right(notes, seconds + _ROUNDING_SECONDS, key=lambda note: note.end)
    return index < len(notes) and notes[index].type != "rest"


def build_song_f0(
    sections: Sequence[SongSection], notes: list[Note], track_pitch: Callable[[Record], F0]
) -> Series:
    """Return the singer's F0 with a 10 ms hop, shifted to any of `notes` that were corrected."""
    hz = np.zeros(to_f0_frame(notes[-1].end) + 1)
    for section in sections:
        f0_path = get_text_field(section.record, "f0")
        if not (section.f0 or f0_path or section.record.get("audio")):
            raise RecordError("no_melody", "the score has no `f0` or `audio` to follow; use --control score")
        f0 = section.f0 or (read_f0(f0_path) if f0_path else track_pitch(section.record))
        frames = np.arange(to_f0_frame(section.start), to_f0_frame(section.start + section.seconds))
        hz[frames] = f0.sample_at(frames / F0_FRAME_RATE - section.start)
    if not hz.any():
        raise RecordError("no_melody", "the melody is unvoiced throughout; use --control score")
    if all(section.transcribed_notes is None for section in sections):
        return hz
    transcribed_notes = make_contiguous(
        note
        for section in sections
        for note in shift_notes(section.transcribed_notes or section.notes, section.start)
    )
    return correct_contour(hz, transcribed_notes, notes)
