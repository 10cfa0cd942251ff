"""The notes and melody of a whole song from time zero, and its division into chunks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.f0 import F0, F0_FRAME_RATE, Series, convert_notes_to_f0, to_f0_frame
from lemas_tools.errors import RecordError
from lemas_tools.music.notes import (
    MAX_TIME_SECONDS,
    Note,
    create_rest,
    join_lyrics,
    make_contiguous,
    resolve_slurs,
    serialize_notes,
)
from lemas_tools.music.segments import cut_score
from lemas_tools.music.soulx import SoulxSegment
from lemas_tools.records.schema import Record
from lemas_tools.singing.contour_edits import correct_contour

Span = tuple[float, float]
"""A start and an end in seconds."""

_MARGIN_SECONDS = 0.3  # for the consonants before a chunk's first note and after its last


class TuneChunk(NamedTuple):
    """A part of a song that is synthesized in one call. All times are seconds in the song."""

    start: float
    end: float
    notes: list[Note]
    f0: F0 | None
    """Set under melody control."""

    def compute_target_f0(self, shift: int) -> F0:
        """Return the expected F0 of a take, `shift` semitones higher, timed from the chunk's start."""
        if self.f0:
            return F0(self.f0.times - self.start, self.f0.hz * 2 ** (shift / 12))
        return convert_notes_to_f0(serialize_notes(shift_notes(self.notes, -self.start, shift)))


@dataclass(frozen=True, eq=False)
class Tune:
    notes: list[Note]
    """Contiguous from 0 to the end of the song."""
    lang: str | None = None
    hz: Series | None = None
    """The F0 with a 10 ms hop. Set under melody control, where it replaces the notes' pitches."""
    vowel: str | None = None
    segments: Sequence[SoulxSegment] = field(default_factory=tuple)
    """Segments from SoulX-Singer's JSON, which that model sings unmodified."""
    recording: str | None = None
    """The path of the recording that the tune was transcribed from."""
    excerpt: Span | None = None
    """The part of the whole song that this is."""
    spans: Sequence[Span] | None = None
    """If set, only the notes that start within these spans are sung."""

    @property
    def median_pitch(self) -> float:
        return float(np.median([note.pitch for note in self.notes if note.type != "rest"]))

    @property
    def seconds(self) -> float:
        return self.notes[-1].end

    def compute_f0_hz(self) -> Series:
        """Return the F0 in Hz with a 10 ms hop: `hz` if set, else that of the notes."""
        return convert_notes_to_f0(serialize_notes(self.notes)).hz if self.hz is None else self.hz

    def with_lyrics(self, notes: list[Note], lang: str) -> "Tune":
        """Return the tune with `notes`, which have edited lyrics, and with `hz` voiced under new words."""
        hz = None if self.hz is None else correct_contour(self.hz, self.notes, notes)
        return replace(self, notes=_require_sung_notes(notes), lang=lang, hz=hz, segments=())

    def with_vowel(self, vowel: str) -> "Tune":
        """Return the tune with the lyric `vowel` on every sung note."""
        notes = [note if note.type == "rest" else Note(*note[:3], vowel) for note in self.notes]
        return replace(self, notes=notes, vowel=vowel, segments=())

    def scale_time(self, factor: float) -> "Tune":
        """Return the tune with every time multiplied by `factor`."""
        if self.seconds * factor > MAX_TIME_SECONDS:
            raise RecordError(
                "too_long", f"at this tempo the song lasts over {MAX_TIME_SECONDS // 3600} hours"
            )
        notes = [note._replace(start=note.start * factor, end=note.end * factor) for note in self.notes]
        return self._scale_times(notes, 0, factor)

    def crop(self, excerpt: Span) -> "Tune":
        """Return the `excerpt` of the tune, which starts at time zero."""
        start, end = excerpt
        notes = resolve_slurs(note for note in self.notes if start < note.end and note.start < end)
        tune = self._scale_times(make_contiguous(shift_notes(notes, -start), end - start), start, 1)
        return replace(tune, excerpt=excerpt)

    def _scale_times(self, notes: list[Note], start: float, factor: float) -> "Tune":
        frames = to_f0_frame(start) + np.arange(to_f0_frame(_require_sung_notes(notes)[-1].end) + 1) / factor
        hz = None if self.hz is None else self.hz.take(frames.round().astype(int), mode="clip")
        return replace(self, notes=notes, hz=hz, segments=())

    def split_into_chunks(self, max_seconds: float) -> list[TuneChunk]:
        """Return chunks of at most `max_seconds`, padded with rests that may overlap their neighbours."""
        scores = [self.notes] if self.spans is None else [*map(self.select_notes, self.spans)]
        return [
            self._build_chunk(notes)
            for score in scores
            for notes in cut_score(score, max_seconds - 2 * _MARGIN_SECONDS)
        ]

    def select_notes(self, span: Span) -> list[Note]:
        """Return the notes that start within `span`."""
        return [note for note in self.notes if span[0] <= note.start < span[1]]

    def crop_f0(self, start: float, end: float) -> F0 | None:
        """Return `hz` from `start` to `end` seconds, in song time. None under score control."""
        if self.hz is None:
            return None
        frames = np.arange(min(to_f0_frame(start), len(self.hz) - 1), min(to_f0_frame(end) + 1, len(self.hz)))
        return F0(frames / F0_FRAME_RATE, self.hz[frames])

    def to_record_fields(self, shift: int) -> Record:
        """Return the output record's fields, with the notes `shift` semitones higher."""
        optional_fields = {
            "text": join_lyrics(self.notes),
            "lang": self.lang,
            "excerpt": list(self.excerpt or ()),
        }
        score_fields = {
            "duration": round(self.seconds, 6),
            "notes": serialize_notes(shift_notes(self.notes, 0, shift)),
        }
        return (
            {name: value for name, value in optional_fields.items() if value}
            | score_fields
            | {"shift": shift}
        )

    def _build_chunk(self, notes: list[Note]) -> TuneChunk:
        retained_indices = [index for index, note in enumerate(notes) if not is_gap(note)]
        notes = notes[retained_indices[0] : retained_indices[-1] + 1]
        notes_start, notes_end = notes[0].start, notes[-1].end
        start = max(0.0, round(notes_start - _MARGIN_SECONDS, 2))
        end = min(notes_end + _MARGIN_SECONDS, self.seconds)
        padded = [create_rest(start, notes_start), *notes, create_rest(notes_end, end)]
        return TuneChunk(
            start,
            end,
            [note for note in padded if note.start < note.end],
            self.crop_f0(notes_start, notes_end),
        )


def _require_sung_notes(notes: list[Note]) -> list[Note]:
    if all(note.type == "rest" for note in notes):
        raise RecordError("no_notes", "no notes remain to be sung; check --start, --end and --replace")
    return notes


def is_gap(note: Note) -> bool:
    """Return whether `note` is a rest without a pitch. A pitched rest is silent, but is a model input."""
    return note.type == "rest" and not note.pitch


def shift_notes(notes: Iterable[Note], seconds: float, semitones: int = 0) -> list[Note]:
    """Return `notes` delayed by `seconds` and transposed by `semitones`, within the MIDI range."""
    return [
        note._replace(
            start=max(0.0, note.start + seconds),
            end=note.end + seconds,
            pitch=0 if is_gap(note) else min(max(round(note.pitch + semitones, 3), 1), 127),
        )
        for note in notes
    ]
