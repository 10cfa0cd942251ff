"""A thread-safe value that is created on first use."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread


class Lazy[Value]:
    def __init__(self, factory: Callable[[], Value]) -> None:
        self._factory = factory
        self._values: list[Value] = []
        self._lock = Lock()

    def __call__(self) -> Value:
        with self._lock:
            if not self._values:
                self._values.append(self._factory())
        return self._values[0]

    def prefetch(self) -> None:
        """Create the value in the background. If that fails, the first call retries and raises the error."""
        if not self._values:
            Thread(target=self._try_create).start()

    def _try_create(self) -> None:
        with suppress(Exception):
            self()
