"""Lenient readers of record fields. A report also shows malformed records, so none of these raises."""

from typing import Any, NamedTuple

from lemas_tools.records.redaction import redact_paths

_MAX_MAGNITUDE = 1e12


class LabelledSpan(NamedTuple):
    """A word, a note or an untranscribed span, in seconds."""

    start: float
    end: float
    label: str = ""
    score: float | None = None
    pitch: float | None = None


def as_number(value: Any) -> float | None:
    """Return `value` if it is a number that can be plotted, else None (also for NaN and infinities)."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and abs(value) < _MAX_MAGNITUDE else None


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_dict_list(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object, max_length: int = 300) -> str:
    """Return `value` as a string, truncated to `max_length` characters plus an ellipsis."""
    full_text = "" if value is None else str(value)
    return full_text if len(full_text) <= max_length else full_text[:max_length] + "…"


def format_redacted(value: object, max_length: int = 300) -> str:
    """Like `render_text`, but removes the directories of absolute paths. For ids, file names and messages."""
    return as_text(redact_paths("" if value is None else str(value)), max_length)


def parse_spans(value: object) -> list[LabelledSpan]:
    return [span for item in as_dict_list(value) if (span := _parse_span(item))]


def parse_note_spans(value: object) -> list[LabelledSpan]:
    """Return the pitched notes in `value`, without rests."""
    notes = parse_spans([note for note in as_dict_list(value) if note.get("type") != "rest"])
    return [note for note in notes if note.pitch and 0 < note.pitch < 128]


def _parse_span(item: dict[str, Any]) -> LabelledSpan | None:
    start, end = as_number(item.get("start")), as_number(item.get("end"))
    if start is None or end is None or not 0 <= start <= end:
        return None
    label = as_text(item.get("word", item.get("lyric")), 60)
    return LabelledSpan(start, end, label, as_number(item.get("score")), as_number(item.get("pitch")))
