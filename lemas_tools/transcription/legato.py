"""`--fill-words`: notate singing as a score does, with consonants and scoops as parts of their notes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lemas_tools.audio.f0 import hz_to_midi, to_f0_frame
from lemas_tools.music.notes import MAX_LEGATO_GAP_SECONDS, Note
from lemas_tools.text.romanize import romanize
from lemas_tools.transcription.contour import Contour
from lemas_tools.transcription.words import SungWord

_PLOSIVE_LETTERS = tuple("bcdgjkpqtz")  # stops and affricates
_MIN_CONTINUANT_LEAD_SECONDS = 0.02
_MAX_SCOOP_SEMITONES = 2.5  # a whole tone, and the tolerance of a pitch
_MIN_GLIDE_SEMITONES = 0.5


def join_legato_words(words: Sequence[SungWord], lang: str) -> list[SungWord]:
    """Return `words` without the short gaps that consonants leave between them.

    A plosive starts at its release, where the aligner puts it, so its closure ends the previous word.
    Any other sound follows that word directly, and the aligner is late: the boundary is in mid-gap.
    """
    joined, spellings = list(words), romanize([word.text for word in words], lang)
    for left, right in pairwise(index for index, word in enumerate(words) if word.is_sung):
        previous, boundary = joined[left], words[right].start
        if boundary - previous.end > MAX_LEGATO_GAP_SECONDS:
            continue
        if not spellings[right].lower().startswith(_PLOSIVE_LETTERS):
            boundary = min((previous.end + boundary) / 2, boundary - _MIN_CONTINUANT_LEAD_SECONDS)
            boundary = max(boundary, (previous.start + previous.end) / 2)
        joined[left : right + 1] = [
            previous._replace(end=boundary),
            *(mark._replace(start=boundary, end=boundary) for mark in words[left + 1 : right]),
            words[right]._replace(start=boundary),
        ]
    return joined


def merge_scoops(notes: Sequence[Note], contour: Contour) -> list[Note]:
    """Merge a word's first note into its second if it only glides up to it, without a steady pitch."""
    merged: list[Note] = []
    for note in notes:
        if merged and _is_scoop(merged[-1], note, contour):
            merged[-1] = merged[-1]._replace(end=note.end, pitch=note.pitch)
        else:
            merged.append(note)
    return merged


def _is_scoop(note: Note, target: Note, contour: Contour) -> bool:
    frames = slice(to_f0_frame(note.start), to_f0_frame(note.end))
    if not (
        (note.type, target.type) == ("lyric", "slur")
        and 0 < target.pitch - note.pitch <= _MAX_SCOOP_SEMITONES
        and len(hz := contour.hz[frames][contour.voiced[frames]]) >= 3
    ):
        return False
    first_third, _, last_third = np.array_split(hz_to_midi(hz), 3)
    return bool(np.median(last_third) - np.median(first_third) > _MIN_GLIDE_SEMITONES)
