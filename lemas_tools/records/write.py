"""Write records to stdout or to a manifest."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgspec

from lemas_tools.compression import get_inner_suffix
from lemas_tools.errors import UsageError
from lemas_tools.files import is_file_output, open_output
from lemas_tools.files.overwrite import FileIdentity, identify_file
from lemas_tools.records.paths import (
    convert_path_objects,
    create_relative_rewriter,
    list_paths,
    rewrite_all_paths,
)
from lemas_tools.records.read import MEDIA_SUFFIXES
from lemas_tools.records.schema import Record


def _reject_value(value: object) -> None:
    hint = "; give the stage an output directory, so that it writes files" if hasattr(value, "shape") else ""
    raise UsageError(f"a record has a value of type {type(value).__name__}, which JSON cannot hold{hint}")


_encode_lines = msgspec.json.Encoder(enc_hook=_reject_value).encode_lines

# Suffixes that imply a particular format, other than JSON.
_FORMAT_SUFFIXES = frozenset(
    {".parquet", ".arrow", ".feather", ".orc", ".avro", ".csv", ".tsv", ".xlsx", ".xls", ".sqlite", ".db"}
    | {".npy", ".npz", ".pkl", ".h5", ".pt", ".safetensors", ".tar", ".tgz", ".zip", ".7z", ".bz2", ".xz"}
    | {".srt", ".vtt", ".ass", ".lrc", ".textgrid", ".ctm", ".rttm", ".mid", ".midi", ".kar", ".musicxml"}
    | {".html", ".xml", ".md", ".pdf", ".svg", ".png", ".yaml", ".yml", ".toml", ".lz4"}
)
_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")


def check_output_suffix(path: Path | None, content: str, suffixes: Collection[str] = ()) -> None:
    """Raise if `path` is named for another format than `content`, whose own suffixes are `suffixes`."""
    suffix = get_inner_suffix(path) if path else ""
    if suffix not in suffixes and (suffix in _FORMAT_SUFFIXES or suffix in MEDIA_SUFFIXES):
        implied_format = "sound" if suffix in MEDIA_SUFFIXES else f"the {suffix} format"
        raise UsageError(
            f"{path} would get {content}, not {implied_format}; name a {[*suffixes, '.jsonl'][0]} file"
        )


def get_manifest_directory(path: Path | None) -> Path | None:
    """Return the base directory of paths in this output, or None for a stream, which has absolute paths."""
    return path.parent if path and is_file_output(path) else None


class InputGuard:
    """Stops a run when a record names one of its existing outputs, which would replace that input."""

    def __init__(self, outputs: Collection[Path]) -> None:
        self._outputs: dict[FileIdentity | None, Path] = {identify_file(path): path for path in outputs}
        self._outputs.pop(None, None)
        # A `stat` costs as much as filtering a record, and only one field can name a JSON file.
        self._is_all_json = all(get_inner_suffix(path) in _JSON_SUFFIXES for path in self._outputs.values())

    def check(self, records: list[Record]) -> list[Record]:
        if self._outputs:
            for record in (
                [item for item in records if "prompt_notes" in item] if self._is_all_json else records
            ):
                for path in list_paths(record):
                    if output := self._outputs.get(identify_file(path)):
                        raise UsageError(
                            f"{output} is already an input of record {record.get('id')!r}; "
                            "write to another file"
                        )
        return records


class RecordWriter:
    def __init__(self, file: BinaryIO, base_directory: Path | None) -> None:
        self._file = file
        self._to_relative_path = create_relative_rewriter(base_directory) if base_directory else None

    def write(self, records: Iterable[Record], flush: bool = True) -> None:
        self.write_groups([list(records)], flush)

    def write_groups(self, groups: list[list[Record]], flush: bool = True) -> list[bytes]:
        """Write the groups, and return the bytes written for each."""
        if self._to_relative_path:
            copies = iter(
                rewrite_all_paths(
                    [dict(record) for group in groups for record in group], self._to_relative_path
                )
            )
            groups = [list(islice(copies, len(group))) for group in groups]
        encoded_groups = list(map(_encode_lines, groups))
        self._file.write(b"".join(encoded_groups))
        if flush:
            self._file.flush()
        return encoded_groups


class _DiscardingWriter(RecordWriter):
    def write(self, records: Iterable[Record], flush: bool = True) -> None:
        """`export` discards its records, and encoding them would take a fifth of its time."""


@contextmanager
def open_records(path: Path | None) -> Iterator[RecordWriter]:
    check_output_suffix(path, "records")
    with open_output(path) as file:
        writer_class = _DiscardingWriter if str(path) == os.devnull else RecordWriter
        yield writer_class(file, get_manifest_directory(path))


def write_records(records: Iterable[Record], path: str | Path) -> None:
    """Write a manifest atomically, with paths relative to its directory."""
    guard, is_stream = InputGuard([Path(path)]), not is_file_output(Path(path))
    with open_records(Path(path)) as writer:
        for record in records:
            writer.write(guard.check([convert_path_objects(record)]), flush=is_stream)
