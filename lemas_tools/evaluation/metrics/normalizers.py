"""Text normalizers for WER: the lemas rules for each language, and those of two benchmarks."""

import string
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, product

import regex

from lemas_tools.evaluation.metrics.variants import find_round_number, iterate_scaled_readings, respell_word
from lemas_tools.text import chinese_script
from lemas_tools.text.annotations import select_speech
from lemas_tools.text.lexicon import load_lexicon
from lemas_tools.text.spoken import readings
from lemas_tools.text.tokens import is_unspaced, tokenize

Units = tuple[str, ...]
"""Words, or characters where a script has no spaces."""

Spellings = list[Units]
"""The possible spoken forms of one token, most likely first."""

Normalizer = Callable[[str, str | None], list[Spellings]]

_CHINESE_LANGUAGES = ("zh", "yue")
_ELISION_LANGUAGES = ("fr", "it", "ca")  # l'eau is two words, and transcripts differ on the space
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_TURKIC_LANGUAGES = ("tr", "az")  # I is the capital of ı, and an apostrophe only marks a suffix
_TURKIC_LETTERS = str.maketrans({"I": "ı", "'": None})
_EQUIVALENT_LETTERS = str.maketrans(dict(zip("妳牠〇ёşţ−⁄", "你它零еșț-/", strict=True)) | {"œ": "oe"})
_SILENT_CHARACTERS = regex.compile(
    r"""[\p{Cf}\p{Variation_Selector}]
    | (?<=\b\p{L})\.(?=\p{L}\b)     # U.S. is US
    | (?<=\p{Cyrillic})\u0301       # a stress mark
    """,
    regex.VERBOSE,
)
# NFKC would turn 10² into 102, and 1½ into 11/2.
_NUMBER_SUFFIX = regex.compile(r"(?<=\d)(?=[\p{No}⁻])")
# German words that case folding would merge with another, which has a short vowel.
_SHARP_S_WORD = regex.compile(r"\b((?:[Mm]a|[Bb]u)ßen?|[Ff]loß|[Ss]choß)\b")
_VIETNAMESE_TONE = regex.compile(r"(?<=[ou])([\u0300\u0301\u0303\u0309\u0323])((?<=o.)[ae]|(?<=u.)y)")
# Signs, separators and symbols that no reading has replaced are still spoken, so they are kept.
_WORD = regex.compile(
    r"""(?:(?<![\p{L}\p{N}\p{M}\-])-(?=\d))?
    [\p{L}\p{N}] (?: [\p{L}\p{N}\p{M}] | '(?=[\p{L}\p{N}]) | (?<=\d)[.,:/](?=\d) )*
    | [\p{Sc}%‰°&+=×÷±@§≤≥≠≈] | (?<=\b\p{L})\#""",
    regex.VERBOSE,
)
_SIGN_OR_FRACTION = regex.compile(r"^\W*[-−]\W?\d|\d[.,/]\d\d?\b")
_MAX_MERGED_SPELLINGS = 64
_CHARACTER = regex.compile(r"\X")
_ASCII_PUNCTUATION = regex.escape(string.punctuation)
# The marks that the zhon package lists for Chinese.
_CHINESE_PUNCTUATION = "！-／：-＠［-｀｛-､\u3000-〃〈-】〔-〟〰〾〿–—‘’‛-‟…‧﹏﹑﹔·"
_SEED_TTS_PUNCTUATION = regex.compile(rf"(?!')[{_ASCII_PUNCTUATION}{_CHINESE_PUNCTUATION}]")
_SOULX_PUNCTUATION = regex.compile(rf"[{_ASCII_PUNCTUATION}]")


def normalize_lemas(text: str, lang: str | None) -> list[Spellings]:
    """Return the spoken forms of each token of `text`. That of an annotation, such as `[noise]`, is empty."""
    text = unicodedata.normalize("NFC", text)
    if lang is None or lang in _CHINESE_LANGUAGES:
        text = _to_simplified(text)
    return spell_tokens(select_speech(text, tokenize(text)), lang)


def normalize_seed_tts(text: str, lang: str | None) -> list[Spellings]:
    return _split_benchmark_units(_SEED_TTS_PUNCTUATION.sub("", text), _is_chinese(text, lang))


def normalize_soulx_singer(text: str, lang: str | None) -> list[Spellings]:
    chinese = _is_chinese(text, lang)
    text = regex.sub(f"[{_CHINESE_PUNCTUATION}]", "", text) if chinese else text
    return _split_benchmark_units(_SOULX_PUNCTUATION.sub("", text), chinese)


def spell_tokens(tokens: Sequence[str], lang: str | None) -> list[Spellings]:
    """Return each token's spoken forms. Numbers and symbols are expanded.

    For a word, the written form comes first, unless it follows a number (`5 km`).
    """
    spoken = readings(tokens, lang) if lang else [(token,) for token in tokens]
    spellings = [
        list(_spell_token(token, forms, not previous.isalpha() and any(map(str.isdigit, previous)), lang))
        for previous, token, forms in zip(["", *tokens], tokens, spoken, strict=False)
    ]
    for index, token in enumerate(tokens):
        if lang and not token.isalpha() and (number := find_round_number(tokens, index)):
            digits, token_count = number
            span = slice(index, index + token_count)
            spellings[span] = _add_scaled_spellings(spellings[span], digits, lang)
    return spellings


@lru_cache(1 << 16)
def _spell_token(
    token: str, forms: tuple[str, ...], follows_digit: bool, lang: str | None
) -> tuple[Units, ...]:
    """Return the units of each of the token's `forms`, each followed by its other spelling if it has one."""
    if any(map(str.isnumeric, token)):
        if lang and not load_lexicon(lang).minus and _SIGN_OR_FRACTION.search(token):
            forms = (token,)  # a language without a lexicon has no words for these, and reads only digits
    elif any(map(str.isalpha, token)):
        forms = (*forms, token) if follows_digit else (token, *forms)
    spellings = []
    for units in (_split_units(form, lang) for form in dict.fromkeys(forms)):
        spellings += [units, tuple(part for unit in units for part in respell_word(unit, lang))]
    return tuple(dict.fromkeys(spellings))


def _add_scaled_spellings(tokens: list[Spellings], digits: str, lang: str) -> list[Spellings]:
    """Add readings such as "two point five million" to a number. Its first token takes all of its units."""
    merged = [tuple(chain(*parts)) for parts in islice(product(*tokens), _MAX_MERGED_SPELLINGS)]
    scaled = [
        replaced
        for old, new in iterate_scaled_readings(digits, lang)
        for units in merged
        for replaced in _replace_units(units, _split_units(old, lang), _split_units(new, lang))
    ]
    unspoken: list[Spellings] = [[()] for _ in tokens[1:]]
    return [list(dict.fromkeys(merged + scaled)), *unspoken] if scaled else tokens


def _replace_units(units: Units, old: Units, new: Units) -> Iterator[Units]:
    for start in range(len(units)):
        if units[start : start + len(old)] == old:
            yield (*units[:start], *new, *units[start + len(old) :])


def _fold_spelling(form: str, lang: str | None) -> str:
    """Remove the differences of case and of Unicode form."""
    text = _NUMBER_SUFFIX.sub(" ", _SILENT_CHARACTERS.sub("", form)).translate(_APOSTROPHES)
    text = unicodedata.normalize("NFKC", text)
    if lang in _TURKIC_LANGUAGES:
        text = text.translate(_TURKIC_LETTERS)
    elif lang in _ELISION_LANGUAGES:
        text = text.replace("'", " ")
    text = text.lower() if _SHARP_S_WORD.search(text) else text.replace("İ", "i").casefold()
    if lang == "vi":  # hòa is hoà
        text = unicodedata.normalize("NFC", _VIETNAMESE_TONE.sub(r"\2\1", unicodedata.normalize("NFD", text)))
    return text.translate(_EQUIVALENT_LETTERS)


@lru_cache(1 << 12)
def _split_units(form: str, lang: str | None) -> Units:
    words = _WORD.findall(_fold_spelling(form, lang))
    texts = (token.text for word in words for token in tokenize(word))
    return tuple(
        unit for text in texts for unit in (_CHARACTER.findall(text) if is_unspaced(text) else [text])
    )


def _is_chinese(text: str, lang: str | None) -> bool:
    return lang in _CHINESE_LANGUAGES if lang else is_unspaced(text)


def _split_benchmark_units(text: str, chinese: bool) -> list[Spellings]:
    return [[tuple("".join(_to_simplified(text).split()) if chinese else text.lower().split())]]


def _to_simplified(text: str) -> str:
    return chinese_script.to_simplified(text) if is_unspaced(text) else text
