"""Declension of Russian units, currencies and the word "целая" after a number."""

import re

from lemas_tools.text.patterns import compile_lazily

_CASES = ("genitive", "dative", "accusative", "instrumental", "prepositional")
# By the ending of the nominative singular: the endings of `_CASES` in the singular, and then the plural.
_NOUN_ENDINGS = {
    "ия": ("ии", "ии", "ию", "ией", "ии", "ия"),
    "а": ("ы", "е", "у", "ой", "е", "а"),
    "я": ("и", "е", "ю", "ей", "е", "я"),
    "ь": ("я", "ю", "ь", "ём", "е", "я"),
    "": ("а", "у", "", "ом", "е", "а"),
}
_ADJECTIVE_ENDINGS = ("ого", "ому", "ый", "ым", "ом")
_PLURAL_ENDINGS = {"dative": "м", "instrumental": "ми", "prepositional": "х"}
# By case: the feminine singular and the plural.
_WHOLE_WORDS = {
    "": ("целая", "целых"),
    "genitive": ("целой", "целых"),
    "dative": ("целой", "целым"),
    "accusative": ("целую", "целых"),
    "instrumental": ("целой", "целыми"),
    "prepositional": ("целой", "целых"),
}
_PHRASE = compile_lazily(re.compile, r"(?:(\w+[ыи])й )?(\w+?)(ия|а|я|ь|)\b(.*)")


def decline_whole(case: str, is_singular: bool) -> str:
    """Return the word after the integer part of a decimal, as in "две целых пять десятых"."""
    return _WHOLE_WORDS[case][not is_singular]


def decline_noun(forms: list[str], case: str, is_singular: bool) -> str:
    """Return a noun phrase in `case`. `forms` are its forms after 1, 2 and 5; one form means indeclinable."""
    phrase = _PHRASE.fullmatch(forms[0])
    if phrase is None or len(set(forms)) == 1 or (case not in _PLURAL_ENDINGS and not is_singular):
        return forms[-1]
    adjective, stem, ending, rest = phrase.groups()
    endings, index = _NOUN_ENDINGS[ending], _CASES.index(case)
    if is_singular:
        is_soft = adjective and adjective.endswith("и")  # `кубический`
        adjective_ending = _ADJECTIVE_ENDINGS[index].replace("ы", "и" if is_soft else "ы")
        words = [adjective and adjective[:-1] + adjective_ending, stem + endings[index] + rest]
    else:
        words = [
            adjective and adjective + _PLURAL_ENDINGS[case],
            stem + endings[-1] + _PLURAL_ENDINGS[case] + rest,
        ]
    return re.sub("(?<=[гкх])ы", "и", " ".join(filter(None, words)))
