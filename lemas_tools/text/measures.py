"""Parsing of what follows a number: a scale, a unit or currency, and a rate, as in `M€/year`."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from lemas_tools.text.cldr import find_currency, find_unit, lookup_symbol
from lemas_tools.text.lexicon import Lexicon
from lemas_tools.text.patterns import compile_lazily

_POWER = compile_lazily(re.compile, r"([^\W\d²³]+)\^?([23²³])")
_MAX_SYMBOL_LENGTH = 40


class Measure(Struct, frozen=True):
    """The spoken words for the parts of a measure. `scale` and `noun` list their forms between bars."""

    scale: str = ""
    noun: str = ""
    is_currency: bool = False
    rate: str = ""


@lru_cache(1 << 12)
def parse_measure(text: str, lexicon: Lexicon, is_money: bool = False) -> Measure | None:
    """Return the measure that `text` spells. With `is_money`, the currency precedes the number."""
    if not text or len(text) > _MAX_SYMBOL_LENGTH:
        return None
    if scale := find_scale(text, lexicon, is_money):
        return Measure(scale)
    if not is_money:
        if currency := find_currency_noun(text, lexicon, follows_number=True):
            return Measure("", currency, is_currency=True)
        if unit := _find_unit_noun(text, lexicon):
            return Measure("", unit)
        if text[-1] in lexicon.currencies and (scale := find_scale(text[:-1], lexicon, is_money=True)):
            return Measure(scale, lexicon.currencies[text[-1]], is_currency=True)
        abbreviation, _, symbol = text.partition(".")  # `тыс.руб`
        if abbreviation.lower() in lexicon.scales and (measure := parse_measure(symbol, lexicon)):
            return replace(measure, scale=lexicon.scales[abbreviation.lower()])
    head, slash, divisor = text.rpartition("/")
    measure = parse_measure(head, lexicon, is_money) if head else Measure()
    if slash and measure is not None and (rate := _read_rate(divisor, lexicon)):
        return replace(measure, rate=lexicon.space.join(filter(None, (measure.rate, rate))))
    return None


def find_scale(word: str, lexicon: Lexicon, is_money: bool = False) -> str | None:
    lowered = word.lower()
    if lowered in lexicon.scale_words:
        return word
    return lookup_symbol(word, lexicon.scales) or (lexicon.money_scales.get(lowered) if is_money else None)


def find_noun(sign: str, lexicon: Lexicon) -> str | None:
    """Return the noun forms for a unit or currency sign, or None."""
    return find_currency_noun(sign, lexicon) or _find_unit_noun(sign, lexicon)


def find_currency_noun(sign: str, lexicon: Lexicon, follows_number: bool = False) -> str | None:
    if not lexicon.currencies:
        return None
    return lookup_symbol(sign, lexicon.currencies) or find_currency(sign, lexicon.lang, follows_number)


def get_singular(noun: str) -> str:
    return noun.partition("|")[0]


def get_plural(noun: str) -> str:
    return noun.rpartition("|")[2]


def _find_unit_noun(symbol: str, lexicon: Lexicon) -> str | None:
    if not lexicon.units:
        return None
    symbol = symbol.replace("º", "°") if len(symbol) > 1 else symbol
    if noun := lookup_symbol(symbol, lexicon.units) or find_unit(symbol, lexicon.lang):
        return noun
    if (power := _POWER.fullmatch(symbol)) and (base := _find_unit_noun(power[1], lexicon)):
        templates = lexicon.powers["2" if power[2] in "2²" else "3"].split("|")
        forms = base.split("|")
        return "|".join(
            templates[min(index, len(templates) - 1)].format(forms[min(index, len(forms) - 1)])
            for index in range(max(len(templates), len(forms)))
        )
    return None


def _read_rate(divisor: str, lexicon: Lexicon) -> str:
    if rate := lexicon.rates.get(divisor.lower()):
        return rate
    noun = find_noun(divisor, lexicon) or (divisor if divisor.isalpha() and len(divisor) > 1 else "")
    return lexicon.space.join((lexicon.per, get_singular(noun).format(""))) if noun and lexicon.per else ""
