"""The reader for telephone numbers, over one or more tokens."""

import re

from lemas_tools.text.alternatives import Span, join_alternatives
from lemas_tools.text.context import TokenContext
from lemas_tools.text.numerals import spell_forms
from lemas_tools.text.patterns import compile_lazily

_PART = compile_lazily(re.compile, r"\+?\d[\d().\-/]*")
_MAX_TOKENS = 7
_DIGIT_COUNTS = range(7, 18)
_AMOUNT_OR_DATE = compile_lazily(
    re.compile, r"\+?[1-9]\d{0,2}(?:[ .]\d{3}){1,2}|\+?\d+(?:\.\d+|000)|\d{4}([-/.])\d\d?\1\d\d?\b.*"
)
_TELEPHONE_SHAPE = compile_lazily(
    re.compile,
    r"""
      \+.*                                   # a country code
    | (?:\d[ ]?)?\(\d{2,5}\)[ \-]?\d{3}.*    # an area code
    | 0\d{1,4}[ /\-]\d{2,}(?:[ \-]\d{2,})*   # a trunk prefix
    | \d{3}[ ]\d{3}[ ]\d{4} | [78][ ]\d{3}[ ]\d{3}[ \-]\d\d[ \-]\d\d
    | 0\d(?:\.\d\d){4} | 0\d{2,3}\.\d{3}\.\d{3,4}
    | (?:\d{1,3}-)?\d{3}([\-.])\d{2,4}\1\d{2,4}(?:-\d\d)?
    | (?:\d{2,3}[ \-])?\d{3,5}-\d{4}
    """,
    re.VERBOSE,
)
_TWO_GROUPS = compile_lazily(re.compile, r"^(?:\d+ )?(\d+)-(\d+)$")
_MAX_PAGE_RANGE = 200


def read_telephone(context: TokenContext) -> Span:
    parts = _collect_parts(context)
    while parts and not _is_telephone_number(parts):
        parts.pop()
    return [_read_part(part) for part in parts]


def _collect_parts(context: TokenContext) -> list[TokenContext]:
    parts: list[TokenContext] = []
    while len(parts) < _MAX_TOKENS and _PART.fullmatch(context.core):
        parts.append(context)
        if context.word.closing not in ("", ")") or not context.advance().core[:1].isdigit():
            break
        context = context.advance()
    return parts


def _is_telephone_number(parts: list[TokenContext]) -> bool:
    text = " ".join(part.core for part in parts)
    digit_count = sum(map(str.isdigit, text))
    if digit_count < 3 or digit_count > _DIGIT_COUNTS[-1]:
        return False
    if digit_count in _DIGIT_COUNTS and parts[0].has_cue("telephone"):
        return not re.fullmatch(r"\d+\.\d+|.*[ .]000", text)
    if digit_count not in _DIGIT_COUNTS:
        return text.isdigit() and not text.endswith("00") and parts[0].has_cue("telephone")
    written = " ".join(
        part.word.opening[-1:] * (part.word.opening[-1:] == "(" and ")" in part.core + part.word.closing)
        + part.core
        + part.word.closing[:1] * (part is not parts[-1])
        for part in parts
    )
    if _AMOUNT_OR_DATE.fullmatch(text) or not _TELEPHONE_SHAPE.fullmatch(written):
        return False
    return written.startswith("(") or not _is_range(text)


def _is_range(text: str) -> bool:
    """Return True for `1939-1945` and `500-1000`, and False for `4321-8765`."""
    if not (groups := _TWO_GROUPS.search(text)) or text.startswith(("0", "+")):
        return False
    low, high = map(int, groups.groups())
    is_years = 1000 <= low < high <= 2100
    return is_years or (low < high and (high - low < _MAX_PAGE_RANGE or low % 10 == high % 10 == 0))


def _read_part(part: TokenContext) -> list[str]:
    lexicon, groups = part.lexicon, re.findall(r"\d+", part.core)
    readings = [
        spell_forms(group, lexicon, [lexicon.telephone[1], "digits", "pairs", "padded"]) for group in groups
    ]
    if part.core.startswith("+"):
        if len(groups[0]) <= 3:
            readings[0] = spell_forms(groups[0], lexicon, [lexicon.telephone[0], "digits", "padded"])
        readings.insert(0, lexicon.symbols.get("+", [""]))
    return join_alternatives(lexicon, *readings)
