"""State that accompanies a record through one run. It is not a field of the record, and is never written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


class RecordState(NamedTuple):
    is_new_failure: bool = False
    """The record failed in this run, as opposed to arriving with an `error`."""

    is_nested: bool = False
    """Its files go in a subdirectory of the output directory."""

    is_duplicate: bool = False
    """An earlier record has claimed its file names."""

    stem_suffix: str = ""
    """Appended to its file stems if an earlier call used its id for a different record."""

    input_paths: Sequence[Path] = ()
    """The run's input files, if known."""


DEFAULT_STATE = RecordState()


class StatefulRecord(dict[str, Any]):
    """A record with a `state`. `record | fields` and `copy` keep the state; `dict(record)` removes it."""

    __slots__ = ("state",)
    state: RecordState

    def copy(self) -> "StatefulRecord":
        return with_state(self, self.state)

    def __or__(self, fields: dict[str, Any]) -> "StatefulRecord":  # type: ignore[override]
        merged = self.copy()
        merged.update(fields)
        return merged


def with_state(record: dict[str, Any], state: RecordState) -> StatefulRecord:
    """Return a shallow copy of `record` that has `state`."""
    copy = StatefulRecord(record)
    copy.state = state
    return copy


def get_state(record: dict[str, Any]) -> RecordState:
    return record.state if type(record) is StatefulRecord else DEFAULT_STATE


def is_new_failure(record: dict[str, Any]) -> bool:
    """Return whether the record has an `error` from this run."""
    return type(record) is StatefulRecord and record.state.is_new_failure and bool(record.get("error"))
