"""The record type, and field accessors that validate types."""

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from lemas_tools.errors import RecordError
from lemas_tools.records.state import RecordState, with_state
from lemas_tools.text.languages import normalize_lang

Record = dict[str, Any]
Chunks = Iterable[list[Record]]
"""Records in the groups in which they arrive."""

_MAX_SECONDS = 1e9
_NUMBER_TYPES = (float, int)
_FAILURE_STATE = RecordState(is_new_failure=True)


def mark_failed(record: Record, stage: str, error: RecordError) -> Record:
    """Return a copy of `record` with an `error` field, which counts as a failure of this run."""
    result = with_state(record, _FAILURE_STATE)
    result["error"] = {"stage": stage, "code": error.code, "message": error.message}
    return result


def has_failed(record: Record) -> bool:
    return bool(record.get("error"))


def get_text_field(record: Record, name: str) -> str | None:
    value = record.get(name)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise RecordError("bad_field", f"`{name}` must be text, not {value!r:.60}")


def get_number_field(record: Record, name: str) -> float | None:
    value = record.get(name)
    if value is None or type(value) in _NUMBER_TYPES:
        return value
    raise RecordError("bad_field", f"`{name}` must be a number, not {value!r:.60}")


def get_language(record: Record) -> str | None:
    """Return the record's normalized `lang`, or None if it is missing or blank."""
    return parse_language(get_text_field(record, "lang"))


@lru_cache(maxsize=256)
def parse_language(code: str | None) -> str | None:
    return normalize_lang(code.strip()) if code and code.strip() else None


def get_audio_span(record: Record) -> tuple[str, float, float | None]:
    """Return the audio path, the offset in seconds, and the duration in seconds or None."""
    path, offset, duration = record.get("audio"), record.get("offset", 0.0), record.get("duration")
    if not (type(path) is str and type(offset) in _NUMBER_TYPES and type(duration) in _NUMBER_TYPES):
        path = get_text_field(record, "audio")
        offset, duration = get_number_field(record, "offset"), get_number_field(record, "duration")
    offset = offset or 0.0
    if not path:
        raise RecordError("no_audio", "the record has no `audio`; `lemas import` converts other manifests")
    if not 0 <= offset < _MAX_SECONDS or not (duration is None or 0 < duration < _MAX_SECONDS):
        raise RecordError(
            "bad_field",
            f"`offset` (from 0) and `duration` (above 0) must be times in seconds, not {offset} "
            f"and {duration}",
        )
    return path, offset, duration


def remove_offset(record: Record) -> Record:
    """Return `record` without `offset`, for files that start at it. Reference stems keep the offset."""
    result, ref = {name: value for name, value in record.items() if name != "offset"}, record.get("ref")
    if record.get("offset") and isinstance(ref, dict) and "vocals" in ref and "audio" not in ref:
        result["ref"] = {"offset": record["offset"]} | ref
    return result


def get_models(record: Record) -> Record:
    """Return the record's `models`: what each earlier stage ran, by stage name."""
    models = record.get("models") or {}
    if not isinstance(models, dict):
        raise RecordError("bad_field", f"`models` must be an object, not {models!r:.60}")
    return models
