"""Readers for notations that combine numbers: ranges, ratios, scores, lists of days and templates."""

import re

from lemas_tools.text.alternatives import Span, join_alternatives
from lemas_tools.text.amounts import NUMBER
from lemas_tools.text.compounds import read_compound
from lemas_tools.text.context import TokenContext
from lemas_tools.text.dates import read_date, read_time
from lemas_tools.text.letters import parse_roman
from lemas_tools.text.measures import find_currency_noun
from lemas_tools.text.numerals import spell_number
from lemas_tools.text.patterns import compile_lazily, search_rules
from lemas_tools.text.quantities import read_quantity

_RANGE = compile_lazily(
    re.compile,
    rf"(?P<sign>-?)(?P<prefix>[^\d\s-]{{0,3}})(?P<low>\d\d?[:h]\d\d|\d+/\d+|{NUMBER})(?P<suffix>[^\d\s–—~〜-]{{0,4}})"
    r"(?:--(?=\d{4})|[-–—~〜])(?P<high>-?\D{0,3}\d[^-–—~〜]*)",
)
_RATIO = compile_lazily(re.compile, rf"{NUMBER}(?::{NUMBER}){{1,3}}")
_DIMENSIONS = compile_lazily(re.compile, rf"(?:(?!0x){NUMBER}[xх×]){{1,2}}{NUMBER}[^\W\dxх]{{0,2}}")
_SCORE = compile_lazily(re.compile, r"(\d|[1-9]\d\d?)([-–:])(\d|[1-9]\d\d?)")
_SLASHED = compile_lazily(re.compile, r"\d{1,4}(?:/\d{1,4}){1,5}")
_IDIOMS = ("24/7", "9/11", "20/20", "50/50", "50-50")
_INFIX_SCALE = compile_lazily(re.compile, r"(\d{1,3})([^\W\d]{1,5})(\d{1,3})(\D*)")
_TEMPLATE_FIELD = compile_lazily(re.compile, r"\{(\d):?([^}]*)\}")
_MAX_TEMPLATE_LENGTH = 40


def read_score(context: TokenContext) -> Span:
    """Read `3-1`, which cannot be a range, and any pair after a word such as "won"."""
    score = _SCORE.fullmatch(context.core)
    if score is None or not context.lexicon.symbols:
        return []
    is_descending = score[2] != ":" and int(score[1]) >= int(score[3]) and len(score[1]) <= 2
    is_score = is_descending or context.has_cue("score")
    return _join_terms([score[1], score[3]], [context.lexicon.ratio, ""], context) if is_score else []


def read_ratio(context: TokenContext) -> Span:
    is_ratio = _RATIO.fullmatch(context.core) and not re.search(r":0\d", context.core)
    return _join_terms(context.core.split(":"), [context.lexicon.ratio, ""], context) if is_ratio else []


def read_dimensions(context: TokenContext) -> Span:
    """Read `10x15 cm`."""
    symbols = context.lexicon.symbols
    if not (symbols and _DIMENSIONS.fullmatch(context.core)):
        return []
    return _join_terms(re.split("[xх×]", context.core), symbols["×"][::-1], context, has_unit=True)


def _join_terms(
    terms: list[str], separator: list[str], context: TokenContext, has_unit: bool = False
) -> Span:
    """Join the readings of `terms`. With `has_unit`, the last term also reads the tokens of its unit."""
    contexts = [context.with_core(term).remove_neighbours() for term in terms]
    if has_unit:
        contexts[-1] = context.with_core(terms[-1])
    spans = list(map(read_quantity, contexts))
    if not all(spans):
        return []
    parts = [part for span in spans for part in (separator, span[0][:1])]
    return [join_alternatives(context.lexicon, *parts[1:]), *spans[-1][1:]]


def read_slashed_numbers(context: TokenContext) -> Span:
    """Read numbers between slashes that are no fraction: `17/18 June`, `2019/20` and `24/7`."""
    if context.core not in _IDIOMS and not _SLASHED.fullmatch(context.core):
        return []
    numbers = re.split("[/-]", context.core)
    is_days = context.precedes_month()
    is_season = len(numbers[0]) == 4 and int(numbers[1]) in (int(numbers[0]) + 1, int(numbers[0]) % 100 + 1)
    if not (is_days or is_season or context.core in _IDIOMS):
        return []
    ends = [context.with_core(number) for number in numbers]
    parts = [read_quantity(end if is_days else end.remove_neighbours())[0][:2] for end in ends]
    return [join_alternatives(context.lexicon, *parts)]


def read_spaced_fraction(context: TokenContext) -> Span:
    """Read `1 / 2`."""
    if context.following_core != "/":
        return []
    denominator = context.advance().following_core
    fraction = context.with_core(f"{context.core}/{denominator}").remove_neighbours()
    span = read_quantity(fraction) if denominator.isdigit() else []
    return [span[0], [""], [""]] if span else []


def read_infix_scale(context: TokenContext) -> Span:
    """Read Vietnamese `1tr2`, which is 1.2 million."""
    lexicon = context.lexicon
    match = _INFIX_SCALE.fullmatch(context.core) if lexicon.infix_scales else None
    if match is None or match[2].lower() not in lexicon.infix_scales:
        return []
    digits = match[1] + match[3].ljust(lexicon.infix_scales[match[2].lower()], "0")
    return read_quantity(context.with_core(f"{int(digits):,}".replace(",", ".") + match[4]))


def read_range(context: TokenContext) -> Span:
    lexicon = context.lexicon
    match = _RANGE.fullmatch(context.core)
    if match is None or re.fullmatch(r"0\d+-\d+|\d+-0\d{2,}", context.core):
        return []
    sign, prefix, low, suffix, high = match.groups()
    is_short = not re.search(r"[.,]\d\d\b", low)
    if prefix and is_short and find_currency_noun(prefix, lexicon):  # `$5-10` is "five to ten dollars"
        prefix, high = "", prefix + high.removeprefix(prefix)
    if high.endswith("%") and not suffix and "{}" in lexicon.units.get("%", ""):
        suffix, high = "%", high[:-1]  # 百分之三到五
    if suffix == "." and context.is_dotted_ordinal():  # `3.-5. Mai`
        suffix = ""
    first, last = context.with_core(sign + prefix + low + suffix), context.with_core(high)
    low_span = [] if low.isdigit() else read_time(first)
    # A plain integer agrees with the words around the range, as its other end does.
    if not first.core.isdigit() or (lexicon.days_before_month and context.precedes_month()):
        first = first.remove_neighbours()
    low_span = low_span or read_time(first) or read_date(first) or read_quantity(first)
    high_span = read_time(last) or read_date(last) or read_quantity(last)
    if not high_span and re.fullmatch(rf"{NUMBER}[a-z]", high):  # `1.5-2x`
        high_span = [read_compound(last)]
    if not (low_span and high_span):
        return []
    return [
        join_alternatives(lexicon, low_span[0][:2], _read_dash(context), high_span[0][:2]),
        *high_span[1:],
    ]


def read_operator(context: TokenContext) -> list[str]:
    """Read a hyphen or an `x` that has a number on each side: `10 - 20`, `3 - 2 = 1`, `2 x 4`."""
    left, right, lexicon = context.previous_core, context.following_core, context.lexicon
    if context.core not in ("-", "x") or not (left[-1:].isdigit() and right[:1].isdigit() and lexicon.minus):
        return []
    if context.core == "x":
        return lexicon.symbols["×"]
    if "=" in context.format_window():
        return lexicon.symbols.get("−", [lexicon.minus])
    is_ascending = (len(left), left) < (len(right), right) and not (left[0] == "0" and left.isdigit())
    return _read_dash(context.advance(-1)) if is_ascending else []


def _read_dash(low: TokenContext) -> list[str]:
    """Return the readings of the dash in the range that starts at `low`: "to", or "and" after "between"."""
    return [low.lexicon.symbols["&"][0] if low.has_cue("between") else low.lexicon.to, ""]


def read_by_template(context: TokenContext) -> Span:
    """Read a token that one of the lexicon's `token_rules` matches: `6'2`, `5-летний`, `3x`."""
    rules = context.lexicon.token_rules
    is_whole = len(context.core) <= _MAX_TEMPLATE_LENGTH  # the window truncates a long token
    if not (rules and is_whole and (found := search_rules(rules, context.format_window()))):
        return []
    match, templates = found

    def format_field(field: re.Match[str]) -> str:
        group, form = match[int(field[1])] or "", field[2]
        digits = str(parse_roman(group)) if form and group.isalpha() else group
        return spell_number(digits, context.lexicon, form) if digits.isdecimal() else group

    return [[_TEMPLATE_FIELD.sub(format_field, template) for template in templates]]
