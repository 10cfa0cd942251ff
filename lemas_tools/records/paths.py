"""Paths in records: absolute in memory and on stdout, relative to the manifest in a file."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from lemas_tools.records.arrays import AudioArray, wrap_array
from lemas_tools.records.schema import Record

PATH_FIELDS = frozenset(
    {"audio", "mixture", "accompaniment", "vocals", "original", "f0", "midi", "subtitles"}
    | {"prompt", "prompt_notes", "source_audio"}
)

PathRewriter = Callable[[str], str]


def list_paths(record: Record) -> Iterator[str]:
    """Every path that the record names, including those under `ref` and in a song's `phrases`."""
    pending = [record]
    while pending:
        fields = pending.pop()
        yield from (
            path for name in PATH_FIELDS & fields.keys() if type(path := fields[name]) is str and path
        )
        phrases = fields.get("phrases")
        nested = [fields.get("ref"), *(phrases if isinstance(phrases, list) else ())]
        pending += [value for value in nested if isinstance(value, dict)]


def convert_path_objects(record: Record) -> Record:
    """Return the record with a `str` or an `AudioArray` for each path, under `ref` too. Copy if needed."""
    changes: Record = {
        name: _convert_path_object(record[name])
        for name in PATH_FIELDS & record.keys()
        if type(record[name]) is not str and record[name] is not None
    }
    if isinstance(ref := record.get("ref"), dict) and (converted_ref := convert_path_objects(ref)) is not ref:
        changes["ref"] = converted_ref
    return record | changes if changes else record


def _convert_path_object(value: object) -> object:
    is_path = isinstance(value, os.PathLike) and type(value) is not AudioArray
    return os.fspath(value) if is_path else wrap_array(value)  # type: ignore[call-overload]


def rewrite_paths(record: Record, rewrite: PathRewriter) -> Record:
    """Change the record's paths, those under `ref` included, in place."""
    for name in PATH_FIELDS.intersection(record):
        if type(path := record[name]) is str and path:
            record[name] = rewrite(path)
    if isinstance(ref := record.get("ref"), dict):
        record["ref"] = rewrite_paths(dict(ref), rewrite)
    return record


def rewrite_all_paths(records: list[Record], rewrite: PathRewriter) -> list[Record]:
    """Rewrite paths in place, field by field, since most records have only one path field."""
    present = set[str]().union(*records)
    for name in PATH_FIELDS & present:
        for record in records:
            if type(path := record.get(name)) is str and path:
                record[name] = rewrite(path)
    if "ref" in present:
        for record in records:
            if isinstance(ref := record.get("ref"), dict):
                record["ref"] = rewrite_paths(dict(ref), rewrite)
    return records


def create_absolute_rewriter(base_directory: Path) -> PathRewriter:
    # Resolve links first, so that `..` means the same as it does to the operating system.
    """Return a function that makes paths relative to `base_directory` absolute."""
    base = str(base_directory.resolve())
    return _create_cached_rewriter(lambda parent: os.path.normpath(Path(base, parent)))


def create_relative_rewriter(base_directory: Path) -> PathRewriter:
    """Return a function that makes absolute paths relative to `base_directory`."""
    base = str(base_directory.resolve())
    return _create_cached_rewriter(lambda parent: os.path.relpath(parent or ".", base))


def _create_cached_rewriter(rewrite_directory: PathRewriter) -> PathRewriter:
    """Path arithmetic costs more than parsing a record, so it is cached per directory."""

    @lru_cache(maxsize=4096)
    def get_prefix(parent: str) -> str:
        directory = rewrite_directory(parent)
        return "" if directory == "." else directory.rstrip("/") + "/"

    def rewrite(path: str) -> str:
        parent, slash, name = path.rpartition("/")
        return get_prefix(parent or slash) + name

    return rewrite
