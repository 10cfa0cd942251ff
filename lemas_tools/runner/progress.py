"""Progress bars. They are drawn only when stderr is a terminal, and never when quiet."""

import logging
import sys
from threading import RLock
from typing import Any

from tqdm import tqdm

# tqdm's default lock is a named semaphore, which is reported as leaked after `os._exit` or a kill.
tqdm.set_lock(RLock())


class ProgressBar(tqdm):  # type: ignore[type-arg]  # only the stubs are generic
    """Also given to the hub client, so that its bars follow the same rule."""

    def __init__(self, **options: Any) -> None:
        is_visible = sys.stderr.isatty() and logging.getLogger(__name__).isEnabledFor(logging.INFO)
        options.update(disable=not is_visible, leave=False, delay=0.5)
        super().__init__(**options)


def create_progress_bar(description: str, total: float | None, unit: str) -> ProgressBar:
    return ProgressBar(desc=description, total=total, unit=f" {unit}", smoothing=0.05, mininterval=0.2)
