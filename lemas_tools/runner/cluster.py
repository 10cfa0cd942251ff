"""Workers as Ray actors, with one model each. Ray schedules them, and stops them when their owner exits."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from lemas_tools.errors import UnavailableError
from lemas_tools.runner.placement import allocate_resources
from lemas_tools.runner.pool import WorkerLauncher
from lemas_tools.runner.worker import Call, Worker, WorkerConfig, WorkerDied, WorkerReply

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT_SECONDS = 20

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
try:
    import ray
except ImportError:
    raise UnavailableError("--ray needs Ray: install lemas with its extra, as `lemas[ray]`") from None


@contextmanager
def open_cluster_launchers(
    config: WorkerConfig, address: str, jobs: int | None, device: str
) -> Iterator[list[WorkerLauncher]]:
    """Yield one launcher per actor. An existing Ray connection is reused and left open."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                if host_and_port := re.fullmatch(r"([\w.-]+):(\d{1,5})", address):  # Ray retries for minutes
                    socket.create_connection(
                        (host_and_port[1], int(host_and_port[2])), _CONNECT_TIMEOUT_SECONDS
                    ).close()
                ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
            except (OSError, OverflowError, ValueError) as error:
                raise UnavailableError(f"cannot join a Ray cluster at {address}: {error}") from None
            stack.callback(ray.shutdown)
        actor_count, resources = allocate_resources(
            [node["Resources"] for node in ray.nodes() if node["Alive"]], jobs, device
        )
        if device == "cuda" and not ray.cluster_resources().get("GPU"):
            log.warning("the cluster has no GPU yet; waiting for one to join")
        yield [partial(_ActorConnection, ray.remote(Worker).options(**resources), config)] * actor_count


class _ActorConnection:
    def __init__(self, actor_class: Any, config: WorkerConfig) -> None:
        self._actor = actor_class.remote(config)

    def exchange(self, calls: dict[int, Call]) -> WorkerReply:
        try:
            return ray.get(self._actor.exchange.remote(calls))
        except ray.exceptions.RayError as error:
            raise WorkerDied(str(error).strip().splitlines()[-1][:200]) from None

    def kill(self) -> None:
        ray.kill(self._actor)
