"""The training directory of F5-TTS: `raw.arrow`, `duration.json`, `vocab.txt` and `metadata.csv`."""

import csv
import io
import logging
from array import array
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec
import pyarrow as pa

from lemas_tools.errors import UsageError
from lemas_tools.formats.dataset import DatasetOptions, DatasetWriter, require_text
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, locate_file
from lemas_tools.formats.splits import get_split
from lemas_tools.formats.utterance import Utterance, normalize_whitespace
from lemas_tools.phonetics.f5 import tokenize_f5
from lemas_tools.records.schema import Record, get_text_field

log = logging.getLogger(__name__)

_MIN_SECONDS, _MAX_SECONDS = 0.3, 30
_BATCH_ROW_COUNT = 1000
_LABEL_COLUMNS = ("id", "raw_text", "lang", "speaker", "split")  # the trainer ignores these
_SCHEMA = pa.schema(
    {"audio_path": pa.string(), "text": pa.list_(pa.string()), "duration": pa.float64()}
    | dict.fromkeys(_LABEL_COLUMNS, pa.string())
)


class F5Writer(DatasetWriter):
    """The trainer reads every row of its directory, so `dev` and `test` go to subdirectories."""

    file_patterns = tuple(
        prefix + name
        for prefix in ("", "dev/", "test/")
        for name in ("raw.arrow", "duration.json", "vocab.txt", "metadata.csv")
    )

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        self._tables: dict[str, _Table] = {}
        self._vocabulary: set[str] = set()
        self._ignored_count = 0

    def add(self, utterance: Utterance) -> Record:
        text, split = normalize_whitespace(require_text(utterance)), get_split(utterance.record)
        tokens = tokenize_f5(text, iter(()))
        prefix = f"{split}/" if split in ("dev", "test") else ""
        clip = self.write_clip(utterance.record, f"{prefix}wavs/{self.claim_name(utterance.id)}")
        if prefix not in self._tables:
            files = (self.get_file(prefix + name) for name in ("raw.arrow", "metadata.csv"))
            self._tables[prefix] = _Table(*files)
        labels = (utterance.id, utterance.text, utterance.lang, utterance.speaker, split)
        values = (clip["audio"], tokens, clip["duration"], *labels)
        self._tables[prefix].add(dict(zip(_SCHEMA.names, values, strict=True)), text)
        self._vocabulary.update(tokens)
        self._ignored_count += not _MIN_SECONDS <= clip["duration"] <= _MAX_SECONDS
        return clip

    def finish(self) -> None:
        vocabulary = "".join(f"{token}\n" for token in [" ", *sorted(self._vocabulary - {" "})])
        for prefix, table in self._tables.items():
            table.close()
            self.get_file(f"{prefix}duration.json").write(
                msgspec.json.encode({"duration": table.durations.tolist()})
            )
            self.get_file(f"{prefix}vocab.txt").write(vocabulary.encode())
        if self._ignored_count:
            log.warning(
                "clips outside %g to %g s, which F5-TTS skips in training: %d",
                *(_MIN_SECONDS, _MAX_SECONDS, self._ignored_count),
            )


class _Table:
    def __init__(self, arrow_file: BinaryIO, metadata_file: BinaryIO) -> None:
        self.durations = array("d")
        self._arrow_writer = pa.ipc.new_stream(arrow_file, _SCHEMA)
        self._metadata_file = metadata_file
        self._rows: list[Record] = []
        self._write_metadata("audio_file", "text")

    def add(self, row: Record, text: str) -> None:
        self._write_metadata(row["audio_path"], text)
        self.durations.append(row["duration"])
        if len(self._rows) == _BATCH_ROW_COUNT:
            self._write_batch()
        self._rows.append(row)

    def close(self) -> None:
        self._write_batch()
        self._arrow_writer.close()

    def _write_batch(self) -> None:
        self._arrow_writer.write_batch(pa.RecordBatch.from_pylist(self._rows, _SCHEMA))
        self._rows = []

    def _write_metadata(self, *cells: str) -> None:
        csv.writer(line := io.StringIO(), delimiter="|", lineterminator="\n").writerow(cells)
        self._metadata_file.write(line.getvalue().encode())


def read_f5_datasets(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source in inputs:
        convert = partial(_create_record, source.base_directory, options)
        try:
            with source.open() as file, pa.ipc.open_stream(file) as batches:
                names = [name for name in _SCHEMA.names if name in batches.schema.names]
                if "audio_path" not in names:
                    raise UsageError(f"{source.name} has no column `audio_path`; expected F5-TTS's raw.arrow")
                rows = (row for batch in batches for row in batch.select(names).to_pylist())
                for number, row in enumerate(rows, 1):
                    yield convert_row(f"{source.name}, row {number}", row, convert)
        except (pa.ArrowException, OSError) as error:
            raise UsageError(f"{source.name} cannot be read as an Arrow stream: {error}") from None


def _create_record(directory: Path, options: ReadOptions, row: Record) -> Record:
    path = get_text_field(row, "audio_path") or ""
    tokens = msgspec.convert(row.get("text") or "", str | list[str])
    fields = {name: row.get(name) for name in ("duration", "lang", "speaker", "split")} | {
        "id": row.get("id") or Path(path).stem,
        "audio": path,
        "text": row.get("raw_text") or "".join(tokens).strip(),
    }
    # The paths are absolute, and so out of date if the directory was moved.
    audio = locate_file(path, [directory]) or locate_file(Path(path).name, [directory / "wavs"])
    return finalize_record(fields, audio, directory, options)
