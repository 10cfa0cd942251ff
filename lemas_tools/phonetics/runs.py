"""Shared by the LEMAS models: single-language runs of words, and phones split into model symbols."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import regex

from lemas_tools.errors import RecordError
from lemas_tools.phonetics.espeak import GAP, MARKS, parse_language_flag, phonemize_text
from lemas_tools.phonetics.overrides import get_edge_punctuation
from lemas_tools.phonetics.pinyin import HAN, to_pinyin
from lemas_tools.phonetics.sentence import Word
from lemas_tools.text.tokens import join_words

SIGN = regex.compile(r"[\p{So}\p{Sc}\p{Sm}\p{Co}\p{Cn}]")

_NARROW_MARKS = str.maketrans("。、，！？：；", ".,,!?:;")
_INNER_BRACKETS = re.compile(r"(?<=\w)[(){}\[\]]+(?=\w)")
_BRACKETS = re.compile(r"[(){}\[\]]")
_SYMBOL = re.compile(r"\w+|[^\w\s]")
_IPA_BOUNDARY = re.compile(r"[ˈˌ'.‿-]")
_IPA_LETTER = re.compile(r".[ːʲʰʷ0-9]*")
_IPA_SPELLINGS = str.maketrans({"g": "ɡ", ":": "ː", "ʧ": "tʃ", "ʤ": "dʒ", "\u0361": None, "\u035c": None})
_ENGLISH_SPELLINGS = str.maketrans({"r": "ɹ", "ɫ": "l", "ɝ": "ɜː"})
_MAX_PHONE_LETTERS = 3


class LanguageRun(NamedTuple):
    """Words in one language, and the pause mark that follows them."""

    words: list[Word]
    lang: str
    pause: int


def split_language_runs(words: Sequence[Word]) -> Iterator[LanguageRun]:
    """Split `words` at language changes and pause marks. A leading pause mark is a run with no words."""
    if words and words[0].pause_before:
        yield LanguageRun([], words[0].lang, words[0].pause_before)
    start = 0
    for stop, word in enumerate(words, 1):
        if word.pause or stop == len(words) or words[stop].lang != word.lang:
            yield LanguageRun(list(words[start:stop]), word.lang, word.pause)
            start = stop


def create_language_error(run: LanguageRun, model: str, supported_langs: Sequence[str]) -> RecordError:
    text = join_words(word.text for word in run.words)[:40]
    return RecordError(
        "bad_language", f"{model} speaks {', '.join(supported_langs)}, but {text!r} is in {run.lang}"
    )


def phonemize_run(run: LanguageRun, is_known: Callable[[str], bool], full_stop: str) -> list[str]:
    """Like `to_phone_symbols`, with IPA overrides split into the longest phones that `is_known` accepts."""
    phones = []
    for ipa, group in groupby(run.words, lambda word: word.phonemes):
        if ipa is None:
            text = join_words(word.spoken for word in group)
            phones += [GAP, *to_phone_symbols(text, run.lang, full_stop)]
            continue
        for word in group:
            opening, closing = (
                to_phone_symbols(_filter_marks(edge), run.lang, full_stop)
                for edge in get_edge_punctuation(word.spoken)
            )
            phones += [GAP, *opening, *_split_ipa_phones(ipa, run.lang, is_known), *closing]
    return phones[1:]


def to_phone_symbols(text: str, lang: str, full_stop: str) -> list[str]:
    """Return phone symbols, gaps, marks and flags. Brackets are dropped: no model was trained on them.

    A sign that espeak-ng cannot pronounce is appended unchanged, so that it is reported as unknown.
    """
    text = _BRACKETS.sub("", _INNER_BRACKETS.sub(" ", text))
    phones = phonemize_text(text.translate(_NARROW_MARKS).replace(".", full_stop), lang)
    return _split_phones(phones) + [sign for sign in SIGN.findall(text) if not phonemize_text(sign, lang)]


def _split_phones(phones: Sequence[str]) -> list[str]:
    """Split combining marks into separate symbols. Length and tone marks stay with their letter."""
    return [
        symbol
        for phone in phones
        for symbol in ([phone] if phone == GAP or parse_language_flag(phone) else _SYMBOL.findall(phone))
    ]


def iter_pinyin(words: Sequence[Word], *, for_editor: bool = False) -> Iterator[tuple[str, str]]:
    """Yield each spoken character with its syllable: the override, else the dictionary's, else ""."""
    text = join_words(word.spoken for word in words)
    syllable_overrides = iter_syllable_overrides(words)
    for character, syllable in zip(text, to_pinyin(text, for_editor=for_editor), strict=True):
        yield character, (HAN.match(character) and next(syllable_overrides, None)) or syllable


def iter_syllable_overrides(words: Sequence[Word]) -> Iterator[str | None]:
    """Yield the pinyin override, or None, for each spoken Han character."""
    return (word.phonemes for word in words for _ in HAN.finditer(word.spoken))


def _filter_marks(edge: str) -> str:
    return "".join(mark for mark in edge.translate(_NARROW_MARKS) if mark in MARKS)


def _split_ipa_phones(ipa: str, lang: str, is_known: Callable[[str], bool]) -> Iterator[str]:
    ipa = unicodedata.normalize("NFD", ipa).replace("c\u0327", "ç").translate(_IPA_SPELLINGS)
    if lang == "en":
        ipa = ipa.translate(_ENGLISH_SPELLINGS)
    for syllable in _IPA_BOUNDARY.split(ipa):
        letters = _IPA_LETTER.findall(syllable)
        while letters:
            lengths = range(_MAX_PHONE_LETTERS, 1, -1)
            length = next((length for length in lengths if is_known("".join(letters[:length]))), 1)
            yield "".join(letters[:length])
            del letters[:length]
