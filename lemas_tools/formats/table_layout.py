"""Detect a table's separator, header, quoting and decimal separator from its first lines."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lemas_tools.errors import UsageError
from lemas_tools.formats.csv_cells import decode_header
from lemas_tools.formats.fields import match_columns, normalize_column_name
from lemas_tools.formats.names import UniqueNames
from lemas_tools.records.read import MEDIA_SUFFIXES

AUDIO_FILE_NAME = re.compile(rf"\w({'|'.join(map(re.escape, MEDIA_SUFFIXES))})\b", re.IGNORECASE)
NOT_UTF8 = re.compile("[\0\udc80-\udcff]")

_SEPARATORS = "|\t;,"
_UNAMBIGUOUS_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(\d{1,2}|\d{4,})")  # 1,234 could be a thousand
_LJSPEECH_COLUMNS = ("id", "text", "normalized_text")


@dataclass(frozen=True)
class TableLayout:
    separator: str
    column_names: list[str]
    columns: dict[str, str]
    """For each field, the name of its column."""

    title_line_count: int
    has_header: bool

    literal_quotes: bool
    """LJSpeech and Common Voice quote nothing, so a quote there is part of the text."""

    decimal_comma: bool = False

    is_exported: bool = False
    """The table is from `export --to csv`: its columns are fields, and its cells are escaped."""


def split_cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def find_layout(lines: Sequence[str], overrides: Mapping[str, str], name: str) -> TableLayout:
    """Return the layout of `lines`, or raise `UsageError`.

    `overrides` maps fields to columns, and `name` identifies the table in messages.
    """
    layout = _detect_header_layout(lines, overrides) or _detect_headerless_layout(lines, overrides, name)
    if layout is None and any(map(NOT_UTF8.search, lines)):
        raise UsageError(f"{name} is not UTF-8 text; save it as UTF-8 (a spreadsheet as CSV UTF-8)")
    if layout is None:
        first_line = next(line.strip() for line in lines if line.strip())
        raise UsageError(
            f"{name}: found no column of audio files in a table that starts {first_line[:80]!r}; name it"
            " with --column audio=NAME (cells are separated by commas, semicolons, tabs or |)"
        )
    if unknown := [column for column in overrides.values() if column and column not in layout.column_names]:
        raise UsageError(f"{name} has no column {unknown[0]!r}; it has {', '.join(layout.column_names)}")
    return layout


def _detect_header_layout(lines: Sequence[str], overrides: Mapping[str, str]) -> TableLayout | None:
    """Take the line with the most known column names as the header, which skips any title."""
    best = None
    for index, line in enumerate(lines):
        if AUDIO_FILE_NAME.search(line):
            continue
        # Splitting an `id|text` row at commas could give a cell such as `file` or `key`.
        for separator in "|\t" if "|" in line or "\t" in line else ";,":
            unique, row = UniqueNames(), split_cells(line, separator)
            if not overrides and (exported_names := decode_header(row)):
                columns = {field: field for field in ("id", "audio", "text")}
                return TableLayout(
                    separator, exported_names, columns, index, True, False, separator == ";", True
                )
            if separator == "|" and len(row) == 3 and row[1] == row[2]:  # LJSpeech's row for one word
                continue
            cells = enumerate(row, 1)
            names = [
                unique.claim(normalize_column_name(cell) or f"column_{number}") for number, cell in cells
            ]
            columns = match_columns(
                names, {field: column for field, column in overrides.items() if not column.isdigit()}
            )
            rank = (len(columns), len(names))
            if columns.keys() & {"audio", "id"} and (not best or rank > best[0]):
                best = (rank, separator, names, index)
    if not best:
        return None
    _, separator, names, index = best
    body = (cell for line in lines[index + 1 :] for cell in split_cells(line, separator))
    decimal_comma = separator == ";" or any(map(_UNAMBIGUOUS_DECIMAL_COMMA.fullmatch, body))
    is_common_voice = separator == "\t" and "client_id" in names and '"' not in lines[index]
    return TableLayout(
        separator, names, match_columns(names, overrides), index, True, is_common_voice, decimal_comma
    )


def _detect_headerless_layout(
    lines: Sequence[str], overrides: Mapping[str, str], name: str
) -> TableLayout | None:
    """Assume LJSpeech's order (file name, text, normalized text), unless `overrides` numbers the columns."""
    is_numbered = any(column.isdigit() for column in overrides.values())
    for separator in _SEPARATORS:
        title_line_count = next(
            (index for index, line in enumerate(lines) if not _is_title(line, separator)), 0
        )
        non_empty_lines = [line for line in lines[title_line_count:] if line.strip()]
        literal_quotes = separator == "|" and not any(line.startswith('"') for line in non_empty_lines)
        rows = [
            line.split("|") if literal_quotes else split_cells(line, separator) for line in non_empty_lines
        ]
        rows = [row for row in rows if len(row) > 1 and any(map(str.strip, row))]
        if 2 * len(rows) < len(non_empty_lines) or not (
            is_numbered or _has_file_name_column(rows, separator)
        ):
            continue
        cell_counts = sorted(max(index for index, cell in enumerate(row, 1) if cell.strip()) for row in rows)
        column_count = max(
            2,
            cell_counts[(len(cell_counts) - 1) * 3 // 4],
            min(3, cell_counts[-1]) if separator == "|" else 0,
        )
        if is_numbered:
            names = [str(number) for number in range(1, column_count + 1)]
            default_columns = {"audio": "1"} if not overrides.keys() & {"audio", "id"} else {}
            return TableLayout(
                separator, names, {**default_columns, **overrides}, title_line_count, False, literal_quotes
            )
        if column_count > 3 or (column_count == 3 and _has_possible_speaker_column(rows)):
            raise UsageError(
                f"{name} has no header, and its {column_count} columns are not LJSpeech's;"
                " number them, as in --column audio=1 --column speaker=2 --column text=3"
            )
        first_column = "audio" if any(AUDIO_FILE_NAME.search(row[0]) for row in rows) else "id"
        names = [first_column, *_LJSPEECH_COLUMNS[1:column_count]]
        return TableLayout(
            separator, names, match_columns(names, overrides), title_line_count, False, literal_quotes
        )
    return None


def _has_file_name_column(rows: Sequence[list[str]], separator: str) -> bool:
    """A bare ID must contain a digit; otherwise a header with unknown names would match."""
    if any(AUDIO_FILE_NAME.search(row[0]) for row in rows):
        return True
    if any(AUDIO_FILE_NAME.search(cell) for row in rows for cell in row):
        return False
    return separator == "|" or all(re.fullmatch(r"\S*\d\S*", row[0]) for row in rows)


def _has_possible_speaker_column(rows: Sequence[list[str]]) -> bool:
    """Detect a three-column list that is not LJSpeech's: a speaker is a single word, or recurs."""
    pairs = [(row[1].strip(), row[2].strip()) for row in rows if row[2:] and row[2].strip()]
    if 2 * sum(first.lower() == second.lower() for first, second in pairs) > len(pairs):
        return False
    return any(
        2 * len(set(column)) <= len(column)
        or all(re.fullmatch(r"[\w.-]*", cell, re.ASCII) for cell in column)
        for column in zip(*pairs, strict=True)
    )


def _is_title(line: str, separator: str) -> bool:
    """A title has at most one cell, and is not a file name or ID whose text is missing."""
    content = line.strip().rstrip(separator)
    is_name = AUDIO_FILE_NAME.search(content) or re.fullmatch(r"\S*\d\S*", content)
    return separator not in content and not is_name
