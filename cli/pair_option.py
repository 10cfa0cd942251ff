"""`--replace OLD NEW`, for the commands that have it."""

import re
from typing import Any

from typer.core import TyperCommand


class ReplacePairCommand(TyperCommand):
    """Typer has no option that takes two values and repeats, so the flag is repeated for each value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded = []
        for index, argument in enumerate(args):
            is_second_value = (
                index > 1 and args[index - 2] == "--replace" and not re.match(r"-[-a-z]", argument)
            )
            expanded += ["--replace", argument] if is_second_value else [argument]
        return super().parse_args(ctx, expanded)


def parse_replace_pairs(values: list[str] | None) -> list[tuple[str, str]]:
    from lemas_tools.errors import UsageError

    if len(values := values or []) % 2:
        raise UsageError('--replace takes two values, OLD and NEW; to delete, give "" as NEW')
    return list(zip(values[::2], values[1::2], strict=True))
