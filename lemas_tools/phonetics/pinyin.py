"""Numbered pinyin for Han characters, with the tone sandhi that LEMAS-TTS was trained on."""

import re
import unicodedata
from functools import lru_cache

import regex

from lemas_tools.phonetics.phrases import get_default_reading, lookup_longest_phrase
from lemas_tools.text.polyphones import find_contextual_readings

HAN = regex.compile(r"[\p{Han}&&[\p{Lo}〇々]]", regex.V1)

_TONE_BY_DIACRITIC = {"\u0304": "1", "\u0301": "2", "\u030c": "3", "\u0300": "4"}
# Interjections that no model has a final for.
_NEAREST_SYLLABLE = {"n": "en", "ng": "en", "m": "en", "hm": "hen", "hng": "heng", "e\u0302": "ei"}
_INITIAL = re.compile("[zcs]h|[b-df-hj-np-tw-z]|")
_FULL_FINALS = {"iu": "iou", "ui": "uei", "un": "uen"}


def split_chinese_words(text: str) -> list[str]:
    """Split `text` into Chinese words and the text between them. The segments concatenate to `text`."""
    import rjieba  # builds its dictionary on import

    return rjieba.cut(text)


def to_pinyin(text: str, *, for_editor: bool = False) -> list[str]:
    """Return one syllable per character, such as `lv4` or `de5`, or "" where there is no reading.

    `for_editor` selects LEMAS-Edit's sandhi rules for 一 and 不, which differ from those of LEMAS-TTS.
    """
    text = re.sub("(.)々", r"\1\1", text)
    by_context = find_contextual_readings(text)
    syllables: list[str] = []
    for word in split_chinese_words(text):
        offsets = range(len(syllables), len(syllables) + len(word))
        syllables += _read_word(word, tuple(map(by_context.get, offsets)), for_editor)
    return syllables


def split_syllable(syllable: str) -> tuple[str, str]:
    """Return the initial and the full final. `y` and `w` count as initials: `you3` is `y`, `iou3`."""
    initial = _INITIAL.findall(syllable)[0]
    final, tone = syllable[len(initial) : -1], syllable[-1]
    if initial in ("j", "q", "x", "y") and final.startswith("u"):
        final = "v" + final[1:]
    elif initial == "y" and not final.startswith("i") and final != "o":
        final = "i" + final
    elif initial == "w" and final not in ("u", "ong"):
        final = "u" + final
    return initial, _FULL_FINALS.get(final, final) + tone


@lru_cache(1 << 16)
def _read_word(word: str, by_context: tuple[str | None, ...], for_editor: bool) -> tuple[str, ...]:
    readings: list[str] = []
    while len(readings) < len(word):
        rest = word[len(readings) :]
        phrase = lookup_longest_phrase(rest) if HAN.match(rest) else []
        phrase = [_to_numbered_pinyin(accented) for accented in phrase or [get_default_reading(rest[0])]]
        phrase = [rule or entry for rule, entry in zip(by_context[len(readings) :], phrase, strict=False)]
        readings += phrase if for_editor else _apply_phrase_sandhi(rest, phrase)
    if for_editor and word[-1] not in "不一":
        readings = _apply_editor_sandhi(word, readings)
    for index in range(len(readings) - 1):
        if [syllable[-1:] for syllable in readings[index : index + 3]] == ["3"] * 3:
            readings[index + 1] = _with_tone(readings[index + 1], "2")
        if readings[index][-1:] == readings[index + 1][-1:] == "3":
            readings[index] = _with_tone(readings[index], "2")
    return tuple(readings)


def _apply_phrase_sandhi(characters: str, readings: list[str]) -> list[str]:
    """Change a final run of third tones to second, except the last; 不 and 一 depend on the next tone."""
    index = len(readings) - 1
    while index and readings[-1].endswith("3") and readings[index - 1].endswith("3"):
        index -= 1
        readings[index] = _with_tone(readings[index], "2")
    for index, (character, syllable) in enumerate(zip(characters, readings, strict=False)):
        if character not in "不一" or syllable.endswith("5"):
            continue
        if index + 1 == len(readings):
            readings[index] = _with_tone(syllable, "4" if character == "不" else "1")
        elif readings[index + 1].endswith("4"):
            readings[index] = syllable.replace("4", "2")
        else:
            readings[index] = _with_tone(syllable, "4")
    return readings


def _apply_editor_sandhi(word: str, readings: list[str]) -> list[str]:
    for index, character in enumerate(word[:-1]):
        if character == "一" and index and word[index - 1] == word[index + 1]:
            readings[index] = "yi5"
        elif character in "不一" and readings[index + 1].endswith("4"):
            readings[index] = _with_tone(readings[index], "2")
    return readings


def _to_numbered_pinyin(accented: str) -> str:
    letters = unicodedata.normalize("NFD", accented).replace("u\u0308", "v")
    tone = next((_TONE_BY_DIACRITIC[mark] for mark in letters if mark in _TONE_BY_DIACRITIC), "5")
    toneless = "".join(letter for letter in letters if letter not in _TONE_BY_DIACRITIC)
    return toneless and _NEAREST_SYLLABLE.get(toneless, toneless) + tone


def _with_tone(syllable: str, tone: str) -> str:
    return syllable[:-1] + tone
