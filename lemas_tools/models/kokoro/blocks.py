"""The layers that Kokoro's predictor and decoder share. A sequence is [frames, channels].

There is no batch axis: padding would change the instance norms and the bidirectional LSTMs.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.layers import Linear
from lemas_tools.networks.loading import create_parameter, keep_float32, load_weights

HIDDEN_SIZE, STYLE_SIZE = 512, 128
NORM_EPS = 1e-5
NEGATIVE_SLOPE = 0.2


class Convolution(nn.Conv1d):
    """Padded to give one frame for every `stride` frames. `quantize` requires a stride of 1."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        kernel_size: int,
        stride: int = 1,
        dilation: int = 1,
        *,
        bias: bool = True,
        quantize: bool = False,
    ) -> None:
        super().__init__(input_size, output_size, kernel_size, stride, dilation=dilation, bias=bias)
        self.quantize, self.margin = quantize, (dilation * (kernel_size - 1) + 2 - stride) // 2

    def forward(self, input: Tensor) -> Tensor:
        # As a channels-last image of one row, a sequence is convolved without a transpose.
        image, kernel = input[None, None].permute(0, 3, 1, 2), self.weight[:, :, None]
        geometry = (1, *self.stride), (0, self.margin), (1, *self.dilation)
        return functional.conv2d(image, kernel, self.bias, *geometry)[0, :, 0].T

    def optimize(self, hardware: Hardware) -> nn.Module:
        if hardware.precision == "int8" and self.quantize:
            from lemas_tools.kernels.int8_convolution import Int8Convolution

            return Int8Convolution(self.weight, self.bias, self.dilation[0])
        self.weight = create_parameter(self.weight.mT.contiguous().mT)  # channels last
        return self


class Upsampling(nn.ConvTranspose1d):
    """A transposed convolution that gives `stride` frames for every frame. `stride` is even."""

    def __init__(self, input_size: int, output_size: int, stride: int) -> None:
        super().__init__(input_size, output_size, 2 * stride, stride, stride // 2)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return super().forward(input.T).T

    def optimize(self, hardware: Hardware) -> nn.Module:
        return _PolyphaseUpsampling(self)


class _PolyphaseUpsampling(nn.Module):
    """Computes the `stride` output frames between two input frames with one linear layer."""

    def __init__(self, source: Upsampling) -> None:
        super().__init__()
        self.stride, self.output_size, self.bias = source.stride[0], source.out_channels, source.bias
        weight = source.weight.permute(2, 1, 0).reshape(2, -1, source.in_channels).flip(0).permute(1, 2, 0)
        build = partial(Linear, source.in_channels, len(weight), 2, bias=False)
        self.linear = load_weights(build, {"weight": weight})

    def forward(self, x: Tensor) -> Tensor:
        output = self.linear(functional.pad(x, (0, 0, 1, 1))[None]).reshape(-1, self.output_size)
        return output.narrow(0, self.stride // 2, len(x) * self.stride) + self.bias


class BidirectionalLstm(nn.LSTM):
    """[frames, input_size] to [frames, HIDDEN_SIZE]."""

    keeps_float32 = True  # torch does not flatten bfloat16 weights for cuDNN

    def __init__(self, input_size: int) -> None:
        super().__init__(input_size, HIDDEN_SIZE // 2, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x.float())[0].to(x.dtype)


class AdaptiveNorm(nn.Module):
    """Base of the norms whose gain and shift are computed from a float32 style [STYLE_SIZE]."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.fc = keep_float32(nn.Linear(STYLE_SIZE, 2 * size))

    def compute_affine(self, style: Tensor) -> tuple[Tensor, Tensor]:
        gain, shift = self.fc(style).chunk(2)
        return 1 + gain, shift


def apply_instance_norm(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    centered = x.float() - x.mean(0, dtype=torch.float32)
    scale = gain * torch.rsqrt(centered.square().mean(0) + NORM_EPS)
    return torch.addcmul(shift, centered, scale).to(x.dtype)


class _AdaptiveInstanceNorm(AdaptiveNorm):
    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        return apply_instance_norm(x, *self.compute_affine(style))


class AdaptiveResidualBlock(nn.Module):
    """Two convolutions, each after an adaptive instance norm. `upsample` doubles the frame rate."""

    def __init__(self, input_size: int, output_size: int, upsample: bool = False) -> None:
        super().__init__()
        self.norm1, self.norm2 = _AdaptiveInstanceNorm(input_size), _AdaptiveInstanceNorm(output_size)
        self.conv1 = Convolution(input_size, output_size, 3, quantize=True)
        self.conv2 = Convolution(output_size, output_size, 3, quantize=True)
        is_projected = input_size != output_size
        self.conv1x1 = Convolution(input_size, output_size, 1, bias=False) if is_projected else nn.Identity()
        self.pool = _DepthwiseUpsampling(input_size) if upsample else None

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        shortcut, x = self.conv1x1(x), functional.leaky_relu(self.norm1(x, style), NEGATIVE_SLOPE)
        if self.pool:
            shortcut, x = shortcut.repeat_interleave(2, 0), self.pool(x)
        x = functional.leaky_relu(self.norm2(self.conv1(x), style), NEGATIVE_SLOPE)
        return (self.conv2(x) + shortcut) * 0.5**0.5


class _DepthwiseUpsampling(nn.Module):
    """A depthwise transposed convolution with a kernel size of 3 and a stride of 2."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(size, 1, 3)), nn.Parameter(torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        next_weight, even_weight, previous_weight = self.weight[:, 0].T.contiguous()
        odd_frames = previous_weight * x + next_weight * functional.pad(x[1:], (0, 0, 0, 1))
        return torch.stack([even_weight * x, odd_frames], 1).flatten(0, 1) + self.bias
