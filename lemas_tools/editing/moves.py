"""Find the sentences and clauses that the new text has at another position, so that they can be spliced."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel

from lemas_tools.editing.diff import IndexPair, TokenPair, diff_tokens
from lemas_tools.formats.words import WordInterval
from lemas_tools.phonetics.sentence import Word
from lemas_tools.text.sentences import Break
from lemas_tools.text.tokens import join_words

_MIN_CLAUSE_PAUSE_SECONDS = 0.25  # delimits clauses in a text without punctuation
_MIN_WORD_COUNT = 3  # unless the words are a whole sentence


class Move(NamedTuple):
    """Ranges of old and new tokens that say the same."""

    old: range
    new: range


def find_moves(old: Sequence[Word], times: Sequence[WordInterval], new: Sequence[Word]) -> list[Move]:
    """Return the disjoint moves that lower the indel distance of the texts, in the order of `new`."""
    # Ranges index the spoken words until the end. Each then takes the unspoken tokens that follow it.
    (old_keys, old_starts), (new_keys, new_starts) = _list_spoken_words(old), _list_spoken_words(new)
    if old_keys == new_keys:
        return []
    breaks = [max(word.break_after for word in old[start:stop]) for start, stop in pairwise(old_starts)]
    clause_starts = [
        index
        for index, (previous, start) in enumerate(pairwise(old_starts[:-1]), 1)
        if breaks[index - 1] or times[start].start - times[previous].end >= _MIN_CLAUSE_PAUSE_SECONDS
    ]
    clauses = [range(*edges) for edges in pairwise([0, *clause_starts, len(old_keys)]) if edges[1]]
    candidates = (
        move
        for move in _match_clauses(clauses, old_keys, new_keys)
        if len(move.old) >= _MIN_WORD_COUNT
        or min(breaks[move.old.start - 1], breaks[move.old[-1]]) >= Break.SENTENCE
    )
    moves: list[Move] = []
    distance = Indel.distance(old_keys, new_keys)
    for move in sorted(candidates, key=lambda move: len(move.old)):
        if not distance or any(_find_intersection(move.old, other.old) for other in moves):
            continue
        old_spans, new_spans = zip(move, *moves, strict=True)
        remaining = _remove_spans(old_keys, old_spans), _remove_spans(new_keys, new_spans)
        if (new_distance := Indel.distance(*remaining, score_cutoff=distance - 1)) < distance:
            moves.append(move)
            distance = new_distance
    return [
        Move(range(old_starts[a.start], old_starts[a.stop]), range(new_starts[b.start], new_starts[b.stop]))
        for a, b in sorted(moves, key=lambda move: move.new.start)
    ]


def diff_around_moves(
    old: Sequence[Word],
    new: Sequence[Word],
    lang: str,
    moves: Sequence[Move],
    boundaries: Sequence[IndexPair],
) -> Iterator[TokenPair]:
    """Like `diff_tokens`, but the tokens of `moves` match nothing and do not affect the other pairs."""
    old_indices = _remove_spans(range(len(old)), [move.old for move in moves])
    new_indices = _remove_spans(range(len(new)), [move.new for move in moves])
    pairs = diff_tokens(
        join_words(old[index].text for index in old_indices),
        join_words(new[index].text for index in new_indices),
        lang,
        [(bisect_left(old_indices, i), bisect_left(new_indices, j)) for i, j in boundaries],
    )
    equal_pairs = [
        TokenPair(_restore_range(old_indices, pair.old), _restore_range(new_indices, pair.new), False)
        for pair in pairs
        if pair.old and pair.new and not pair.differs
    ]
    old_stop = new_stop = 0
    for pair in [*equal_pairs, TokenPair(range(len(old), len(old)), range(len(new), len(new)), False)]:
        if any(
            _find_intersection(pair.old, move.old) or _find_intersection(pair.new, move.new) for move in moves
        ):
            continue
        difference = TokenPair(range(old_stop, pair.old.start), range(new_stop, pair.new.start), True)
        yield from (item for item in (difference, pair) if item.old or item.new)
        old_stop, new_stop = pair.old.stop, pair.new.stop


def _list_spoken_words(words: Sequence[Word]) -> tuple[list[str], list[int]]:
    """Return each spoken word's comparison key, and its token index followed by the token count."""
    indices = [index for index, word in enumerate(words) if word.is_spoken]
    keys = ["".join(filter(str.isalnum, words[index].spoken.casefold())) for index in indices]
    return keys, [*indices, len(words)]


def _match_clauses(clauses: Sequence[range], old_keys: list[str], new_keys: list[str]) -> list[Move]:
    """Return the runs of consecutive `clauses` that occur in `new_keys`, whether or not they moved."""
    clauses_by_first_key = defaultdict(list)
    for clause in clauses:
        clauses_by_first_key[old_keys[clause.start]].append(clause)
    runs: list[Move] = []
    index = 0
    while index < len(new_keys):
        expected_start = runs[-1].old.stop if runs else 0
        matches = [
            clause
            for clause in clauses_by_first_key.get(new_keys[index], ())
            if old_keys[clause.start : clause.stop] == new_keys[index : index + len(clause)]
        ]
        if not matches:
            index += 1
            continue
        clause = min(
            matches,
            key=lambda c: (c.start != expected_start, -len(c), (c.start - expected_start) % len(old_keys)),
        )
        move = Move(clause, range(index, index + len(clause)))
        if runs and (runs[-1].old.stop, runs[-1].new.stop) == (clause.start, index):
            move = Move(*(range(a.start, b.stop) for a, b in zip(runs.pop(), move, strict=True)))
        runs.append(move)
        index += len(clause)
    return runs


def _remove_spans[Item](items: Sequence[Item], spans: Sequence[range]) -> list[Item]:
    remaining = list(items)
    for span in sorted(spans, key=lambda span: -span.start):
        del remaining[span.start : span.stop]
    return remaining


def _restore_range(indices: Sequence[int], span: range) -> range:
    return range(indices[span.start], indices[span[-1]] + 1)


def _find_intersection(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)
