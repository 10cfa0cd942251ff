"""Group timed words into subtitle cues of at most two short lines, split at pauses and punctuation."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from lemas_tools.formats.utterance import Utterance, normalize_whitespace
from lemas_tools.formats.words import WordInterval, merge_zero_duration_words
from lemas_tools.text.sentences import Break, breaks
from lemas_tools.text.tokens import Token, join_words, tokenize

_MAX_LINE_COLUMNS = 42
_MAX_CUE_SECONDS = 7.0
_MIN_CUE_SECONDS = 0.5
_MIN_BREAK_PAUSE_SECONDS = 1.0


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]
    speaker: str | None


class _CueWord(NamedTuple):
    text: str
    start: float
    end: float
    break_after: Break


def build_cues(utterances: Sequence[Utterance]) -> list[Cue]:
    """Return cues sorted by start, timed from the start of the file. A record without words is one cue."""
    return sorted(
        (cue for utterance in utterances for cue in _build_utterance_cues(utterance)),
        key=lambda cue: cue.start,
    )


def _build_utterance_cues(utterance: Utterance) -> Iterator[Cue]:
    cue_words = _to_cue_words(merge_zero_duration_words(utterance.get_absolute_words()), utterance.lang)
    if not cue_words and (tokens := tokenize(normalize_whitespace(utterance.text))):
        lines = _wrap_lines(
            _to_cue_words([WordInterval(token.text, 0, 0) for token in tokens], utterance.lang)
        )
        yield Cue(utterance.offset, utterance.end, lines, utterance.speaker)
    groups = [
        group for phrase in _split_phrases(cue_words) for group in _split_until_fit(phrase, _can_fit_cue)
    ]
    limits = [*(group[0].start for group in groups[1:]), utterance.end]
    for group, limit in zip(groups, limits, strict=False):
        start, end = group[0].start, max(cue_word.end for cue_word in group)
        yield Cue(
            start, max(end, min(start + _MIN_CUE_SECONDS, limit)), _wrap_lines(group), utterance.speaker
        )


def _to_cue_words(words: list[WordInterval], lang: str | None) -> list[_CueWord]:
    texts = [normalize_whitespace(word.word) for word in words]
    text, tokens, position = join_words(texts), [], 0
    for word_text in texts:
        start = text.index(word_text, position)
        tokens.append(Token(word_text, start, position := start + len(word_text)))
    words_with_breaks = zip(texts, words, breaks(text, tokens, lang or "en"), strict=True)
    return [
        _CueWord(word_text, word.start, word.end, break_after)
        for word_text, word, break_after in words_with_breaks
    ]


def _split_phrases(cue_words: list[_CueWord]) -> Iterator[list[_CueWord]]:
    """Split at long pauses and sentence ends. No cue spans two phrases."""
    first_index = 0
    for index, (cue_word, next_word) in enumerate(pairwise(cue_words), 1):
        is_long_enough = next_word.start - cue_words[first_index].start >= _MIN_CUE_SECONDS
        if next_word.start - cue_word.end >= _MIN_BREAK_PAUSE_SECONDS or (
            cue_word.break_after >= Break.SENTENCE and is_long_enough
        ):
            yield cue_words[first_index:index]
            first_index = index
    if cue_words:
        yield cue_words[first_index:]


def _split_until_fit(
    cue_words: list[_CueWord], fits: Callable[[list[_CueWord]], bool]
) -> list[list[_CueWord]]:
    """Bisect recursively, which unlike greedy filling leaves no single word at the end."""
    if len(cue_words) == 1 or fits(cue_words):
        return [cue_words]
    cumulative_widths = list(accumulate(_measure_display_width(cue_word.text) + 1 for cue_word in cue_words))

    def compute_split_cost(split_index: int) -> tuple[bool, float]:
        imbalance = abs(cumulative_widths[split_index - 1] / cumulative_widths[-1] - 0.5)
        pause = min(max(cue_words[split_index].start - cue_words[split_index - 1].end, 0), 0.5)
        boundary_bonus = 0.2 * bool(cue_words[split_index - 1].break_after) + 0.3 * pause
        # Both halves can fit only in a short sequence, which also bounds the cost of the test.
        both_halves_fit = (
            cumulative_widths[-1] <= 6 * _MAX_LINE_COLUMNS
            and fits(cue_words[:split_index])
            and fits(cue_words[split_index:])
        )
        return not both_halves_fit, imbalance - boundary_bonus

    split_index = min(range(1, len(cue_words)), key=compute_split_cost)
    return _split_until_fit(cue_words[:split_index], fits) + _split_until_fit(cue_words[split_index:], fits)


def _can_fit_cue(cue_words: list[_CueWord]) -> bool:
    if cue_words[-1].end - cue_words[0].start > _MAX_CUE_SECONDS:
        return False
    first_line_length = next(
        (index for index in range(1, len(cue_words)) if not _can_fit_line(cue_words[: index + 1])),
        len(cue_words),
    )
    return _can_fit_line(cue_words[first_line_length:])


def _can_fit_line(cue_words: list[_CueWord]) -> bool:
    return _measure_display_width(_join_text(cue_words)) <= _MAX_LINE_COLUMNS


def _wrap_lines(cue_words: list[_CueWord]) -> list[str]:
    return [_join_text(line) for line in _split_until_fit(cue_words, _can_fit_line)]


def _join_text(cue_words: list[_CueWord]) -> str:
    return join_words(cue_word.text for cue_word in cue_words)


def _measure_display_width(text: str) -> int:
    wide_count = (
        0 if text.isascii() else sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    )
    return len(text) + wide_count
