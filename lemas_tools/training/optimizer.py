"""The weight update: learning rate schedule, clipping, loss scaling, AdamW or Muon, and the moving average.

Nothing here waits for the device. A non-finite step is skipped by a device flag that the kernels read.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from lemas_tools.training.distributed import (
    DistributedContext,
    distribute_like,
    gather_full_tensor,
    get_local_shard,
)
from lemas_tools.training.muon import apply_muon_update
from lemas_tools.training.objective import DISCRIMINATOR_PREFIX, Config

_MAX_WARMUP_FRACTION = 0.2
_INITIAL_FLOAT16_SCALE = 2.0**12
_SCALE_GROWTH_INTERVAL = 2000
_ADAM_EPS = 1e-8
_ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")


def compute_learning_rate(config: Config, step: int) -> float:
    """Linear warm-up, a constant phase and linear decay. The warm-up is at most a fifth of the run."""
    warmup_steps = min(config.warmup_steps, _MAX_WARMUP_FRACTION * config.steps)
    warmup = (step + 1) / max(1, warmup_steps)
    decay = (config.steps - step) / max(1, config.decay_share * config.steps)
    return config.learning_rate * min(1, warmup, decay)


class Optimizer:
    """Updates `parameters`. Weight decay and Muon apply to those in `matrix_names`."""

    def __init__(
        self,
        config: Config,
        parameters: Mapping[str, Tensor],
        matrix_names: Collection[str],
        context: DistributedContext,
    ) -> None:
        self._config, self._context, self._matrix_names = config, context, matrix_names
        self.parameters = parameters
        self.averages = {name: x.detach().clone() for name, x in parameters.items()} if config.ema else {}
        self._muon_names = matrix_names if config.optimizer == "muon" else ()
        self._moments = {
            name: {
                key: torch.zeros_like(x)
                for key in (["momentum"] if name in self._muon_names else _ADAM_MOMENTS)
            }
            for name, x in parameters.items()
        }
        # The generator's names come first. Each network's gradient is clipped separately.
        discriminator_names = [name for name in parameters if name.startswith(DISCRIMINATOR_PREFIX)]
        generator_names = [name for name in parameters if not name.startswith(DISCRIMINATOR_PREFIX)]
        self._clipping_groups = [names for names in (generator_names, discriminator_names) if names]
        self._is_float16, device = context.hardware.precision == "float16", context.hardware.device
        self._update_count = torch.zeros((), dtype=torch.int64, device=device)
        self.loss_scale = torch.full((), _INITIAL_FLOAT16_SCALE if self._is_float16 else 1.0, device=device)
        """Keeps float16 gradients from underflowing."""

    @torch.no_grad()
    def step(self, learning_rate: float, loss: Tensor) -> Tensor:
        """Apply and clear the gradients. Return the generator's gradient norm, or NaN for a skipped step."""
        for parameter in self.parameters.values():
            if parameter.grad is None:  # as under DDP, an unused parameter has a zero gradient
                parameter.grad = torch.zeros_like(parameter)
        norms = self._compute_gradient_norms() / self.loss_scale
        is_finite = norms.isfinite().all() & loss.isfinite()
        max_norm = self._config.clip_norm or torch.inf
        divisors = (norms / max_norm).clamp(min=1) * self.loss_scale
        for names, divisor in zip(self._clipping_groups, divisors, strict=True):
            matrices = [name for name in names if name in self._matrix_names]
            others = [name for name in names if name not in self._matrix_names]
            self._apply_adamw(others, learning_rate, 0.0, divisor, is_finite)
            apply = self._apply_muon if self._muon_names else self._apply_adamw
            apply(matrices, learning_rate, self._config.weight_decay, divisor, is_finite)
        if self.averages:
            self._update_averages(is_finite)
        self._update_count += is_finite
        if self._is_float16:
            growth = 1 + (self._update_count % _SCALE_GROWTH_INTERVAL == 0)
            self.loss_scale = (self.loss_scale * growth).where(is_finite, self.loss_scale / 2).clamp(min=1)
        for parameter in self.parameters.values():
            parameter.grad = None
        return norms[0].where(is_finite, torch.nan)

    def gather_state(self) -> dict[str, Any]:
        """Return full CPU tensors, which any number of processes can restore.

        Every process must call it. Only the main process receives the tensors.
        """

        def gather_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
            gathered = ((name, gather_full_tensor(x.detach())) for name, x in tensors.items())
            return {name: x.cpu() for name, x in gathered if self._context.is_main_process}

        update_count = int(self._update_count)
        moments = {name: gather_tensors(tensors) for name, tensors in self._moments.items()}
        for name in moments.keys() - set(self._muon_names):  # the format is that of torch's AdamW
            moments[name]["step"] = torch.tensor(float(update_count))
        return {
            "weights": gather_tensors(self.parameters),
            "averages": gather_tensors(self.averages),
            "moments": moments,
            "updates": update_count,
            "loss_scale": float(self.loss_scale),
        }

    @torch.no_grad()
    def restore(self, state: Mapping[str, Any]) -> None:
        self._update_count.fill_(state["updates"])
        self.loss_scale.fill_(state["loss_scale"])
        pairs = [(self.parameters, state["weights"]), (self.averages, state["averages"])]
        if state["updates"]:  # a checkpoint may have no moments before the first update
            pairs += [(moments, state["moments"][name]) for name, moments in self._moments.items()]
        for tensors, saved_tensors in pairs:
            for name, tensor in tensors.items():
                tensor.copy_(distribute_like(saved_tensors[name], tensor))

    def _compute_gradient_norms(self) -> Tensor:
        gradients = (
            _get_shards(self.parameters[name].grad for name in names) for names in self._clipping_groups
        )
        norms = torch.stack([torch.stack(torch._foreach_norm(group)).norm() for group in gradients])
        return self._context.reduce_sum(norms.square()).sqrt() if self._context.uses_fsdp else norms

    def _apply_adamw(
        self,
        names: Sequence[str],
        learning_rate: float,
        weight_decay: float,
        divisor: Tensor,
        is_finite: Tensor,
    ) -> None:
        """One fused pass that divides the gradients by `divisor`, and does nothing unless `is_finite`."""
        if not names:
            return
        gradients = _get_shards(self.parameters[name].grad for name in names)
        scaling: dict[str, Tensor] = {"grad_scale": divisor, "found_inf": (~is_finite).float()}
        if divisor.is_mps:  # its kernel is not known to read these arguments
            if not is_finite:
                return
            torch._foreach_div_(gradients, divisor)
            scaling.clear()
        first_moments, second_moments = (
            _get_shards(self._moments[name][key] for name in names) for key in _ADAM_MOMENTS
        )
        torch._fused_adamw_(
            _get_shards(self.parameters[name] for name in names),
            gradients,
            first_moments,
            second_moments,
            [],
            [self._update_count + 1.0] * len(names),
            lr=learning_rate,
            beta1=self._config.betas[0],
            beta2=self._config.betas[1],
            weight_decay=weight_decay,
            eps=_ADAM_EPS,
            amsgrad=False,
            maximize=False,
            **scaling,
        )

    def _apply_muon(
        self,
        names: Sequence[str],
        learning_rate: float,
        weight_decay: float,
        divisor: Tensor,
        is_finite: Tensor,
    ) -> None:
        effective_rate = learning_rate * is_finite
        for name in names:
            matrix, momentum = self.parameters[name], self._moments[name]["momentum"]
            assert matrix.grad is not None
            # A gradient that equals the momentum leaves the momentum unchanged.
            gradient = get_local_shard(matrix.grad).div_(divisor)
            torch.where(is_finite, gradient, get_local_shard(momentum), out=gradient)
            apply_muon_update(matrix, momentum, matrix.grad, effective_rate, weight_decay)

    def _update_averages(self, is_finite: Tensor) -> None:
        # The average spans at most about the last tenth of the run, so the initial weights fade quickly.
        weight = (10 / (self._update_count + 10)).clamp(min=1 - self._config.ema) * is_finite
        # This is average += weight * (parameter - average). Unlike `_foreach_lerp_`, it stays one fused pass
        # when the weight is a device tensor.
        torch._fused_sgd_(
            _get_shards(self.averages.values()),
            _get_shards(self.parameters.values()),
            [],
            lr=weight,
            weight_decay=1.0,
            maximize=True,
            momentum=0.0,
            dampening=0.0,
            nesterov=False,
            is_first_step=False,
        )


def _get_shards(tensors: Iterable[Tensor | None]) -> list[Tensor]:
    return [get_local_shard(tensor) for tensor in tensors]
