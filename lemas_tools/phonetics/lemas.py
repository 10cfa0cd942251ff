"""LEMAS-TTS tokenization: untagged marks, and phones with a language tag, such as `(en)oʊ`."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal

from lemas_tools.phonetics.espeak import GAP, MARKS, parse_language_flag
from lemas_tools.phonetics.pinyin import split_syllable
from lemas_tools.phonetics.runs import (
    SIGN,
    LanguageRun,
    create_language_error,
    iter_pinyin,
    phonemize_run,
    split_language_runs,
)
from lemas_tools.phonetics.scripts import LATIN
from lemas_tools.phonetics.sentence import Sentence, Symbols, Word
from lemas_tools.text.languages import PAPER_LANGUAGES

Role = Literal["prompt", "target", "edit"]

_WORD_GAP = "_"
_PUNCTUATION = frozenset("!,.?\"'^")
_UNTAGGED = _PUNCTUATION | {_WORD_GAP, "#1", "#2", "#3", "#4"}
_NEAREST_UNTAGGED = dict.fromkeys(";:—…", ",") | dict.fromkeys("«»“”", '"')
_CHINESE_MARKS = dict.fromkeys(".。", ".") | dict.fromkeys(",、:", ",") | {"!": "!", "?": "?"}
_LONG_DASH = re.compile("—+")
_PAUSE_THRESHOLDS = (0.4, 0.8, 1.5, 3.0)


def to_lemas_symbols(sentence: Sentence, vocabulary: Container[str], role: Role) -> Symbols:
    """Return the tokens of `sentence`. `role` determines how many final stops are appended."""
    words = [_mark_latin_as_russian(word) if sentence.lang == "ru" else word for word in sentence.words]
    full_stop = "." if any(word.lang == "zh" for word in words) else ","
    tokens: list[str] = []
    for run in split_language_runs(words):
        if run.lang not in PAPER_LANGUAGES:
            raise create_language_error(run, "LEMAS-TTS", PAPER_LANGUAGES)
        tokenize_run = _tokenize_chinese if run.lang == "zh" else _tokenize_alphabetic
        tokens += tokenize_run(run, vocabulary, full_stop)
        tokens.append(f"#{run.pause}" if run.pause else _WORD_GAP)
    tokens += [full_stop] * _count_final_stops(sentence.spoken, role)
    unknown = [token for token in tokens if token not in vocabulary and token not in _PUNCTUATION]
    return Symbols(_remove_redundant_gaps([token for token in tokens if token in vocabulary]), unknown)


def get_pause_mark(gap_seconds: float) -> int:
    """Return the pause mark for a gap between two words: 1 to 4, or 0 for none."""
    return bisect_right(_PAUSE_THRESHOLDS, gap_seconds)


def _mark_latin_as_russian(word: Word) -> Word:
    """Use espeak-ng's Russian voice for Latin words: it switches to English itself, as in training."""
    is_latin = word.lang == "en" and word.phonemes is None and LATIN.search(word.spoken)
    return replace(word, lang="ru") if is_latin else word


def _count_final_stops(text: str, role: Role) -> int:
    if role == "edit":
        return int(not text.endswith(tuple(".。!！?？")))
    return 2 if role == "prompt" and not text.endswith((".", "。")) else 1


def _tokenize_alphabetic(run: LanguageRun, vocabulary: Container[str], full_stop: str) -> Iterator[str]:
    lang = run.lang
    for symbol in phonemize_run(run, lambda phone: f"({run.lang}){phone}" in vocabulary, full_stop):
        if switch_lang := parse_language_flag(symbol):
            lang = switch_lang
        elif symbol == GAP:
            yield _WORD_GAP
        elif symbol in _UNTAGGED:
            yield symbol
        elif symbol not in MARKS or f"({lang}){symbol}" in vocabulary:
            yield f"({lang}){symbol}"
        elif symbol in _NEAREST_UNTAGGED:
            yield _NEAREST_UNTAGGED[symbol]


def _tokenize_chinese(run: LanguageRun, vocabulary: Container[str], full_stop: str) -> Iterator[str]:
    normalized = (_LONG_DASH.sub(",", unicodedata.normalize("NFKC", word.spoken)) for word in run.words)
    character_syllables = iter_pinyin(
        [replace(word, spoken=text) for word, text in zip(run.words, normalized, strict=True)]
    )
    for is_latin, group in groupby(character_syllables, lambda pair: LATIN.match(pair[0]) is not None):
        if is_latin:  # letters that remain after number expansion, as in `3Dmax`
            letters = "".join(character for character, _ in group)
            yield from _tokenize_alphabetic(
                LanguageRun([Word(letters, letters, "en")], "en", 0), vocabulary, full_stop
            )
            yield _WORD_GAP
            continue
        for character, syllable in group:
            if syllable:
                initial, final = split_syllable(syllable)
                if initial or "(zh)" in vocabulary:
                    yield f"(zh){initial}"
                yield from (f"(zh){final}", _WORD_GAP)
            elif character in _CHINESE_MARKS:
                yield _CHINESE_MARKS[character]
            elif character.isalnum() or SIGN.match(character):
                yield f"(zh){character}"


def _remove_redundant_gaps(tokens: Sequence[str]) -> list[str]:
    """Keep only the gaps that are between two phones."""
    result: list[str] = []
    for token in tokens:
        if token in _UNTAGGED and result[-1:] == [_WORD_GAP]:
            result.pop()
        if token != _WORD_GAP or (result and result[-1] not in _UNTAGGED):
            result.append(token)
    return result[:-1] if result[-1:] == [_WORD_GAP] else result
