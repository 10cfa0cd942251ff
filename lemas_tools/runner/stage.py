"""The base class of stages. A stage holds the logic for one record, and an executor schedules it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemas_tools.errors import LemasError, RecordError, format_unexpected_error, traceback_log
from lemas_tools.records.arrays import has_arrays, unwrap_arrays
from lemas_tools.records.paths import convert_path_objects
from lemas_tools.records.schema import Chunks, Record, mark_failed
from lemas_tools.runner.executor import Executor, LocalExecutor

if TYPE_CHECKING:
    from lemas_tools.runner.pool import WorkerPool

UNEXPECTED = "unexpected"

Outcome = list[Record]
"""The results of one input record: the updated record, several segments, or none."""


class Stage(ABC):
    name: str

    concurrency = 1
    """The number of records processed concurrently, in threads. Model stages raise it to fill batches."""

    max_jobs_per_gpu = 1
    """The workers that `--devices` starts for each GPU. Above 1 where one interpreter cannot feed a GPU."""

    takes_failed_records = False
    """Whether `apply` sees records with an `error`. Otherwise they pass through unchanged."""

    is_distributable = True
    """Whether the input may be split between workers. Overriding `held_back` or `after_chunk` clears it."""

    resumes_in_worker = False
    """Whether `resume` must run on a worker's instance of the stage. Overriding `resume` sets it."""

    executor: "WorkerPool | None" = None
    """The executor whose workers process this stage's records, or None to process them in this process."""

    def __init_subclass__(cls, **options: Any) -> None:
        """Give the flags safe defaults in a subclass that overrides a hook and does not declare them."""
        super().__init_subclass__(**options)
        mixins = [base for base in cls.__mro__ if not issubclass(base, Stage)]
        declared_names = set(vars(cls)).union(*map(vars, mixins))
        if {"held_back", "after_chunk"} & declared_names and "is_distributable" not in declared_names:
            cls.is_distributable = False
        if "resume" in declared_names and "resumes_in_worker" not in declared_names:
            cls.resumes_in_worker = True

    @classmethod
    def create_distributed(
        cls, start_workers: Callable[..., "WorkerPool"], /, *arguments: Any, **options: Any
    ) -> "Stage":
        """Return the main process's stage, which sees all records in order. `start` launches the workers."""
        return StageProxy(cls, start_workers(*arguments, **options))

    def prepare_output(self, manifest: Path) -> None:  # noqa: B027
        """Receive the existing `manifest` that this run will replace, before any record is read."""

    def admit(self, chunks: Chunks) -> Chunks:
        """Preprocess the whole input in order, including other shards and already finished records."""
        return chunks

    @abstractmethod
    def apply(self, record: Record) -> Outcome:
        """Return the results for `record` without modifying it. Raise `RecordError` if it is invalid."""

    def after_chunk(self) -> None:  # noqa: B027
        """Write any side output. Called before each chunk of results is yielded."""

    def held_back(self) -> Iterable[Record]:
        """Return the records that could only be decided after the whole input was read."""
        return ()

    def get_resume_key(self) -> dict[str, Any] | None:
        """Return everything other than the record that determines a result.

        A stage with a key resumes after a kill. One that is about as fast as reading its input returns
        None and starts over.
        """
        return None

    def resume(self, record: Record, outcome: Outcome) -> bool:
        """Return whether a killed run's `outcome` for `record` is still valid. If not, `apply` runs."""
        return True

    def __call__(self, records: Iterable[Record]) -> Iterator[Record]:
        """Run the stage from Python: records in, records out, lazily and in order."""
        may_have_arrays = False

        def create_chunk(record: Record) -> list[Record]:
            nonlocal may_have_arrays
            if (converted := convert_path_objects(record)) is not record:
                may_have_arrays = may_have_arrays or has_arrays(converted)
            return [converted]

        chunks = map(create_chunk, records)
        for outcomes in self.iterate_outcomes(
            self.admit(list(chunks) if isinstance(records, list) else chunks)
        ):
            results = chain.from_iterable(outcomes)
            yield from map(unwrap_arrays, results) if may_have_arrays else results
        yield from map(unwrap_arrays, self.held_back()) if may_have_arrays else self.held_back()

    def iterate_outcomes(self, chunks: Chunks) -> Iterator[list[Outcome]]:
        """Yield one outcome per input record, in input order, in chunks as they complete."""
        executor: Executor = self.executor or LocalExecutor()
        for outcomes in executor.map_chunks(self, chunks):
            self.after_chunk()
            yield outcomes

    def try_apply(self, record: Record) -> Outcome:
        """Call `apply`, and convert an error that concerns only this record to a failed record."""
        if record.get("error") and not self.takes_failed_records:
            return [record]
        try:
            return self.apply(record)
        except RecordError as error:
            return [mark_failed(record, self.name, error)]
        except (LemasError, OSError):
            raise  # a missing model or a full disk would fail every record after this one too
        except Exception as error:
            traceback_log.debug("unexpected error in record %s", record.get("id"), exc_info=error)
            return [mark_failed(record, self.name, RecordError(UNEXPECTED, format_unexpected_error(error)))]


class StageProxy(Stage):
    """Represents, in the main process, a stage whose models are in the workers."""

    executor: "WorkerPool"

    def __init__(self, stage_class: type[Stage], pool: "WorkerPool") -> None:
        self._stage_class, self.executor = stage_class, pool
        self.name, self._resume_key = pool.profile.result()

    def apply(self, record: Record) -> Outcome:
        return self.executor.submit(methodcaller("apply", record)).result()

    def get_resume_key(self) -> dict[str, Any] | None:
        return self._resume_key

    def resume(self, record: Record, outcome: Outcome) -> bool:
        if not self._stage_class.resumes_in_worker:
            return True
        return self.executor.submit(methodcaller("resume", record, outcome)).result()


class PassThrough(Stage):
    """For commands whose work is all in reading or writing."""

    def __init__(self, name: str) -> None:
        self.name = name

    def apply(self, record: Record) -> Outcome:
        return [record]
