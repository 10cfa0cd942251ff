"""Fit words to notes when their counts differ, without using the notes of any other phrase."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from lemas_tools.errors import RecordError
from lemas_tools.music.lyrics import (
    LyricWord,
    assign_words,
    count_required_notes,
    find_holds,
    find_matching_holds,
)
from lemas_tools.music.notes import Note, format_time, split_into_words
from lemas_tools.text.tokens import join_words

_MIN_SYLLABLE_SECONDS, _INSERTED_SYLLABLE_SECONDS = 0.1, 0.25
_MAX_CROWDED_SYLLABLES = 5  # a long word fits on any note
_LINE_END_BONUS = 3  # in syllables
MIN_BREATH_SECONDS = 0.25


def fit_words(notes: list[Note], words: Sequence[LyricWord], lang: str) -> list[Note]:
    """Return `notes`, which have no rests, with the lyrics `words`. A phrase that gets none is a rest."""
    if not words:
        return []
    if (holds := find_matching_holds(notes, words, lang)) is not None:
        return list(assign_words(notes, holds, words))
    phrases = _split_at_breaths(notes)
    capacities = [find_holds(phrase, lang).count(False) for phrase in phrases]
    fitted = []
    for phrase, phrase_words in zip(phrases, _distribute_words(words, capacities), strict=True):
        hummed = [note for note in phrase if not note.lyric]
        fitted += _fit_phrase(phrase, phrase_words, find_holds(phrase, lang)) if phrase_words else hummed
    return fitted


def _split_at_breaths(notes: Sequence[Note]) -> list[list[Note]]:
    """Return the sung notes of each phrase. A rest inside a word does not end a phrase."""
    phrases: list[list[Note]] = []
    for word in split_into_words(notes):
        if not phrases or word[0].start - phrases[-1][-1].end >= MIN_BREATH_SECONDS:
            phrases.append([])
        phrases[-1] += word
    return phrases


def _distribute_words(words: Sequence[LyricWord], capacities: list[int]) -> list[Sequence[LyricWord]]:
    """Split `words` in proportion to the phrases' syllable counts, at line ends where those are near."""
    offsets = np.cumsum([0, *(len(word.syllable_indices) for word in words)])
    bonuses = _LINE_END_BONUS * np.array([False, *(word.ends_line for word in words[:-1]), False])
    cuts = [0]
    for capacity in accumulate(capacities[:-1]):
        costs = np.abs(offsets - offsets[-1] * capacity / sum(capacities)) - bonuses
        first = min(cuts[-1] + 1, len(words))
        cuts.append(first + int(costs[first:].argmin()))
    return [words[start:stop] for start, stop in pairwise([*cuts, len(words)])]


def _fit_phrase(notes: list[Note], words: Sequence[LyricWord], holds: list[bool]) -> list[Note]:
    """Hold syllables over the surplus notes, or split the longest notes among the surplus syllables."""
    count = count_required_notes(words)
    if count <= len(notes):
        # Syllables start where the old ones did, then on the longest notes.
        ranked = sorted(range(1, len(notes)), key=lambda n: (holds[n], notes[n].start - notes[n].end))
        starts = {0, *ranked[: count - 1]}
        return list(assign_words(notes, [index not in starts for index in range(len(notes))], words))
    durations = np.array([note.end - note.start for note in notes])
    if count - len(notes) >= _MAX_CROWDED_SYLLABLES and durations.sum() < count * _MIN_SYLLABLE_SECONDS:
        raise RecordError(
            "lyrics_mismatch",
            f"{join_words(word.text for word in words)!r:.60} has {count} syllables, but the melody has "
            f"{durations.sum():.2f} s for it at {format_time(notes[0].start)}; cut words, or add notes",
        )
    part_counts = np.ones(len(notes), int)
    for _ in range(count - len(notes)):
        part_counts[(durations / (part_counts + 1)).argmax()] += 1
    parts = [part for note, n in zip(notes, part_counts, strict=True) for part in _split_note(note, n)]
    return list(assign_words(parts, [False] * count, words))


def _split_note(note: Note, count: int) -> Iterator[Note]:
    for start, end in pairwise(np.linspace(note.start, note.end, count + 1).tolist()):
        yield note._replace(start=start, end=end)


def insert_words(
    previous: list[Note], following: list[Note], words: Sequence[LyricWord], starts_line: bool, seconds: float
) -> tuple[list[Note], list[Note]]:
    """Return `previous` with `words` appended, and `following`. Each is a word's notes, or empty at an end.

    The new words go in the rest between them, or else in the second half of the previous word's last note.
    `seconds` is the song's duration.
    """
    count = count_required_notes(words)
    start, end = previous[-1].end if previous else 0.0, following[0].start if following else seconds
    if end - start >= count * _MIN_SYLLABLE_SECONDS:
        duration = min(end - start, count * _INSERTED_SYLLABLE_SECONDS)
        if following and starts_line:
            note = Note(end - duration, end, following[0].pitch)
        else:
            note = Note(start, start + duration, previous[-1].pitch)
    elif previous:
        kept, note = _split_note(previous[-1], 2)
        previous = [*previous[:-1], kept]
    else:  # the song starts with its first word, so that word is delayed
        note, kept = _split_note(following[0], 2)
        following = [kept, *following[1:]]
    return [*previous, *_fit_phrase([note], words, [False])], following
