"""SoulX-Singer's loss: flow matching on the frames after the prompt."""

from typing import NamedTuple

import torch
from torch import Tensor

from lemas_tools.models.soulx.network import SoulxVelocity

_MIN_SIGMA = 1e-5
_MIN_TIME = 1e-5


class FlowInputs(NamedTuple):
    mel: Tensor
    """[batch, frames, bands]"""
    noise: Tensor
    valid_mask: Tensor
    """[batch, frames]: False at padding."""
    prompt_mask: Tensor
    """[batch, frames]. A row without a prompt also loses its features, for guidance."""
    time_quantile: Tensor
    """[batch], uniform from 0 to 1."""


class FlowLoss(NamedTuple):
    total: Tensor
    """The sum over frames of the mean over bands."""
    time: Tensor
    state: Tensor
    velocity: Tensor


def compute_flow_loss(network: SoulxVelocity, inputs: FlowInputs, features: Tensor) -> FlowLoss:
    """`features` [batch, frames, feature_size] are each frame's content plus its pitch."""
    mel, noise, valid_mask, prompt_mask, time_quantile = inputs
    time = (1 - (time_quantile * torch.pi / 2).cos()).clamp(_MIN_TIME, 1)
    target = mel - (1 - _MIN_SIGMA) * noise
    x = torch.where(prompt_mask[:, :, None], mel, noise + time[:, None, None] * target)
    condition = network.compute_condition(network.cond_emb(features) * prompt_mask.any(1)[:, None, None])
    velocity = network(
        x, condition, network.compute_modulations(time).transpose(0, 1)[:, :, None], valid_mask
    )
    return FlowLoss(
        ((velocity - target).abs().mean(2) * (valid_mask & ~prompt_mask)).sum(), time, x, velocity
    )
