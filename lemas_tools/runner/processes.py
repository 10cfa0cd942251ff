"""Workers as local processes, each with a part of the cores and optionally a GPU.

They are fresh interpreters. `multiprocessing` would rerun the user's script in each, with no way to set
the thread count and the GPU before that script imports torch.
"""

import gc
import math
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from multiprocessing.connection import Connection, Pipe

from lemas_tools.errors import UnavailableError
from lemas_tools.runner.pool import WorkerLauncher
from lemas_tools.runner.worker import Call, Worker, WorkerConfig, WorkerDied, WorkerReply

_STDERR = 2
_MIN_CORES_PER_JOB = 2
_GPU_BYTES_PER_JOB = 12 << 30


def create_local_launchers(
    config: WorkerConfig, jobs: int | None, gpus: Sequence[str], max_jobs_per_gpu: int = 1
) -> list[WorkerLauncher]:
    """Return `jobs` launchers; by default up to `max_jobs_per_gpu` per GPU, as the cores allow."""
    core_count = _count_cores()
    jobs = jobs or len(gpus) * max(1, min(max_jobs_per_gpu, core_count // len(gpus) // _MIN_CORES_PER_JOB))
    launchers: list[WorkerLauncher] = []
    for index in range(jobs):
        thread_count = str(max(1, len(range(index, core_count, jobs))))
        environment = {"OMP_NUM_THREADS": thread_count, "MKL_NUM_THREADS": thread_count}
        environment |= {"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {}
        environment["LEMAS_JOBS_PER_GPU"] = str(math.ceil(jobs / max(1, len(gpus))))  # divides its memory
        launchers.append(partial(_ProcessConnection, config, environment))
    return launchers


def get_gpu_names(indices: Sequence[int] | None) -> list[str]:
    """Return the CUDA_VISIBLE_DEVICES names of `indices`, which count as in `cuda:N`. None is all GPUs."""
    import torch

    gpu_count, visible_devices = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible_devices.split(",")[:gpu_count] if visible_devices else list(map(str, range(gpu_count)))
    if not names or (indices and max(indices) >= gpu_count):
        raise UnavailableError(
            f"--devices names GPUs that do not exist: this machine has {gpu_count or 'none'}"
        )
    return [names[index] for index in indices] if indices else names


def count_jobs_per_gpu(max_count: int) -> int:
    """Return how many workers, up to `max_count`, the smallest GPU has the memory for."""
    import torch

    memory_bytes = min(
        torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())
    )
    return min(max_count, memory_bytes // _GPU_BYTES_PER_JOB)


def _count_cores() -> int:
    available_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(available_count, int(limit)) if limit.isdecimal() else available_count


class _ProcessConnection:
    def __init__(self, config: WorkerConfig, environment: dict[str, str]) -> None:
        self._unsent_config: WorkerConfig | None = config
        self._connection, child_connection = Pipe()
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(child_connection.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,
                pass_fds=[child_connection.fileno()],
                env=os.environ
                | environment
                | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=0,  # only the parent handles Ctrl-C
            )

    def exchange(self, calls: dict[int, Call]) -> WorkerReply:
        try:
            if self._unsent_config:
                self._connection.send(self._unsent_config)
                self._unsent_config = None
            self._connection.send(calls)
            return self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            raise WorkerDied(signal.strsignal(-status) if status < 0 else f"exit status {status}") from None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def _serve_calls(connection: Connection) -> None:
    gc.set_threshold(100_000)  # as the command does
    os.set_inheritable(connection.fileno(), False)
    try:
        worker = Worker(connection.recv())
        while True:
            connection.send(worker.exchange(connection.recv()))
    except (EOFError, OSError):
        pass  # the parent has exited; exchanges are short, so this is detected promptly
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    os._exit(1)  # a normal exit would wait for the records in progress


if __name__ == "__main__":
    _serve_calls(Connection(int(sys.argv[1])))
