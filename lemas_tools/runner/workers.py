"""Distribute a stage over processes, GPUs or a cluster."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec

from lemas_tools.errors import UsageError, traceback_log
from lemas_tools.runner.stage import Stage

if TYPE_CHECKING:
    from lemas_tools.runner.pool import WorkerPool

log = logging.getLogger(__name__)


_MAX_JOBS = 4096


@dataclass(frozen=True)
class Workers:
    """`with Workers(jobs=4).start(Align, tier="light") as align: ...`"""

    jobs: int | None = None
    devices: str | Sequence[int] | None = None
    """GPU indices, or `all`."""

    ray: str | None = None
    """The address of a Ray cluster."""

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= _MAX_JOBS:
            raise UsageError(f"--jobs takes a number from 1 to {_MAX_JOBS}, not {self.jobs}")
        if self.devices is not None and self.ray:
            raise UsageError("give --devices or --ray, not both; Ray assigns the GPUs of its cluster")
        self._parse_gpu_indices()

    @property
    def is_parallel(self) -> bool:
        return self.jobs not in (None, 1) or self.devices is not None or bool(self.ray)

    @contextmanager
    def start[Kind: Stage](
        self, stage_class: type[Kind], /, *arguments: Any, **options: Any
    ) -> Iterator[Kind]:
        """Yield a stage that behaves like `stage_class(*arguments, **options)`, which each worker builds."""
        if not (self.is_parallel and stage_class.is_distributable):
            yield stage_class(*arguments, **options)
            return
        with ExitStack() as stack:
            yield cast(
                Kind,
                stage_class.create_distributed(
                    partial(self._start_pool, stack, stage_class), *arguments, **options
                ),
            )

    def _start_pool(
        self, stack: ExitStack, stage_class: type[Stage], /, *arguments: Any, **options: Any
    ) -> "WorkerPool":
        import cloudpickle

        from lemas_tools.runner.pool import WorkerPool
        from lemas_tools.runner.processes import count_jobs_per_gpu, create_local_launchers, get_gpu_names
        from lemas_tools.runner.worker import WorkerConfig

        device = options.get("device", "auto").lower()
        if (self.ray and ":" in device) or (self.devices is not None and device not in ("auto", "cuda")):
            raise UsageError(f"leave out --device {device}: each worker is given its own")
        config = WorkerConfig(
            cloudpickle.dumps(partial(stage_class, *arguments, **options)),
            str(Path.cwd()),
            os.environ.get("LEMAS_TIER"),
            log.getEffectiveLevel(),
            traceback_log.getEffectiveLevel(),
        )
        if self.ray:
            from lemas_tools.runner.cluster import open_cluster_launchers

            launchers = stack.enter_context(open_cluster_launchers(config, self.ray, self.jobs, device))
        else:
            gpus = [] if self.devices is None else get_gpu_names(self._parse_gpu_indices())
            if self.jobs and self.jobs < len(gpus):
                raise UsageError(f"--jobs {self.jobs} would leave some of the {len(gpus)} GPUs idle")
            launchers = create_local_launchers(
                config,
                self.jobs,
                gpus,
                count_jobs_per_gpu(stage_class.max_jobs_per_gpu)
                if gpus and stage_class.max_jobs_per_gpu > 1
                else 1,
            )
        log.info("workers: %d", len(launchers))
        return stack.enter_context(closing(WorkerPool(launchers, _get_profile)))

    def _parse_gpu_indices(self) -> list[int] | None:
        if self.devices is None or str(self.devices).lower() == "all":
            return None
        names = self.devices.split(",") if isinstance(self.devices, str) else map(str, self.devices)
        matches = [re.fullmatch(r"(?:cuda:)?(\d{1,4})", name.strip().lower()) for name in names]
        if not matches or not all(matches):
            raise UsageError(f"--devices takes GPU numbers such as 0,1, or all, not {self.devices!r}")
        return [int(match[1]) for match in matches if match]


def _get_profile(stage: Stage) -> tuple[str, dict[str, Any] | None]:
    """Return the name and the resume key, as the JSON that a journal hashes: any worker count can resume."""
    return stage.name, msgspec.json.decode(msgspec.json.encode(stage.get_resume_key(), enc_hook=str))
