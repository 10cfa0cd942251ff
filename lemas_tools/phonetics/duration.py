"""Speech duration estimates at a normal speaking rate, for any script."""

import unicodedata
from functools import lru_cache

import regex

from lemas_tools.phonetics.sentence import Sentence, Word
from lemas_tools.text.sentences import Break
from lemas_tools.text.tokens import tokenize

SENTENCE_OVERHEAD_SECONDS = 0.3
"""Utterance onset and offset, which make an isolated word longer than the same word in context."""

_WORD_SECONDS = 0.05
_BREAK_SECONDS = 0.2
_PAUSE_SECONDS = (0.0, 0.6, 1.15, 2.25, 3.5)  # the midpoint of each pause mark's gap range
_CHARACTER_SECONDS = (
    (regex.compile(r"\p{Han}"), 0.17),
    (regex.compile(r"\p{Hangul}|\p{Ethiopic}"), 0.15),
    (regex.compile(r"\p{Hiragana}|\p{Katakana}"), 0.08),
    (regex.compile(r"\p{N}"), 0.3),  # digits remain in languages without number spelling
    (regex.compile(r"(?=\p{L})[\p{Arabic}\p{Hebrew}]"), 0.085),  # short vowels are not written
    (regex.compile(r"(?=\p{L})[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"), 0.04),  # each is a token too
    (regex.compile(r"\p{L}|\p{Mc}"), 0.06),
)


def estimate_sentence_seconds(sentence: Sentence) -> float:
    """Return the estimated duration, including pause marks and excluding exact silences."""
    if not sentence.words:
        return SENTENCE_OVERHEAD_SECONDS
    return (
        SENTENCE_OVERHEAD_SECONDS
        + sum(map(estimate_word_seconds, sentence.words))
        - estimate_break_seconds(sentence.words[-1])
    )


def estimate_word_seconds(word: Word) -> float:
    """Return the estimated duration of the word, its pause marks and the break after it."""
    pause_seconds = _PAUSE_SECONDS[word.pause_before] + _PAUSE_SECONDS[word.pause]
    return _estimate_text_seconds(word.spoken) + pause_seconds + estimate_break_seconds(word)


def estimate_break_seconds(word: Word) -> float:
    return _BREAK_SECONDS if word.break_after is not Break.NONE and not word.pause else 0.0


@lru_cache(1 << 16)
def _estimate_text_seconds(text: str) -> float:
    text = unicodedata.normalize("NFC", text)
    word_count = sum(any(map(str.isalnum, token.text)) for token in tokenize(text))
    return word_count * _WORD_SECONDS + sum(map(_estimate_character_seconds, text))


@lru_cache(1 << 16)
def _estimate_character_seconds(character: str) -> float:
    return next((seconds for script, seconds in _CHARACTER_SECONDS if script.match(character)), 0.0)
