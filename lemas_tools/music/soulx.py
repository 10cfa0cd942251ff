"""SoulX-Singer's metadata JSON: a list of segments, with the fields of their notes in parallel strings."""

import json
import math
from collections.abc import Iterable, Sized
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np

from lemas_tools.audio.f0 import F0, Series
from lemas_tools.errors import RecordError
from lemas_tools.music.notes import MAX_TIME_SECONDS, REST_MARKS, Note, NoteType
from lemas_tools.text.languages import normalize_lang

FRAME_SECONDS = 0.02
LANGUAGES = {"zh": "Mandarin", "en": "English", "yue": "Cantonese"}

_NOTE_TYPE_BY_CODE: dict[float, NoteType] = {1: "rest", 2: "lyric", 3: "slur"}
_CODE_BY_NOTE_TYPE = {name: number for number, name in _NOTE_TYPE_BY_CODE.items()}


class SoulxSegment(NamedTuple):
    name: str
    lang: str | None
    start: float
    end: float
    """Seconds in the song."""

    notes: list[Note]
    """Contiguous from 0. A rest keeps its pitch from the file, since that is a model input."""

    phonemes: list[str]
    """One entry per note."""

    hz: Series
    """The pitch every 20 ms from `start`, 0 where unvoiced. Empty if unknown."""

    @property
    def f0(self) -> F0:
        return F0(np.arange(len(self.hz), dtype=np.float64) * FRAME_SECONDS, self.hz)


class _SegmentFields(msgspec.Struct):
    time: tuple[float, float]
    duration: str
    note_pitch: str
    note_type: str
    text: str = ""
    phoneme: str = ""
    index: str | int = ""
    language: str | None = None
    f0: str | None = None


def parse_json_rows(content: str) -> list[Any]:
    """Return the unvalidated segment objects of a metadata file."""
    try:
        rows = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise RecordError("bad_json", f"this is not SoulX-Singer's JSON: {error}") from None
    return rows if isinstance(rows, list) else [rows]


def parse_segments(content: str) -> list[SoulxSegment]:
    return [parse_segment(row) for row in parse_json_rows(content)]


def parse_segment(fields: object) -> SoulxSegment:
    """Validate one segment object. Raises `RecordError` that names the invalid field."""
    try:
        row = msgspec.convert(fields, _SegmentFields)
    except msgspec.ValidationError as error:
        raise RecordError("bad_field", f"this is not a SoulX-Singer segment: {error}") from None
    if not 0 <= row.time[0] < row.time[1] <= 1000 * MAX_TIME_SECONDS:
        raise RecordError(
            "bad_field", f"`time` must be [start, end] in milliseconds with start < end, not {list(row.time)}"
        )
    durations = _parse_numbers(row.duration, "duration", MAX_TIME_SECONDS)
    pitches, types = (
        _parse_numbers(row.note_pitch, "note_pitch", 127),
        _parse_numbers(row.note_type, "note_type", 3),
    )
    words, phonemes = row.text.split(), row.phoneme.split()
    words = words or [phoneme if phoneme in REST_MARKS else "" for phoneme in phonemes]
    values_by_field: dict[str, Sized] = {
        "duration": durations,
        "note_pitch": pitches,
        "note_type": types,
        "text": words,
    }
    values_by_field |= {"phoneme": phonemes} if phonemes else {}
    if not durations or any(len(values) != len(durations) for values in values_by_field.values()):
        actual_counts = ", ".join(f"{len(values)} in `{name}`" for name, values in values_by_field.items())
        raise RecordError(
            "bad_field", f"every field needs one entry for each note, but there are {actual_counts}"
        )
    if not _NOTE_TYPE_BY_CODE.keys() >= set(types):
        raise RecordError("bad_field", "`note_type` takes 1 for a rest, 2 for a word and 3 for a slur")
    times = [0.0, *accumulate(durations)]
    if times[-1] > MAX_TIME_SECONDS:
        raise RecordError("bad_field", "`duration` must be seconds; the values add up to over 24 hours")
    notes = [
        Note(start, end, int(pitch) if pitch.is_integer() else pitch, *_get_lyric_and_type(word, type_code))
        for start, end, pitch, word, type_code in zip(times, times[1:], pitches, words, types, strict=False)
    ]
    lang = normalize_lang(row.language) if row.language else None
    hz = np.array(_parse_numbers(row.f0 or "", "f0", 20_000))
    return SoulxSegment(str(row.index), lang, row.time[0] / 1000, row.time[1] / 1000, notes, phonemes, hz)


def _get_lyric_and_type(word: str, type_code: float) -> tuple[str, NoteType]:
    return ("", "rest") if word in REST_MARKS or type_code == 1 else (word, _NOTE_TYPE_BY_CODE[type_code])


def _parse_numbers(text: str, name: str, max_value: float) -> list[float]:
    numbers = []
    for entry in text.split():
        try:
            numbers.append(float(entry))
        except ValueError:
            numbers.append(math.nan)
        if not 0 <= numbers[-1] <= max_value:
            raise RecordError("bad_field", f"`{name}` takes numbers from 0 to {max_value}, not {entry!r:.40}")
    return numbers


def format_segments(segments: Iterable[SoulxSegment]) -> str:
    """Return the JSON text of a metadata file."""
    return (
        json.dumps([_serialize_segment(segment) for segment in segments], ensure_ascii=False, indent=2) + "\n"
    )


def _serialize_segment(segment: SoulxSegment) -> dict[str, Any]:
    notes = segment.notes
    return {
        "index": segment.name,
        "language": LANGUAGES[str(segment.lang)],
        "time": [round(segment.start * 1000), round(segment.end * 1000)],
        "duration": " ".join(str(round(float(note.end - note.start), 2)) for note in notes),
        "text": " ".join(note.lyric or REST_MARKS[0] for note in notes),
        "phoneme": " ".join(segment.phonemes),
        "note_pitch": " ".join(str(round(note.pitch)) for note in notes),
        "note_type": " ".join(str(_CODE_BY_NOTE_TYPE[note.type]) for note in notes),
        "f0": " ".join(f"{hz:.1f}" for hz in segment.hz),
    }
