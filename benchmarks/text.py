"""Accuracy and speed of text normalization."""

import random
import re
import subprocess
import sys
import time

from benchmarks.common import SHARED, Table
from lemas_tools.phonetics.reading import read_words

_PROSE = "She had your dark suit in greasy wash water all year, and nobody said a word about it. "
_NUMBERS = "On 3/1#/19## it rose #.#% to $##M, or #,### km at 1#:3#, in the mid-19#0s. "
_WORD_COUNTS = (20, 20_000)


def measure_text_accuracy() -> Table:
    """Return the share of the public cases that are read correctly, by language."""
    script = SHARED / "text-normalization" / "score.py"
    scores = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False).stdout
    return [("Language", "Correct"), *(tuple(score.split(" ", 1)) for score in scores.strip().split(", "))]


def _fill_digits(template: str) -> str:
    """Replace each `#` with a seeded random digit, since a repeated number would be read from a cache."""
    generator = random.Random(len(template))
    return re.sub("#", lambda _: generator.choice("123456789"), template)


def measure_text_speed() -> Table:
    """Return the CPU time of `read_words` for each word, and its ratio to one call of num2words."""
    from num2words import num2words

    table: Table = [("Text", "Words", "Microseconds a word", "Ratio to one num2words call")]
    read_words(_fill_digits(_NUMBERS), "en")
    start_time = time.process_time()
    for number in range(5000):
        num2words(number)
    baseline = (time.process_time() - start_time) / 5000
    for name, sentence in (("Prose", _PROSE), ("Half numbers", _NUMBERS)):
        for word_count in _WORD_COUNTS:
            text = _fill_digits(sentence * -(-word_count // len(sentence.split())))
            start_time = time.process_time()
            actual_count = len(read_words(text, "en"))
            seconds = (time.process_time() - start_time) / actual_count
            table.append((name, str(actual_count), f"{seconds * 1e6:.0f}", f"{seconds / baseline:.2f}"))
    return table
