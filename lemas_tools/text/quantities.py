"""The reader for quantities: a number with its sign, scale, unit or currency, over one or more tokens."""

import re
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from lemas_tools.text.alternatives import Span, format_templates, join_alternatives
from lemas_tools.text.amounts import (
    FRACTION,
    Amount,
    read_decimal,
    read_fraction,
    select_integer_forms,
    takes_singular,
)
from lemas_tools.text.context import TokenContext
from lemas_tools.text.lexicon import Lexicon
from lemas_tools.text.measures import (
    Measure,
    find_currency_noun,
    find_noun,
    get_plural,
    get_singular,
    parse_measure,
)
from lemas_tools.text.numerals import inflect_words, spell_forms, spell_number, spell_padded
from lemas_tools.text.patterns import compile_lazily, match_rule, search_window
from lemas_tools.text.russian import decline_noun

_FIRST_GROUP = compile_lazily(re.compile, r"\D{0,4}[1-9]\d{0,2}")
_NEXT_GROUP = compile_lazily(re.compile, r"[0-9]{3}(?![\d/:])")
_FRACTION = compile_lazily(re.compile, rf"{FRACTION}(?![\d/.,])")
_MAX_GROUPS = 5


class Quantity(Struct, frozen=True):
    """A parsed quantity. `start` to `end` are the tokens of its number, and `last` ends its measure."""

    amount: Amount
    measure: Measure
    start: TokenContext
    end: TokenContext
    last: TokenContext
    scales: dict[int, str]  # by token index; Spanish `mil millones` is two


def read_quantity(context: TokenContext) -> Span:
    """Return the readings of the quantity that starts at `context`, in spoken order.

    German `4,50 €` is "vier" and "Euro fünfzig"; `€ 4,50` is "" and "vier Euro fünfzig".
    """
    start, currency = context, find_currency_noun(context.core, context.lexicon)
    if currency:
        is_separated = context.word.closing and not context.core.isalpha()  # unlike `Rs. 5`
        if is_separated or context.core.lower() == get_singular(currency).lower():  # `Euro 2024` is a name
            return []
        start = context.advance() if context.following.core else context
    end, amount = _parse_number(start)
    if amount is None or (currency and amount.currency):
        return []
    amount = replace(amount, currency=currency or amount.currency)
    if span := _read_by_rule(amount, start, end):
        return span
    quantity = _parse_measures(amount, start, end)
    return [[""]] * (start is not context) + _read_measured(quantity) if quantity else []


@lru_cache(1 << 10)
def read_count(digits: str, noun: str, lexicon: Lexicon) -> str:
    """Return an integer and the matching form of `noun`: "eine Minute"."""
    amount = Amount(digits.lstrip("0") or "0")
    noun = _select_noun_form(noun, amount, lexicon)
    gender = match_rule(lexicon.genders, f"<{amount.integer_part}>{lexicon.space}{noun}")
    return lexicon.space.join((spell_number(digits, lexicon, gender or "cardinal"), noun))


def _parse_number(start: TokenContext) -> tuple[TokenContext, Amount | None]:
    """Return the last token of a number such as `1 250 000` or `4 1/2`, and its value."""
    end, text, lexicon = start, start.core, start.lexicon
    if not (start.following.core[:1].isdigit() and _FIRST_GROUP.fullmatch(text)):
        return start, Amount.parse(text, lexicon)
    following = start.following_core
    if _FRACTION.match(following) and (mixed := Amount.parse(f"{text} {following}", lexicon)):
        return start.advance(), mixed
    while lexicon.groups_with_spaces and _NEXT_GROUP.match(end.following_core):
        if (end is not start and len(end.core) > 3) or end.index - start.index + 1 == _MAX_GROUPS:
            break
        end = end.advance()
        text += end.core
    if end is not start and (grouped := Amount.parse(text, lexicon)) and _is_readable(grouped, lexicon):
        return end, replace(grouped, is_grouped=True)
    return start, Amount.parse(start.core, lexicon)


def _get_suffix_forms(amount: Amount, lexicon: Lexicon) -> list[str]:
    return lexicon.suffixes.get(amount.suffix.lower().lstrip("-.'’"), [])


def _is_readable(amount: Amount, lexicon: Lexicon) -> bool:
    suffix = amount.suffix
    return not suffix or bool(
        _get_suffix_forms(amount, lexicon) or parse_measure(suffix, lexicon, bool(amount.currency))
    )


def _read_by_rule(amount: Amount, start: TokenContext, end: TokenContext) -> Span:
    """Read an integer whose form a context rule or a suffix gives, such as a year or an ordinal."""
    lexicon, digits = start.lexicon, amount.integer_part
    if amount.currency or not amount.is_integer or amount.sign:
        return []
    suffix_forms = _get_suffix_forms(amount, lexicon)
    if amount.suffix and not suffix_forms:
        return []
    forms = match_rule(lexicon.number_rules, start.format_window()) if start is end else None
    if not (forms := [*(forms or ()), *suffix_forms]):
        return []
    readings = spell_forms(digits, lexicon, forms)
    unit = parse_measure(amount.suffix, lexicon)
    if unit and unit.noun and len(digits) < 4:  # `30s` may be thirty seconds; `1990s` is not
        is_round = digits.endswith("0") or len(digits) == 3 or not amount.suffix.isalpha()
        readings.insert(len(readings) if is_round else 0, read_count(digits, unit.noun, lexicon))
    return [*([""] for _ in range(start.index, end.index)), readings]


def _parse_measures(amount: Amount, start: TokenContext, end: TokenContext) -> Quantity | None:
    """Combine the number's suffix with the scale and the unit in the tokens after it."""
    lexicon, is_money = start.lexicon, bool(amount.currency)
    measure: Measure | None = Measure()
    is_ordinal_fraction = amount.denominator and amount.suffix != "s" and _get_suffix_forms(amount, lexicon)
    if amount.suffix and not is_ordinal_fraction:  # the suffix of `1/4th` is silent
        measure = parse_measure(re.sub(r"^-(?=\w\w)", "", amount.suffix), lexicon, is_money)
    if measure is None:
        return None
    last, scales = end, {end.index: measure.scale} if measure.scale else {}
    while not measure.rate and (found := _parse_following_measure(last, is_money)):
        following, following_last = found
        is_second_scale = following.scale and scales and last.following_core not in lexicon.scale_words
        if is_second_scale or (measure.noun and (following.scale or following.noun)):
            break
        last = following_last
        scales |= {last.index: following.scale} if following.scale else {}
        measure = replace(
            measure if measure.noun else following,
            scale=measure.scale or following.scale,
            rate=following.rate,
        )
    if is_money:
        currency = "" if measure.rate else _find_repeated_currency(last)
        last = last.advance(bool(currency))
        measure = replace(measure, noun=currency or amount.currency, is_currency=True)
    elif not (measure.noun or measure.rate) and _takes_partitive(amount, measure, last):
        last = last.advance()
        measure = replace(measure, noun=last.core)
    return Quantity(amount, measure, start, end, last, scales)


def _parse_following_measure(context: TokenContext, is_money: bool) -> tuple[Measure, TokenContext] | None:
    """Return the measure after `context`, and its last token."""
    lexicon = context.lexicon
    # Only an abbreviated scale may have a full stop before its unit: `2 млн. руб.`
    word = context.following.core if context.core.lower() in lexicon.scales else context.following_core
    if context.following.has_full_stop and word and not is_money:
        last = context.advance(2)
        if unit := lexicon.units.get(context.following.key + last.core):  # `кв. м`
            return Measure(noun=unit), last
    if (measure := parse_measure(word, lexicon, is_money)) is None:
        return None
    last, cue = context.advance(), lexicon.unit_cues.get(word.lower())
    is_word = cue and not search_window(cue, last.format_window())
    is_path = word.startswith("/") and not find_noun(word[1:], lexicon)
    is_letter = len(word) == 1 and word.isascii() and not is_money  # `0.1 M` is not a million
    return None if is_word or is_path or (measure.scale and is_letter) else (measure, last)


def _find_repeated_currency(last: TokenContext) -> str:
    """Return the forms of the currency that is named after a price, as in `$5 USD` and `$5 pesos`, or ""."""
    word, lexicon = last.following_core, last.lexicon
    is_code = len(word) == 3 and word.isupper() and not last.advance().following_core[:1].isdigit()
    if is_code:
        return find_currency_noun(word, lexicon, follows_number=True) or ""
    noun = lexicon.currency_names.get(word.lower(), "")
    return noun if "|" in noun or word.istitle() else ""  # an invariable name may be another word: "won"


def _takes_partitive(amount: Amount, measure: Measure, last: TokenContext) -> bool:
    """Return whether a written noun follows whole millions in digits: "un millón de personas"."""
    is_millions = amount.is_integer and amount.integer_part.endswith("000000") and not measure.scale
    pattern = last.lexicon.plural_noun
    return is_millions and bool(pattern) and re.fullmatch(pattern, last.following_core) is not None


def _read_measured(quantity: Quantity) -> Span:
    amount, measure, start, end = quantity.amount, quantity.measure, quantity.start, quantity.end
    lexicon = start.lexicon
    cent_readings = _read_cents(amount, measure, lexicon)
    if cent_readings:
        amount = replace(amount, decimals="")
    counted = measure.scale or measure.noun
    nouns = (_select_noun_form(counted, amount, lexicon), get_plural(measure.noun) * bool(measure.scale))
    window = start.with_core(amount.integer_part or "1").format_window(
        " ".join(filter(None, nouns)).replace("{}", ""), quantity.last
    )
    gender, case = match_rule(lexicon.genders, window) or "", match_rule(lexicon.cases, window) or ""
    case *= amount.is_integer or lexicon.plural_rule == "slavic"
    agreement = [f"{gender} {case}"] if gender or case else []
    if counted or not amount.is_integer:
        forms = agreement + (lexicon.counting or lexicon.cardinals)
    else:
        forms = select_integer_forms(amount, start, agreement)

    parts = [[number] for number in _read_number(amount, quantity, forms, gender, case)]
    parts += ([] for _ in range(end.index, quantity.last.index))
    for index, scale in quantity.scales.items():
        parts[index - start.index].append([_select_noun_form(scale, amount, lexicon, case)])
    if cent_readings and not amount.integer_part.strip("0") and quantity.amount.decimals.strip("0"):
        cents = read_count(quantity.amount.decimals, _get_cent(measure.noun, lexicon), lexicon)
        count, _, cent = cents.rpartition(" ")
        parts = [[[count]], *([] for _ in parts[1:])]
        parts[-1].append([cent])
    elif measure.noun:
        if start.has_cue("attributive", window):  # "a five dollar bill"
            noun = get_singular(measure.noun)
        else:
            noun = (
                get_plural(measure.noun)
                if measure.scale
                else _select_noun_form(measure.noun, amount, lexicon, case)
            )
        _add_noun(parts, noun, cent_readings, quantity)
        if start.has_cue("last_term", window):  # "dos horas y cinco minutos"
            parts[0].insert(0, [lexicon.plus_fraction, ""])
    if measure.rate:
        parts[-1].append([measure.rate])
    if amount.sign:
        parts[0].insert(0, lexicon.symbols.get(amount.sign, [lexicon.minus]))
    return [join_alternatives(lexicon, *token_parts) for token_parts in parts]


def _add_noun(parts: list[list[list[str]]], noun: str, cent_readings: list[str], quantity: Quantity) -> None:
    lexicon, amount = quantity.start.lexicon, quantity.amount
    if "{}" in noun:  # 百分之七
        prefix, noun = noun.split("{}")
        parts[0].insert(0, [prefix])
    last_words = (options[0] for token in reversed(parts) for options in reversed(token) if options[0])
    if lexicon.partitive and search_window(lexicon.partitive[0], next(last_words)):
        noun = f"{lexicon.partitive[1]} {noun}"
    elif not amount.integer_part:
        link = lexicon.half_of if lexicon.half and amount.has_half else lexicon.fraction_of
        noun = lexicon.space.join(filter(None, (link, noun)))
    elif amount.denominator and lexicon.mixed_of and not (amount.has_half or quantity.scales):
        noun = f"{lexicon.mixed_of} {get_singular(quantity.measure.noun)}"
    readings = [template.replace("{currency}", noun) for template in cent_readings] or [noun]
    written = quantity.last.core
    if (
        quantity.last.index > max([quantity.end.index, *quantity.scales])
        and written.isalpha()
        and written.islower()
        and not cent_readings
    ):
        readings.append(written)
    parts[-1].append(readings)


def _read_number(amount: Amount, quantity: Quantity, forms: list[str], gender: str, case: str) -> Span:
    """Return the readings of each token of the number, without its sign."""
    start, lexicon = quantity.start, quantity.start.lexicon
    token_count = quantity.end.index - start.index + 1
    if amount.denominator:
        fraction = read_fraction(amount, lexicon, case)
        if not amount.integer_part:
            if amount.has_half and lexicon.half and (quantity.measure.noun or gender):
                fraction.insert(0, inflect_words(lexicon.half, lexicon, gender))
            return [fraction]
        whole_form = lexicon.mixed_whole or gender * (gender == "feminine")
        whole = [spell_number(amount.integer_part, lexicon, f"{whole_form} {case}")]
        fraction = [inflect_words(reading, lexicon, gender) for reading in fraction]
        return [whole, fraction] if token_count == 2 else [join_alternatives(lexicon, whole, fraction)]
    forms = [f"{lexicon.decimal_whole} {case}"] if amount.decimals else forms
    span = [spell_forms(amount.integer_part, lexicon, forms)]
    if token_count > 1:
        span = [[words] for words in _split_groups(amount.integer_part, token_count, lexicon, forms[0])]
        # The groups may also be separate numbers.
        for offset, readings in enumerate(span[: -1 if amount.decimals else None]):
            readings.append(spell_number(re.findall(r"\d+", start.advance(offset).core)[0], lexicon))
    if amount.decimals:
        span[-1] = [words.strip() for words in read_decimal(span[-1][0], amount, lexicon, gender, case)]
    return span


def _split_groups(digits: str, group_count: int, lexicon: Lexicon, form: str) -> list[str]:
    """Return the words for each group of a number such as `1 250 000`."""
    words, group_words, offset = spell_number(digits, lexicon, form), list[str](), 0
    for remaining in range(group_count - 1, -1, -1):
        rounded = digits[: len(digits) - 3 * remaining] + "000" * remaining
        characters = zip(words, spell_number(rounded, lexicon, form), strict=False)
        stop = len(list(takewhile(lambda pair: pair[0] == pair[1], characters)))
        if stop > offset or " " not in group_words[-1]:
            group_words.append(words[offset:stop].strip())
        else:  # `10 000` is "dix", "mille"
            group_words[-1:] = group_words[-1].rsplit(" ", 1)
        offset = max(offset, stop)
    return group_words


def _read_cents(amount: Amount, measure: Measure, lexicon: Lexicon) -> list[str]:
    """Return the readings of a price from its currency on, which is left as `{currency}`; else []."""
    if not measure.is_currency or measure.scale or len(amount.decimals) != 2:
        return []
    templates = lexicon.cents_of.get(get_singular(measure.noun), lexicon.cents)
    if not templates or amount.decimals == "00":
        return ["{currency}"] * bool(templates)
    if amount.decimals.startswith("0"):  # "one euro five" would be understood as 1.50
        templates = sorted(templates, key=lambda template: "{counted}" not in template)
    return format_templates(
        templates,
        currency="{currency}",
        cents=spell_number(amount.decimals, lexicon),
        padded=spell_padded(amount.decimals, lexicon, lexicon.oh),
        counted=read_count(amount.decimals, _get_cent(measure.noun, lexicon), lexicon),
    )


def _get_cent(currency: str, lexicon: Lexicon) -> str:
    return lexicon.cent_of.get(get_singular(currency), lexicon.cent)


def _select_noun_form(noun: str, amount: Amount, lexicon: Lexicon, case: str = "") -> str:
    """Return the form of `noun` that agrees with `amount` in `case`."""
    forms, count = noun.split("|"), amount.integer_part.lstrip("0")
    is_singular = takes_singular(count, lexicon)
    if lexicon.plural_rule == "slavic":
        if case and count and amount.is_integer and not count.endswith("000"):
            return decline_noun(forms, case, is_singular)
        is_paucal = count.endswith(("2", "3", "4")) and count[-2:-1] != "1"
        index = 1 if is_paucal or not amount.is_integer else 0 if is_singular else 2
    elif lexicon.plural_rule == "below_two":
        index = 0 if is_singular else 1
    else:
        index = 0 if not amount.integer_part or (is_singular and amount.is_integer) else 1
    return forms[min(index, len(forms) - 1)]
