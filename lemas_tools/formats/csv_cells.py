"""The cells of `export --to csv`, which a spreadsheet opens safely and `import` reads back unchanged.

A text cell that would be taken for a formula, or for a value of another type, starts with an apostrophe.
Objects such as `quality` get a column for each key, as in `quality.snr`. Other objects and lists are JSON.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from lemas_tools.formats.fields import STRUCTURED_FIELDS
from lemas_tools.records.nesting import decode_records
from lemas_tools.records.paths import PATH_FIELDS
from lemas_tools.records.schema import Record

LEADING_COLUMNS = ("id", "audio", "offset", "duration", "text", "lang", "speaker", "source", "split")
AUDIO_FOLDER_COLUMN = "file_name"  # the name of `audio` in a Hugging Face audio folder
_TEXT_COLUMNS = frozenset({"id", "text", "lang", "speaker", "source", "split", *PATH_FIELDS})
_FLATTENED_FIELDS = ("quality", "metrics", "ref", "rejected")
_FLATTENED_PREFIXES = tuple(f"{field}." for field in _FLATTENED_FIELDS)
_KNOWN_FIELDS = STRUCTURED_FIELDS.union(LEADING_COLUMNS, _FLATTENED_FIELDS)
_FORMULA = re.compile(r"'*[=+\-@＝＋－＠\s]")
_FORMULA_OR_JSON = re.compile(rf"{_FORMULA.pattern}|'*([\[{{]|(true|false|\d[\d.eE+-]*)\Z)")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,18})((\.\d+)?([eE][-+]?\d{1,2})?)", re.ASCII)
_encode_json = msgspec.json.Encoder().encode


def encode_row(record: Record, cells: dict[str, str]) -> dict[str, str]:
    """Set the cell of each of the record's columns in `cells`, and return that."""
    for name, value in record.items():
        if type(value) is str and name in _TEXT_COLUMNS:
            cells[name] = encode_text(value)
        elif type(value) is dict and name in _FLATTENED_FIELDS:
            cells |= {f"{name}.{key}": _encode_value(item) for key, item in value.items()}
        else:
            cells[name] = _encode_value(value)
    return cells


def encode_text(text: str) -> str:
    if text.isalnum():
        return text
    return _quote_cell(f"'{text}" if _FORMULA.match(text) else text)


def _encode_value(value: object) -> str:
    if type(value) is float or type(value) is int:
        return repr(value)
    if type(value) is str:
        return _quote_cell(f"'{value}" if _FORMULA_OR_JSON.match(value) else value)
    return "" if value is None else _quote_cell(_encode_json(value).decode())


def _quote_cell(text: str) -> str:
    # Some locales split at semicolons. These tests are several times faster than a regular expression.
    if "," in text or '"' in text or ";" in text or not text.isprintable():
        return '"' + text.replace('"', '""') + '"'
    return text


def decode_header(cells: Sequence[str]) -> list[str] | None:
    """Return the column names if this is the header of an export, in any order and case."""
    names = list(map(_unescape_formula, cells))
    for index, name in enumerate(names):
        field = "audio" if name.lower() == AUDIO_FOLDER_COLUMN else name.lower()
        if (
            field not in names
            and field.partition(".")[0] in _KNOWN_FIELDS
            and not name.startswith(_FLATTENED_PREFIXES)
        ):
            names[index] = field
    return names if set(names).issuperset(LEADING_COLUMNS) else None


class RowDecoder:
    """Converts the cells of a row to fields."""

    def __init__(self, names: Sequence[str], decimal_comma: bool) -> None:
        self._names, self._decimal_comma = names, decimal_comma
        self._nested_names = [
            (name, *name.split(".", 1)) for name in names if name.startswith(_FLATTENED_PREFIXES)
        ]

    def __call__(self, cells: Sequence[str]) -> Record:
        fields: Record = {}
        for name, cell in zip(self._names, cells, strict=True):
            if not cell:
                continue
            if name not in _TEXT_COLUMNS:
                value = _decode_cell(cell, self._decimal_comma)
                is_reserved = name in STRUCTURED_FIELDS and not isinstance(value, list | dict)
                fields[f"column_{name}" if is_reserved else name] = value  # such as a user's `notes`
            elif cell[0] == "'":
                fields[name] = _unescape_formula(cell)
            else:
                fields[name] = cell if name == "text" else cell.strip()
        for name, field, key in self._nested_names:
            if name in fields and type(nested := fields.setdefault(field, {})) is dict:
                nested[key] = fields.pop(name)
        return fields


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def parse_number(cell: str, decimal_comma: bool) -> str | int | float:
    """Convert plain numbers, so that `filter --where` can compare them. 007 remains a string."""
    number = _NUMBER.fullmatch(cell.replace(",", ".") if decimal_comma else cell)
    return cell if not number else float(number[0]) if number[2] else int(number[0])


def _decode_cell(cell: str, decimal_comma: bool) -> object:
    if cell[0] == "'" and _FORMULA_OR_JSON.match(cell):
        return cell[1:]
    if cell[0] in "[{" or cell in ("true", "false"):
        with suppress(ValueError, RecursionError):
            return decode_records([b'{"":%b}' % cell.encode()])[0][""]
    return parse_number(cell.strip(), decimal_comma)
