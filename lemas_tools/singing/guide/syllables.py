"""Distribute the phones of a word over its notes."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from lemas_tools.music.notes import Note
from lemas_tools.singing.guide.speech import SpokenPhone

_SUSTAINABLE_CONSONANTS = "mnŋlɹrzv"


class Syllable(NamedTuple):
    """The notes of a syllable, and its boundaries as frame indices in the speech."""

    notes: list[Note]
    start: int
    vowel_start: int
    vowel_stop: int
    stop: int


def assign_syllables(notes: Sequence[Note], phones: Sequence[SpokenPhone]) -> Iterator[Syllable]:
    """Yield the syllables of one lyric. Every note and every phone is used."""
    vowels = [[index, index] for index, phone in enumerate(phones) if phone.is_vowel] or [
        _find_consonant_nucleus(phones)
    ]
    groups = _group_notes_by_syllable(notes, len(vowels))
    for index in reversed(range(1, len(vowels))):  # adjacent vowels are merged first
        if len(vowels) > len(groups) and vowels[index][0] == vowels[index - 1][1] + 1:
            vowels[index - 1][1] = vowels.pop(index)[1]
    # Of the consonants between two vowels, the last one starts the next syllable.
    boundaries = [0, *(max(first - 1, last + 1) for (_, last), (first, _) in pairwise(vowels)), len(phones)]
    for syllable_notes, (first, last), (start, stop) in zip(
        _split_groups(groups, len(vowels)), vowels, pairwise(boundaries), strict=True
    ):
        yield Syllable(
            syllable_notes, phones[start].start, phones[first].start, phones[last].stop, phones[stop - 1].stop
        )


def _find_consonant_nucleus(phones: Sequence[SpokenPhone]) -> list[int]:
    """Return the first and last index of the phone to sustain in a word without a vowel."""
    return 2 * [
        max(
            range(len(phones)),
            key=lambda index: (phones[index].symbols[-1] in _SUSTAINABLE_CONSONANTS, index),
        )
    ]


def _group_notes_by_syllable(notes: Sequence[Note], max_count: int) -> list[list[Note]]:
    """Return the notes of each syllable. Notes beyond `max_count` groups join the last group."""
    if any(note.syllable is None for note in notes):
        groups = [[note] for note in notes]
    else:
        groups = [list(group) for _, group in groupby(notes, lambda note: note.syllable)]
    if len(groups) > max_count:
        groups[max_count - 1 :] = [[note for group in groups[max_count - 1 :] for note in group]]
    return groups


def _split_groups(groups: list[list[Note]], count: int) -> Iterator[list[Note]]:
    """Yield `count` groups, by splitting the longest groups into equal parts."""
    durations = np.array([sum(note.end - note.start for note in group) for group in groups])
    split_counts = np.ones(len(groups), int)
    for _ in range(count - len(groups)):
        split_counts[(durations / (split_counts + 1)).argmax()] += 1
    for group, duration, split_count in zip(groups, durations, split_counts, strict=True):
        for start, stop in pairwise(np.linspace(0, duration, split_count + 1)):
            yield list(_crop_notes(group, start, stop))


def _crop_notes(notes: list[Note], start: float, stop: float) -> Iterator[Note]:
    """`start` and `stop` count only sung seconds, so no part falls in a rest."""
    elapsed = 0.0
    for note in notes:
        first, last = max(start - elapsed, 0), min(stop - elapsed, note.end - note.start)
        if last - first > 1e-9:
            yield note._replace(start=note.start + first, end=note.start + last)
        elapsed += note.end - note.start
