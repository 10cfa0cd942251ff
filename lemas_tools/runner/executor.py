"""Executors decide where a stage's records run. This one is in-process; `pool` has processes and Ray."""

import time
from collections.abc import Iterator
from itertools import chain
from typing import Protocol

from lemas_tools.records.schema import Chunks, Record

_MAX_BUFFER_SECONDS = 0.01  # fast results are yielded together, and slow ones immediately


class RecordProcessor(Protocol):
    """The part of a stage that an executor uses."""

    name: str
    concurrency: int

    def try_apply(self, record: Record) -> list[Record]: ...


class Executor(Protocol):
    def map_chunks(self, processor: RecordProcessor, chunks: Chunks) -> Iterator[list[list[Record]]]:
        """Yield the outcome of each record, in input order, in chunks as they complete."""


class LocalExecutor:
    """Runs records in the calling thread, or in `processor.concurrency` threads."""

    def map_chunks(self, processor: RecordProcessor, chunks: Chunks) -> Iterator[list[list[Record]]]:
        if processor.concurrency == 1:
            return _map_sequentially(processor, chunks)
        from lemas_tools.runner.threads import map_in_threads

        return map_in_threads(processor.try_apply, chain.from_iterable(chunks), processor.concurrency)


def _map_sequentially(processor: RecordProcessor, chunks: Chunks) -> Iterator[list[list[Record]]]:
    for chunk in chunks:
        outcomes, deadline = [], time.monotonic() + _MAX_BUFFER_SECONDS
        for record in chunk:
            try:
                outcomes.append(processor.try_apply(record))
            except Exception:
                yield outcomes
                raise
            if time.monotonic() > deadline:
                yield outcomes
                outcomes, deadline = [], time.monotonic() + _MAX_BUFFER_SECONDS
        if outcomes:
            yield outcomes
