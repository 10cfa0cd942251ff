"""Other spellings of the same speech, which WER accepts besides a token's readings."""

import re
from collections.abc import Callable, Iterator, Sequence

from lemas_tools.text.lexicon import load_lexicon
from lemas_tools.text.numerals import can_spell, spell_number
from lemas_tools.text.spoken import readings

# Each pattern is searched in one lower-case word. A space in its replacement splits the word.
_RESPELLINGS: dict[str, dict[str, str | Callable[[re.Match[str]], str]]] = {
    "en": {
        r"^percent$": "per cent",
        r"^okay$": "ok",
        r"^alright$": "all right",
        r"^cannot$": "can not",
        r"(met|lit|cent|theat|fib|calib)re(?=s?$)": r"\1er",
        r"(col|fav|hon|lab|neighb|behavi|flav|hum|harb|rum|arm|vap|savi?|od|vig|endeav)our": r"\1or",
        r"(?<=\w{3}[iy])s(?=(?:e[dsr]?|ers|ing|ations?)$)": "z",
        r"(trave|cance|mode|labe|fue|signa|counse)ll(?=ed|ing|[eo]r)": r"\1l",
        r"(def|off|lic)ence": r"\1ense",
        r"(?<=gram)me(?=s?$)|(?<=[ai]log)ue(?=s?$)": "",
        r"^grey": "gray",
    },
    "de": {r"hundert|tausend": r" \g<0> "},
    "es": {r"^porciento$": "por ciento"},
    "fr": {r"^pourcents?$": "pour cent"},
    "it": {r"cento|mila|mille": r" \g<0> "},
    "pt": {r"^porcento$": "por cento"},
    "vi": {r"(?<=^[hklmstv])[yỳýỷỹỵ]$": lambda y: "iìíỉĩị"["yỳýỷỹỵ".index(y[0])]},
}
_SCALE_EXPONENTS = {"zh": (4, 8)}
_DEFAULT_SCALE_EXPONENTS = (3, 6, 9, 12)
_SCALE_PREPOSITIONS = {"es": ("de",), "pt": ("de",), "fr": ("de", "d"), "it": ("di",)}
_MAX_GROUP_COUNT = 5
_MAX_MANTISSA_DECIMALS = 3
_GROUPED_DIGITS = re.compile(r"[1-9][0-9]*(?:[,.' ][0-9]{3}(?![0-9]))*")


def respell_word(word: str, lang: str | None) -> tuple[str, ...]:
    """Return the other spelling of `word`, or `word` itself: `percent` gives `per`, `cent`."""
    for pattern, replacement in _RESPELLINGS.get(lang or "", {}).items():
        word = re.sub(pattern, replacement, word)
    return tuple(word.split())


def find_round_number(tokens: Sequence[str], index: int) -> tuple[str, int] | None:
    """Return the digits of a multiple of 100 at `index`, and its token count: `2 500 000` has three."""
    match = _GROUPED_DIGITS.search(" ".join(tokens[index : index + _MAX_GROUP_COUNT]))
    if not match or match.start() >= len(tokens[index]) or not match[0].endswith("00"):
        return None
    return re.sub(r"\D", "", match[0]), 1 + match[0].count(" ")


def iterate_scaled_readings(digits: str, lang: str) -> Iterator[tuple[str, str]]:
    """Yield the cardinal of a multiple of 100 with each reading that uses one scale word.

    `2500000` gives "two million five hundred thousand" with "two point five million".
    """
    if not can_spell(lang):
        return
    lexicon = load_lexicon(lang)
    cardinal = spell_number(digits, lexicon)
    if lang == "en" and len(digits) == len("2500") and digits[1] != "0":
        yield cardinal, f"{spell_number(digits[:2], lexicon)} hundred"
    exponents = _SCALE_EXPONENTS.get(lang, _DEFAULT_SCALE_EXPONENTS)
    exponent = max((exponent for exponent in exponents if exponent < len(digits)), default=0)
    whole, decimals = digits[:-exponent], digits[-exponent:].rstrip("0")
    if exponent and 0 < len(decimals) <= _MAX_MANTISSA_DECIMALS:
        for scale in _list_scale_words(exponent, lang):
            for mantissa in readings([f"{whole}{lexicon.decimal_mark}{decimals}", *scale.split()], lang)[0]:
                for preposition in ("", *_SCALE_PREPOSITIONS.get(lang, ())):
                    yield cardinal, f"{mantissa} {scale} {preposition}"


def _list_scale_words(exponent: int, lang: str) -> list[str]:
    """Return the words for 10 ** `exponent` as they are inflected after 1, 2 and 5."""
    lexicon = load_lexicon(lang)
    numbers = (spell_number(str(count * 10**exponent), lexicon) for count in (2, 1, 5))
    words = (number.partition(" ")[2] if lexicon.space else number[1:] for number in numbers)
    return list(dict.fromkeys(filter(None, words)))
