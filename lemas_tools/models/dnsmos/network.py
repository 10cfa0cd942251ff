"""DNSMOS P.835: convolutions over a log spectrogram, a global maximum, and three dense layers.

The first four convolutions are 97 % of the work and have a receptive field of ±4 frames, so overlapping
windows share them.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware

HOP = 160
WINDOW_FRAMES = 900

_FRAME_LENGTH, _BIN_COUNT = 320, 161
_CONTEXT_FRAMES = 4
_STRIP_FRAMES = 160  # the activations of a whole window take 74 MB a layer
# The makers' quadratic from raw outputs to ratings. Rows are the powers 2, 1, 0; columns SIG, BAK, OVRL.
_CALIBRATION = (
    (-0.08397278, -0.13166888, -0.06766283),
    (1.22083953, 1.60915514, 1.11546468),
    (0.0052439, -0.39604546, 0.04602535),
)


class Dnsmos(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.real = nn.Linear(_FRAME_LENGTH, _BIN_COUNT, bias=False)
        self.imaginary = nn.Linear(_FRAME_LENGTH, _BIN_COUNT, bias=False)
        self.encoder = nn.Sequential(*(_Convolution(*sizes) for sizes in pairwise((1, 128, 64, 64, 32))))
        self.pooled = nn.ModuleList(_Convolution(*sizes) for sizes in pairwise((32, 32, 32, 64)))
        self.dense = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise((64, 128, 64, 3)))

    def forward(self, waveform: Tensor, start_frames: Sequence[int]) -> Tensor:
        """Return [windows, 3] ratings of the windows of 16 kHz audio at `start_frames`, which are even."""
        spectrogram = self._compute_spectrogram(waveform)
        encoded, edge_rows, maxima = self._encode(spectrogram), _CONTEXT_FRAMES // 2, []
        for start in start_frames:
            stop = start + WINDOW_FRAMES
            # The first and last rows of a window depend on its zero padding, so they are not shared.
            rows = [
                self._encode(spectrogram[start : start + 2 * _CONTEXT_FRAMES])[:edge_rows],
                encoded[start // 2 + edge_rows : stop // 2 - edge_rows],
                self._encode(spectrogram[stop - 2 * _CONTEXT_FRAMES : stop])[edge_rows:],
            ]
            maxima.append(self._pool_window(torch.cat(rows)))
        return self._predict_ratings(torch.stack(maxima))

    def _predict_ratings(self, x: Tensor) -> Tensor:
        """[windows, 64] to [windows, 3]."""
        first, second, third = self.dense
        x = third(second(first(x).relu()).relu())
        quadratic, linear, constant = x.new_tensor(_CALIBRATION)
        return (quadratic * x + linear) * x + constant

    def _compute_spectrogram(self, waveform: Tensor) -> Tensor:
        frames = waveform.unfold(0, _FRAME_LENGTH, HOP)
        return (self.real(frames).square() + self.imaginary(frames).square()).clamp(min=1e-12).log10()

    def _encode(self, spectrogram: Tensor) -> Tensor:
        """[frames, bins] to [frames / 2, bins / 2, 32]."""
        strips = []
        for start in range(0, len(spectrogram) - 1, _STRIP_FRAMES):
            margin = min(start, _CONTEXT_FRAMES)
            strip = spectrogram[start - margin : start + _STRIP_FRAMES + _CONTEXT_FRAMES, :, None]
            strips.append(_pool_pairs(self.encoder(strip)[margin : margin + _STRIP_FRAMES]))
        return torch.cat(strips)

    def _pool_window(self, x: Tensor) -> Tensor:
        first, second, third = self.pooled
        return third(_pool_pairs(second(_pool_pairs(first(x))))).amax((0, 1))


class _Convolution(nn.Conv2d):
    """A 3x3 convolution and a ReLU on [height, width, channels]."""

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__(input_size, output_size, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        if self.in_channels > 1:
            return super().forward(x[None].movedim(3, 1)).relu_()[0].movedim(0, 2)
        # torch would put the channels of a single-channel image first, and transposing them is slow.
        patches = functional.pad(x[..., 0], (1, 1, 1, 1)).unfold(0, 3, 1).unfold(1, 3, 1).flatten(2)
        return functional.linear(patches, self.weight.flatten(1), self.bias).relu_()

    def optimize(self, hardware: Hardware) -> nn.Module:
        if not hardware.is_cpu or self.in_channels == 1 or self.bias is None:
            return self
        from lemas_tools.kernels.winograd import WinogradConvolution

        return WinogradConvolution(self.weight, self.bias)


def _pool_pairs(x: Tensor) -> Tensor:
    """2x2 max pooling of [height, width, channels]."""
    rows = torch.maximum(x[:-1:2], x[1::2])
    return torch.maximum(rows[:, :-1:2], rows[:, 1::2])
