"""The steps that score writers share: syllables, their spelling, and a grid for times."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Literal, NamedTuple

import regex

from lemas_tools.errors import RecordError
from lemas_tools.music.notes import HOLD, NEXT_SYLLABLE, Note, split_into_words
from lemas_tools.phonetics.sung import count_syllables
from lemas_tools.text.tokens import is_unspaced

HUMMED_SYLLABLE = "la"

_VOWEL_RUN = regex.compile(r"(?i)[aeiouyà-æè-ïò-öø-ýāēīōūăąęěőűůœαεηιουωάέήίόύώаеёиоуыэюяіїє]+")
_ONSET = regex.compile(r"(?i)(?:[bcfgkpt]r|[bcfgkp]l|[cpstw]h|qu|\p{L})$")


class WrittenSyllable(NamedTuple):
    text: str
    """Empty on a note that holds a syllable or has no lyric."""

    position: Literal["single", "begin", "middle", "end"] = "single"


def index_syllables(notes: Iterable[Note], lang: str) -> list[Note]:
    """Return the sung notes. A word without syllable indices gets a syllable per note, and holds its last."""
    indexed: list[Note] = []
    for word in split_into_words(notes):
        if word[0].lyric and word[1:] and any(note.syllable is None for note in word):
            last_index = 0
            with suppress(RecordError):  # in a language that espeak-ng lacks, the word is not divided
                last_index = count_syllables(word[0].lyric, lang) - 1
            indexed += [
                note._replace(syllable=min(index, last_index) if last_index > 0 else None)
                for index, note in enumerate(word)
            ]
        else:
            indexed += word
    return indexed


def list_lyric_marks(notes: Sequence[Note]) -> list[str]:
    """Return, for each of the sung `notes`, its word, `+` for the word's next syllable, or `-` for a hold."""
    return [
        note.lyric if note.type == "lyric" else HOLD if note.syllable == previous.syllable else NEXT_SYLLABLE
        for previous, note in pairwise([*notes[:1], *notes])
    ]


def spell_syllables(notes: Sequence[Note]) -> Iterator[WrittenSyllable]:
    """Yield the part of its word that is printed under each of the sung `notes`."""
    for word in split_into_words(notes):
        marks = list_lyric_marks(word)[1:]
        texts = _split_spelling(word[0].lyric, 1 + marks.count(NEXT_SYLLABLE))
        syllables = iter(
            [WrittenSyllable(texts[0])]
            if len(texts) == 1
            else [
                WrittenSyllable(texts[0], "begin"),
                *(WrittenSyllable(text, "middle") for text in texts[1:-1]),
                WrittenSyllable(texts[-1], "end"),
            ]
        )
        yield next(syllables)
        for mark in marks:
            yield next(syllables, WrittenSyllable("")) if mark == NEXT_SYLLABLE else WrittenSyllable("")


def _split_spelling(word: str, count: int) -> list[str]:
    """Split `word` into at most `count` parts, before the consonant that precedes a vowel where possible."""
    if count == 1 or is_unspaced(word):
        return [word]
    between_vowels = [
        onset.start() if (onset := _ONSET.search(word, left.end(), right.start())) else 0
        for left, right in pairwise(_VOWEL_RUN.finditer(word))
    ]
    letter_pairs = [match.end() for match in regex.finditer(r"\p{L}\p{M}*(?=\p{L})", word)]
    inside_vowels = [index for index in letter_pairs if _VOWEL_RUN.fullmatch(word, index - 1, index + 1)]
    candidates = dict.fromkeys([*between_vowels, *inside_vowels, *letter_pairs])
    cuts = sorted([index for index in candidates if index in letter_pairs][: count - 1])
    return [word[start:end] for start, end in pairwise([0, *cuts, len(word)])]


def quantize_notes(notes: Iterable[Note], tick_seconds: float, min_ticks: int = 1) -> list[Note]:
    """Return the sung notes with times in whole ticks. Boundaries are rounded, so no error accumulates."""
    quantized, end = [], 0
    for note in notes:
        if note.type != "rest":
            start = max(end, round(note.start / tick_seconds))
            end = max(start + min_ticks, round(note.end / tick_seconds))
            quantized.append(note._replace(start=start, end=end))
    return quantized
