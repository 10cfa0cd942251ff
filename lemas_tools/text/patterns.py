"""Regular expressions that are compiled on first use: most texts need only a few of them."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import cast

compile_pattern = cache(re.compile)
_IGNORE_CASE = int(re.IGNORECASE)  # hashing the enum member would cost more than most searches


class _LazyPattern:
    def __init__(self, compile_source: Callable[[], object]) -> None:
        self._compile_source = compile_source

    def __getattr__(self, name: str) -> object:
        # Later calls find the bound method in the instance, and do not reach `__getattr__`.
        return vars(self).setdefault(name, getattr(self._compile_source(), name))


def compile_lazily[Pattern](compile_source: Callable[..., Pattern], source: str, flags: int = 0) -> Pattern:
    """Return a proxy for `compile_source(source, flags)`, which is called when a method is first used."""
    return cast(Pattern, _LazyPattern(partial(compile_source, source, flags)))


def search_window(pattern: str, window: str) -> re.Match[str] | None:
    """Search `window` for a context pattern, ignoring case."""
    return compile_pattern(pattern, _IGNORE_CASE).search(window)


def search_rules[Value](
    rules: Iterable[tuple[str, Value]], window: str
) -> tuple[re.Match[str], Value] | None:
    """Return the match and the value of the first rule whose pattern occurs in `window`."""
    for pattern, value in rules:
        if match := compile_pattern(pattern, _IGNORE_CASE).search(window):
            return match, value
    return None


def match_rule[Value](rules: Iterable[tuple[str, Value]], window: str) -> Value | None:
    """Return the value of the first rule whose pattern occurs in `window`."""
    found = search_rules(rules, window)
    return found[1] if found else None


def apply_replacements(text: str, replacements: Iterable[tuple[str, str]]) -> str:
    for pattern, replacement in replacements:
        text = compile_pattern(pattern).sub(replacement, text)
    return text
