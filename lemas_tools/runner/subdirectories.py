"""Subdirectories for the files of a large run, to bound the size of each directory."""

import os
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from lemas_tools.records.read import Source
from lemas_tools.records.schema import Chunks, Record, has_failed
from lemas_tools.records.state import RecordState, get_state, with_state

MAX_FLAT_FILE_COUNT = 100_000
_FULL_DIRECTORY_FILE_COUNT = 250_000  # above one run's maximum, so that all its shards agree
_NESTED_STATE = RecordState(is_nested=True)


def get_output_directory(root_directory: Path, stem: str, is_nested: bool) -> Path:
    """Return the directory for `stem`. With 4,096 subdirectories, a billion files are 250,000 in each."""
    return (
        root_directory / f"{zlib.crc32(stem.casefold().encode()) % 4096:03x}" if is_nested else root_directory
    )


def mark_nested_records(chunks: Chunks, directory: Path, files_per_record: int) -> Iterator[list[Record]]:
    """Set `is_nested` on all records of a large input, or on the later records of a long stream."""
    flat_count = MAX_FLAT_FILE_COUNT // files_per_record
    if _is_full(directory) or (
        _can_be_read_twice(chunks) and _has_more_than(chain.from_iterable(chunks), flat_count)
    ):
        flat_count = 0
    for chunk in chunks:
        # A record that an earlier stage of the same pipeline returned may still have that stage's state.
        flat_records = [
            dict(record) if get_state(record).is_nested else record for record in chunk[:flat_count]
        ]
        yield flat_records + [
            record if has_failed(record) else with_state(record, _NESTED_STATE)
            for record in chunk[flat_count:]
        ]
        flat_count = max(0, flat_count - len(chunk))


def _can_be_read_twice(chunks: Chunks) -> bool:
    return isinstance(chunks, list) or (isinstance(chunks, Source) and not chunks.is_piped)


def _is_full(directory: Path) -> bool:
    if not directory.is_dir():
        return False
    with os.scandir(directory) as entries:
        return _has_more_than(entries, _FULL_DIRECTORY_FILE_COUNT)


def _has_more_than(items: Iterable[object], count: int) -> bool:
    return next(islice(items, count, None), None) is not None
