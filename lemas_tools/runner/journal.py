"""Resume a killed run.

The journal is stored next to the output's draft: a digest of the resume key, then one entry per finished
input record. A rerun compares its input with the entries in order and keeps the output up to the first
mismatch, so it also works on a pipe, and anything that changed is recomputed.
"""

import hashlib
import os
import shutil
import struct
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from lemas_tools.compression import is_compressed
from lemas_tools.files import copy_permissions, get_draft_path, open_atomic_file, open_output
from lemas_tools.files.overwrite import WOULD_OVERWRITE
from lemas_tools.records.paths import PATH_FIELDS, create_absolute_rewriter, rewrite_all_paths
from lemas_tools.records.schema import Chunks, Record
from lemas_tools.records.state import StatefulRecord, is_new_failure
from lemas_tools.records.write import RecordWriter
from lemas_tools.runner.stage import UNEXPECTED, Outcome, Stage
from lemas_tools.runner.summary import Summary

_DIGEST_BYTES = 16
# The input record's digest; then the size, checksum and failure count of its output in the draft.
_ENTRY = struct.Struct(f"<{_DIGEST_BYTES}sQII")
_decode_lines = msgspec.json.Decoder(dict).decode_lines
_encode = msgspec.json.Encoder(enc_hook=str).encode


class ResumableOutput:
    def __init__(
        self, draft: BinaryIO, journal: BinaryIO, base_directory: Path, resume_key: dict[str, Any]
    ) -> None:
        self._draft = draft
        self._journal = journal
        self._writer = RecordWriter(draft, base_directory)
        self._to_absolute_path = create_absolute_rewriter(base_directory)
        self._pending_digests: deque[bytes] = deque()
        header = _hash_value(resume_key)
        if journal.read(_DIGEST_BYTES) != header:
            journal.seek(0)
            journal.truncate()
            journal.write(header)

    def skip_finished(self, chunks: Chunks, stage: Stage, summary: Summary) -> Iterator[list[Record]]:
        """Skip the records that an earlier run finished, and return the rest."""
        remaining_chunks = iter(chunks)
        for chunk in remaining_chunks:
            reused_count = 0
            while reused_count < len(chunk) and self._keep_result(chunk[reused_count], stage, summary):
                reused_count += 1
            if reused_count < len(chunk):
                remaining_chunks = chain([chunk[reused_count:]], remaining_chunks)
                break
        self._draft.truncate(self._draft.tell())
        self._journal.truncate(self._journal.tell())
        return map(self._store_digests, remaining_chunks)

    def write(self, outcomes: list[Outcome]) -> None:
        encoded_outcomes, entries = self._writer.write_groups(outcomes), []
        for outcome, encoded in zip(outcomes, encoded_outcomes, strict=True):
            failure_count = sum(map(is_new_failure, outcome))
            entries.append(
                _ENTRY.pack(self._pending_digests.popleft(), len(encoded), zlib.crc32(encoded), failure_count)
            )
        self._journal.write(b"".join(entries))
        self._journal.flush()

    def _store_digests(self, chunk: list[Record]) -> list[Record]:
        self._pending_digests.extend(list(map(hash_input_record, chunk)))
        return chunk

    def _keep_result(self, record: Record, stage: Stage, summary: Summary) -> bool:
        """Advance past the next entry and its output if they are complete and belong to `record`."""
        entry, encoded = self._journal.read(_ENTRY.size), b""
        if len(entry) == _ENTRY.size and entry.startswith(hash_input_record(record)):
            _, size, checksum, failure_count = _ENTRY.unpack(entry)
            encoded = self._draft.read(size)
            if (len(encoded), zlib.crc32(encoded)) == (size, checksum):
                outcome = rewrite_all_paths(_decode_lines(encoded), self._to_absolute_path)
                if not any(map(_is_retryable, outcome)) and stage.resume(record, outcome):
                    summary.count_resumed(len(outcome), failure_count)
                    return True
        self._journal.seek(-len(entry), os.SEEK_CUR)
        self._draft.seek(-len(encoded), os.SEEK_CUR)
        return False


@contextmanager
def open_resumable(path: Path, resume_key: dict[str, Any]) -> Iterator[ResumableOutput]:
    journal_path = get_draft_path(path).with_suffix(".journal")
    with (
        _open_uncompressed_draft(path)
        if is_compressed(path)
        else open_atomic_file(path, keep_draft=True) as draft
    ):
        journal_path.touch()
        with journal_path.open("r+b") as journal:
            try:
                yield ResumableOutput(draft, journal, path.parent, resume_key)
            finally:
                if journal.seek(0, os.SEEK_END) <= _DIGEST_BYTES:  # no record to resume from
                    journal_path.unlink(missing_ok=True)
    journal_path.unlink(missing_ok=True)


@contextmanager
def _open_uncompressed_draft(path: Path) -> Iterator[BinaryIO]:
    """A compressed stream cannot be truncated at a record, so compression follows the run."""
    draft_path = get_draft_path(path).with_suffix(".plain")
    with open_output(path) as compressed_file:
        draft_path.touch()
        with draft_path.open("r+b") as draft:
            copy_permissions(path, draft, is_draft=True)
            try:
                yield draft
            finally:
                if not draft.seek(0, os.SEEK_END):
                    draft_path.unlink(missing_ok=True)
            draft.seek(0)
            shutil.copyfileobj(draft, compressed_file)
    draft_path.unlink(missing_ok=True)


def _is_retryable(record: Record) -> bool:
    """These errors come from the environment, such as low memory or an existing file."""
    error = record.get("error")
    return isinstance(error, dict) and error.get("code") in (UNEXPECTED, WOULD_OVERWRITE)


def hash_input_record(record: Record) -> bytes:
    """Return a digest of the record, its naming state, and the size and mtime of the files that it names."""
    file_stats = []
    for fields in (record, ref) if isinstance(ref := record.get("ref"), dict) else (record,):
        for name in sorted(PATH_FIELDS.intersection(fields)):
            try:
                status = os.stat(fields[name])  # noqa: PTH116
            except (OSError, TypeError, ValueError):
                continue
            file_stats.append((status.st_size, status.st_mtime_ns))
    if type(record) is not StatefulRecord:
        return _hash_value([record, file_stats, "dict"])  # stored journals and feature caches have this key
    state = record.state
    return _hash_value([record, file_stats, [state.is_nested, state.is_duplicate, state.stem_suffix]])


def _hash_value(value: object) -> bytes:
    return hashlib.blake2b(_encode(value), digest_size=_DIGEST_BYTES).digest()
