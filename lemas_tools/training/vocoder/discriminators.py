"""Vocos's discriminators: five multi-period ones on the waveform, and three on spectrograms."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.networks.layers import ModuleList

_PERIODS = (2, 3, 5, 7, 11)
_FFT_SIZES = (512, 1024, 2048)
_SPECTROGRAM_LOSS_WEIGHT = 0.1
_LEAKY_RELU_SLOPE = 0.1
_PAPER_WIDTH = 32


class _LayerConfig(NamedTuple):
    channel_count: int
    """At `_PAPER_WIDTH`. The output layer always has one channel."""
    kernel_size: tuple[int, int]
    stride: tuple[int, int] = (1, 1)


_PERIOD_LAYERS = (
    *(_LayerConfig(channel_count, (5, 1), (3, 1)) for channel_count in (32, 128, 512, 1024)),
    _LayerConfig(1024, (5, 1)),
    _LayerConfig(1, (3, 1)),
)
_SPECTROGRAM_LAYERS = (
    _LayerConfig(64, (7, 5), (2, 2)),
    *(
        _LayerConfig(64, kernel_size, stride)
        for kernel_size in ((5, 3), (3, 3))
        for stride in ((2, 1), (2, 2))
    ),
    _LayerConfig(1, (3, 3)),
)
_LOSS_WEIGHTS = [1 / len(_PERIODS)] * len(_PERIODS) + [_SPECTROGRAM_LOSS_WEIGHT / len(_FFT_SIZES)] * len(
    _FFT_SIZES
)


class Discriminators(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        for period in _PERIODS:
            self.add_module(f"period{period}", _Discriminator(_PERIOD_LAYERS, width))
        for fft_size in _FFT_SIZES:
            self.add_module(f"fft{fft_size}", _Discriminator(_SPECTROGRAM_LAYERS, width))

    def forward(self, waveform: Tensor, detach_weights: bool = False) -> list[list[Tensor]]:
        """Return each discriminator's layer outputs for [batch, samples]. The last output is its logits."""
        images = [
            functional.pad(waveform, (0, -waveform.shape[1] % period), "reflect").unflatten(1, (-1, period))
            for period in _PERIODS
        ]
        images += [
            torch.stft(waveform, size, size // 4, window=waveform.new_ones(size), return_complex=True).abs()
            for size in _FFT_SIZES
        ]
        return [
            child(image[:, None], detach_weights)
            for child, image in zip(self.children(), images, strict=True)
        ]


class _WeightNormConvolution(nn.Module):
    def __init__(self, input_size: int, output_size: int, config: _LayerConfig) -> None:
        super().__init__()
        self.stride, self.padding = config.stride, tuple(size // 2 for size in config.kernel_size)
        self.direction = nn.Conv2d(input_size, output_size, config.kernel_size).weight
        self.length = nn.Parameter(self.direction.detach().flatten(1).norm(dim=1))
        self.bias = nn.Parameter(torch.zeros(output_size))

    def forward(self, x: Tensor, detach_weights: bool) -> Tensor:
        weight = self.direction * (self.length / self.direction.flatten(1).norm(dim=1)).view(-1, 1, 1, 1)
        weight, bias = (weight.detach(), self.bias.detach()) if detach_weights else (weight, self.bias)
        return functional.conv2d(x, weight, bias, self.stride, self.padding)


class _Discriminator(ModuleList[_WeightNormConvolution]):
    def __init__(self, layers: tuple[_LayerConfig, ...], width: int) -> None:
        sizes = [1, *(layer.channel_count * width // _PAPER_WIDTH for layer in layers[:-1]), 1]
        super().__init__(map(_WeightNormConvolution, sizes, sizes[1:], layers))

    def forward(self, x: Tensor, detach_weights: bool) -> list[Tensor]:
        outputs = []
        for number, layer in enumerate(self, 1):
            x = layer(x, detach_weights)
            outputs.append(x := functional.leaky_relu(x, _LEAKY_RELU_SLOPE) if number < len(self) else x)
        return outputs


def compute_gan_losses(discriminators: nn.Module, real: Tensor, generated: Tensor) -> dict[str, Tensor]:
    """Return hinge and feature-matching losses, summed over the rows of [batch, samples].

    The gradient of `critic` reaches only `discriminators`, and that of the others only `generated`.
    """
    outputs = discriminators(real), discriminators(generated.detach()), discriminators(generated, True)
    losses = []
    for weight, real_maps, detached_maps, generated_maps in zip(_LOSS_WEIGHTS, *outputs, strict=True):
        hinge = _sum_row_means((1 - real_maps[-1]).relu()) + _sum_row_means((1 + detached_maps[-1]).relu())
        adversarial = _sum_row_means((1 - generated_maps[-1]).relu())
        pairs = zip(generated_maps, real_maps, strict=True)
        distances = [_sum_row_means((actual - target.detach()).abs()) for actual, target in pairs]
        losses.append(weight * torch.stack([hinge, adversarial, torch.stack(distances).sum()]))
    return dict(zip(("critic", "adversarial", "features"), torch.stack(losses).sum(0), strict=True))


def _sum_row_means(terms: Tensor) -> Tensor:
    return terms.float().flatten(1).mean(1).sum()
