"""Readers for abbreviations, clipped words, acronyms and Roman numerals."""

import re
import unicodedata

import regex

from lemas_tools.text.alternatives import join_alternatives
from lemas_tools.text.context import TokenContext
from lemas_tools.text.lexicon import Lexicon
from lemas_tools.text.numerals import spell_forms
from lemas_tools.text.patterns import compile_lazily, match_rule

_ROMAN = compile_lazily(
    re.compile, r"(?=[IVXLCDM])(M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3}))([^A-Z]*)"
)
_ROMAN_RANGE = compile_lazily(re.compile, "([IVX]{1,6})[-–—]([IVX]{1,6})")
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_ACRONYM = compile_lazily(regex.compile, r"(\p{Lu}{2,6}|\p{Lu}(?:\.\p{Lu})+)(['’]?s)?")
_VOWEL = compile_lazily(re.compile, "[aeiouyаеёиоуыэюя]")
_APOSTROPHES = str.maketrans("’‘`´", "''''")


def read_abbreviation(context: TokenContext) -> list[str]:
    word, lexicon = context.word, context.lexicon
    if paired := context.expand_paired_abbreviation():
        return paired
    if found := context.search_word_rules():
        return found[1]
    if label := context.expand_label():
        return label
    if month := context.get_month():
        name = lexicon.month_names[month - 1]
        before = (
            context.advance(-1).previous if context.previous_core == "de" else context.previous
        )  # `5 de ene.`
        if before.core[:1].isdigit() or context.following.core[:1].isdigit():
            return [] if name.lower() == word.core.lower() else [name]
    if word.core in lexicon.regions and context.has_cue("region"):
        return [lexicon.regions[word.core]]
    if word.core.isupper() and word.core in lexicon.abbreviations:
        return lexicon.abbreviations[word.core]
    if word.core.isupper() and word.core.isalnum() and not (word.has_full_stop or context.all_capitals):
        return []  # `MS` is not `Ms`
    expansions = word.lookup(lexicon.titles) or word.lookup(lexicon.abbreviations)
    return expansions or [
        word.core.removesuffix(ending) + expansion
        for ending, expansion in lexicon.endings.items()
        if word.has_full_stop and word.core.endswith(ending)
    ]


def read_apostrophes(context: TokenContext) -> list[str]:
    """Read a clipped word (`th'`), and a backtick or an acute accent inside a word, as in ``won`t``."""
    word = context.word
    written = (word.opening[-1:] + word.core + word.closing[:1]).translate(_APOSTROPHES).lower()
    if expansion := context.lexicon.clipped.get(written):
        return [expansion, word.core]
    return [word.core.translate(_APOSTROPHES)] if "`" in word.core or "´" in word.core else []


def read_roman(context: TokenContext) -> list[str]:
    lexicon = context.lexicon
    if ends := _ROMAN_RANGE.fullmatch(context.core):
        low, high = (read_roman(context.with_core(end))[:1] for end in ends.groups())
        return join_alternatives(lexicon, low, [lexicon.to], high)
    match = _ROMAN.fullmatch(context.core)
    if match is None or not lexicon.romans:
        return []
    numeral, suffix = match.groups()
    if suffix in ("'s", "’s") and len(numeral) > 1 and not numeral.strip("IVX"):
        return [reading + suffix for reading in read_roman(context.with_core(numeral))]
    digits = str(parse_roman(numeral))
    is_small = set(numeral) <= set("IVX")
    if suffix:  # `XIXe` and `Ier`, but not `Le` or `Ver`
        is_numeral = is_small and (len(numeral) > 1 or context.core in lexicon.short_romans)
        return spell_forms(digits, lexicon, lexicon.suffixes.get(suffix, [])) if is_numeral else []
    heading = context.previous.lookup(lexicon.labels) or [context.previous_core]
    # Neither `Part C` nor `the book I read` has a numeral.
    is_pronoun = (
        numeral == "I"
        and lexicon.lang == "en"
        and context.previous_core.islower()
        and context.following_core not in ("", "of")
    )
    if heading[0].lower() in lexicon.numbered and (is_small or len(numeral) > 1) and not is_pronoun:
        readings = spell_forms(digits, lexicon, ["cardinal", *lexicon.romans])
        return [*readings[:3], numeral] if is_small else readings
    window = context.format_window()
    if is_small and (
        forms := match_rule(lexicon.roman_rules, window) or match_rule(lexicon.number_rules, window)
    ):
        return spell_forms(digits, lexicon, forms)
    if len(numeral) == 1 or context.all_capitals:
        return []
    readings = spell_forms(digits, lexicon, lexicon.romans)
    if is_small or len(numeral) > 3:
        return readings + expand_acronym(numeral, lexicon)
    return expand_acronym(numeral, lexicon) + readings  # `CD` and `MIX` are seldom numbers


def parse_roman(numeral: str) -> int:
    values = [_ROMAN_VALUES[letter] for letter in numeral]
    return sum(
        -value if value < next_value else value
        for value, next_value in zip(values, [*values[1:], 0], strict=True)
    )


def is_lone_consonant(word: str) -> bool:
    return len(word) == 1 and word.isupper() and not _VOWEL.match(unicodedata.normalize("NFD", word.lower()))


def read_acronym(context: TokenContext) -> list[str]:
    if is_lone_consonant(context.core) and (context.word.has_full_stop or context.core.isascii()):
        return expand_acronym(context.core, context.lexicon)  # an initial or "plan B", but not Russian "В"
    match = _ACRONYM.fullmatch(context.core)
    if match is None or (context.all_capitals and "." not in context.core):
        return []
    in_heading = any(
        len(word) > 1 and word.isupper() for word in (context.previous_core, context.following_core)
    )
    return [reading + (match[2] or "") for reading in expand_acronym(match[1], context.lexicon, in_heading)]


def expand_acronym(capitals: str, lexicon: Lexicon, in_heading: bool = False) -> list[str]:
    letters = capitals.lower().replace(".", "")
    if not all(letter in lexicon.letter_names for letter in letters):
        return [capitals]
    spelled_letters = lexicon.space.join(lexicon.letter_names[letter] for letter in letters)
    if "." in capitals or len(letters) == 1 or not _VOWEL.search(letters):
        return [spelled_letters]
    return [capitals, spelled_letters] if len(letters) > 3 or in_heading else [spelled_letters, capitals]
