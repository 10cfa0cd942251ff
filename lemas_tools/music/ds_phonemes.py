"""The phonemes of sung words, in the dictionaries that DiffSinger voices use."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from lemas_tools.phonetics.espeak import phonemize_text
from lemas_tools.phonetics.sung import IPA_VOWEL, phonemize_lyrics, tokenize_lyrics

_DICTIONARY_LANGUAGES = ("en", "zh", "yue")
_PINYIN = re.compile(r"(zh|ch|sh|[bpmfdtnlgkhjqxrzcsyw](?=[aeiouv]))?(.+)")
_JYUTPING = re.compile(r"(?:(ng|[gk]w|[bpmfdtnlgkhwzcsj])(?=[aeiouy]))?(.+)")


class SungSyllable(NamedTuple):
    onset: tuple[str, ...]
    vowel: str
    coda: tuple[str, ...] = ()

    @property
    def phonemes(self) -> tuple[str, ...]:
        return (*self.onset, self.vowel, *self.coda)


class Pronunciation(NamedTuple):
    entry: str
    """The key in a dictionary: a romanized syllable, or a word in lower case."""

    syllables: list[SungSyllable]


def pronounce_words(words: Sequence[str], lang: str) -> list[list[Pronunciation]]:
    """Return, for each lyric, the pronunciation of each of its tokens; or none if it has no pronunciation."""
    tokens = [tokenize_lyrics(word, lang) for word in words]
    if lang not in _DICTIONARY_LANGUAGES:
        return [[found for token in word for found in _pronounce_with_espeak(token, lang)] for word in tokens]
    return [
        [_convert_phoneme(*pair, lang) for pair in zip(word, (phonemes or "").split(), strict=False)]
        for word, phonemes in zip(tokens, phonemize_lyrics(words, lang), strict=True)
    ]


def get_hummed_pronunciation(lang: str) -> Pronunciation:
    return Pronunciation("la", [SungSyllable(("l",), "aa" if lang in ("en", "yue") else "a")])


def _convert_phoneme(token: str, phoneme: str, song_lang: str) -> Pronunciation:
    """`phoneme` is in SoulX-Singer's notation, such as `en_R-IH1-V-ER0` or `zh_lu:4`."""
    lang, _, symbols = phoneme.partition("_")
    if lang == "en":
        prefix, phones = "" if song_lang == "en" else "en/", symbols.lower().split("-")
        names = [prefix + phone.rstrip("012") for phone in phones]
        return Pronunciation(
            _to_entry(token), _split_syllables(names, [phone[-1].isdigit() for phone in phones])
        )
    syllable = symbols.rstrip("0123456").replace("u:", "v")
    match = (_PINYIN if lang == "zh" else _JYUTPING).fullmatch(syllable)
    initial, final = match.groups("") if match else ("", syllable)
    final = _respell_pinyin_final(initial, final) if lang == "zh" else final
    return Pronunciation(syllable, [SungSyllable((initial,) if initial else (), final)])


def _respell_pinyin_final(initial: str, final: str) -> str:
    """Return the name in the opencpop-extension dictionary, which separates vowels that pinyin does not."""
    if final == "i" and initial in ("z", "c", "s", "zh", "ch", "sh", "r"):
        return "i0" if initial in ("z", "c", "s") else "ir"
    if final.startswith("u") and initial in ("j", "q", "x", "y"):
        return f"v{final[1:]}"
    return {"e": "E", "an": "En"}.get(final, final) if initial == "y" else final


def _pronounce_with_espeak(token: str, lang: str) -> Iterator[Pronunciation]:
    phones = [phone for phone in phonemize_text(token, lang) if phone[0].isalpha()]
    if phones:
        yield Pronunciation(
            _to_entry(token), _split_syllables(phones, [bool(IPA_VOWEL.search(phone)) for phone in phones])
        )


def _to_entry(token: str) -> str:
    return re.sub(r"^\W+|\W+$", "", token.lower())


def _split_syllables(phones: list[str], vowel_mask: list[bool]) -> list[SungSyllable]:
    """The last consonant between two vowels starts a syllable. Without a vowel, the last phone is held."""
    vowels = [index for index, is_vowel in enumerate(vowel_mask) if is_vowel] or [len(phones) - 1]
    boundaries = [0, *(max(right - 1, left + 1) for left, right in pairwise(vowels)), len(phones)]
    return [
        SungSyllable(tuple(phones[start:vowel]), phones[vowel], tuple(phones[vowel + 1 : stop]))
        for vowel, (start, stop) in zip(vowels, pairwise(boundaries), strict=True)
    ]
