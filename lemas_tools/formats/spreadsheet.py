"""Records as CSV, alone or with their clips."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

import msgspec

from lemas_tools.formats.csv_cells import AUDIO_FOLDER_COLUMN, LEADING_COLUMNS, encode_row, encode_text
from lemas_tools.formats.dataset import DatasetOptions, DatasetWriter
from lemas_tools.formats.splits import SPLIT_PREFIXES, get_split_prefix
from lemas_tools.formats.utterance import Utterance
from lemas_tools.records.paths import create_relative_rewriter, rewrite_paths
from lemas_tools.records.schema import Record

_BATCH_ROW_COUNT = 1000


class CsvEncoder:
    """The header depends on all records, so rows are spooled until `finish`."""

    def __init__(self, output_directory: Path | None, audio_column: str = "audio") -> None:
        self._to_relative_path = create_relative_rewriter(output_directory) if output_directory else None
        self._audio_column = audio_column
        self._columns = dict.fromkeys(LEADING_COLUMNS, "")
        self._spool = TemporaryFile()  # noqa: SIM115
        self._lines: list[str] = []

    def __call__(self, utterance: Utterance) -> bytes:
        self.add(utterance.record)
        return b""

    def add(self, record: Record) -> None:
        if self._to_relative_path:
            record = rewrite_paths(dict(record), self._to_relative_path)
        cells = encode_row(record, self._columns.copy())
        if len(cells) > len(self._columns) or len(self._lines) == _BATCH_ROW_COUNT:
            self._spool_lines()
            self._columns = dict.fromkeys(cells, "")
        self._lines.append(",".join(cells.values()))

    def finish(self) -> Iterator[bytes]:
        self._spool_lines()
        names = ["id", self._audio_column, *list(self._columns)[2:]]
        yield ",".join(map(encode_text, names)).encode() + b"\n"
        with self._spool:
            self._spool.seek(0)
            for column_count, lines in map(msgspec.json.decode, self._spool):
                terminator = "," * (len(names) - column_count) + "\n"
                yield terminator.join([*lines, ""]).encode()

    def _spool_lines(self) -> None:
        self._spool.write(msgspec.json.encode([len(self._columns), self._lines]) + b"\n")
        self._lines = []


class AudioFolderWriter(DatasetWriter):
    """Clips with a `metadata.csv` for each split, which Hugging Face loads as an `audiofolder`."""

    file_patterns = tuple(f"{prefix}metadata.csv" for prefix in SPLIT_PREFIXES)

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        self._encoders: dict[str, CsvEncoder] = {}

    def add(self, utterance: Utterance) -> Record:
        prefix = get_split_prefix(utterance.record)
        clip = self.write_clip(utterance.record, f"{prefix}audio/{self.claim_name(utterance.id)}")
        if prefix not in self._encoders:
            self._encoders[prefix] = CsvEncoder(self.directory / prefix, AUDIO_FOLDER_COLUMN)
        self._encoders[prefix].add(
            {name: value for name, value in clip.items() if name != AUDIO_FOLDER_COLUMN}
        )
        return clip

    def finish(self) -> None:
        for prefix, encoder in self._encoders.items():
            self.get_file(f"{prefix}metadata.csv").writelines(encoder.finish())
