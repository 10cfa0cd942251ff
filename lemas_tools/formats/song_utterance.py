"""The validated view of a record for score writers: it has notes, and needs no audio."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode

import numpy as np

from lemas_tools.audio.f0 import F0, read_f0
from lemas_tools.errors import RecordError
from lemas_tools.formats.inputs import ReadOptions
from lemas_tools.formats.utterance import Utterance
from lemas_tools.formats.words import WordInterval
from lemas_tools.music.notes import (
    Note,
    join_lyrics,
    make_contiguous,
    parse_notes,
    serialize_notes,
    split_into_words,
)
from lemas_tools.records.schema import Record, get_text_field


@dataclass(frozen=True)
class SongUtterance(Utterance):
    """An utterance with notes. Without a recording, `audio` only identifies the song."""

    notes: list[Note]
    """Times are relative to the start of the song."""

    f0: F0 | None = None

    @classmethod
    def from_record(cls, record: Record) -> "SongUtterance":
        notes = parse_notes(record)
        placeholders = {}
        if not record.get("audio"):
            if not notes:
                raise RecordError("no_notes", "the record has neither `notes` nor `audio`")
            song = get_text_field(record, "song") or record.get("id", "")
            placeholders = {"audio": f"{song}.song", "duration": record.get("duration") or notes[-1].end}
        base = Utterance.from_record(record | placeholders)
        words = [
            WordInterval(word_notes[0].lyric, word_notes[0].start, word_notes[-1].end)
            for word_notes in split_into_words(notes)
            if word_notes[0].lyric
        ]
        base = replace(base, record=record, text=base.text or join_lyrics(notes), words=base.words or words)
        shifted_notes = [
            note._replace(start=note.start + base.offset, end=note.end + base.offset) for note in notes
        ]
        return cls(**vars(base), notes=shifted_notes)

    def with_f0(self) -> "SongUtterance":
        """Return the utterance with the contour that the record's `f0` names, if any."""
        path = get_text_field(self.record, "f0")
        return replace(self, f0=read_f0(path) if path else None)

    def get_file_duration(self) -> float | None:
        return super().get_file_duration() if self.record.get("audio") else None


def parse_record_with_notes(record: Record) -> SongUtterance:
    """Like `SongUtterance.from_record`, but raises `RecordError` if `record` has no `notes`."""
    if not record.get("notes"):
        raise RecordError("no_notes", "this format needs `notes`; run `lemas transcribe-notes` first")
    return SongUtterance.from_record(record)


def get_song_name(utterances: Sequence[SongUtterance]) -> str:
    """Return the record's ID if it is a whole file, else the stem of the audio file."""
    first = utterances[0]
    return first.id if len(utterances) == 1 and first.is_whole_file() else Path(first.audio).stem


def collect_song_notes(utterances: Sequence[SongUtterance]) -> list[Note]:
    """Return the contiguous notes of a song's phrases."""
    return make_contiguous(note for utterance in utterances for note in utterance.notes)


def get_song_language(utterances: Sequence[SongUtterance]) -> str:
    """Return the commonest `lang`, else the one that the lyrics suggest, else English."""
    from lemas_tools.phonetics.sung import guess_sung_lang

    langs = [utterance.lang for utterance in utterances if utterance.lang]
    return mode(langs) if langs else guess_sung_lang(" ".join(member.text for member in utterances)) or "en"


def concatenate_f0(utterances: Sequence[SongUtterance], hop_seconds: float) -> F0 | None:
    """Return F0 in song time, or None unless every phrase has it: models take missing F0 for silence."""
    start, end = utterances[0].offset, max(utterance.end for utterance in utterances)
    times = start + np.arange(0, end - start + hop_seconds, hop_seconds)
    hz = np.zeros(len(times))
    for utterance in utterances:
        if utterance.f0 is None:
            return None
        frame_range = slice(*np.searchsorted(times, (utterance.offset - 1e-6, utterance.end + 1e-6)))
        hz[frame_range] = utterance.f0.sample_at(times[frame_range] - utterance.offset)
    return F0(times, hz)


def create_score_record(
    fields: Record, notes: list[Note], audio: Path | None, options: ReadOptions
) -> Record:
    """Return the record for an imported score, without its empty fields."""
    speaker = audio.absolute().parent.name if audio and options.speaker_from_folder else options.speaker
    record = {"id": fields["id"], "audio": audio and str(audio.absolute())} | fields
    record |= {
        "text": fields.get("text") or join_lyrics(notes),
        "speaker": speaker,
        "source": options.source,
        "notes": serialize_notes(notes),
    }
    return {name: value for name, value in record.items() if value not in (None, "")}
