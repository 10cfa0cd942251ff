"""Share one model between many records.

Each of a stage's threads submits the segments of its record and waits. The batcher groups segments of
similar length from all records, so a stage is sequential code for one record and still saturates a GPU.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock


@dataclass(eq=False)
class _BatchJob[Item, Result]:
    item: Item
    length: float
    future: Future[Result]


class Batcher[Item, Result]:
    """Runs `model` in `thread_count` threads, on batches with size * longest item <= `max_padded_length`."""

    def __init__(
        self,
        model: Callable[[Sequence[Item]], Sequence[Result]],
        get_length: Callable[[Item], float],
        max_padded_length: float,
        thread_count: int = 1,
        initialize_thread: Callable[[], None] | None = None,
    ) -> None:
        self._model = model
        self._get_length = get_length
        self._max_padded_length = max_padded_length
        self._thread_count = thread_count
        self._pool = ThreadPoolExecutor(thread_count, initializer=initialize_thread)
        self._pending_jobs: list[_BatchJob[Item, Result]] = []
        self._lock = Lock()

    def map(self, items: Iterable[Item]) -> Iterator[Result]:
        """Yield results in order. Items are read just far enough ahead to keep every thread busy."""
        pending_jobs: deque[_BatchJob[Item, Result]] = deque()
        for item in items:
            pending_jobs.append(self._submit(item))
            if (
                len(pending_jobs) > 2 * self._thread_count
                and sum(job.length for job in pending_jobs) > 2 * self._max_padded_length
            ):
                yield pending_jobs.popleft().future.result()
        for job in pending_jobs:
            yield job.future.result()

    def _submit(self, item: Item) -> _BatchJob[Item, Result]:
        job: _BatchJob[Item, Result] = _BatchJob(item, self._get_length(item), Future())
        with self._lock:
            self._pending_jobs.append(job)
        self._pool.submit(lambda: self._run_batch(self._pop_batch()))
        return job

    def _pop_batch(self) -> list[_BatchJob[Item, Result]]:
        """Take the oldest item, which ordered output is waiting for, and those nearest to it in length."""
        with self._lock:
            if not self._pending_jobs:
                return []
            oldest, *other_jobs = self._pending_jobs
            batch, max_length = [oldest], oldest.length
            for job in sorted(other_jobs, key=lambda job: abs(job.length - oldest.length)):
                max_length = max(max_length, job.length)
                if max_length * (len(batch) + 1) > self._max_padded_length:
                    break
                batch.append(job)
            selected_jobs = set(batch)
            self._pending_jobs = [job for job in other_jobs if job not in selected_jobs]
            return batch

    def _run_batch(self, batch: list[_BatchJob[Item, Result]]) -> None:
        if not batch:
            return
        try:
            finished = list(zip(batch, self._model([job.item for job in batch]), strict=True))
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
                return
        else:
            for job, result in finished:
                job.future.set_result(result)
            return
        # Bisection finds the failing item, or a size that fits in memory. It happens outside the
        # handler, whose traceback would keep the failed batch's tensors alive.
        self._run_batch(batch[: len(batch) // 2])
        self._run_batch(batch[len(batch) // 2 :])
