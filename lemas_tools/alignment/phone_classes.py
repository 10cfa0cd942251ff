"""Estimate the broad phone class at each end of a romanized word from its spelling."""

from enum import IntEnum
from functools import lru_cache

import numpy as np


class PhoneClass(IntEnum):
    VOWEL = 0
    GLIDE = 1
    NASAL = 2
    WEAK_FRICATIVE = 3
    SIBILANT = 4
    STOP = 5
    UNKNOWN = 6


# Level of each class relative to a vowel, in the bands of `bands.py`. Only row differences matter.
BAND_PROFILES = np.array(
    [
        (0.0, 0.0, 0.0),
        (0.0, -0.4, -0.4),
        (-0.2, -1.0, -0.7),
        (-1.0, -1.0, 0.0),
        (-1.0, -0.7, 1.0),
        (-1.0, -1.2, -0.7),
        (-0.4, -0.6, -0.2),
    ],
    np.float32,
)


def _build_class_table(**spellings: str) -> dict[str, PhoneClass]:
    """Each keyword is the lowercase name of a `PhoneClass`, with its space-separated spellings."""
    return {
        letters: PhoneClass[class_name.upper()]
        for class_name, group in spellings.items()
        for letters in group.split()
    }


_DEFAULT_CLASSES = _build_class_table(
    vowel="a e i o u",
    glide="l r w y",
    nasal="m n ng",
    weak_fricative="f v h th ph",
    sibilant="s z x sh",
    stop="p b t d k g c q j",
)
_FINAL_CLASSES = _DEFAULT_CLASSES | _build_class_table(vowel="w y h", sibilant="ch ce")
_INITIAL_CLASSES_BY_LANGUAGE = {
    "en": _build_class_table(sibilant="ce ci cy", nasal="kn"),
    "de": _build_class_table(glide="j", weak_fricative="w", sibilant="sc", stop="z"),
    "es": _build_class_table(vowel="h", weak_fricative="j ge gi", sibilant="ce ci"),
    "fr": _build_class_table(vowel="h", sibilant="j ge gi ce ci ch"),
    "it": _build_class_table(vowel="h"),
    "pt": _build_class_table(vowel="h", sibilant="j ge gi ce ci ch"),
    "zh": _build_class_table(stop="z"),
}
_SILENT_FINAL_E = frozenset({"en", "fr"})


@lru_cache(1 << 15)
def get_initial_phone_class(word: str, lang: str) -> PhoneClass:
    letters = word.replace("'", "")
    return _look_up_class(
        _DEFAULT_CLASSES | _INITIAL_CLASSES_BY_LANGUAGE.get(lang, {}), letters[:2], letters[:1]
    )


@lru_cache(1 << 15)
def get_final_phone_class(word: str, lang: str) -> PhoneClass:
    letters = word.rpartition(" ")[2].replace("'", "")
    if lang in _SILENT_FINAL_E and len(letters) > 3 and letters[-1] == "e" and letters[-2] not in "aeiouc":
        letters = letters[:-1]
    return _look_up_class(_FINAL_CLASSES, letters[-2:], letters[-1:])


def _look_up_class(classes: dict[str, PhoneClass], digraph: str, letter: str) -> PhoneClass:
    return classes.get(digraph, classes.get(letter, PhoneClass.UNKNOWN))
