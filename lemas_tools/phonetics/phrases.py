"""Look up Chinese readings in pypinyin-dict's tables.

The tables are Python source, sorted, one entry per line. Importing them takes over a second and
300 MB, so we bisect the text instead.
"""

import mmap
import re
from bisect import bisect_left, bisect_right
from functools import cache
from pathlib import Path

import pypinyin_dict

_TABLE_DIRECTORY = Path(pypinyin_dict.__file__).parent
_ENTRY = b"\n    '"
_SYLLABLE = re.compile(r"\['([^']+)'")
_CHARACTER = re.compile(r"0x([0-9A-F]+): '([^,']+)")


def lookup_longest_phrase(text: str) -> list[str]:
    """Return the tone-marked syllables of the longest dictionary phrase that starts `text`, or []."""
    syllables: list[str] = []
    for length in range(2, len(text) + 1):
        phrase, _, reading = _find_first_entry(text[:length].encode()).partition("'")
        if not phrase.startswith(text[:length]):
            break
        if len(phrase) == length:
            syllables = _SYLLABLE.findall(reading)
    return syllables


def get_default_reading(character: str) -> str:
    """Return the tone-marked default pinyin of `character`, or "" if the dictionary lacks it."""
    return _load_character_table().get(f"{ord(character):04X}", "")


@cache
def _load_character_table() -> dict[str, str]:
    return dict(_CHARACTER.findall((_TABLE_DIRECTORY / "pinyin_data/pinyin.py").read_text(encoding="utf-8")))


@cache
def _map_phrase_tables() -> list[mmap.mmap]:
    tables = []
    for path in _TABLE_DIRECTORY.glob("phrase_pinyin_data/large_pinyin_*.py"):
        with path.open("rb") as file:
            tables.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return sorted(tables, key=lambda table: _read_next_entry(table, 0))


def _find_first_entry(key: bytes) -> str:
    tables = _map_phrase_tables()
    first = max(bisect_right(tables, key, key=lambda table: _read_next_entry(table, 0)) - 1, 0)
    for table in tables[first:]:
        offset = bisect_left(
            range(len(table)), key, key=lambda position: _read_next_entry(table, position) or b"\xff"
        )
        if entry := _read_next_entry(table, offset):
            return entry.decode()
    return ""


def _read_next_entry(table: mmap.mmap, offset: int) -> bytes:
    start = table.find(_ENTRY, offset)
    return table[start + len(_ENTRY) : table.find(b"\n", start + 1)] if start >= 0 else b""
