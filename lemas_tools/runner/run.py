"""Run a stage from its inputs to its output."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from lemas_tools import __version__
from lemas_tools.compression import open_decompressed
from lemas_tools.errors import LemasError, UsageError
from lemas_tools.files import is_file_output, refuse_overwrite
from lemas_tools.records.paths import convert_path_objects
from lemas_tools.records.read import Source
from lemas_tools.records.schema import Chunks, Record
from lemas_tools.records.state import StatefulRecord, is_new_failure
from lemas_tools.records.write import InputGuard, check_output_suffix, get_manifest_directory, open_records
from lemas_tools.runner.progress import create_progress_bar
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.runner.summary import Summary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shard:
    """Every `count`-th input record, starting at `index`."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(f"--shard takes I/N with I from 0 to N-1, such as 0/4, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def select(self, chunks: Chunks) -> Iterator[list[Record]]:
        offset = 0
        for chunk in chunks:
            yield chunk[(self.index - offset) % self.count :: self.count]
            offset += len(chunk)


def run(
    stage: Stage,
    source: Chunks,
    output: str | Path | None = None,
    shard: Shard | None = None,
    *,
    other_outputs: Sequence[Path] = (),
    force: bool = False,
) -> Summary:
    """Write the stage's results to `output`, or to stdout, and return a summary.

    A killed run with a file as `output` resumes. `other_outputs` are the files that the caller writes
    afterwards, such as reports. With `force`, an empty piped input may replace existing outputs.
    """
    start_time, summary, shard = time.monotonic(), Summary(), shard or Shard()
    output = Path(output) if output else None
    check_output_suffix(output, "records")
    refuse_overwrite([output], getattr(source, "paths", ()))
    named_files = [path for path in (output, *other_outputs) if path and is_file_output(path)]
    if output and output.is_file():
        stage.prepare_output(output)
    if isinstance(source, list):
        source = [list(map(convert_path_objects, chunk)) for chunk in source]
    chunks: Chunks = map(InputGuard(named_files).check, stage.admit(source))
    if getattr(source, "is_piped", not isinstance(source, list)) and not force:
        chunks = _require_records(chunks, named_files)
    chunks = _report_read_failures(shard.select(chunks), summary)
    expected_count = source.estimate_count() if isinstance(source, Source) else None

    with ExitStack() as stack:
        write: Callable[[list[Outcome]], None]
        if output and get_manifest_directory(output) and (stage_key := stage.get_resume_key()) is not None:
            from lemas_tools.runner.journal import open_resumable

            resume_key = {"stage": stage.name, "version": __version__, **stage_key}
            resumable = stack.enter_context(open_resumable(output, resume_key))
            chunks, write = resumable.skip_finished(chunks, stage, summary), resumable.write
        else:
            writer = stack.enter_context(open_records(output))

            def write(outcomes: list[Outcome]) -> None:
                writer.write(list(chain.from_iterable(outcomes)))

        remaining_count = (
            len(range(shard.index, expected_count, shard.count)) - summary.resumed if expected_count else None
        )
        bar = stack.enter_context(create_progress_bar(stage.name, remaining_count, "records"))
        for outcomes in stage.iterate_outcomes(chunks):
            write(outcomes)
            summary.report_failures(chain.from_iterable(outcomes))
            summary.read += len(outcomes)
            summary.written += sum(map(len, outcomes))
            bar.update(len(outcomes))
        if final_records := list(stage.held_back()):
            write([final_records])
            summary.report_failures(final_records)
            summary.written += len(final_records)

    summary.seconds = time.monotonic() - start_time
    log.info("%s", summary)
    return summary


def refuse_empty_result(outputs: Sequence[Path], cause: str) -> None:
    """Raise if a run that has nothing to write would replace a file that has content."""
    for path in filter(Path.is_file, outputs):
        with path.open("rb") as file, open_decompressed(file, str(path)) as content:
            if content.read(1):
                raise LemasError(f"{cause}, so {path} was left unchanged; pass --force to replace it")


def _require_records(chunks: Chunks, outputs: Sequence[Path]) -> Iterator[list[Record]]:
    """An empty pipe usually means that the command before it failed."""
    has_records = False
    for chunk in chunks:
        has_records = has_records or bool(chunk)
        yield chunk
    if not has_records:
        refuse_empty_result(outputs, "the input has no records")


def _report_read_failures(chunks: Chunks, summary: Summary) -> Iterator[list[Record]]:
    """Count the reader's failures, then treat them like records that arrived with an `error`."""
    for chunk in chunks:
        if StatefulRecord in map(type, chunk) and any(map(is_new_failure, chunk)):
            summary.report_failures(chunk)
            chunk = [dict(record) if is_new_failure(record) else record for record in chunk]
        yield chunk
