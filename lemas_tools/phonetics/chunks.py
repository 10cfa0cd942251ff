"""Split words into the sentences that a model synthesizes one at a time."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from lemas_tools.phonetics.duration import SENTENCE_OVERHEAD_SECONDS, estimate_word_seconds
from lemas_tools.phonetics.pinyin import HAN, split_chinese_words
from lemas_tools.phonetics.sentence import Sentence, Word
from lemas_tools.text.sentences import Break

# Split costs, added to a chunk's relative deviation from the target duration.
_CLAUSE_COST, _BETWEEN_WORDS_COST, _INSIDE_WORD_COST = 0.0, 0.8, 3.0


def split_sentences(words: Sequence[Word], lang: str, max_seconds: float) -> list[Sentence]:
    """Return sentences that contain every word once, in order, or [] if no word is spoken.

    Only a sentence's last word has a `silence`. Only a single word can exceed `max_seconds`.
    """
    return [
        Sentence(tuple(chunk), lang)
        for sentence in _split_at_sentence_ends(words)
        for chunk in _split_evenly(sentence, max_seconds - SENTENCE_OVERHEAD_SECONDS)
    ]


def _split_at_sentence_ends(words: Sequence[Word]) -> list[list[Word]]:
    """Group words by sentence. Isolated punctuation (`* * *`) joins the previous sentence, else the first."""
    sentences: list[list[Word]] = []
    start, has_speech = 0, False
    for stop, word in enumerate(words, 1):
        has_speech = has_speech or word.is_spoken
        if word.break_after < Break.SENTENCE and word.silence is None and stop < len(words):
            continue
        if has_speech:
            sentences.append([])
        if sentences:
            sentences[-1] += words[start:stop]
            start, has_speech = stop, False
    return [_move_silences_to_edges(sentence) for sentence in sentences]


def _move_silences_to_edges(words: list[Word]) -> list[Word]:
    first_spoken_index = next(index for index, word in enumerate(words) if word.is_spoken)
    for index in range(len(words) - 1):
        if (seconds := words[index].silence) is None:
            continue
        words[index] = replace(words[index], silence=None)
        if index < first_spoken_index:
            words[0] = replace(words[0], silence_before=seconds + (words[0].silence_before or 0))
        else:
            words[-1] = replace(words[-1], silence=seconds + (words[-1].silence or 0))
    return words


def _split_evenly(words: list[Word], max_seconds: float) -> Iterator[list[Word]]:
    times = [0.0, *accumulate(map(estimate_word_seconds, words))]
    costs = _compute_split_costs(words) if times[-1] > max_seconds else {}
    split_indices = list(costs)
    start = 0
    while (remaining_seconds := times[-1] - times[start]) > max_seconds and (
        first := bisect_right(split_indices, start)
    ) < len(split_indices):
        target_seconds = remaining_seconds / math.ceil(remaining_seconds / max(max_seconds, 0.01))
        stop = bisect_right(split_indices, times[start] + max_seconds, key=times.__getitem__)
        _, split_index = min(
            (
                costs[index] + abs(times[index] - times[start] - target_seconds) / max(target_seconds, 0.01),
                index,
            )
            for index in split_indices[first : max(stop, first + 1)]
        )
        yield words[start:split_index]
        start = split_index
    yield words[start:]


def _compute_split_costs(words: Sequence[Word]) -> dict[int, float]:
    """Return the cost of one split between each two spoken words, keyed by the index after the split."""
    characters = "".join(word.spoken[-1] if HAN.fullmatch(word.spoken[-1:]) else " " for word in words)
    segments = split_chinese_words(characters) if characters.strip() else characters
    word_starts = set(accumulate(map(len, segments)))
    spoken_indices = [index for index, word in enumerate(words) if word.is_spoken]
    costs = {}
    for previous_index, next_index in pairwise(spoken_indices):
        clause_ends = [
            position + 1
            for position in range(previous_index, next_index)
            if words[position].break_after or words[position].pause
        ]
        if clause_ends:
            costs[clause_ends[-1]] = _CLAUSE_COST
        else:
            is_inside = (
                next_index not in word_starts and characters[previous_index] != " " != characters[next_index]
            )
            costs[previous_index + 1] = _INSIDE_WORD_COST if is_inside else _BETWEEN_WORDS_COST
    return costs
