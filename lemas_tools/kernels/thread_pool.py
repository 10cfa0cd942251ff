"""Run parts of one computation on idle CPU cores. The split and the result do not depend on the load."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from lemas_tools.kernels.hardware import count_cpu_cores, set_thread_count

_FRAMES_PER_CHUNK_PAIR = 1100
_EXECUTOR = ThreadPoolExecutor(max(1, count_cpu_cores() - 1), initializer=lambda: set_thread_count(1))


def run_in_parallel(tasks: Sequence[Callable[[], Tensor]]) -> list[Tensor]:
    """Return the result of each task. The caller runs the first and any unclaimed ones. Calls may nest."""
    pending, results = iter(list(enumerate(tasks))[1:]), {}

    def run_pending() -> None:
        for index, task in pending:
            results[index] = task()

    worker_count = 0 if torch.is_grad_enabled() else min(len(tasks), count_cpu_cores()) - 1
    grad_mode = torch.inference_mode if torch.is_inference_mode_enabled() else torch.no_grad
    futures = [_EXECUTOR.submit(grad_mode()(run_pending)) for _ in range(worker_count)]
    results[0] = tasks[0]()
    run_pending()
    for future in futures:
        if not future.cancel():
            future.result()
    # Popped, since a cancelled call stays in the queue and would keep them alive.
    return [results.pop(index) for index in range(len(tasks))]


def map_frame_chunks(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Apply a frame-wise `function` to [batch, frames, ...] inputs, in parallel chunks on a CPU."""
    if not inputs[0].is_cpu:
        return function(*inputs)
    frame_count = inputs[0].shape[1]
    chunks = zip(*(x.chunk(2 * (1 + frame_count // _FRAMES_PER_CHUNK_PAIR), 1) for x in inputs), strict=True)
    return torch.cat(run_in_parallel([partial(function, *chunk) for chunk in chunks]), 1)
