"""Split a sentence into phrases that Kokoro synthesizes in one pass each."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from lemas_tools.models.kokoro.loader import MAX_SYMBOL_COUNT
from lemas_tools.phonetics.duration import estimate_word_seconds
from lemas_tools.phonetics.espeak import GAP
from lemas_tools.phonetics.kokoro import KokoroToken
from lemas_tools.phonetics.sentence import Word

_SPLIT_PAUSE_SECONDS = 0.1


class KokoroPhrase(NamedTuple):
    units: Sequence[KokoroToken]
    """Start with a phone and end with one punctuation mark."""
    pause: float
    """Seconds of silence before the next phrase."""

    @property
    def symbols(self) -> str:
        return "".join(unit.symbols for unit in self.units)


def split_into_phrases(units: Sequence[KokoroToken], words: Sequence[Word]) -> Iterator[KokoroPhrase]:
    """Yield phrases split at pause marks, and wherever the model's symbol limit would be exceeded."""
    phones = [(index, unit.word_index) for index, unit in enumerate(units) if unit.word_index is not None]
    start = 0
    for (last, word), (first, next_word) in pairwise(phones):
        if mark := max((between.pause for between in words[word:next_word]), default=0):
            yield from _split_to_max_length(
                units[start : last + 2], estimate_word_seconds(Word("", "", "", pause=mark))
            )
            start = first
    if units:
        yield from _split_to_max_length(units[start:], 0.0)


def _split_to_max_length(units: Sequence[KokoroToken], pause: float) -> Iterator[KokoroPhrase]:
    """Split recursively near the middle: preferably after punctuation, then at a space, then in a word."""
    if len(KokoroPhrase(units, pause).symbols) <= MAX_SYMBOL_COUNT:
        yield KokoroPhrase(units, pause)
        return

    def compute_split_cost(index: int) -> float:
        separator_count = sum(unit.word_index is None for unit in units[max(index - 2, 0) : index])
        return abs(index / len(units) - 0.5) - 0.2 * separator_count * (units[index - 1].symbols == GAP)

    split_index = min(
        (index for index in range(1, len(units)) if units[index].word_index is not None),
        key=compute_split_cost,
    )
    head = list(units[: split_index - (units[split_index - 1].symbols == GAP)])
    yield from _split_to_max_length(
        head if head[-1].word_index is None else [*head, KokoroToken(",")], _SPLIT_PAUSE_SECONDS
    )
    yield from _split_to_max_length(units[split_index:], pause)
