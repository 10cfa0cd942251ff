"""Written numbers, and their readings without a unit: integers, decimals and fractions."""

import re

from msgspec import Struct

from lemas_tools.text.alternatives import format_templates, join_alternatives
from lemas_tools.text.context import TokenContext
from lemas_tools.text.lexicon import Lexicon
from lemas_tools.text.measures import find_currency_noun
from lemas_tools.text.numerals import inflect_words, spell_number
from lemas_tools.text.patterns import compile_lazily, match_rule
from lemas_tools.text.russian import decline_whole

NUMBER = r"(?:\d++(?:[.,'’]\d++)*+|\.\d++)"
FRACTION = (
    r"(?P<numerator>[1-9]\d{0,5}+)/(?P<denominator>[1-9]\d{0,2}(?:[.,]\d{3}){0,2}[.,]000|[1-9]\d{0,9}+)"
)

_AMOUNT = compile_lazily(
    re.compile,
    rf"(?P<sign>[-–+±~≈<>≤≥]?)(?P<prefix>[^\d\s]*?)(?P<inner_sign>-?)"
    rf"(?:(?:(?P<whole>\d++) )?{FRACTION}|(?P<number>{NUMBER})(?:[.,]-)?)(?P<suffix>\D.*)?",
)
_NOTATIONS = {
    mark: compile_lazily(
        re.compile, rf"(\d*|[1-9]\d{{0,2}}(?:[{group}'’]\d{{2,3}})*[{group}'’]\d{{3}})(?:[{mark}](\d+))?"
    )
    for mark, group in (".,", ",.", "'.")
}
_GROUP_SEPARATORS = str.maketrans("", "", ".,'’")
_YEAR = compile_lazily(re.compile, r"1\d{3}|20\d\d")
_MAX_WHOLE_DECIMALS = 5


class Amount(Struct, frozen=True):
    """The components of a written number, such as `-€1,250.75m`."""

    integer_part: str  # empty for a fraction alone
    decimals: str = ""
    numerator: str = ""
    denominator: str = ""
    sign: str = ""
    currency: str = ""  # the noun forms of a sign before the number
    suffix: str = ""
    is_grouped: bool = False

    @classmethod
    def parse(cls, text: str, lexicon: Lexicon) -> "Amount | None":
        if text.isascii() and text.isdigit():
            return cls(text)
        match = _AMOUNT.fullmatch(text)
        if match is None:
            return None
        currency = find_currency_noun(match["prefix"].rstrip("."), lexicon) if match["prefix"] else ""
        if currency is None or (match["sign"] and match["inner_sign"]):
            return None
        sign, suffix = match["sign"] or match["inner_sign"], match["suffix"] or ""
        if match["numerator"]:
            terms = (match["numerator"], match["denominator"].translate(_GROUP_SEPARATORS))
            return (
                cls(match["whole"] or "", "", *terms, sign, currency, suffix) if lexicon.fractions else None
            )
        # `3.14` also occurs in German text, so the other decimal marks are the fallback.
        for mark in lexicon.decimal_mark + lexicon.other_decimal_marks:
            if (parts := _NOTATIONS[mark].fullmatch(match["number"])) and (lexicon.decimals or not parts[2]):
                digits = parts[1].translate(_GROUP_SEPARATORS)
                return cls(digits or "0", parts[2] or "", "", "", sign, currency, suffix, digits != parts[1])
        return None

    @property
    def is_integer(self) -> bool:
        return not (self.decimals or self.denominator)

    @property
    def has_half(self) -> bool:
        return (self.numerator, self.denominator) == ("1", "2")


def select_integer_forms(amount: Amount, context: TokenContext, agreeing: list[str]) -> list[str]:
    """Return the candidate forms of an integer without a unit. `agreeing` has the form for its noun."""
    lexicon, digits = context.lexicon, amount.integer_part
    is_plain = not amount.sign and not amount.is_grouped
    if context.is_dotted_ordinal() and context.core.isdigit():
        return select_ordinal_forms(context, lexicon.dotted)
    if is_plain and len(digits) <= 2 and 1 <= int(digits) <= 31:
        if context.precedes_month():
            is_bare = context.previous_core.lower() != "the"
            return select_ordinal_forms(context, lexicon.days_before_month * is_bare + lexicon.days)
        if context.previous.core.lower() in lexicon.month_numbers and context.advance(-1).get_month():
            return [*lexicon.days, "cardinal"]
    if len(digits) > 1 and digits.startswith("0"):
        return ["digits", "cardinal"]
    if is_plain and len(digits.rstrip("0")) >= lexicon.serial_digits:
        return ["digits", "cardinal", "pairs"]
    if is_plain and _YEAR.fullmatch(digits):
        return [*agreeing * (lexicon.years[:1] != ["year"]), *lexicon.years, "cardinal", "digits"]
    if len(digits) <= 2 or not is_plain:
        return agreeing + lexicon.cardinals + (lexicon.dotted if context.word.has_full_stop else [])
    return [*agreeing, *lexicon.cardinals, "digits"]


def select_ordinal_forms(context: TokenContext, defaults: list[str]) -> list[str]:
    """Return the forms of a day or a dotted ordinal, whose ending depends on the words around it."""
    rules = context.lexicon.ordinal_rules
    forms = match_rule(rules, context.format_window()) if rules else None
    return [*(forms or ()), *defaults, "cardinal"]


def takes_singular(digits: str, lexicon: Lexicon) -> bool:
    """Return whether a noun after the integer `digits` is singular."""
    count = digits.lstrip("0")
    if lexicon.plural_rule == "slavic":
        return count.endswith("1") and not count.endswith("11")
    return count == "1" or (not count and lexicon.plural_rule == "below_two")


def read_decimal(whole: str, amount: Amount, lexicon: Lexicon, gender: str, case: str) -> list[str]:
    """Return the readings of `amount`, whose integer part is spelled `whole`, before a noun of `gender`."""
    decimals = amount.decimals
    digits = spell_number(decimals, lexicon, "digits")
    is_long = len(decimals) > _MAX_WHOLE_DECIMALS
    padded = spell_number(decimals, lexicon, lexicon.long_decimals if is_long else "padded")
    fields = {"whole": whole, "digits": digits, "padded": padded}
    if lexicon.plural_rule == "slavic":
        fields |= _spell_terms(decimals, "1" + "0" * len(decimals), lexicon, case)
        fields["whole_word"] = decline_whole(case, takes_singular(amount.integer_part, lexicon))
    else:
        fields["agreeing_whole"] = inflect_words(whole, lexicon, gender)
        fields["agreeing"] = inflect_words(padded, lexicon, gender)
    return format_templates(lexicon.decimals, **fields)


def read_fraction(amount: Amount, lexicon: Lexicon, case: str) -> list[str]:
    """Return the readings of the fraction in `amount`, with the conjunction if an integer precedes it."""
    numerator, denominator = amount.numerator, amount.denominator
    key = f"{numerator}/{denominator}"
    # `120/80` and `50/50` are not parts of a whole.
    is_ratio = denominator == "1" or 12 < int(denominator) <= int(numerator) < 300
    has_name = not is_ratio and re.fullmatch(lexicon.named_denominators, denominator)
    readings = lexicon.named_fractions.get(key, []) + format_templates(
        lexicon.fractions if has_name else lexicon.fractions[1:],
        top=spell_number(numerator, lexicon),
        bottom=spell_number(denominator, lexicon),
        **_spell_terms(numerator, denominator, lexicon, case),
    )
    if not amount.integer_part:
        return readings
    preferred = [lexicon.mixed_fractions[key]] if key in lexicon.mixed_fractions else []
    return join_alternatives(lexicon, [lexicon.plus_fraction, ""], preferred + readings)


def _spell_terms(numerator: str, denominator: str, lexicon: Lexicon, case: str) -> dict[str, str]:
    """Return the template fields for the two terms of a fraction in `case`."""
    is_plural = not takes_singular(numerator, lexicon)
    denominator_case = "" if is_plural and case == "accusative" else case
    return {
        "numerator": spell_number(numerator, lexicon, f"{lexicon.numerator} {case}"),
        "denominator": spell_number(
            denominator, lexicon, f"{lexicon.denominators[is_plural]} {denominator_case}"
        ),
    }
