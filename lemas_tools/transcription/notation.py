"""Assign notes and lyrics to a phrase, with the segmenter and optionally ROSVOT."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lemas_tools.music.notes import Note, close_short_gaps, make_contiguous
from lemas_tools.transcription.contour import Contour
from lemas_tools.transcription.legato import join_legato_words, merge_scoops
from lemas_tools.transcription.phrases import TimeSpan
from lemas_tools.transcription.song import Song, SungPhrase
from lemas_tools.transcription.underlay import fit_notes_to_words, fit_words_to_notes

if TYPE_CHECKING:
    from lemas_tools.models.rosvot.loader import RosvotTranscriber

_MIN_UNTRANSCRIBED_SECONDS = 0.2


def attach_notes(phrase: SungPhrase, notes: Sequence[Note], song: Song, has_fixed_words: bool) -> SungPhrase:
    """Return `phrase` with the segmenter's `notes`, labeled with its words.

    Word times are adjusted to the notes unless `has_fixed_words`.
    """
    if has_fixed_words:
        return phrase._replace(notes=fit_notes_to_words(notes, phrase.words, song.contour))
    labeled, words = fit_words_to_notes(notes, phrase.words, song.contour, phrase.end)
    return phrase._replace(notes=labeled, words=words)


def fill_phrase_words(phrase: SungPhrase, contour: Contour, has_fixed_words: bool, lang: str) -> SungPhrase:
    """Return `phrase` with notes that start at the consonant, and no rests between legato words."""
    words, notes = phrase.words, phrase.notes
    if not words:
        return phrase
    if not has_fixed_words:
        words = join_legato_words(words, lang)
        filled = fit_notes_to_words(notes, words, contour)
        unlabeled = [
            note
            for note in notes
            if not (note.lyric or any(word.start <= note.start < word.end for word in words))
        ]
        notes = sorted(unlabeled + filled)
    return phrase._replace(words=words, notes=close_short_gaps(merge_scoops(notes, contour)))


def find_untranscribed_spans(notes: Sequence[Note], phrase: SungPhrase) -> list[TimeSpan]:
    """Return the spans of `notes` that lie outside the phrase's words."""
    edges = [phrase.start, *(time for word in phrase.words for time in (word.start, word.end)), phrase.end]
    overlaps = (
        TimeSpan(max(start, note.start), min(end, note.end))
        for start, end in zip(edges[::2], edges[1::2], strict=True)
        for note in notes
    )
    return [overlap for overlap in overlaps if overlap.end - overlap.start >= _MIN_UNTRANSCRIBED_SECONDS]


def transcribe_with_rosvot(phrase: SungPhrase, song: Song, model: "RosvotTranscriber") -> SungPhrase:
    """Return `phrase` with ROSVOT's notes. ROSVOT requires words, so each hummed note is passed as one."""
    from lemas_tools.models.rosvot.features import SAMPLE_RATE

    words, units = (word for word in phrase.words if word.is_sung), []
    for note in phrase.notes:
        if note.type == "lyric":
            source = next(words) if note.lyric else note
            units.append(note._replace(start=source.start, end=source.end))
    units = make_contiguous((shift_note(unit, -phrase.start) for unit in units), phrase.end - phrase.start)
    segments = model.transcribe(
        song.read_samples(SAMPLE_RATE, TimeSpan(*phrase[:2])), [unit.end - unit.start for unit in units]
    )
    notes = []
    for index, (word_index, start, end, pitch) in enumerate(segments):
        if (unit := units[word_index]).type != "rest":
            note = unit._replace(start=start, end=end, pitch=pitch or round(unit.pitch))
            is_slur = unit.lyric and index and segments[index - 1].word_index == word_index
            notes.append(shift_note(note._replace(type="slur") if is_slur else note, phrase.start))
    return phrase._replace(notes=notes)


def shift_note(note: Note, seconds: float) -> Note:
    return note._replace(start=note.start + seconds, end=note.end + seconds)
