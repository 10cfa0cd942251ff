"""CSV, TSV and pipe-separated tables, including LJSpeech and Common Voice."""

import csv
import io
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, cast

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.csv_cells import RowDecoder, parse_number
from lemas_tools.formats.fields import finalize_record, rename_columns
from lemas_tools.formats.inputs import (
    InputFile,
    ReadOptions,
    create_failed_record,
    find_audio_by_stem,
    locate_file,
)
from lemas_tools.formats.splits import SPLIT_TABLE_NAMES
from lemas_tools.formats.table_layout import AUDIO_FILE_NAME, NOT_UTF8, TableLayout, find_layout, split_cells
from lemas_tools.records.schema import Record

log = logging.getLogger(__name__)

_SAMPLE_LINES = 100
_MAX_LINES_PER_ROW = 1000
_AUDIO_DIRECTORIES = ("", "wavs", "clips", "audio", "wav")
_TEXT_FIELDS = frozenset({"id", "audio", "text", "normalized_text", "lang", "speaker", "source"})


def read_tables(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    csv.field_size_limit(1 << 30)  # a cell may contain a whole chapter
    for source in inputs:
        with source.open() as file:
            # Invalid UTF-8 bytes become surrogates, so that only their row fails.
            lines = io.TextIOWrapper(cast(BinaryIO, file), "utf-8-sig", "surrogateescape", newline="")
            sample = list(islice(lines, _SAMPLE_LINES))
            if any(map(str.strip, sample)):
                layout = find_layout(sample, options.columns, source.name)
                yield from _iterate_records(chain(sample, lines), layout, source, options)


def _iterate_records(
    lines: Iterator[str], layout: TableLayout, source: InputFile, options: ReadOptions
) -> Iterator[Record]:
    numbered_lines = enumerate(lines, 1)
    if "".join(line for _, line in islice(numbered_lines, layout.title_line_count)).strip():
        log.info(
            "%s: the table starts on line %d; the title is skipped", source.name, layout.title_line_count + 1
        )
    header = split_cells(next(numbered_lines)[1], layout.separator) if layout.has_header else None
    if "text" not in layout.columns:
        log.warning("%s: found no column of text; name one with --column text=NAME", source.name)
    convert = _RowConverter(layout, source, options).create_record
    names = layout.column_names
    for line_number, text, cells in _iterate_rows(numbered_lines, layout):
        if cells == header or not any(map(str.strip, cells)):  # concatenated tables repeat the header
            continue
        try:
            if len(cells) != len(names) or NOT_UTF8.search(text):
                _check_row(text, cells, layout)
                cells = (cells + [""] * len(names))[: len(names)]
            yield convert(cells)
        except RecordError as error:
            quoted = text.strip().encode(errors="surrogateescape").decode(errors="backslashreplace")
            row = quoted if error.code == "bad_row" else dict(zip(names, cells, strict=True))
            yield create_failed_record(f"{source.name}:{line_number}", row, error)


def _iterate_rows(
    lines: Iterator[tuple[int, str]], layout: TableLayout
) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each row's line number, text and cells. An unclosed quote does not consume later rows."""
    lookahead: deque[tuple[int, str]] = deque()
    dialect = csv.reader((), delimiter=layout.separator, skipinitialspace=True, strict=True).dialect

    def iterate_row_lines(first_line: str) -> Iterator[str]:
        yield first_line
        audio_name_count = int(_has_audio_name(first_line))
        for index in range(_MAX_LINES_PER_ROW):
            lookahead.extend(islice(lines, int(index == len(lookahead))))
            if index == len(lookahead):
                return
            audio_name_count += _has_audio_name(lookahead[index][1])
            if audio_name_count > 1 and not layout.is_exported:
                return
            yield lookahead[index][1]

    while numbered_line := lookahead.popleft() if lookahead else next(lines, None):
        line_number, text = numbered_line
        cells = text.removeprefix("\ufeff").rstrip("\r\n").split(layout.separator)
        # Quotes are parsed despite `literal_quotes` if a spreadsheet re-saved the table with quoting.
        if '"' in text and (
            not layout.literal_quotes or '""' in text or len(cells) != len(layout.column_names)
        ):
            reader = csv.reader(iterate_row_lines(text), dialect)
            try:
                cells = next(reader)
            except csv.Error:
                if _is_padded_after_quotes(text, layout.separator):
                    cells = split_cells(text, layout.separator)
            else:
                if reader.line_num > 1:
                    text += "".join(lookahead.popleft()[1] for _ in range(reader.line_num - 1))
                    cells = cells if layout.is_exported else [re.sub("\r\n?", "\n", cell) for cell in cells]
        yield line_number, text, cells if layout.is_exported else list(map(str.strip, cells))


def _has_audio_name(line: str) -> bool:
    return AUDIO_FILE_NAME.search(line) is not None


def _is_padded_after_quotes(line: str, separator: str) -> bool:
    """Detect `"a" , "b"`, which strict CSV forbids. Any other stray quote is literal text."""
    escaped_separator = re.escape(separator)
    cell = rf' *+(?:"(?:[^"]|"")*+" *|[^"{escaped_separator}]*+)'
    return re.fullmatch(rf"{cell}(?:{escaped_separator}{cell})*", line.rstrip("\r\n")) is not None


def _check_row(text: str, cells: list[str], layout: TableLayout) -> None:
    column_count, separator = len(layout.column_names), layout.separator
    required_columns = {layout.columns.get(field) for field in ("id", "audio", "text")}
    if NOT_UTF8.search(text):
        raise RecordError("bad_row", "the row is not UTF-8 text; save the table as UTF-8")
    if any(cells[column_count:]):
        raise RecordError(
            "bad_row", f"the row has more than {column_count} cells; quote text that contains {separator!r}"
        )
    if required_columns.intersection(layout.column_names[len(cells) :]):
        raise RecordError(
            "bad_row", f"the row has {len(cells)} of {column_count} cells, separated by {separator!r}"
        )


def _read_split_tables(table: Path) -> dict[str, str]:
    """Return the split of each name in LJSpeech's `metadata.csv`."""
    split_by_name: dict[str, str] = {}
    for split, file_name in SPLIT_TABLE_NAMES.items() if table.name == "metadata.csv" else ():
        if (path := table.with_name(file_name)).is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                split_by_name |= {line.partition("|")[0]: split for line in file}
    return split_by_name


def has_transcripts(source: InputFile) -> bool:
    """True for a table that has columns of audio files and text."""
    try:
        lines = source.read_head().splitlines()[:_SAMPLE_LINES]
        return any(map(str.strip, lines)) and "text" in find_layout(lines, {}, source.name).columns
    except UsageError:
        return False


class _RowConverter:
    def __init__(self, layout: TableLayout, source: InputFile, options: ReadOptions) -> None:
        self._layout, self._base_directory, self._options = layout, str(source.base_directory), options
        self._split_by_name = {} if layout.has_header else _read_split_tables(source.path)
        directories = (source.base_directory / name for name in _AUDIO_DIRECTORIES)
        self._directories = [str(directory) for directory in directories if directory.is_dir()]
        indices = {name: index for index, name in enumerate(layout.column_names)}
        self._indices = [
            item for item in rename_columns(indices, layout.columns).items() if item[1] is not None
        ]
        self._numeric_fields = dict(self._indices).keys() - _TEXT_FIELDS
        self._decode_exported_row = RowDecoder(layout.column_names, layout.decimal_comma)

    def create_record(self, cells: list[str]) -> Record:
        layout = self._layout
        if layout.is_exported:
            fields = self._decode_exported_row(cells)
        else:
            fields = {field: cells[index] for field, index in self._indices}
            for field in self._numeric_fields:
                fields[field] = fields[field] and parse_number(fields[field], layout.decimal_comma)
        name = fields["audio"] = fields.get("audio" if "audio" in layout.columns else "id")
        if not name:
            raise RecordError("no_audio", "the row names no audio file")
        if name in self._split_by_name:
            fields["split"] = self._split_by_name[name]
        audio: str | Path | None = locate_file(name, self._directories or [self._base_directory])
        if not audio and not _has_audio_name(name):
            audio = self._find_audio(name)
            fields.setdefault("id", name)
        return finalize_record(fields, audio, self._base_directory, self._options)

    def _find_audio(self, stem: str) -> str | Path:
        paths = (
            path for directory in self._directories for path in find_audio_by_stem(Path(directory, stem))
        )
        if not (audio := locate_file(f"{stem}.wav", self._directories) or next(paths, None)):
            raise RecordError(
                "missing_audio", f"found no audio file named {stem!r:.80}; set its directory with --root"
            )
        return audio
