"""Read a MIDI or karaoke file as one voice with lyrics. Also accepts SoulX-Singer's conventions."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from lemas_tools.music.encodings import decode_lyrics
from lemas_tools.music.midi_events import LyricEvent, read_midi
from lemas_tools.music.midi_tracks import choose_voice, compute_onset_offsets
from lemas_tools.music.notes import END_MARK, REST_MARKS, Note, close_short_gaps, create_rest
from lemas_tools.music.syllables import LyricStyle, merge_syllables
from lemas_tools.music.verses import select_verse
from lemas_tools.music.voice import ScoreFile, Voice, find_line_starts, make_monophonic

_UNQUANTIZED_TOLERANCE_SECONDS = 0.25
_MIN_STACKED_FRACTION = 0.1
_SEPARATORS = " \t\r\n/\\"
_VERSE_SEPARATOR = re.compile(r"\r\n|[\r\n]")


def read_midi_voice(file: ScoreFile) -> Voice:
    midi = read_midi(file.content)
    part, lyrics = choose_voice(midi, file.track, file.path.suffix.lower() == ".kar", file.encoding)
    texts = {text.text.strip(): text.time for texts in midi.texts.values() for text in texts}
    end = texts.get(END_MARK.encode())
    style: LyricStyle = "syllables" if any(b"LilyPond" in text for text in texts) else None
    lyrics, lyric_texts, verse_count = _extract_verse(
        lyrics, decode_lyrics([lyric.text for lyric in lyrics], file.encoding), file.verse or 1
    )
    notes, unassigned_times = _assign_lyrics(lyrics, lyric_texts, make_monophonic(part.notes, file))
    onsets = [note.start for note in notes]
    sung_notes = merge_syllables(
        notes,
        style if end is None else "words",
        file.lang,
        {_find_nearest_onset(onsets, time) for time in unassigned_times},
    )
    file.warn_at("a lyric with no note, left out,", unassigned_times)
    file.warn_at("a note with no lyric", _find_notes_without_lyrics(notes, sung_notes))
    if verse_count > 1 and not file.verse:
        file.warn(f"verse 1 of {verse_count} is used; choose another with --verse")
    tempo = midi.tempo_map.get_tempo(notes[0].start) if midi.tempo_map else None
    if end is None:
        return Voice(close_short_gaps(sung_notes), tempo, find_line_starts(notes), verse_count)
    final_rest = create_rest(sung_notes[-1].end, max(end, sung_notes[-1].end))
    return Voice([*sung_notes, final_rest], tempo, (), verse_count)


def _extract_verse(
    lyrics: list[LyricEvent], texts: list[str], verse: int
) -> tuple[list[LyricEvent], list[str], int]:
    """Return the events and texts of `verse`, and the number of verses.

    Notation programs stack verses as the lines of one event, or as several events at one tick.
    """
    events, stacks = [], []
    for _, group in groupby(zip(lyrics, texts, strict=True), lambda pair: pair[0].time):
        pairs = list(group)
        lines = [line for _, text in pairs for line in _VERSE_SEPARATOR.split(text.strip("\r\n"))]
        events.append(pairs[0][0])
        stacks.append(dict(enumerate((line for line in lines if line.strip(_SEPARATORS)), 1)))
    stacked_count = sum(len(stack) > 1 for stack in stacks)
    if stacked_count < 2 or stacked_count < _MIN_STACKED_FRACTION * sum(map(bool, stacks)):
        return lyrics, texts, 1
    return events, select_verse(stacks, verse), max(map(len, stacks))


def _find_notes_without_lyrics(source_notes: list[Note], sung_notes: list[Note]) -> list[float]:
    """Return the start times of notes that have no lyric, or that follow the last lyric."""
    if not any(note.lyric for note in sung_notes):
        return []
    last_lyric_start = max(note.start for note in source_notes if note.lyric)
    return [
        note.start
        for note in sung_notes
        if note.type != "rest" and (note.start > last_lyric_start or not note.lyric)
    ]


def _with_text(note: Note, text: str) -> Note:
    """SoulX-Singer writes a rest as a note, usually number 0."""
    is_rest = text.strip() in REST_MARKS or not (note.pitch or text.strip("-+ "))
    return create_rest(note.start, note.end) if is_rest else note._replace(lyric=text)


def _assign_lyrics(
    lyrics: list[LyricEvent], texts: list[str], notes: list[Note]
) -> tuple[list[Note], list[float]]:
    """Return the notes with their text, and the times of lyrics that have no note.

    Lyrics are matched by time, not by order, so one error does not shift the rest.
    """
    texts_by_note: list[list[str]] = [[] for _ in notes]
    onsets = [note.start for note in notes]
    text_mask = [bool(text.strip(_SEPARATORS)) for text in texts]
    times = np.array([lyric.time for lyric, has_text in zip(lyrics, text_mask, strict=True) if has_text])
    offsets = compute_onset_offsets(times, np.array(onsets))
    tolerance = [lyric.tolerance for lyric, has_text in zip(lyrics, text_mask, strict=True) if has_text]
    # Several misaligned lyrics indicate an unquantized file. A single one may only take an unassigned note.
    is_unquantized = (np.abs(offsets) > tolerance).sum() > 1
    median_offset = float(np.median(offsets)) if is_unquantized else 0.0
    assigned_indices = (
        set()
        if is_unquantized
        else {_find_nearest_onset(onsets, time) for time in times[np.abs(offsets) <= tolerance]}
    )

    def is_within_tolerance(index: int, time: float, tolerance: float) -> bool:
        return abs(onsets[index] - time) <= (
            tolerance if index in assigned_indices else _UNQUANTIZED_TOLERANCE_SECONDS
        )

    unassigned_times, last_index, last_time, sung_times = [], -1, None, set(times)
    for lyric, text, has_text in zip(lyrics, texts, text_mask, strict=True):
        time, index = lyric.time - median_offset, _find_nearest_onset(onsets, lyric.time - median_offset)
        if not has_text:  # a space or line mark ends the previous word; alone on a note, it is a line break
            max_distance = _UNQUANTIZED_TOLERANCE_SECONDS if is_unquantized else lyric.tolerance
            is_alone = (
                index > last_index
                and abs(onsets[index] - time) <= max_distance
                and lyric.time not in sung_times
            )
            if last_index >= 0 and text:
                texts_by_note[last_index].append("\n" if is_alone else text)
            continue
        if index <= last_index:
            has_next = last_index + 1 < len(onsets) and is_within_tolerance(
                last_index + 1, time, lyric.tolerance
            )
            index = last_index + (has_next and lyric.time != last_time)
        is_inside = index not in assigned_indices and onsets[index] < time < notes[index].end
        if not (is_inside or is_within_tolerance(index, time, lyric.tolerance)):
            unassigned_times.append(lyric.time)
            continue
        texts_by_note[index].append(text)
        last_index, last_time = index, lyric.time
    return [
        _with_text(note, "".join(note_texts)) for note, note_texts in zip(notes, texts_by_note, strict=True)
    ], unassigned_times


def _find_nearest_onset(onsets: Sequence[float], time: float) -> int:
    next_index = min(bisect_left(onsets, time), len(onsets) - 1)
    return next_index - (next_index > 0 and time - onsets[next_index - 1] <= onsets[next_index] - time)
