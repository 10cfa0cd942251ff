"""Romanization of any script into the alphabet of the acoustic models: a-z and the apostrophe."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import regex

from lemas_tools.text.languages import to_iso3
from lemas_tools.text.polyphones import find_contextual_readings
from lemas_tools.text.uroman_engine import transliterate_word

_WORD_CACHE_SIZE = 1 << 16

_APOSTROPHE = re.compile("[’‘ʼʻ`´′＇]")
# Removed before NFKC, which would turn ™ and ½ into letters and digits.
_SYMBOL = regex.compile(r"[[\p{S}\p{No}\p{Me}\p{Extended_Pictographic}\p{DI}]--\p{Braille}]", regex.V1)
_SEPARATOR = regex.compile(r"[\s\p{Pd}/\\་・፡]+")
_NON_LETTER = regex.compile(r"(?:^|[^\p{L}\p{M}\p{Braille}'])\p{M}*+(?<![\p{L}\p{Braille}'])")
_OUTSIDE_ALPHABET = re.compile(r"[^a-z' ]+")
_HAN = r"[\p{Han}&&[\p{Lo}〇々]]"
# pypinyin's phrase search slows down on long runs, and no phrase needs more context than this.
_HAN_RUN = regex.compile(_HAN + "{1,500}", regex.V1)


def romanize(words: Sequence[str], lang: str) -> list[str]:
    """Return a string of a-z, apostrophes and single spaces for each word; "" for an unpronounced one.

    Digits and symbols are dropped: expand them with `spoken.readings` first.
    """
    code = to_iso3(lang)
    return [_romanize_word(word, code) for word in _convert_han_to_pinyin(words)]


@lru_cache(_WORD_CACHE_SIZE)
def _romanize_word(word: str, code: str) -> str:
    word = _SYMBOL.sub("", _APOSTROPHE.sub("'", word))
    word = unicodedata.normalize("NFKC", word).lower()
    parts = (_NON_LETTER.sub("", part).strip("'") for part in _SEPARATOR.split(word))
    latin = " ".join(part if part.isascii() else transliterate_word(part, code) for part in parts)
    ascii_parts = (part.strip("'") for part in _OUTSIDE_ALPHABET.sub("", latin.lower()).split())
    return " ".join(filter(None, ascii_parts))


def _convert_han_to_pinyin(words: Sequence[str]) -> Sequence[str]:
    """Replace Han characters, reading across word boundaries so that 行 is `hang` after 银."""
    text = "".join(words)
    if text.isascii() or not _HAN_RUN.search(text):
        return words
    character_readings = list(text)
    for run in _HAN_RUN.finditer(text):
        character_readings[run.start() : run.end()] = _lookup_pinyin(run.group())
    remaining = iter(character_readings)
    return ["".join(islice(remaining, len(word))) for word in words]


@lru_cache(_WORD_CACHE_SIZE // 16)
def _lookup_pinyin(characters: str) -> tuple[str, ...]:
    """Return one syllable per character. Characters that pypinyin lacks are left unchanged for uroman."""
    from pypinyin import lazy_pinyin

    characters = re.sub("(.)々", r"\1\1", characters)
    # pypinyin writes ü as v, which an acoustic model would treat as a consonant.
    syllables = lazy_pinyin(characters, errors=list)
    for offset, numbered in find_contextual_readings(characters).items():
        syllables[offset] = numbered[:-1]
    return tuple(syllable.replace("v", "u") for syllable in syllables)
