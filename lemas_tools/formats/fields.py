"""Convert a row with another tool's column names and untyped values to a record."""

import math
import os
import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.inputs import ReadOptions, join_path
from lemas_tools.records.paths import PATH_FIELDS, rewrite_paths
from lemas_tools.records.read import get_default_id
from lemas_tools.records.schema import Record, get_audio_span, get_text_field, parse_language

# The column names accepted for each field, in order of priority.
_COLUMN_NAMES = {
    "id": "id key utt_id utterance_id clip_id segment_id utt uid",
    "audio": "audio audio_filepath audio_filename audio_path audio_file wav wav_path wav_filename wav_file"
    " path file_path filepath file_name filename file clip recording",
    "offset": "offset start start_time begin start_s offset_s",
    "end": "end end_time stop end_s",
    "duration": "duration dur duration_s duration_sec duration_seconds",
    "text": "text txt sentence transcript transcription raw_text raw_transcription normalized_text",
    "lang": "lang language locale language_code",
    "speaker": "speaker speaker_id speaker_name spk spk_id client_id",
    "source": "source",
}
FIELD_ALIASES = {field: names.split() for field, names in _COLUMN_NAMES.items()}

_FIELD_ORDER = dict.fromkeys(FIELD_ALIASES)
_OTHER_PATH_FIELDS = PATH_FIELDS - {"audio"} | {"ref"}
STRUCTURED_FIELDS = frozenset(
    {
        "words",
        "phones",
        "turns",
        "overlaps",
        "untranscribed",
        "notes",
        "edits",
        "ref",
        "metrics",
        "models",
        "error",
    }
)
_MAX_PLAIN_SECONDS = 1e9
_CLOCK_TIME = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d+)?)")
# 1,234.5 and 1.234,5 have two separators, so the decimal separator is unambiguous.
_GROUPED_NUMBER = re.compile(r"(?P<whole>\d{1,3}(?P<mark>[., '])\d{3})(?!(?P=mark))[.,](?P<fraction>\d+)")


def normalize_column_name(column: str) -> str:
    """Return `column` in snake case: `File Name`, `fileName` and `FILE-NAME` all give `file_name`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower()))


def match_columns(columns: Collection[str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Map each field to its column: the one in `overrides`, else the first with a known alias."""
    column_by_field = {field: column for field, column in overrides.items() if column in columns}
    for field, names in FIELD_ALIASES.items():
        unused_names = (name for name in names if name in columns and name not in column_by_field.values())
        if field not in overrides and (column := next(unused_names, None)):
            column_by_field[field] = column
    return column_by_field


def rename_columns(row: Record, columns: Mapping[str, str]) -> Record:
    """Rename the columns of `row` to fields. Others pass through, as `column_NAME` if NAME is reserved."""
    record = {field: row.get(column) for field, column in columns.items()}
    mapped_columns = set(columns.values())
    for name, value in row.items():
        if name not in mapped_columns:
            is_reserved = name in FIELD_ALIASES or name in record
            is_wrong_type = name in STRUCTURED_FIELDS and not isinstance(value, list | dict)
            record[f"column_{name}" if is_reserved or is_wrong_type else name] = value
    return record


def rename_row(row: Record, overrides: Mapping[str, str]) -> Record:
    """Like `rename_columns`, for a row whose columns have yet to be matched to fields."""
    return rename_columns(row, _match_keys(tuple(row), tuple(overrides.items())))


@lru_cache(maxsize=256)
def _match_keys(keys: tuple[str, ...], overrides: tuple[tuple[str, str], ...]) -> dict[str, str]:
    key_by_name = {normalize_column_name(key): key for key in keys}
    return {field: key_by_name[name] for field, name in match_columns(key_by_name, dict(overrides)).items()}


def parse_seconds(value: object, name: str) -> float:
    """Parse a number, a numeric string, or a time such as 1:02:03.5. `name` is the field, for errors."""
    if type(value) is int and 0 <= value < _MAX_PLAIN_SECONDS:
        return float(value)
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        text = f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction']}"
    try:
        if clock_match := _CLOCK_TIME.fullmatch(text):
            hours, minutes, seconds_text = clock_match.groups("0")
            return round(int(hours) * 3600 + int(minutes) * 60 + float(seconds_text.replace(",", ".")), 6)
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise RecordError("bad_field", f"`{name}` must be seconds, as in 1234.5 or 20:34.5, not {value!r:.60}")


def finalize_record(
    fields: Record, audio: str | Path | None, base_directory: Path | str, options: ReadOptions
) -> Record:
    """Return a validated record with absolute paths and the defaults from `options`.

    `audio` is the located file, or None to resolve the `audio` field against `base_directory`.
    """
    record = {
        name: value for name, value in (_FIELD_ORDER | fields).items() if value is not None and value != ""
    }
    for name in ("offset", "end", "duration"):
        if (value := record.get(name)) is not None and not (type(value) is float and 0 <= value < math.inf):
            record[name] = parse_seconds(value, name)
    field_count = len(record) - ("end" in record)
    if "end" in record:
        if (duration := round(record.pop("end") - record.get("offset", 0), 6)) <= 0:
            raise RecordError("bad_field", f"`end` must be after the start, but the duration is {duration} s")
        record.setdefault("duration", duration)
    declared_audio, offset, _ = get_audio_span(record)
    if "://" in declared_audio and re.match(r"\w+://", declared_audio):
        raise RecordError("bad_field", f"the audio must be a local file, not {declared_audio:.80}")
    get_text_field(record, "text")
    record["id"] = str(record["id"]) if "id" in record else get_default_id(declared_audio, offset)
    record["audio"] = os.path.normpath(join_path(base_directory, str(audio or declared_audio)))
    if not _OTHER_PATH_FIELDS.isdisjoint(record):
        rewrite_paths(record, lambda path: os.path.normpath(join_path(base_directory, path)))
    if lang := get_text_field(record, "lang") or options.lang:
        record["lang"] = parse_language(lang)
    directory_speaker = Path(record["audio"]).parent.name if options.speaker_from_folder else None
    if (speaker := record.get("speaker", directory_speaker or options.speaker)) is not None:
        record["speaker"] = str(speaker)
    if (source := record.get("source", options.source)) is not None:
        record["source"] = str(source)
    if len(record) == field_count:
        return record
    return {name: record[name] for name in _FIELD_ORDER if name in record} | record


def parse_columns(pairs: Collection[str]) -> dict[str, str]:
    """Parse `FIELD=COLUMN` pairs into the value of `ReadOptions.columns`."""
    columns = {}
    for pair in pairs:
        field, equals, column = pair.partition("=")
        if not equals or not field.strip():
            raise UsageError(f"--column takes FIELD=COLUMN, such as text=sentence, not {pair!r}")
        columns[normalize_column_name(field)] = normalize_column_name(column)
    return columns
