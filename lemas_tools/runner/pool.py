"""The executor for processes and Ray: workers take calls from one queue, and are replaced when they die."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain
from threading import Condition, Thread
from typing import Any, Protocol

from lemas_tools.errors import LemasError, RecordError, UnavailableError, UsageError
from lemas_tools.records.schema import Chunks, Record, mark_failed
from lemas_tools.runner.executor import RecordProcessor
from lemas_tools.runner.threads import collect_in_order
from lemas_tools.runner.worker import Call, WorkerDied, WorkerReply

log = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3  # the last runs alone, so that a crash can be attributed to one record
_MAX_CONSECUTIVE_FATAL_JOBS = 8  # more crashes indicate a faulty worker, not faulty records
_MAX_PENDING_PER_WORKER = 512  # running or queued calls: four times what saturates a GPU


class WorkerConnection(Protocol):
    """A connection to one worker."""

    def exchange(self, calls: dict[int, Call]) -> WorkerReply:
        """Send `calls` by job id, and return the finished ones. Raises `WorkerDied`."""

    def kill(self) -> None: ...


WorkerLauncher = Callable[[], WorkerConnection]


@dataclass(eq=False)
class _PoolJob:
    call: Call
    on_fatal: Callable[[WorkerDied], Any] | None
    future: Future[Any] = field(default_factory=Future)
    death_count: int = 0

    @property
    def is_last_attempt(self) -> bool:
        return self.death_count == _MAX_ATTEMPTS - 1


class WorkerPool:
    """One thread supervises each worker. A job has one worker at a time, so none is lost or duplicated."""

    def __init__(self, launchers: Sequence[WorkerLauncher], get_profile: Call) -> None:
        self._get_profile = get_profile
        self._max_pending_count = _MAX_PENDING_PER_WORKER * len(launchers)
        self.profile: Future[tuple[str, dict[str, Any] | None]] = Future()
        """The stage's name and resume key, once a worker has loaded it."""

        self._queue: deque[_PoolJob] = deque()
        self._assigned_jobs: list[dict[int, _PoolJob]] = [{} for _ in launchers]
        self._connections: set[WorkerConnection] = set()
        self._shutdown_error: BaseException | None = None
        self._condition = Condition()
        self._log_once = lru_cache(4096)(lambda name, level, text: logging.getLogger(name).log(level, text))
        self._consecutive_fatal_count = 0
        self._supervisors = [
            Thread(target=self._supervise_worker, args=arguments, daemon=True)
            for arguments in zip(launchers, self._assigned_jobs, strict=True)
        ]
        for supervisor in self._supervisors:
            supervisor.start()

    def map_chunks(self, processor: RecordProcessor, chunks: Chunks) -> Iterator[list[list[Record]]]:
        """Implement `Executor`: each worker applies its own instance of `processor`."""

        def submit_record(record: Record) -> Future[list[Record]]:
            on_death = partial(_create_death_outcome, record, processor.name)
            return self.submit(partial(_process_record, record), on_death)

        return collect_in_order(submit_record, chain.from_iterable(chunks), self._max_pending_count)

    def submit(self, call: Call, on_fatal: Callable[[WorkerDied], Any] | None = None) -> Future[Any]:
        """Queue `call`. `on_fatal` supplies its result if every worker that attempts it dies."""
        job = _PoolJob(call, on_fatal)
        with self._condition:
            self._queue.append(job)
            self._condition.notify()
            if self._shutdown_error:
                self._stop(self._shutdown_error)
        return job.future

    def close(self) -> None:
        self._stop(LemasError("the workers have been stopped; use the stage inside its `with` block"))
        for supervisor in self._supervisors:
            supervisor.join()  # a call to Ray after it has shut down would start a new cluster

    def _stop(self, error: BaseException) -> None:
        with self._condition:
            self._shutdown_error = self._shutdown_error or error
            for future in (self.profile, *(job.future for job in self._queue)):
                with suppress(InvalidStateError):  # done, or cancelled
                    future.set_exception(self._shutdown_error)
            self._queue.clear()
            while self._connections:
                self._connections.pop().kill()
            self._condition.notify_all()

    def _supervise_worker(self, launcher: WorkerLauncher, assigned_jobs: dict[int, _PoolJob]) -> None:
        try:
            while True:
                connection = self._start_worker(launcher)
                try:
                    self._serve(connection, assigned_jobs)
                except WorkerDied as death:
                    self._handle_worker_death(connection, death)
                    self._retry_jobs(assigned_jobs, death)
        except BaseException as error:
            with self._condition:
                self._queue.extend(assigned_jobs.values())
                self._stop(error)

    def _start_worker(self, launcher: WorkerLauncher) -> WorkerConnection:
        for _ in range(_MAX_ATTEMPTS):
            with self._condition:
                if self._shutdown_error:
                    raise self._shutdown_error
                self._connections.add(connection := launcher())
            try:
                reply = self._exchange(connection, {0: self._get_profile})
                while not (reply.results or reply.errors):
                    reply = self._exchange(connection, {})
            except WorkerDied as death:
                self._handle_worker_death(connection, death)
                continue
            if reply.errors:
                raise reply.errors[0]
            with self._condition:
                if not self.profile.done():
                    self.profile.set_result(reply.results[0])
            if reply.results[0] != self.profile.result():
                raise UsageError("the workers differ in their models; pass --tier and --precision")
            return connection
        raise UnavailableError("workers die while loading the model; if memory is short, use fewer --jobs")

    def _serve(self, connection: WorkerConnection, assigned_jobs: dict[int, _PoolJob]) -> None:
        concurrency = 1
        while True:
            reply = self._exchange(connection, self._assign_jobs(assigned_jobs, 2 * concurrency))
            concurrency = reply.concurrency
            for job_id, result in reply.results.items():
                self._consecutive_fatal_count = 0
                assigned_jobs.pop(job_id).future.set_result(result)
            for job_id, error in reply.errors.items():
                assigned_jobs.pop(job_id).future.set_exception(error)

    def _assign_jobs(self, assigned_jobs: dict[int, _PoolJob], capacity: int) -> dict[int, Call]:
        """Assign at most an equal fraction, so that the first worker cannot take all of a few long jobs."""
        calls = {}
        with self._condition:
            self._condition.wait_for(lambda: assigned_jobs or self._queue or self._shutdown_error)
            if self._shutdown_error:
                raise self._shutdown_error
            fair_count = (len(self._queue) + sum(map(len, self._assigned_jobs))) / len(self._assigned_jobs)
            while self._queue and len(assigned_jobs) < min(capacity, fair_count):
                if assigned_jobs and (
                    self._queue[0].is_last_attempt or next(iter(assigned_jobs.values())).is_last_attempt
                ):
                    break
                job = self._queue.popleft()
                if job.death_count or job.future.set_running_or_notify_cancel():
                    assigned_jobs[id(job)], calls[id(job)] = job, job.call
        return calls

    def _exchange(self, connection: WorkerConnection, calls: dict[int, Call]) -> WorkerReply:
        reply = connection.exchange(calls)
        for message in reply.messages:
            with self._condition:
                self._log_once(*message)
        return reply

    def _handle_worker_death(self, connection: WorkerConnection, death: WorkerDied) -> None:
        with self._condition:
            if self._shutdown_error:
                raise self._shutdown_error
            self._connections.remove(connection)
            connection.kill()
        log.warning("a worker died (%s); another takes over its records", death)

    def _retry_jobs(self, assigned_jobs: dict[int, _PoolJob], death: WorkerDied) -> None:
        with self._condition:
            self._consecutive_fatal_count += sum(job.is_last_attempt for job in assigned_jobs.values())
            if self._consecutive_fatal_count == _MAX_CONSECUTIVE_FATAL_JOBS:
                raise UnavailableError(f"every record kills its worker ({death}); try one process to see why")
            while assigned_jobs:
                _, job = assigned_jobs.popitem()
                job.death_count += 1
                if job.death_count < _MAX_ATTEMPTS:
                    self._queue.appendleft(job)
                elif job.on_fatal:
                    job.future.set_result(job.on_fatal(death))
                else:
                    job.future.set_exception(death)
            self._condition.notify_all()


def _process_record(record: Record, processor: RecordProcessor) -> list[Record]:
    return processor.try_apply(record)


def _create_death_outcome(record: Record, stage_name: str, death: WorkerDied) -> list[Record]:
    error = RecordError("worker_died", f"each worker that tried this record died ({death})")
    return [mark_failed(record, stage_name, error)]
