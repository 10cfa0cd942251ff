"""Word boundary errors against a reference that may tokenize or spell its words differently."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq

from lemas_tools.evaluation.metrics.normalizers import Units, spell_tokens
from lemas_tools.evaluation.metrics.wer import select_spellings

WordDicts = Sequence[Mapping[str, Any]]


def compute_boundary_errors(
    words: WordDicts, reference: WordDicts, pairs: list[tuple[range, range]]
) -> NDArray[np.float64]:
    """Return [pairs, 2]: the start and end errors in milliseconds, positive where `words` are late."""

    def get_edges(side: WordDicts, run: range) -> NDArray[np.float64]:
        return np.array([side[run[0]]["start"], side[run[-1]]["end"]], np.float64)

    return 1000 * np.reshape(
        [get_edges(words, actual) - get_edges(reference, expected) for actual, expected in pairs], (-1, 2)
    )


def match_words(words: WordDicts, reference: WordDicts, lang: str | None) -> list[tuple[range, range]]:
    """Return index ranges into `words` and `reference` that have the same spoken form.

    Most hold one word each, but `1998` pairs with `nineteen ninety eight`.
    """
    spellings = (spell_tokens([word["word"] for word in side], lang) for side in (reference, words))
    expected, actual = map(_UnitSequence, select_spellings(*spellings))
    pairs, pair_start = [], None
    for actual_units, expected_units in _align_units(actual, expected):
        if actual.is_word_boundary(actual_units.start) and expected.is_word_boundary(expected_units.start):
            pair_start = actual_units.start, expected_units.start
        if (
            pair_start
            and actual.is_word_boundary(actual_units.stop)
            and expected.is_word_boundary(expected_units.stop)
        ):
            pairs.append(
                (
                    actual.get_word_range(pair_start[0], actual_units.stop),
                    expected.get_word_range(pair_start[1], expected_units.stop),
                )
            )
            pair_start = None
    return pairs


class _UnitSequence:
    def __init__(self, words: list[Units]) -> None:
        self.units = [unit for word in words for unit in word]
        self._word_indices = [index for index, word in enumerate(words) for _ in word]

    def is_word_boundary(self, unit: int) -> bool:
        return unit in (0, len(self.units)) or self._word_indices[unit] != self._word_indices[unit - 1]

    def get_word_range(self, start: int, stop: int) -> range:
        return range(self._word_indices[start], self._word_indices[stop - 1] + 1)


def _align_units(actual: _UnitSequence, expected: _UnitSequence) -> Iterator[tuple[range, range]]:
    """Yield corresponding unit ranges. Equal units are anchors; gaps are paired only if unambiguous."""
    actual_index = expected_index = 0
    for block in LCSseq.editops(actual.units, expected.units).as_matching_blocks():
        if block.a - actual_index != block.b - expected_index:
            if block.a > actual_index and block.b > expected_index:
                counts = (
                    len(actual.get_word_range(actual_index, block.a)),
                    len(expected.get_word_range(expected_index, block.b)),
                )
                if 1 in counts:
                    yield range(actual_index, block.a), range(expected_index, block.b)
            actual_index, expected_index = block.a, block.b
        for unit, expected_unit in enumerate(range(expected_index, block.b + block.size), actual_index):
            yield range(unit, unit + 1), range(expected_unit, expected_unit + 1)
        actual_index, expected_index = block.a + block.size, block.b + block.size
