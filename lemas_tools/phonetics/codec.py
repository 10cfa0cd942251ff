"""Input symbols of the codec editors: LEMAS-Edit, and VoiceCraft (English only, with no tags)."""

import re
from collections.abc import Container, Sequence
from itertools import groupby

from lemas_tools.phonetics.espeak import GAP, MARKS, parse_language_flag
from lemas_tools.phonetics.runs import (
    LanguageRun,
    create_language_error,
    iter_pinyin,
    phonemize_run,
    split_language_runs,
    to_phone_symbols,
)
from lemas_tools.phonetics.sentence import Symbols, Word

_TAGS = {lang: f"({lang})" for lang in ("en", "de", "es", "fr", "it", "pt")} | {"zh": "(cmn)"}
_WORD_GAP = "_"
_SPACE_BEFORE_MARK = re.compile(" (?=[,.;:!?”，。、；：！？])")


def to_codec_symbols(words: Sequence[Word], vocabulary: Container[str]) -> Symbols:
    """Return the symbols of `words`, for LEMAS-Edit if `vocabulary` has language tags, else VoiceCraft."""
    is_lemas = _TAGS["en"] in vocabulary
    model, supported_langs = ("LEMAS-Edit", list(_TAGS)) if is_lemas else ("VoiceCraft", ["en"])
    symbols: list[str] = []
    lang = None
    for run in split_language_runs(words):
        if run.lang not in supported_langs:
            raise create_language_error(run, model, supported_langs)
        if is_lemas and run.lang != lang:
            symbols.append(_TAGS[run.lang])
        lang = run.lang
        if run.lang == "zh":
            phones = to_phone_symbols(_convert_to_pinyin(run), "zh", ",")
        else:
            phones = phonemize_run(run, vocabulary.__contains__, "," if is_lemas else ".")
        symbols += (_to_codec_symbol(phone) for phone in phones if is_lemas or not parse_language_flag(phone))
        if run.pause:  # a checkpoint may lack the tags, and no word is lost without them
            symbols.append(f"#{run.pause}" if is_lemas and f"#{run.pause}" in vocabulary else _WORD_GAP)
    unknown = [symbol for symbol in symbols if symbol not in vocabulary and symbol not in MARKS]
    return Symbols(_merge_gaps([symbol for symbol in symbols if symbol in vocabulary]), unknown)


def get_codec_pause_mark(gap_seconds: float) -> int:
    """Return the pause tag for a gap between words: 2 to 4, or 0 for none. LEMAS-Edit never uses 1."""
    if gap_seconds <= 0.5:
        return 0
    return 2 if gap_seconds < 1.5 else 3 if gap_seconds <= 2.5 else 4


def _convert_to_pinyin(run: LanguageRun) -> str:
    """Return `run` as pinyin. espeak-ng reads Han too, but knows fewer words and accepts no overrides."""
    character_syllables = iter_pinyin(run.words, for_editor=True)
    text = "".join(f" {syllable} " if syllable else character for character, syllable in character_syllables)
    return _SPACE_BEFORE_MARK.sub("", text)


def _to_codec_symbol(phone: str) -> str:
    if switch_lang := parse_language_flag(phone):
        return _TAGS.get(switch_lang, phone)
    return _WORD_GAP if phone == GAP else phone


def _merge_gaps(symbols: Sequence[str]) -> list[str]:
    collapsed = [
        symbol for key, group in groupby(symbols) for symbol in ([key] if key == _WORD_GAP else group)
    ]
    return collapsed[collapsed[:1] == [_WORD_GAP] : len(collapsed) - (collapsed[-1:] == [_WORD_GAP])]
