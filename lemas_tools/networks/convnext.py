"""The ConvNeXt blocks of the vocoders and of the text and note encoders."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.networks.layers import SMALL_DEVIATION, Activation, Linear
from lemas_tools.networks.packing import UNPACKED, Packing

_EPS = 1e-6
_KERNEL_SIZE = 7


class _ConvNextBase(nn.Module):
    def __init__(self, hidden_size: int, inner_size: int, input_activation: Activation | None) -> None:
        super().__init__()
        self.dwconv = _DepthwiseConvolution(hidden_size, hidden_size, _KERNEL_SIZE, groups=hidden_size)
        self.norm = nn.LayerNorm(hidden_size, _EPS)
        self.pwconv1 = Linear(hidden_size, inner_size, input_norm=self.norm, deviation=SMALL_DEVIATION)
        self.pwconv2 = Linear(
            inner_size, hidden_size, input_activation=input_activation, deviation=SMALL_DEVIATION
        )


class ConvNextBlock(_ConvNextBase):
    """[batch, frames, hidden_size] to the same, with a layer scale that starts at `scale`."""

    def __init__(self, hidden_size: int, inner_size: int, scale: float = 1.0) -> None:
        super().__init__(hidden_size, inner_size, "gelu")
        self.gamma = nn.Parameter(torch.full([hidden_size], scale))

    def forward(self, x: Tensor, packing: Packing = UNPACKED) -> Tensor:
        return x.addcmul(
            self.pwconv2(self.pwconv1(self.norm(self.dwconv(packing.clear_gaps(x))))), self.gamma
        )


class ConvNextV2Block(_ConvNextBase):
    """[batch, frames, hidden_size] to the same, with global response normalization over all frames."""

    def __init__(self, hidden_size: int, inner_size: int) -> None:
        super().__init__(hidden_size, inner_size, None)
        self.grn = _GlobalResponseNorm(inner_size)

    def forward(self, x: Tensor, frame_weights: Tensor | None = None) -> Tensor:
        """`frame_weights` [batch, frames, 1] is how often each frame counts in the norm: 0 at padding."""
        hidden = functional.gelu(self.pwconv1(self.norm(self.dwconv(x))))
        return x + self.pwconv2(self.grn(hidden, frame_weights))


class _DepthwiseConvolution(nn.Conv1d):
    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=SMALL_DEVIATION)
        nn.init.constant_(self.get_parameter("bias"), 0)

    def forward(self, input: Tensor) -> Tensor:
        # As a channels-last image of one row, [batch, frames, channels] is convolved without a transpose.
        image = input.contiguous()[:, None].permute(0, 3, 1, 2)
        output = functional.conv2d(
            image, self.weight[:, :, None], self.bias, padding="same", groups=self.groups
        )
        return output.permute(0, 2, 3, 1).squeeze(1)


class _GlobalResponseNorm(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.gamma, self.beta = nn.Parameter(torch.zeros(1, 1, size)), nn.Parameter(torch.zeros(1, 1, size))

    def forward(self, x: Tensor, frame_weights: Tensor | None) -> Tensor:
        energy = (x if frame_weights is None else x * frame_weights.sqrt()).norm(dim=1, keepdim=True)
        return x * (1 + self.gamma * energy / (energy.mean(2, keepdim=True) + _EPS)) + self.beta
