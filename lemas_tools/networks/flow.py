"""The flow sampler: Euler steps from noise to a mel spectrogram, with classifier-free guidance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lemas_tools.kernels.cuda_graphs import GraphedFunction
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.kernels.thread_pool import run_in_parallel

Velocity = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]
"""A network: maps the state, condition, time modulation and valid-frame mask to a velocity."""

_BUCKET_FRAMES = 64


def create_seeded_noise(frame_count: int, band_count: int, seed: int) -> Tensor:
    """Return Gaussian noise [frames, bands], drawn on the CPU so that it is the same on any device."""
    return torch.randn(frame_count, band_count, generator=torch.Generator().manual_seed(seed % 2**63))


@dataclass(frozen=True)
class FlowSchedule:
    """The sequences have one entry for each Euler step."""

    times: Sequence[float]
    step_sizes: Sequence[float]
    guidance: Sequence[float]
    """The guidance weight. At 0, the unconditional pass is skipped."""
    max_velocity: float = float("inf")
    """The guided velocity is clamped to this magnitude."""
    rescale: float = 0.0
    """Guidance rescale, from 0 to 1: 1 restores the standard deviation of the unguided velocity."""


class FlowInput(NamedTuple):
    """One sequence to generate. Each tensor is float32 [frames, channels]."""

    noise: Tensor
    condition: Tensor
    """It may start with extra prompt frames, which the state and the unconditional branch lack."""
    null_condition: Tensor


class FlowSampler:
    def __init__(
        self, velocity: Velocity, schedule: FlowSchedule, modulations: Tensor, hardware: Hardware
    ) -> None:
        """`modulations` has a row for each step."""
        self._schedule, self._modulations, self._device = schedule, modulations, hardware.device
        # As tensors, so that one graph serves every step and the loop never synchronizes with the host.
        self._step_settings = torch.tensor([schedule.step_sizes, schedule.guidance], device=hardware.device).T
        steps = _EulerSteps(velocity, schedule)
        self._guided_step, self._unguided_step = (
            GraphedFunction(steps.advance_guided),
            GraphedFunction(steps.advance_unguided),
        )

    def __call__(self, flows: Sequence[FlowInput]) -> list[Tensor]:
        """Return the final state [frames, channels] of each input. Batching changes only the rounding."""
        noises, unpadded_conditions, unpadded_null_conditions = zip(*flows, strict=True)
        lengths = [len(noise) for noise in noises]
        prompt_lengths = [len(flow.condition) - len(flow.noise) for flow in flows]
        frame_count, prompt_frame_count = (
            self._round_to_bucket(max(lengths)),
            self._round_to_bucket(max(prompt_lengths)),
        )
        # Prompts are padded in front, so that every state starts at one frame, straight after its prompt.
        margins = [
            (prompt_frame_count - prompt_length, frame_count - length)
            for prompt_length, length in zip(prompt_lengths, lengths, strict=True)
        ]
        state_margins = [(0, after) for _, after in margins]
        x, null_conditions = (
            self._stack_padded(noises, state_margins),
            self._stack_padded(unpadded_null_conditions, state_margins),
        )
        conditions, masks = self._stack_padded(unpadded_conditions, margins), []
        if self._device.type == "cuda" or any(map(any, margins)):
            masks = [
                self._stack_padded(
                    [torch.ones(len(condition), 1) for condition in unpadded_conditions], margins
                )[:, :, 0].bool()
            ]
        for weight, modulation, settings in zip(
            self._schedule.guidance, self._modulations, self._step_settings, strict=True
        ):
            if weight:
                x = self._guided_step(x, conditions, null_conditions, modulation, settings, *masks)
            else:
                x = self._unguided_step(x, conditions, modulation, settings, *masks)
        return [state[:length] for state, length in zip(x, lengths, strict=True)]

    def _round_to_bucket(self, frame_count: int) -> int:
        """Lengths are rounded up on CUDA, so that few graphs serve them all."""
        return frame_count + (-frame_count % _BUCKET_FRAMES if self._device.type == "cuda" else 0)

    def _stack_padded(self, parts: Sequence[Tensor], margins: Sequence[tuple[int, int]]) -> Tensor:
        pairs = zip(parts, margins, strict=True)
        return torch.stack([functional.pad(part.to(self._device), (0, 0, *margin)) for part, margin in pairs])


@dataclass(frozen=True)
class _EulerSteps:
    """Separate from the sampler, so that no reference cycle keeps its graphs on the device."""

    velocity: Velocity
    schedule: FlowSchedule

    def advance_unguided(
        self,
        x: Tensor,
        conditions: Tensor,
        modulation: Tensor,
        settings: Tensor,
        valid_mask: Tensor | None = None,
    ) -> Tensor:
        return x.addcmul(self.velocity(x, conditions, modulation, valid_mask), settings[0])

    def advance_guided(
        self,
        x: Tensor,
        conditions: Tensor,
        null_conditions: Tensor,
        modulation: Tensor,
        settings: Tensor,
        valid_mask: Tensor | None = None,
    ) -> Tensor:
        state_mask = None if valid_mask is None else valid_mask[:, -x.shape[1] :]
        if x.is_cpu or conditions.shape != null_conditions.shape:
            passes = [
                partial(self.velocity, x, conditions, modulation, valid_mask),
                partial(self.velocity, x, null_conditions, modulation, state_mask),
            ]
            conditioned, unconditioned = run_in_parallel(passes) if x.is_cpu else [run() for run in passes]
        else:
            joint_conditions, joint_mask = (
                torch.cat([conditions, null_conditions]),
                None if state_mask is None else state_mask.repeat(2, 1),
            )
            conditioned, unconditioned = self.velocity(
                x.repeat(2, 1, 1), joint_conditions, modulation, joint_mask
            ).chunk(2)
        step_size, weight = settings
        guided, max_velocity = (
            conditioned.addcmul(conditioned - unconditioned, weight),
            self.schedule.max_velocity,
        )
        if rescale := self.schedule.rescale:
            guided = guided * (
                1
                - rescale
                + rescale
                * _compute_deviation(conditioned, state_mask)
                / _compute_deviation(guided, state_mask)
            )
        return x.addcmul(guided.clamp(-max_velocity, max_velocity), step_size)


def _compute_deviation(velocity: Tensor, valid_mask: Tensor | None) -> Tensor:
    """Return [batch, 1, 1]: the standard deviation over the valid frames and all channels."""
    masked = velocity if valid_mask is None else velocity.where(valid_mask[:, :, None], torch.nan)
    return (masked - masked.nanmean((1, 2), keepdim=True)).square().nanmean((1, 2), keepdim=True).sqrt()
