"""Decode JSON objects with a limit on their depth. Without one, recursive code fails far from the cause."""

import gc
from typing import Any

import msgspec

from lemas_tools.records.schema import Record

MAX_NESTING_DEPTH = 200

_TYPICAL_DEPTH = 6  # the decoder's type tree doubles with each level


def _create_value_type(depth: int) -> Any:
    scalar = int | float | str | bool | None
    if not depth:
        return scalar
    item = _create_value_type(depth - 1)
    return scalar | list[item] | dict[str, item]  # type: ignore[valid-type]


# Validating against a type of bounded depth is free, whereas a second pass costs a fifth of `filter`'s time.
_decode_shallow = msgspec.json.Decoder(dict[str, _create_value_type(_TYPICAL_DEPTH - 1)]).decode  # type: ignore[misc]
_decode = msgspec.json.Decoder(dict).decode


def decode_records(lines: list[bytes]) -> list[Record]:
    """Raises `ValueError` for a line that is no JSON object, and `RecursionError` for a too deep one."""
    try:
        return list(map(_decode_shallow, lines))
    except msgspec.ValidationError:
        records = list(map(_decode, lines))
    level: list[Any] = records
    for _ in range(MAX_NESTING_DEPTH):
        # The items of every list and dict of the level, in one native call.
        if not (level := gc.get_referents(*level)):
            break
    if any(type(value) in (dict, list) for value in level):
        raise RecursionError(f"JSON nested more than {MAX_NESTING_DEPTH} levels deep")
    return records
