"""Ranked lists of alternative readings, most likely first, and their concatenation."""

from collections.abc import Iterable, Sequence
from operator import itemgetter

from lemas_tools.text.lexicon import Lexicon

Span = list[list[str]]
"""The alternatives of each of several consecutive tokens; empty if a reader does not apply."""

MAX_READINGS = 4
# Later parts use only their first alternative, which keeps the cost linear for very long tokens.
_MAX_PARTS = 32
_get_cost = itemgetter(0)


def join_alternatives(lexicon: Lexicon, *parts: Sequence[str]) -> list[str]:
    """Return the best concatenations of one alternative from each part, by the lowest sum of ranks."""
    if len(parts) == 1:
        return list(parts[0][:MAX_READINGS])
    if len(parts) > _MAX_PARTS:
        tail = lexicon.space.join(options[0] for options in parts[_MAX_PARTS:] if options[0])
        parts = (*parts[:_MAX_PARTS], [tail])
    beam, space = [(0, "")], lexicon.space
    for options in parts:
        beam = [
            (cost + rank, f"{prefix}{space}{option}" if prefix and option else prefix or option)
            for rank, option in enumerate(options)
            for cost, prefix in beam
        ]
        beam.sort(key=_get_cost)
        del beam[MAX_READINGS:]
    return [prefix for _, prefix in beam]


def format_templates(templates: Iterable[str], **fields: str) -> list[str]:
    return [template.format_map(fields) for template in templates]
