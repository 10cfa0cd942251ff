"""Batch normalization with fixed statistics."""

import torch
from torch import Tensor, nn

_EPS = 1e-5


class FrozenBatchNorm(nn.Module):
    """Normalizes the last axis. The tensor names are those of `nn.BatchNorm1d`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Buffer(torch.ones(size)), nn.Buffer(torch.zeros(size))
        self.running_var, self.running_mean = nn.Buffer(torch.ones(size)), nn.Buffer(torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        gain, shift = self.compute_affine()
        return (x * gain + shift).to(x.dtype)

    def compute_affine(self) -> tuple[Tensor, Tensor]:
        """Return the equivalent gain and shift, in float32."""
        gain = self.weight.float() * (self.running_var.float() + _EPS).rsqrt()
        return gain, self.bias.float() - self.running_mean.float() * gain
