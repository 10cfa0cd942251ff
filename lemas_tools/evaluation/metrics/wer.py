"""Word error rate, by character in scripts without spaces, and character error rate."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import jiwer
from rapidfuzz.distance import Levenshtein

from lemas_tools.evaluation.metrics import normalizers
from lemas_tools.evaluation.metrics.normalizers import Normalizer, Spellings, Units
from lemas_tools.text.tokens import is_unspaced

_CONTEXT_UNITS = 12


class WordErrors(NamedTuple):
    units: int
    substitutions: int
    deletions: int
    insertions: int

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions


def split_units(
    text: str, lang: str | None, normalizer: Normalizer = normalizers.normalize_lemas
) -> list[str]:
    """The normalised words or characters of a text, with each number in its likeliest reading."""
    return _flatten_units(spellings[0] for spellings in normalizer(text, lang))


def count_word_errors(
    reference: str, hypothesis: str, lang: str | None, normalizer: Normalizer = normalizers.normalize_lemas
) -> WordErrors:
    """Return the reference's unit count and the edit counts, after normalising both texts."""
    reference_units, hypothesis_units = split_unit_pair(reference, hypothesis, lang, normalizer)
    output = jiwer.process_words(" ".join(reference_units), " ".join(hypothesis_units))
    return WordErrors(len(reference_units), output.substitutions, output.deletions, output.insertions)


def count_character_errors(
    reference: str, hypothesis: str, lang: str | None, normalizer: Normalizer = normalizers.normalize_lemas
) -> tuple[int, int]:
    """Return the reference's character count and the edit distance, after normalising both texts.

    The spaces between words count, as in jiwer, unless the reference has a script without spaces.
    """
    reference_units, hypothesis_units = split_unit_pair(reference, hypothesis, lang, normalizer)
    separator = "" if is_unspaced(reference) else " "
    expected, actual = separator.join(reference_units), separator.join(hypothesis_units)
    return len(expected), Levenshtein.distance(expected, actual)


def split_unit_pair(
    reference: str, hypothesis: str, lang: str | None, normalizer: Normalizer
) -> tuple[list[str], list[str]]:
    """Return the units of both texts, with each token in the reading that is nearest to the other text."""
    expected, actual = select_spellings(normalizer(reference, lang), normalizer(hypothesis, lang))
    return _flatten_units(expected), _flatten_units(actual)


def select_spellings(reference: list[Spellings], other: list[Spellings]) -> tuple[list[Units], list[Units]]:
    """Return one spelling per token for both texts: the one closest to the other text in edit distance."""
    chosen = _select_nearest_spellings(other, _flatten_units(spellings[0] for spellings in reference))
    return _select_nearest_spellings(reference, _flatten_units(chosen)), chosen


def _select_nearest_spellings(tokens: list[Spellings], other: list[str]) -> list[Units]:
    """Score each spelling on its local context only, so a long text needs two global alignments in all."""
    chosen = [spellings[0] for spellings in tokens]
    default_units = _flatten_units(chosen)
    other_indices = [
        min(step.dest_start + index, step.dest_end)
        for step in Levenshtein.opcodes(default_units, other)
        for index in range(step.src_end - step.src_start)
    ] + [len(other)]
    end = 0
    for index, spellings in enumerate(tokens):
        start, end = end, end + len(spellings[0])
        if len(spellings) > 1:
            first, last = max(0, start - _CONTEXT_UNITS), min(len(default_units), end + _CONTEXT_UNITS)
            other_context = other[other_indices[first] if first else 0 : other_indices[last]]
            costs = [
                Levenshtein.distance(
                    [*default_units[first:start], *spelling, *default_units[end:last]], other_context
                )
                for spelling in spellings
            ]
            chosen[index] = spellings[costs.index(min(costs))]
    return chosen


def _flatten_units(tokens: Iterable[Units]) -> list[str]:
    return list(chain.from_iterable(tokens))
