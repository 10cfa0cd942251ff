"""Exact float32 in cuDNN, whose convolutions and recurrent layers keep 10 bits of mantissa by default."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch

_LOCK = Lock()
_previous_values: list[bool] = []


@contextmanager
def disable_tf32() -> Iterator[None]:
    """torch has one flag for all threads, so the last scope to end restores what the first one found."""
    with _LOCK:
        _previous_values.append(torch.backends.cudnn.allow_tf32)
        torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        with _LOCK:
            torch.backends.cudnn.allow_tf32 = _previous_values.pop()
