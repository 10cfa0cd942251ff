"""Convert Mandarin between traditional and simplified characters."""

from functools import cache
from typing import Any


def to_simplified(text: str) -> str:
    """Return `text`, which may mix both scripts, in simplified characters."""
    # tw2s, unlike t2s, converts 看著 to 看着, but it takes the simplified 么 for a variant of 幺.
    return "么".join(map(load_converter("tw2s").convert, text.split("么")))


def match_script(text: str, example: str) -> str:
    """Return `text` in traditional characters if `example` has some, and else in simplified ones."""
    simplified = to_simplified(text)
    is_traditional = load_converter("t2s").convert(example) != example
    return str(load_converter("s2tw").convert(simplified)) if is_traditional else simplified


@cache
def load_converter(name: str) -> Any:
    from opencc import OpenCC

    return OpenCC(name)
