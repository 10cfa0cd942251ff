"""Builds checks from limits. A check runs on every record, so it returns early for one that passes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from lemas_tools.errors import RecordError
from lemas_tools.filtering import measures
from lemas_tools.filtering.characters import ANY_SCRIPT, count_symbols, get_alphabet
from lemas_tools.filtering.expression import Expression
from lemas_tools.filtering.limits import DEFAULT_QUALITY_LIMITS, RULE_BY_LIMIT, Limits
from lemas_tools.records.schema import Record

Rejection = tuple[str, Any, Any]
"""The rule, the record's value and the limit."""

Check = Callable[[Record], Rejection | None]

MALFORMED_ERRORS = (
    TypeError,
    ValueError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    RecordError,
)
"""The exceptions of a check on a field of the wrong type. Checking types first would double its cost."""

# Default limits exempt text that is too short to measure: "No." in a two-second clip, or "$5".
_SHORT_CLIP_SECONDS = 2
_EXEMPT_SYMBOL_COUNT = 2
_SPEECH_ONLY_LIMITS = frozenset(
    {"min_confidence", "max_pause", "min_rate", "max_rate"}
    | {"max_music", "max_overlap", "max_second_voice", "min_snr", "min_dnsmos"}
)


class _TimedSpan(msgspec.Struct):
    start: float
    end: float


_FIELD_TYPES: list[tuple[tuple[str, ...], Any, str]] = [
    (("match", "confidence", "duration"), float, "a number"),
    (("text",), str, "text"),
    (("faults",), list[Any], "a list"),
    (
        ("words", "untranscribed", "overlaps"),
        list[_TimedSpan],
        "a list of objects with numbers for start and end",
    ),
    (("quality",), dict[str, float | None], "an object of numbers"),
]


def build_checks(limits: Limits, lang: str, aligned: bool, measured: bool) -> list[Check]:
    """Return the checks, in the order in which rejections are reported.

    `aligned` means that records have `words`, and `measured` that they have `quality` or `overlaps`.
    """
    checks = [
        _build_measure_check(limits, "faults", measures.count_faults, True),
        _build_quality_check(limits, measured),
        _build_field_check(limits, "match", "confidence", "duration"),
        _build_measure_check(limits, "words", measures.count_words, aligned),
        _build_measure_check(limits, "untranscribed", measures.measure_untranscribed_seconds, aligned),
        _build_measure_check(limits, "mismatch", measures.count_mismatched_words, aligned),
        _build_measure_check(limits, "pause", measures.find_longest_pause, aligned),
        _build_rate_check(limits, measures.get_length_function(lang)),
        _build_character_check(limits),
    ]
    return [check for check in checks if check]


def build_where_check(expression: Expression, explain: bool) -> Check:
    """Return the check for a `--where`. With `explain`, a rejection's value has the fields that it reads."""
    text, evaluate, fields = expression

    def check(record: Record) -> Rejection | None:
        if evaluate(record):
            return None
        return "where", {path: read(record) for path, read in fields.items()} if explain else None, text

    return check


def reject_malformed(record: Record, error: Exception) -> Rejection:
    """Return a `bad_field` rejection that names the field that made a check raise `error`."""
    for names, field_type, expected in _FIELD_TYPES:
        for name in names:
            try:
                msgspec.convert(record.get(name), field_type | None)
            except (msgspec.ValidationError, OverflowError):
                return "bad_field", {name: record[name]}, f"`{name}` must be {expected}"
    return "bad_field", None, str(error)


class _Bounds(NamedTuple):
    rule: str
    low: float
    high: float
    if_missing: Rejection | None


def _get_bounds(limits: Limits, rule: str) -> _Bounds | None:
    """Return the lower and upper limit of `rule`, or None if both are off."""
    low, high = names = f"min_{rule}", f"max_{rule}"
    if limits.values.keys().isdisjoint(names):
        return None
    if_missing = next(((rule, None, limits.values[name]) for name in names if name in limits.explicit), None)
    return _Bounds(rule, limits.values.get(low, -math.inf), limits.values.get(high, math.inf), if_missing)


def _is_exempt_singing(limits: Limits, name: str, record: Record) -> bool:
    return name in _SPEECH_ONLY_LIMITS and name not in limits.explicit and bool(record.get("notes"))


def _build_field_check(limits: Limits, *names: str) -> Check | None:
    # Plain tuples unpack in a third of the time of named ones.
    field_bounds = [
        (bounds.rule, bounds.low, bounds.high, bounds.if_missing)
        for name in names
        if (bounds := _get_bounds(limits, name))
    ]

    def check(record: Record) -> Rejection | None:
        for name, low, high, if_missing in field_bounds:
            value = record.get(name)
            if value is None:
                if if_missing:
                    return if_missing
            elif value is True or value is False:
                raise TypeError(name)
            elif not low <= value <= high and not _is_exempt_singing(limits, f"min_{name}", record):
                if name != "duration" and record.get("text") == "" and record.get("untranscribed"):
                    return "untranscribed", measures.measure_untranscribed_seconds(record), 0.0
                return name, value, high if value > high else low
        return None

    return check if field_bounds else None


def _build_quality_check(limits: Limits, measured: bool) -> Check | None:
    member_bounds = [
        (name, *bounds)
        for name in DEFAULT_QUALITY_LIMITS
        if (bounds := _get_bounds(limits, RULE_BY_LIMIT[name])) and (measured or bounds.if_missing)
    ]
    # The diarizer lists only clear overlaps, so the default tolerance for false alarms does not apply.
    strict_bounds = [
        (name, rule, low, 0.0 if rule == "overlap" and name not in limits.explicit else high, if_missing)
        for name, rule, low, high, if_missing in member_bounds
    ]

    def check(record: Record) -> Rejection | None:
        quality, spans = record.get("quality"), record.get("overlaps")
        if type(quality) is not dict:  # a corpus may have its own `quality`, such as a label
            quality = {}
        if spans:
            quality = quality | {"overlap": max(measures.sum_spans(spans), quality.get("overlap") or 0)}
        for name, rule, low, high, if_missing in strict_bounds if spans else member_bounds:
            if (value := quality.get(rule)) is None:
                if if_missing:
                    return if_missing
            elif value is True or value is False:
                raise TypeError(rule)
            elif not low <= value <= high and not _is_exempt_singing(limits, name, record):
                return rule, value, high if value > high else low
        return None

    return check if member_bounds else None


def _build_measure_check(
    limits: Limits, rule: str, measure: Callable[[Record], float | None], aligned: bool
) -> Check | None:
    if not (bounds := _get_bounds(limits, rule)):
        return None
    _, low, high, if_missing = bounds

    def check(record: Record) -> Rejection | None:
        if (value := measure(record)) is None:
            return if_missing
        if low <= value <= high or _is_exempt_singing(limits, f"max_{rule}", record):
            return None
        return rule, value, high if value > high else low

    return check if aligned or if_missing else None


def _build_rate_check(limits: Limits, measure_length: Callable[[str], int]) -> Check | None:
    if not (bounds := _get_bounds(limits, "rate")):
        return None
    _, low, high, if_missing = bounds

    def check(record: Record) -> Rejection | None:
        text, words = record.get("text"), record.get("words")
        # The speaking rate excludes leading and trailing silence.
        seconds = (words and words[-1]["end"] - words[0]["start"]) or record.get("duration")
        if not text or not seconds:
            return if_missing
        speaking_rate = measure_length(text) / seconds
        if low <= speaking_rate <= high:
            return None
        if speaking_rate > high:
            from lemas_tools.text.annotations import mask_annotations  # slow to import, and rarely needed

            text = " ".join(mask_annotations(text).split())
            if (speaking_rate := measure_length(text) / seconds) <= high:
                return None
            name, limit, too_short = "max_rate", high, measure_length(text) <= high
        else:
            name, limit, too_short = "min_rate", low, seconds <= _SHORT_CLIP_SECONDS
        if (too_short and name not in limits.explicit) or _is_exempt_singing(limits, name, record):
            return None
        return "rate", round(speaking_rate, 3), limit

    return check


def _build_character_check(limits: Limits) -> Check | None:
    """Return one check for the rules `characters` and `symbols`, which share a pass over the text."""
    if not (bounds := _get_bounds(limits, "symbols")) and not limits.characters:
        return None
    max_fraction, if_missing = (bounds.high, bounds.if_missing) if bounds else (1, None)
    exempt_count = 0 if "max_symbols" in limits.explicit else _EXEMPT_SYMBOL_COUNT
    if "characters" in limits.explicit:
        if_missing = "characters", None, limits.characters
    allowed = get_alphabet(limits.characters or ANY_SCRIPT)
    is_plain = allowed.is_plain

    def check(record: Record) -> Rejection | None:
        if (text := record.get("text")) is None:
            return if_missing
        if is_plain(text):
            return None
        if not text:
            return if_missing
        unusual = allowed.find_unusual(text)
        if unusual and limits.characters and (forbidden := allowed.find_forbidden(unusual)):
            return "characters", forbidden, limits.characters
        if not any(map(str.isalnum, text)):
            return ("symbols", 1.0, max_fraction) if max_fraction < 1 else None
        if (
            unusual
            and (symbol_total := count_symbols(unusual)) > exempt_count
            and symbol_total / len(text) > max_fraction
        ):
            return "symbols", round(symbol_total / len(text), 3), max_fraction
        return None

    return check
