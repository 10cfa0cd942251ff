"""Readers for dates and times."""

import re
from collections.abc import Iterator

from lemas_tools.text.alternatives import Span, format_templates, join_alternatives
from lemas_tools.text.amounts import select_ordinal_forms
from lemas_tools.text.context import TokenContext
from lemas_tools.text.letters import parse_roman
from lemas_tools.text.lexicon import Lexicon
from lemas_tools.text.measures import find_noun
from lemas_tools.text.numerals import spell_number, spell_padded
from lemas_tools.text.patterns import compile_lazily, match_rule
from lemas_tools.text.quantities import read_count

_DATE = compile_lazily(
    re.compile, r"(\d{1,4}|[^\W\d]{3,})([-/.])(\d{1,4}|[^\W\d]{3,}|[IVX]{1,2}(?=[-/.]))(?:\2(\d{1,4}))?"
)
_TIME = compile_lazily(
    re.compile,
    r"(?P<hour>[01]?\d|2[0-4])(?:(?P<mark>[:.a-z])(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)?"
    r"(?:(?P<meridiem>[ap]\.?m)|(?P<unit>hr?s?|min|m|ph?))?",
    re.I,
)
_PERIOD = compile_lazily(re.compile, r"([1-4])([A-Z])(\d\d|\d{4})")
_TIME_ZONE = compile_lazily(re.compile, r"gmt|utc|[ecmp][sd]t|ces?t|mes?z")
_HOUR_SYMBOLS = ("h", "hs", "hrs")
_MERIDIEM = compile_lazily(re.compile, r"[ap]\.?m", re.I)


def read_date(context: TokenContext) -> Span:
    lexicon = context.lexicon
    match = _DATE.fullmatch(context.core)
    if match is None or not lexicon.dates:
        return []
    fields = [field for field in match.group(1, 3, 4) if field]
    readings = [
        reading
        for order in _list_date_orders(fields, match[2], context)
        for reading in _format_date(dict(zip(order, fields, strict=True)), context)
    ]
    # Vietnamese says "ngày" before a date, unless the text has it.
    repeated = f"{context.previous_core.lower()} "
    if not (readings := [reading.removeprefix(repeated) for reading in readings]):
        return []
    # Russian says "года" after it, which the text may have as `г.`
    is_repeated = (
        context.following_core and readings[0].endswith(" года") and "года".startswith(context.following_core)
    )
    return [readings, [""]] if is_repeated else [readings]


def read_period(context: TokenContext) -> Span:
    """Read a quarter or a half of a year: `3Q24`."""
    lexicon, period = context.lexicon, _PERIOD.fullmatch(context.core)
    if period is None or period[2] not in lexicon.periods:
        return []
    number = spell_number(period[1], lexicon, "ordinal")
    return [[lexicon.periods[period[2]].format(number=number, year=_spell_year(period[3], lexicon))]]


def _spell_year(year: str, lexicon: Lexicon) -> str:
    if "dated" in lexicon.forms:
        return spell_number(year, lexicon, "dated")
    return spell_number(year, lexicon, "pairs" if year.startswith("0") else lexicon.years[0])


def _list_date_orders(fields: list[str], separator: str, context: TokenContext) -> Iterator[str]:
    """Yield the possible orders of `fields`, such as `dmy`. Two fields need evidence that they are a date."""
    preferred = context.lexicon.date_order
    has_name = not "".join(fields).isdigit()
    if len(fields) == 3:
        is_padded = len(fields[1]) == 2 or separator == "/"  # `1.2.24` is a version
        is_code = separator == "-" and not any(field.startswith("0") for field in fields)
        if has_name or 4 in map(len, fields) or (is_padded and not is_code):
            yield from dict.fromkeys(["ymd"] if len(fields[0]) == 4 else [preferred, "dmy", "mdy"])
        return
    is_padded = any(len(field) == 2 and field.startswith("0") for field in fields)
    if 4 in map(len, fields):
        # `2008/09` is two years.
        is_season = not has_name and preferred != "ymd" and int(fields[1]) == int(fields[0]) % 100 + 1
        is_month = is_padded or re.fullmatch(r"1[0-2]/(19|20)\d\d(?<!000)", context.core)
        if has_name or (separator != "." and not is_season and (is_month or context.has_cue("date"))):
            yield from ("my", "ym")
    elif has_name or (separator == "/" and is_padded):
        yield from dict.fromkeys([preferred.replace("y", ""), "dm", "md"])
    elif context.has_cue("date"):
        yield preferred.replace("y", "")


def _format_date(fields: dict[str, str], context: TokenContext) -> list[str]:
    lexicon = context.lexicon
    day, year = fields.get("d", "1"), fields.get("y", "00")
    month = fields["m"]
    is_roman = len(fields) == 3 and not month.strip("IVX")  # `15.VIII.1990`
    month = str(parse_roman(month) if is_roman else lexicon.month_numbers.get(month.lower(), month))
    if not (day + month + year).isdecimal() or len(day) > 2 or len(month) > 2 or len(year) not in (2, 4):
        return []
    if not (1 <= int(day) <= 31 and 1 <= int(month) <= 12):
        return []
    day_form = select_ordinal_forms(context, lexicon.dotted or lexicon.days)[0]
    return format_templates(
        lexicon.month_years if "d" not in fields else lexicon.dates if "y" in fields else lexicon.day_months,
        day=spell_number(day, lexicon, day_form),
        month=lexicon.month_names[int(month) - 1],
        month_number=spell_number(month, lexicon, day_form if lexicon.dotted else "cardinal"),
        year=_spell_year(year, lexicon),
    )


def read_time(context: TokenContext) -> Span:
    """Read a time, with the `pm`, `h` or clock word after it: `14:30 Uhr` is "vierzehn Uhr dreißig"."""
    lexicon = context.lexicon
    time = _TIME.fullmatch(context.core)
    if time is None or not lexicon.times:
        return []
    following = context.following_core.lower()
    has_clock_word = bool(following) and following == lexicon.clock_word.lower()
    has_hour_symbol = following in _HOUR_SYMBOLS and not time["unit"]
    is_spaced_meridiem = context.following.key in ("a.", "p.") and context.advance(2).core.lower() == "m"
    following += "m" * is_spaced_meridiem
    # `am` is also a word, in English and in German.
    precedes_meridiem = lexicon.has_twelve_hour_clock and _MERIDIEM.fullmatch(following)
    has_meridiem = bool(time["meridiem"] or precedes_meridiem)
    if time["unit"] not in (None, *_HOUR_SYMBOLS) and time["mark"] in (None, ".", ":"):  # `2.30m` is a length
        return []
    if time["mark"] is None:
        is_time = (has_meridiem and 1 <= int(time["hour"]) <= 12) or (
            has_hour_symbol and time["hour"][0] == "0"
        )
    elif time["mark"] == ".":
        is_time = (
            has_meridiem
            or has_clock_word
            or bool(_TIME_ZONE.fullmatch(following))
            or (context.has_cue("time") and (has_hour_symbol or not find_noun(following, lexicon)))
        )
    else:
        is_time = time["mark"].lower() in f":h{lexicon.hour_marks}"
    if not is_time:
        return []
    readings = _format_time(time, context, has_meridiem)
    if time["meridiem"]:
        return [
            join_alternatives(lexicon, readings, [_spell_meridiem(time["hour"], time["meridiem"], lexicon)])
        ]
    if precedes_meridiem:
        return [readings, [_spell_meridiem(time["hour"], following, lexicon)], *[[""]] * is_spaced_meridiem]
    if has_clock_word and lexicon.clock_word in readings[0]:
        hour, _, rest = readings[0].partition(lexicon.clock_word)
        return [[hour.strip()], [context.following_core + rest]]
    return [readings, [""]] if has_hour_symbol else [readings]


def _format_time(time: re.Match[str], context: TokenContext, has_meridiem: bool) -> list[str]:
    lexicon, minute = context.lexicon, time["minute"] or "00"
    case = match_rule(lexicon.cases, context.format_window()) or ""
    hour = spell_number(time["hour"], lexicon, f"{lexicon.hour} {case}")
    if time["unit"] and time["mark"] not in (None, ".", ":"):  # `1h30m`
        return [lexicon.space.join(_read_counts(time, lexicon)[:2])]
    if minute == "00" and not time["second"]:
        is_bare = has_meridiem and lexicon.has_twelve_hour_clock
        return [hour] if is_bare else format_templates(lexicon.whole_hours, hour=hour)
    hours, minutes, seconds = _read_counts(time, lexicon)
    return format_templates(
        lexicon.times_with_seconds if time["second"] else lexicon.times,
        hour=hour,
        minute=spell_number(minute, lexicon),
        padded=spell_padded(minute, lexicon, lexicon.oh, case),
        padded_second=spell_padded(time["second"] or "00", lexicon, lexicon.oh),
        hours=hours,
        minutes=minutes,
        seconds=seconds,
    )


def _read_counts(time: re.Match[str], lexicon: Lexicon) -> list[str]:
    """Return the hours, minutes and seconds, each with its unit."""
    fields = zip(time.group("hour", "minute", "second"), lexicon.time_units, strict=True)
    return [read_count(digits or "0", lexicon.units[unit], lexicon) for digits, unit in fields]


def _spell_meridiem(hour: str, meridiem: str, lexicon: Lexicon) -> str:
    letters = meridiem.lower().replace(".", "")
    words = match_rule(lexicon.meridiems, f"{int(hour)}{letters}")
    return words or lexicon.space.join(lexicon.letter_names[letter] for letter in letters)
