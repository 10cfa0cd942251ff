"""The order in which the readers are tried on a token."""

import re
from collections.abc import Callable, Iterable

from lemas_tools.text.alternatives import Span
from lemas_tools.text.compounds import read_compound, read_sign
from lemas_tools.text.context import TokenContext
from lemas_tools.text.dates import read_date, read_period, read_time
from lemas_tools.text.letters import (
    read_abbreviation,
    read_acronym,
    read_apostrophes,
    read_roman,
)
from lemas_tools.text.lexicon import Lexicon
from lemas_tools.text.notations import (
    read_by_template,
    read_dimensions,
    read_infix_scale,
    read_operator,
    read_range,
    read_ratio,
    read_score,
    read_slashed_numbers,
    read_spaced_fraction,
)
from lemas_tools.text.numerals import can_spell
from lemas_tools.text.patterns import apply_replacements
from lemas_tools.text.quantities import read_quantity
from lemas_tools.text.telephone import read_telephone

# The first reader that returns a non-empty list is used. A number reader may also read the following tokens.
_NUMBER_READERS = (
    read_by_template,
    read_slashed_numbers,
    read_date,
    read_period,
    read_telephone,
    read_score,
    read_time,
    read_infix_scale,
    read_quantity,
    read_ratio,
    read_range,
    read_dimensions,
)
_INTEGER_READERS = (read_telephone, read_time, read_spaced_fraction, read_quantity)
_WORD_READERS = (
    read_apostrophes,
    read_abbreviation,
    read_operator,
    read_sign,
    read_roman,
    read_acronym,
    read_compound,
)
_DIGIT = re.compile("[0-9]")


def run_readers(context: TokenContext) -> Span:
    core, lexicon = context.core, context.lexicon
    if not core or not (lexicon.decimals or can_spell(lexicon.lang)):
        return []
    if (rest := context.remove_elision()) is not context and (span := run_readers(rest)):
        article = core.removesuffix(rest.core)
        return [[article + reading for reading in span[0]], *span[1:]]
    if _DIGIT.search(core):
        span = _run_first(_INTEGER_READERS if core.isdigit() else _NUMBER_READERS, context)
        return _apply_corrections(span or [read_sign(context) or read_compound(context)], lexicon)
    # A word may be the currency of the number after it.
    if span := read_quantity(context) or ([] if core.isalpha() else read_by_template(context)):
        return _apply_corrections(span, lexicon)
    candidates = _run_first(_WORD_READERS, context)
    return [candidates] if candidates else []


def _apply_corrections(span: Span, lexicon: Lexicon) -> Span:
    return [
        apply_replacements("\n".join(candidates), lexicon.line_corrections).split("\n") for candidates in span
    ]


def _run_first[Item](
    readers: Iterable[Callable[[TokenContext], list[Item]]], context: TokenContext
) -> list[Item]:
    """Return the first non-empty result of `readers`."""
    for read in readers:
        if result := read(context):
            return result
    return []
