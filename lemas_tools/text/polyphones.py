"""Context rules for Han characters with several readings, where a phrase dictionary does not decide."""

import re
import tomllib
from functools import cache
from pathlib import Path

_CONTEXT_LENGTH = 8


def find_contextual_readings(text: str) -> dict[int, str]:
    """Return numbered pinyin, before tone sandhi, by the offset of each character that a rule matches."""
    rules, syllables, text = _load_rules(), {}, text.replace("_", " ")
    for offset, character in enumerate(text):
        if character in rules:
            before, after = (
                text[max(offset - _CONTEXT_LENGTH, 0) : offset],
                text[offset + 1 : offset + _CONTEXT_LENGTH],
            )
            window = f"{before}_{after}"
            matches = (
                syllable for syllable, pattern in rules[character].items() if re.search(pattern, window)
            )
            if syllable := next(matches, None):
                syllables[offset] = syllable
    return syllables


@cache
def _load_rules() -> dict[str, dict[str, str]]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    classes = tables.pop("classes")
    return {
        character: {syllable: pattern.format(**classes) for syllable, pattern in patterns.items()}
        for characters, patterns in tables.items()
        for character in characters
    }
