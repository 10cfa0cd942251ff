"""Align the tokens of two texts by spoken form, ignoring case, punctuation and number spelling."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from lemas_tools.evaluation.metrics import normalizers
from lemas_tools.evaluation.metrics.normalizers import Units
from lemas_tools.evaluation.metrics.wer import select_spellings

IndexPair = tuple[int, int]
"""Corresponding indices into the old and the new tokens."""

_AMBIGUOUS_WITHOUT_APOSTROPHE = {"i'd", "i'll", "we'd", "we'll", "we're", "he'll", "she'd", "she'll"}


class TokenPair(NamedTuple):
    """Corresponding token ranges, usually of one token each; `1998` pairs with `nineteen ninety-eight`.

    A punctuation-only token belongs to the preceding pair.
    """

    old: range
    new: range
    differs: bool


def diff_tokens(old: str, new: str, lang: str, boundaries: Sequence[IndexPair] = ()) -> list[TokenPair]:
    """Return pairs that cover both texts in order. No pair crosses an entry of `boundaries`."""
    old_tokens, new_tokens = select_spellings(
        normalizers.normalize_lemas(old, lang), normalizers.normalize_lemas(new, lang)
    )
    edges = [(0, 0)]
    for (old_start, new_start), (old_stop, new_stop) in pairwise(
        [(0, 0), *boundaries, (len(old_tokens), len(new_tokens))]
    ):
        anchors = _find_anchors(old_tokens[old_start:old_stop], new_tokens[new_start:new_stop])
        edges += [*((old_start + i, new_start + j) for i, j in anchors), (old_stop, new_stop)]
    return [
        TokenPair(range(a, b), range(c, d), join_units(old_tokens[a:b]) != join_units(new_tokens[c:d]))
        for (a, c), (b, d) in pairwise(dict.fromkeys(edges))
    ]


def join_units(tokens: Sequence[Units]) -> str:
    """Concatenate the units without separators, so that `e-mail` equals `email`."""
    return "".join(_strip_apostrophes(unit) for token in tokens for unit in token)


def _strip_apostrophes(unit: str) -> str:
    return unit if unit in _AMBIGUOUS_WITHOUT_APOSTROPHE else unit.replace("'", "")


def _find_anchors(old: Sequence[Units], new: Sequence[Units]) -> Iterator[IndexPair]:
    """Yield the edges of equal units that are token boundaries in both texts."""
    (old_units, old_starts), (new_units, new_starts) = _flatten_tokens(old), _flatten_tokens(new)
    for block in Levenshtein.opcodes(old_units, new_units):
        if block.tag == "equal":
            for i, j in enumerate(range(block.dest_start, block.dest_end + 1), block.src_start):
                if i in old_starts and j in new_starts:
                    yield old_starts[i], new_starts[j]


def _flatten_tokens(tokens: Sequence[Units]) -> tuple[list[str], dict[int, int]]:
    """Return the units, and a map from the index of each token's first unit to the token's index."""
    units: list[str] = []
    starts = {}
    for index, token in enumerate(tokens):
        starts[len(units)] = index
        units += map(_strip_apostrophes, token)
    return units, starts | {len(units): len(tokens), 0: 0}
