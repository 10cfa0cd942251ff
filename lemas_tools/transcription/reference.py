"""Apply reference lyrics as SoulX-Singer does: correct substitutions, and count insertions and deletions.

Each phrase is matched independently, so the reference may list a chorus once, or contain unsung lines.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex
from rapidfuzz.distance import Levenshtein

from lemas_tools.text.romanize import romanize
from lemas_tools.text.tokens import Token, join_words, tokenize

_NON_ALPHANUMERIC = regex.compile(r"[^\p{L}\p{N}]")


class CorrectedLyrics(NamedTuple):
    text: str
    insertions: int = 0
    deletions: int = 0


def correct_lyrics(phrases: Sequence[str], reference: str, lang: str) -> list[CorrectedLyrics]:
    """Return each recognized text of `phrases`, corrected against `reference`."""
    reference_tokens, reference_ids = _tokenize_with_pronunciations(reference, lang)
    line_starts = [
        0,
        *(
            token_index
            for token_index, (a, b) in enumerate(pairwise(reference_tokens), 1)
            if "\n" in reference[a.end : b.start]
        ),
        len(reference_tokens),
    ]
    results: list[CorrectedLyrics] = []
    matches: list[tuple[int, range]] = []
    for phrase in phrases:
        tokens, hypothesis_ids = _tokenize_with_pronunciations(phrase, lang)
        matched_range = _find_closest_range(
            hypothesis_ids, reference_ids, matches[-1][1].stop if matches else 0
        )
        words, insertions, deletions = [], 0, 0
        for edit in Levenshtein.opcodes(
            hypothesis_ids, reference_ids[matched_range.start : matched_range.stop]
        ):
            edit_tokens = reference_tokens[matched_range.start :][edit.dest_start : edit.dest_end]
            insertions += (edit.src_end - edit.src_start) * (edit.tag == "delete")
            deletions += len(edit_tokens) * (edit.tag == "insert")
            words += {"delete": tokens[edit.src_start : edit.src_end], "insert": []}.get(
                edit.tag, edit_tokens
            )
        matches += [(len(results), matched_range)] if matched_range else []
        results.append(CorrectedLyrics(join_words(word.text for word in words), insertions, deletions))

    # If a phrase starts or ends within a line, the words that no adjacent phrase covers are deletions.
    for order, (index, matched_range) in enumerate(matches if len(line_starts) > 2 else ()):
        before = [other.stop for _, other in matches[max(0, order - 1) : order]]
        after = [other.start for _, other in matches[order + 1 : order + 2]]
        deletions = matched_range.start - max(
            edge for edge in line_starts + before if edge <= matched_range.start
        )
        deletions += (
            min(edge for edge in line_starts + after if edge >= matched_range.stop) - matched_range.stop
        )
        results[index] = results[index]._replace(deletions=results[index].deletions + deletions)
    return results


def _tokenize_with_pronunciations(text: str, lang: str) -> tuple[list[Token], list[int]]:
    """Return the sung tokens and a hash of each one's pronunciation, which Chinese homophones share."""
    tokens = [token for token in tokenize(text) if _NON_ALPHANUMERIC.sub("", token.text)]
    pronunciations = romanize([token.text for token in tokens], lang)
    return tokens, [
        hash(_NON_ALPHANUMERIC.sub("", pronunciation or token.text).casefold()) % (1 << 62)
        for token, pronunciation in zip(tokens, pronunciations, strict=True)
    ]


def _find_closest_range(hypothesis: Sequence[int], reference: Sequence[int], expected_start: int) -> range:
    """Return the range of `reference` with the fewest edits, then gaps, then nearest `expected_start`."""
    reference_ids, positions = np.array(reference, np.int64), np.arange(len(reference) + 1)
    # Each cell packs its cost and its start index into one integer, so that the minimum propagates both.
    position_count = len(positions)
    substitution_cost, gap_cost = 100 * position_count, 101 * position_count
    row = positions.copy()
    for token_id in hypothesis:
        row = np.minimum(
            row + gap_cost,
            np.r_[row[0] + gap_cost, row[:-1] + substitution_cost * (reference_ids != token_id)],
        )
        row = np.minimum.accumulate(row - gap_cost * positions) + gap_cost * positions
    costs, starts = np.divmod(row, position_count)
    stop = int(np.lexsort(((starts - expected_start) % position_count, costs))[0])
    return range(int(starts[stop]), stop)
