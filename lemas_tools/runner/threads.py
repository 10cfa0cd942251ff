"""Process items concurrently, and yield the results in order."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Thread

_MAX_PENDING_PER_THREAD = 4  # so that one slow item does not idle the other threads


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Like `map`, in threads."""
    for results in map_in_threads(function, items, thread_count):
        yield from results


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[list[Result]]:
    """Like `map`, in threads, but yield the results in chunks as they complete."""
    pool = ThreadPoolExecutor(thread_count)
    try:
        yield from collect_in_order(
            lambda item: pool.submit(function, item), items, _MAX_PENDING_PER_THREAD * thread_count
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def collect_in_order[Item, Result](
    submit: Callable[[Item], Future[Result]], items: Iterable[Item], max_pending_count: int
) -> Iterator[list[Result]]:
    """Yield chunks of completed results. A thread reads `items`, so a stalled pipe delays no result."""
    pending: Queue[Future[Result] | None] = Queue(max_pending_count)
    is_cancelled = Event()

    def submit_items() -> None:
        final_future: Future[Result] | None = None
        try:
            for item in items:
                pending.put(submit(item))
                if is_cancelled.is_set():
                    return
        except BaseException as error:
            final_future = Future()
            final_future.set_exception(error)
        pending.put(final_future)

    Thread(target=submit_items, daemon=True).start()
    results: list[Result] = []
    try:
        while future := pending.get():
            if results and (not future.done() or future.exception()):
                yield results
                results = []
            results.append(future.result())
            if pending.empty() or len(results) == max_pending_count:
                yield results
                results = []
        if results:
            yield results
    finally:
        is_cancelled.set()
        with suppress(Empty):
            while future := pending.get_nowait():  # also unblocks `submit_items`
                future.cancel()
