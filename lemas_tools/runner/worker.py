"""A stage in another process, on this machine or in a cluster."""

import logging
import os
import pickle
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from lemas_tools.errors import LemasError, UnavailableError, traceback_log
from lemas_tools.runner import progress
from lemas_tools.runner.executor import RecordProcessor
from lemas_tools.runner.lazy import Lazy

Call = Callable[[Any], Any]
"""A picklable function that receives the worker's stage."""

Message = tuple[str, int, str]
"""A logger's name, a level and a text."""

_EXCHANGE_TIMEOUT_SECONDS = 0.1  # so that a worker can get new records during a long one


class WorkerDied(LemasError):
    """A worker process exited without replying."""


class WorkerConfig(NamedTuple):
    pickled_stage_factory: bytes
    """Pickled, so that its imports happen where a failure can be reported."""

    working_directory: str
    tier: str | None
    log_level: int
    traceback_log_level: int


class WorkerReply(NamedTuple):
    results: dict[int, Any]
    errors: dict[int, BaseException]
    messages: list[Message]
    concurrency: int


class _LogBuffer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: deque[Message] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append((record.name, record.levelno, self.format(record)))


def _prepare_for_pickling(error: BaseException) -> BaseException:
    """Pickling drops the traceback, so a note carries it to the main process."""
    note = f"In worker process {os.getpid()}:\n{''.join(traceback.format_exception(error)).rstrip()}"
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:  # an attribute cannot be pickled, or `__init__` does not accept `args`
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(copy, LemasError):
        copy.add_note(note)
    return copy


class Worker:
    """Runs calls in threads that outlive the exchange, so that the stage's batcher always has input."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._stage = Lazy(self._load_stage)
        self._concurrency, self._threads = 1, ThreadPoolExecutor(1)
        self._running: dict[Future[Any], int] = {}
        self._log_buffer = _LogBuffer()
        log = logging.getLogger("lemas_tools")
        log.handlers, log.propagate = [self._log_buffer], False
        log.setLevel(config.log_level)
        traceback_log.setLevel(config.traceback_log_level)
        logging.getLogger(progress.__name__).setLevel(logging.WARNING)

    def exchange(self, calls: dict[int, Call]) -> WorkerReply:
        """Start `calls`, keyed by job id, and return the results of those that have finished."""
        for job_id, call in calls.items():
            self._running[self._threads.submit(self._run_call, call)] = job_id
        results, errors = {}, {}
        for future in wait(self._running, _EXCHANGE_TIMEOUT_SECONDS, FIRST_COMPLETED).done:
            if error := future.exception():
                errors[self._running.pop(future)] = _prepare_for_pickling(error)
            else:
                results[self._running.pop(future)] = future.result()
        # A stage that loads its models on demand sets its concurrency late.
        if results and (concurrency := self._stage().concurrency) != self._concurrency:
            self._concurrency, self._threads = concurrency, ThreadPoolExecutor(concurrency)
        messages = [self._log_buffer.messages.popleft() for _ in range(len(self._log_buffer.messages))]
        return WorkerReply(results, errors, messages, self._concurrency)

    def _run_call(self, call: Call) -> Any:
        return call(self._stage())

    def _load_stage(self) -> RecordProcessor:
        try:
            os.chdir(self._config.working_directory)
        except OSError:
            raise UnavailableError(
                f"a worker cannot enter {self._config.working_directory}; "
                "run from a directory that every node shares"
            ) from None
        os.environ["LEMAS_TIER"] = self._config.tier or ""
        return pickle.loads(self._config.pickled_stage_factory)()
