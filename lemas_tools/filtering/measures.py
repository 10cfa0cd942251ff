"""Record measurements for the rules. A malformed field raises, and `rules.reject_malformed` names it."""

import re
from collections.abc import Callable, Iterable

from lemas_tools.records.schema import Record

_CHARACTERS_PER_HAN = 5  # a romanised syllable and its space, as LEMAS-Dataset counts Chinese
_HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]+")


def get_length_function(lang: str) -> Callable[[str], int]:
    """Return a text length function for `lang` that makes speaking rates comparable across scripts."""
    return _estimate_romanized_length if lang in ("zh", "yue", "") else len


def _estimate_romanized_length(text: str) -> int:
    han_count = 0 if str.isascii(text) else sum(map(len, _HAN.findall(text)))
    return len(text) + (_CHARACTERS_PER_HAN - 1) * han_count


def count_words(record: Record) -> int | None:
    """Return the number of words with a non-zero duration, which excludes dashes and emoji."""
    words = record.get("words")
    return None if words is None else sum(word["end"] > word["start"] for word in words)


def sum_spans(spans: Iterable[Record]) -> float:
    return round(sum(span["end"] - span["start"] for span in spans), 6)


def measure_untranscribed_seconds(record: Record) -> float | None:
    if spans := record.get("untranscribed"):
        return sum_spans(spans)
    return 0.0 if record.get("words") else None


def count_faults(record: Record) -> int | None:
    """Return the number of faults from `synth`, `edit` or `sing`. A corpus's own `faults` gives None."""
    models = record.get("models") or ()
    has_lemas_faults = (
        "check" in models or "edit" in models or "sing" in models
    )  # `edit` and `sing` need no check
    return len(record.get("faults") or ()) if has_lemas_faults else None


def count_mismatched_words(record: Record) -> int | None:
    """For singing, return the recogniser's word insertions and deletions against the reference lyrics."""
    return sum((record.get("mismatch") or {}).values()) if record.get("notes") else None


def find_longest_pause(record: Record) -> float | None:
    """Return the longest gap between spoken words or span of untranscribed speech, in seconds."""
    if not (words := record.get("words")):
        return None
    max_seconds, previous_end = 0.0, 1e300
    for word in words:
        start, end = word["start"], word["end"]
        if end > start:  # a dash in the middle of a pause does not halve it
            if start - previous_end > max_seconds:
                max_seconds = start - previous_end
            previous_end = end
    for span in record.get("untranscribed") or ():
        max_seconds = max(max_seconds, span["end"] - span["start"])
    return round(max_seconds, 6)
