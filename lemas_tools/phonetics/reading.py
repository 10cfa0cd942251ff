"""Conversion of text with markup into words with a spoken form, a language and pauses."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice

from lemas_tools.phonetics.markup import ParsedMarkup, create_markup_error, parse_markup
from lemas_tools.phonetics.overrides import Override, resolve_overrides
from lemas_tools.phonetics.pinyin import HAN
from lemas_tools.phonetics.scripts import LATIN, detect_word_lang, fill_missing_langs, guess_lang
from lemas_tools.phonetics.sentence import Word
from lemas_tools.text.annotations import select_speech
from lemas_tools.text.japanese import find_kanji
from lemas_tools.text.patterns import compile_lazily
from lemas_tools.text.sentences import breaks
from lemas_tools.text.spoken import readings
from lemas_tools.text.tokens import Token, join_words, tokenize

__all__ = ["guess_lang", "read_words", "strip_markup"]

_ROMAN = compile_lazily(re.compile, r"\W*(?:[IVX]++(?:[-–—][IVX]+)?|[IVXLCDM]{5,})\W*")
_DIGIT = compile_lazily(re.compile, r"\d")
_CAPITALISED = compile_lazily(re.compile, r"\W*[A-Z]")
# espeak-ng pronounces `ay` as `eye`, and spells `eff` out.
_LETTER_RESPELLINGS = {"ay": "eigh", "eff": "ef"}
_MISPRONOUNCED_LETTER = compile_lazily(re.compile, r"\b(?:ay|eff)\b")
_EMPHASIS = compile_lazily(
    re.compile, r"(?<![\w*])[*_`]++|(?<![*_])[*_`]++(?!\w)"
)  # the marks of *this* and `this`
_SURROGATE = compile_lazily(re.compile, r"[\ud800-\udfff]")


def strip_markup(text: str) -> str:
    """Return `text` without markup. Its tokens are the words of `read_words`."""
    return parse_markup(text).text


def read_words(
    text: str, lang: str, pronunciations: Mapping[str, str] = {}, markup: bool = True
) -> list[Word]:
    """Return one word per token. docs/pronunciation.md describes the markup and `pronunciations`."""
    parsed = parse_markup(text) if markup else ParsedMarkup(text)
    tokens = tokenize(parsed.text)
    token_overrides = resolve_overrides(tokens, parsed.spans, pronunciations)
    written = [
        _SURROGATE.sub("\ufffd", speech if override.respelling is None else override.respelling)
        for speech, override in zip(
            select_speech(_blank_escaped_brackets(parsed), tokens), token_overrides, strict=True
        )
    ]
    spoken = _normalize_words(written, lang)
    token_breaks = breaks(parsed.text, tokens, lang)
    langs = fill_missing_langs(
        _detect_token_langs(tokens, written, spoken, token_overrides, lang), token_breaks, lang
    )
    if find_kanji(parsed.text, lang):
        langs = ["ja" if word_lang == "zh" else word_lang for word_lang in langs]
    start = 0
    for run_lang, run in groupby(langs):
        stop = start + len(list(run))
        if run_lang != lang:
            spoken[start:stop] = _normalize_words(written[start:stop], run_lang)
        start = stop
    columns = zip(tokens, spoken, langs, token_overrides, token_breaks, strict=True)
    words = [
        Word(
            token.text,
            spoken_form,
            word_lang,
            _validate_phonemes(token, word_lang, override),
            break_after=break_after,
        )
        for token, spoken_form, word_lang, override, break_after in columns
    ]
    return _assign_pauses(words, tokens, parsed) if words else []


def _blank_escaped_brackets(parsed: ParsedMarkup) -> str:
    """Return the text with spaces for escaped brackets, so that `\\[Anna\\]` is not an annotation."""
    characters = list(parsed.text)
    for offset in parsed.escapes:
        characters[offset] = characters[offset] if characters[offset] == "#" else " "
    return "".join(characters)


def _normalize_words(written: Sequence[str], lang: str) -> list[str]:
    parts = [
        _EMPHASIS.sub("", word).split() for word in written
    ]  # a respelling may be several words, or none
    flattened = [part for word in parts for part in word]
    selected = (
        _select_reading(word, candidates, lang)
        for word, candidates in zip(flattened, readings(flattened, lang), strict=True)
    )
    return [join_words(islice(selected, len(word))) for word in parts]


def _select_reading(word: str, candidates: tuple[str, ...], lang: str) -> str:
    """Return the best reading. Upper-case words stay as written: the voice tells `NO` from `USA`."""
    if word == candidates[0] or (word in candidates[:2] and word.isupper() and not _ROMAN.fullmatch(word)):
        return word
    if lang != "en":
        return candidates[0]
    return _MISPRONOUNCED_LETTER.sub(lambda match: _LETTER_RESPELLINGS[match[0]], candidates[0])


def _detect_token_langs(
    tokens: Sequence[Token],
    written: Sequence[str],
    spoken: Sequence[str],
    token_overrides: Sequence[Override],
    lang: str,
) -> list[str | None]:
    langs = []
    for index, (word, spoken_form, override) in enumerate(zip(written, spoken, token_overrides, strict=True)):
        detected_lang = detect_word_lang(word, override.lang or lang)
        if detected_lang == "en" and _is_notation(word, spoken_form, written[index - 1] if index else ""):
            detected_lang = None
        langs.append(detected_lang or override.lang)
    for index, token in enumerate(tokens[:-1]):  # the number in `5月` is Chinese in any text
        following = tokens[index + 1]
        if langs[index] is None and token.end == following.start and HAN.search(following.text):
            langs[index] = langs[index + 1]
    return langs


def _is_notation(word: str, spoken_form: str, previous: str) -> bool:
    """Return whether a word in Latin letters is a number or a unit, and so in the language around it."""
    if _DIGIT.search(word) or not spoken_form:
        return True
    is_unit = previous[-1:].isdigit() or not _CAPITALISED.match(word)
    return not LATIN.search(spoken_form) and (is_unit or _ROMAN.fullmatch(word) is not None)


def _validate_phonemes(token: Token, lang: str, override: Override) -> str | None:
    if override.phonemes and (lang == "zh") != (HAN.search(token.text) is not None):
        raise create_markup_error(
            token.text, "pinyin is for Han characters in Mandarin, IPA for other languages"
        )
    return override.phonemes


def _assign_pauses(words: list[Word], tokens: Sequence[Token], parsed: ParsedMarkup) -> list[Word]:
    """Attach each pause and silence to the preceding word. Silences are summed; the longest pause wins."""
    starts = [token.start for token in tokens]
    for offset, pause in parsed.pauses:
        if index := bisect_left(starts, offset):
            words[index - 1] = replace(words[index - 1], pause=max(pause, words[index - 1].pause))
        else:
            words[0] = replace(words[0], pause_before=max(pause, words[0].pause_before))
    for offset, seconds in parsed.silences:
        if index := bisect_left(starts, offset):
            words[index - 1] = replace(words[index - 1], silence=seconds + (words[index - 1].silence or 0))
        else:
            words[0] = replace(words[0], silence_before=seconds + (words[0].silence_before or 0))
    return words
