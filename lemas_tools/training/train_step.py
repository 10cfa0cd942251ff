"""One training step, whose result does not depend on its split into micro-batches and processes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lemas_tools.kernels.compilation import DeferredCompiler
from lemas_tools.training.batches import map_tensors
from lemas_tools.training.distributed import DistributedContext, gather_full_tensor, skip_gradient_sync
from lemas_tools.training.lora import merge_lora_weights
from lemas_tools.training.objective import AnyObjective, Batch, InitialModel
from lemas_tools.training.optimizer import Optimizer
from lemas_tools.training.training_module import TrainingModule


class Loss(NamedTuple):
    total: float
    parts: dict[str, float]


class StepResult(NamedTuple):
    loss: Loss
    learning_rate: float
    gradient_norm: float | None
    """None if the step was not finite, and so changed nothing."""


class PendingStep:
    """A step that the device may still be running. `values` are its gradient norm and then its loss sums."""

    def __init__(
        self, values: Tensor, counts: Mapping[str, float], weights: Mapping[str, float], learning_rate: float
    ) -> None:
        self._counts, self._weights, self._learning_rate = counts, weights, learning_rate
        self._values = values.to("cpu", non_blocking=values.is_cuda)
        self._copy_event = torch.cuda.current_stream().record_event() if values.is_cuda else None

    def wait(self) -> StepResult:
        """Block until this step has finished, but not for later steps."""
        if self._copy_event:
            self._copy_event.synchronize()
        norm, *sums = self._values.tolist()
        loss = _average_losses(dict(zip(self._counts, sums, strict=True)), self._counts, self._weights)
        return StepResult(loss, self._learning_rate, None if math.isnan(norm) else norm)


class Trainer:
    def __init__(self, objective: AnyObjective, initial: InitialModel, context: DistributedContext) -> None:
        self._objective, self._context = objective, context
        self.module = TrainingModule(objective, initial, context.hardware)
        self._wrapped = context.wrap(self.module, [*initial.modulation_layers, *initial.blocks])
        self._compiler = DeferredCompiler(initial.blocks, context.hardware.device)
        self._upload = partial(map_tensors, context.hardware.copy_to_device)
        trained = {name: x for name, x in self.module.get_tensors().items() if x.requires_grad}
        self.optimizer = Optimizer(
            objective.config, trained, self.module.matrix_names & trained.keys(), context
        )

    def step(self, micro_batches: Sequence[Batch[Any]], learning_rate: float) -> PendingStep:
        """Queue the forward and backward passes and the update, without waiting for the device.

        Every process must pass the same number of `micro_batches`. One without `counts` is a filler, which
        keeps the collectives in step and adds no gradient.
        """
        context, weights = self._context, self._objective.get_loss_weights()
        counts = sum_by_key(context.gather(sum_by_key(batch.counts for batch in micro_batches)))
        factors = {name: count and weights.get(name, 1) / count for name, count in counts.items()}
        scale = context.world_size * self.optimizer.loss_scale  # the processes' gradients are averaged
        totals = torch.zeros(1 + len(counts), device=context.hardware.device)
        with self._compiler.track_call():
            for number, batch in enumerate(micro_batches, 1):
                with skip_gradient_sync(self._wrapped, number < len(micro_batches)):
                    loss, sums = self._wrapped(self._upload(batch.inputs), factors, context.world_size > 1)
                    if loss.requires_grad:
                        loss.backward(scale if batch.counts else 0 * scale)
                if batch.counts:
                    totals += torch.cat([loss.detach()[None], sums])
            context.reduce_sum(totals)
            norm = self.optimizer.step(learning_rate, totals[0])
        return PendingStep(torch.cat([norm[None], totals[1:]]), counts, weights, learning_rate)

    @torch.no_grad()
    def gather_published_tensors(self) -> dict[str, Tensor]:
        """Return the weights for validation, samples and the model file: averaged, with LoRA merged.

        Every process must call it. Only the main process receives the tensors.
        """
        tensors = self.module.get_tensors() | self.optimizer.averages
        gathered = ((name, gather_full_tensor(x.detach())) for name, x in tensors.items())
        return merge_lora_weights({name: x for name, x in gathered if self._context.is_main_process})

    @torch.no_grad()
    def validate(self, model: nn.Module, batches: Sequence[Batch[Any]]) -> Loss:
        sums = sum_by_key(
            self.module.compute_loss_sums(model, self._upload(batch.inputs)) for batch in batches
        )
        counts = sum_by_key(batch.counts for batch in batches)
        return _average_losses(sums, counts, self._objective.get_loss_weights())


def _average_losses(
    sums: Mapping[str, float], counts: Mapping[str, float], weights: Mapping[str, float]
) -> Loss:
    parts = {name: total / counts[name] for name, total in sums.items() if counts[name]}
    weighted = (part * weight for name, part in parts.items() if (weight := weights.get(name, 1)))
    return Loss(float(sum(weighted)), parts)


def sum_by_key(tables: Iterable[Mapping[str, float | Tensor]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for table in tables:
        for name, value in table.items():
            totals[name] = totals.get(name, 0.0) + float(value)
    return totals
