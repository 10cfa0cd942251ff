"""The steps of a run, with their log, checkpoints, validation and samples."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from lemas_tools.errors import LemasError
from lemas_tools.kernels.hardware import set_thread_count
from lemas_tools.models.run_directory import ModelCard, TrainedModel, write_run
from lemas_tools.runner.progress import create_progress_bar
from lemas_tools.training.batches import BatchPlan, BatchSampler, Cursor, map_tensors
from lemas_tools.training.checkpoints import Checkpoints
from lemas_tools.training.distributed import DistributedContext
from lemas_tools.training.metrics_logger import MetricsLogger
from lemas_tools.training.objective import DISCRIMINATOR_PREFIX, AnyObjective, Batch
from lemas_tools.training.optimizer import compute_learning_rate
from lemas_tools.training.signals import defer_signals
from lemas_tools.training.train_step import Loss, PendingStep, StepResult, Trainer, sum_by_key

log = logging.getLogger(__name__)

_MAX_CONSECUTIVE_SKIPS = 25
_ACCELERATOR_LOADER_THREADS = 4
_MAX_IDS_IN_WARNING = 8


class _UnloggedStep(NamedTuple):
    plan: BatchPlan
    pending: PendingStep
    statistics: Mapping[str, float]
    """Frame counts and seconds, summed over the processes."""


@dataclass
class TrainingLoop:
    objective: AnyObjective
    sampler: BatchSampler
    trainer: Trainer
    context: DistributedContext
    checkpoints: Checkpoints
    directory: Path
    card: ModelCard
    frozen_tensors: Mapping[str, Tensor]
    cursor: Cursor = Cursor()  # noqa: RUF009
    validation: Loss | None = None
    _consecutive_skips: int = 0

    def run(self) -> None:
        self._resume()
        logger = MetricsLogger(self.directory, self.cursor.step) if self.context.is_main_process else None
        with closing(logger) if logger else nullcontext():
            self._publish(logger)  # the baseline, or what a kill may have interrupted after the checkpoint
            step_count = self.objective.config.steps - self.cursor.step
            with defer_signals() as signals, create_progress_bar("train", step_count, "steps") as bar:
                self._run_steps(logger, signals, bar)

    def _resume(self) -> None:
        if state := self.checkpoints.pop_latest():
            self.cursor = Cursor(*state["cursor"])
            self.trainer.optimizer.restore(state)
            log.info("resuming from step %s", f"{self.cursor.step:,}")

    def _run_steps(self, logger: MetricsLogger | None, signals: list[int], bar: Any) -> None:
        """Each step is logged after the next one is queued, so that the device never waits for the host."""
        config, previous, start_time = self.objective.config, None, time.perf_counter()
        for plan, micro_batches in self._prefetch_batches():
            statistics = {"wait_seconds": time.perf_counter() - start_time, **_count_frames(micro_batches)}
            torch.manual_seed(int(np.random.default_rng([*plan.seed, self.context.rank]).integers(2**62)))
            pending = self.trainer.step(micro_batches, compute_learning_rate(config, self.cursor.step))
            if previous:
                self._finish_step(previous, logger, bar)
            statistics |= {"seconds": time.perf_counter() - start_time, "signals": len(signals)}
            self.cursor, statistics = plan.next_cursor, sum_by_key(self.context.gather(statistics))
            previous, should_stop = _UnloggedStep(plan, pending, statistics), statistics["signals"] > 0
            if should_stop or self.cursor.step % config.save_every == 0 or self.cursor.step == config.steps:
                self._finish_step(previous, logger, bar)
                previous = None
                bar.clear()
                self._save()
                self._publish(None if should_stop else logger)
            if should_stop:
                self.context.gather(None)  # once one process exits, torchrun ends the others
                log.warning("stopped after step %d; run the same command to resume", self.cursor.step)
                return
            start_time = time.perf_counter()

    def _prefetch_batches(self) -> Iterator[tuple[BatchPlan, list[Batch[Any]]]]:
        def load_batch(plan: BatchPlan) -> tuple[BatchPlan, list[Batch[Any]]]:
            batches = self.sampler.create_micro_batches(plan, self.context.rank, self.context.world_size)
            is_cuda = self.context.hardware.device.type == "cuda"
            return plan, map_tensors(Tensor.pin_memory, batches) if is_cuda else batches

        thread_count = 1 if self.context.hardware.is_cpu else _ACCELERATOR_LOADER_THREADS
        with ThreadPoolExecutor(thread_count, initializer=set_thread_count, initargs=(1,)) as pool:
            futures = (pool.submit(load_batch, plan) for plan in self.sampler.iterate_plans(self.cursor))
            queue = deque(islice(futures, thread_count + 1))
            while queue:
                queue.extend(islice(futures, 1))
                yield queue.popleft().result()

    def _finish_step(self, step: _UnloggedStep, logger: MetricsLogger | None, bar: Any) -> None:
        result = step.pending.wait()
        if logger:
            self._log_step(logger, step, result)
        self._consecutive_skips = self._consecutive_skips + 1 if result.gradient_norm is None else 0
        if self._consecutive_skips >= min(_MAX_CONSECUTIVE_SKIPS, self.objective.config.steps):
            raise LemasError(
                f"{self._consecutive_skips} steps in a row were not finite; "
                "try --precision float32 or a lower `learning_rate`"
            )
        bar.set_postfix_str(
            f"step {step.plan.next_cursor.step:,}, loss {result.loss.total:.4g}", refresh=False
        )
        bar.update()

    def _log_step(self, logger: MetricsLogger, step: _UnloggedStep, result: StepResult) -> None:
        plan, _, statistics = step
        if result.gradient_norm is None:
            ids = list(dict.fromkeys(self.sampler.corpus[index].id for index in plan.indices))
            logger.log("skipped", plan.next_cursor.step, {"ids": ids})
            listed = ", ".join(ids[:_MAX_IDS_IN_WARNING]) + (
                ", ... (log.jsonl)" if ids[_MAX_IDS_IN_WARNING:] else ""
            )
            log.warning(
                "step %d was not finite and is skipped. Its records: %s", plan.next_cursor.step, listed
            )
            return
        frame_count, seconds = statistics["frames"], statistics["seconds"]
        fields = {
            "loss": result.loss.total,
            "parts": result.loss.parts,
            "learning_rate": result.learning_rate,
            "gradient_norm": result.gradient_norm,
            "stage": plan.stage + 1,
            "frames": int(frame_count),
            "frames_per_second": round(frame_count / seconds * self.context.world_size, 1),
            "padding": round(1 - frame_count / statistics["padded_frames"], 4),
            "data_wait": round(statistics["wait_seconds"] / seconds, 4),
        }
        logger.log("train", plan.next_cursor.step, fields)

    def _save(self) -> None:
        state = {"cursor": tuple(self.cursor), **self.trainer.optimizer.gather_state()}
        if self.context.is_main_process:
            self.checkpoints.save(self.cursor.step, state, self.objective.config.keep)

    @torch.no_grad()
    def _publish(self, logger: MetricsLogger | None) -> None:
        """Write the model file and, with a `logger`, validate and sample the same tensors."""
        step, tensors = self.cursor.step, self.trainer.gather_published_tensors()
        if not self.context.is_main_process:
            return
        exported = {name: x for name, x in tensors.items() if not name.startswith(DISCRIMINATOR_PREFIX)}
        run = TrainedModel(msgspec.structs.replace(self.card, step=step), {**self.frozen_tensors, **exported})
        if step:
            write_run(self.directory, run)
            self.objective.write_extra_files(self.directory)
        if not logger:
            return
        model, stage = (
            self.trainer.module.create_evaluation_model(tensors),
            self.objective.get_stage(max(0, step - 1)),
        )
        torch.manual_seed(0)
        if batches := self.sampler.create_validation_batches(stage, self.context.world_size):
            self.validation = loss = self.trainer.validate(model, batches)
            logger.log(
                "validation", step, {"loss": loss.total, "parts": loss.parts, "weights": run.card.weights}
            )
            parts = ", ".join(f"{name} {value:.4g}" for name, value in loss.parts.items())
            log.info("held-out loss %.4g (%s) with %s", loss.total, parts, run)
        if step and (items := self.sampler.select_sample_items(stage)):
            try:
                for name, audio in self.objective.generate_samples(model, items, self.sampler.corpus):
                    logger.write_sample(step, run.card.weights, name, audio)
            except LemasError as error:  # samples are optional, so the run continues
                log.warning("no samples: %s", error)


def _count_frames(batches: list[Batch[Any]]) -> dict[str, float]:
    padded_count = sum(len(batch.lengths) * max(batch.lengths, default=0) for batch in batches)
    return {"frames": sum(sum(batch.lengths) for batch in batches), "padded_frames": padded_count}
