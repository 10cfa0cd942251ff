"""A uroman wrapper that loads only the rule tables that the input needs.

Parsing all of its tables takes seconds. A rule only applies to a word that contains its source letters, so
for words in the European alphabets a copy of the tables without the other rules gives the same output.
"""

import re
import tempfile
import threading
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

# Latin (with Vietnamese), combining accents, Greek and Cyrillic.
_EUROPEAN = re.compile(r"[\x20-\u024f\u0300-\u04ff\u1e00-\u1eff]+")
_RULE_SOURCE = re.compile(r"::s (.+?)\s+::|::u ([0-9A-Fa-f]+) ")
_RULE_TABLES = ("romanization-auto-table.txt", "UnicodeDataOverwrite.txt", "romanization-table.txt")
_UNFILTERED_TABLES = ("Scripts.txt", "UnicodeDataProps.txt")
_UNUSED_TABLES = (
    "Chinese_to_Pinyin.txt",
    "NumProps.jsonl",
    "UnicodeDataPropsCJK.txt",
    "UnicodeDataPropsHangul.txt",
)
# uroman's search is worse than linear in the length of a word; no real word is this long.
_MAX_WORD_LENGTH = 200

# uroman mutates its tables during lookups, and each engine should be built once.
_lock = threading.Lock()


def transliterate_word(word: str, iso3_code: str) -> str:
    """Return uroman's romanization of one lower-case word that has no digits."""
    chunks = (word[start : start + _MAX_WORD_LENGTH] for start in range(0, len(word), _MAX_WORD_LENGTH))
    with _lock:
        engine = load_european_engine() if _EUROPEAN.fullmatch(word) else load_full_engine()
        return "".join(engine.romanize_string(chunk, lcode=iso3_code) for chunk in chunks)


@cache
def load_full_engine() -> Any:
    from uroman import Uroman

    return Uroman()


@cache
def load_european_engine() -> Any:
    from uroman import Uroman

    source_directory = Uroman.default_data_dir()
    with tempfile.TemporaryDirectory(prefix="lemas-uroman-") as name:
        directory = Path(name)
        for table in _RULE_TABLES:
            with (source_directory / table).open(encoding="utf-8") as rules:
                (directory / table).write_text("".join(_filter_european_rules(rules)), encoding="utf-8")
        for table in _UNFILTERED_TABLES:
            (directory / table).write_bytes((source_directory / table).read_bytes())
        for table in _UNUSED_TABLES:
            (directory / table).touch()
        return Uroman(directory)


def _filter_european_rules(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if rule := _RULE_SOURCE.search(line):
            letters = rule[1] or chr(int(rule[2], 16))
            if _EUROPEAN.fullmatch(letters) and letters == letters.lower():
                yield line
