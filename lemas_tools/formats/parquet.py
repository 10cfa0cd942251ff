"""Hugging Face audio data sets in Parquet: the audio column is a struct of `bytes` and `path`."""

import json
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from lemas_tools.errors import LemasError, RecordError, UsageError
from lemas_tools.files import to_safe_stem
from lemas_tools.formats.clips import ClipOptions
from lemas_tools.formats.dataset import DatasetOptions
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, locate_file
from lemas_tools.formats.shards import (
    AudioExtractor,
    EncodedClip,
    ShardWriter,
    convert_shard_row,
    encode_extra_fields,
    iterate_shards,
)
from lemas_tools.formats.splits import SPLITS, get_split
from lemas_tools.formats.utterance import Utterance
from lemas_tools.formats.words import serialize_phones
from lemas_tools.records.schema import Record, get_text_field

log = logging.getLogger(__name__)

_ROW_GROUP_BYTES = 8 << 20
_MAX_CLIP_BYTES = 2**31 - 2 * _ROW_GROUP_BYTES  # Arrow's offsets have 32 bits
_BATCH_ROW_COUNT = 32
_SPAN_FIELDS = [("start", pa.float64()), ("end", pa.float64())]
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "audio": pa.struct([("bytes", pa.binary()), ("path", pa.string())]),
        "duration": pa.float64(),
        **dict.fromkeys(("text", "lang", "speaker", "source"), pa.string()),
        "words": pa.list_(pa.struct([("word", pa.string()), *_SPAN_FIELDS, ("score", pa.float64())])),
        "phones": pa.list_(pa.struct([("phone", pa.string()), *_SPAN_FIELDS])),
        "extra": pa.string(),
    }
)
_COLUMN_NAMES = frozenset(_SCHEMA.names) - {"extra"}


class ParquetWriter(ShardWriter):
    file_patterns = ("data/*-[0-9][0-9][0-9][0-9][0-9].parquet",)
    clip_defaults = ClipOptions("flac")

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        self._splits: set[str] = set()

    def add(self, utterance: Utterance) -> Record:
        # The encoder must not fail, since it also runs for records that were skipped earlier.
        get_text_field(utterance.record, "source")
        utterance.get_phones()
        result = super().add(utterance)
        self._splits.add(get_split(utterance.record) or "train")
        return result

    def get_name_pattern(self, utterance: Utterance) -> str:
        return f"data/{get_split(utterance.record) or 'train'}-{{:05d}}.parquet"

    def create_encoder(self, file: BinaryIO, index: int) -> "_ParquetEncoder":
        return _ParquetEncoder(file, self.clip_options.sample_rate)

    def finish(self) -> None:
        super().finish()
        lines = ["---", "configs:", "- config_name: default", "  data_files:"]
        for split in filter(self._splits.__contains__, SPLITS):
            lines += [f"  - split: {split.replace('dev', 'validation')}", f"    path: data/{split}-*.parquet"]
        try:
            self.get_file("README.md").write("\n".join([*lines, "---", ""]).encode())
        except LemasError:  # it is the data set's card, which users edit
            log.warning("%s was not replaced; check the splits that it lists", self.directory / "README.md")


class _ParquetEncoder:
    def __init__(self, file: BinaryIO, sample_rate: int | None) -> None:
        features = {
            field.name: {"dtype": "string" if field.type == pa.string() else "float64", "_type": "Value"}
            for field in _SCHEMA
            if not pa.types.is_nested(field.type)
        } | {"audio": {"_type": "Audio"} | ({"sampling_rate": sample_rate} if sample_rate else {})}
        self._schema = _SCHEMA.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})
        self._writer = pq.ParquetWriter(
            file, self._schema, use_dictionary=False, write_statistics=["id", "duration", "lang", "speaker"]
        )
        self._rows: list[Record] = []
        self._byte_count = 0

    def add(self, utterance: Utterance, clip: EncodedClip) -> None:
        if len(clip.content) > _MAX_CLIP_BYTES:
            raise RecordError("too_long", "the clip is over Parquet's limit of 2 GB; segment the recording")
        self._rows.append(
            {
                "id": utterance.id,
                "audio": {"bytes": clip.content, "path": to_safe_stem(utterance.id) + clip.suffix},
                "duration": clip.duration,
                "text": utterance.text,
                "lang": utterance.lang,
                "speaker": utterance.speaker,
                "source": utterance.record.get("source"),
                "words": msgspec.to_builtins(utterance.words),
                "phones": serialize_phones(utterance.get_phones()),
                "extra": encode_extra_fields(utterance.record, _COLUMN_NAMES),
            }
        )
        self._byte_count += len(clip.content)
        if self._byte_count >= _ROW_GROUP_BYTES:
            self._write_row_group()

    def close(self) -> None:
        with self._writer:
            self._write_row_group()

    def _write_row_group(self) -> None:
        if self._rows:
            self._writer.write_table(pa.Table.from_pylist(self._rows, self._schema))
        self._rows, self._byte_count = [], 0


def read_parquet_shards(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source, split, extractor in iterate_shards(inputs, options):
        for number, row in enumerate(_read_rows(source), 1):
            # A failed record quotes its row, which must not contain the audio.
            audio_column = next((name for name, value in row.items() if _is_audio_value(value)), None)
            audio = row.pop(audio_column) if audio_column else None
            convert = partial(_create_record, source, split, audio, extractor, options)
            yield convert_row(f"{source.name}, row {number}", _to_json_types(row), convert)


def _read_rows(source: InputFile) -> Iterator[Record]:
    try:
        with pq.ParquetFile(source.path, buffer_size=1 << 20, pre_buffer=False) as file:
            class_names = _read_class_names(file.schema_arrow)
            for batch in file.iter_batches(_BATCH_ROW_COUNT, use_threads=False):
                for row in batch.to_pylist():
                    yield row | {name: names.get(row[name]) for name, names in class_names.items()}
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UsageError(f"{source.name} cannot be read as Parquet: {' '.join(str(error).split())}") from None


def _read_class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Return the labels of each `ClassLabel` column, which stores their indices."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {
            field.name: dict(enumerate(features[field.name]["names"]))
            for field in schema
            if pa.types.is_integer(field.type) and "names" in features.get(field.name, ())
        }
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def _is_audio_value(value: object) -> bool:
    return isinstance(value, dict) and "bytes" in value and isinstance(value["bytes"], bytes | None)


def _to_json_types(row: Record) -> Record:
    """Dates become text and NaN null. Other binary columns are dropped."""
    values = {
        name: value for name, value in row.items() if not (type(value) is bytes or _is_audio_value(value))
    }
    return msgspec.json.decode(msgspec.json.encode(values, enc_hook=str))


def _create_record(
    source: InputFile,
    split: str | None,
    audio: Record | None,
    extractor: AudioExtractor,
    options: ReadOptions,
    row: Record,
) -> Record:
    is_exported = _COLUMN_NAMES - {"audio"} <= row.keys()
    if audio:
        row = row | {"audio": str(audio.get("path") or "")}
    content = audio["bytes"] if audio else None
    fields = convert_shard_row(row, options, embeds_audio=content is not None)
    for name in ("words", "phones") if is_exported else ():
        items = msgspec.convert(fields.get(name) or [], list[Record])
        fields[name] = [{key: item[key] for key in item if item[key] is not None} for item in items] or None
    if not is_exported:  # an export has `split` in `extra`, if its records had one
        fields.setdefault("split", split)
    name = get_text_field(fields, "audio") or ""
    if content is not None:
        fields["audio"] = name = name or str(fields.get("id") or "audio")
        path: str | None = extractor.extract(name, content)
    else:
        path = locate_file(name, [source.base_directory, source.base_directory.parent])
    return finalize_record(fields, path, source.base_directory, options)
