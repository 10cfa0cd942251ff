"""A grouped convolution with a long kernel, computed by FFT over overlapping blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware


class SpectralConvolution(nn.Module):
    """[batch, frames, hidden_size] to the same, zero-padded. The parameters are those of `nn.Conv1d`."""

    def __init__(self, hidden_size: int, kernel_size: int, group_count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(hidden_size, hidden_size // group_count, kernel_size))
        self.bias = nn.Parameter(torch.zeros(hidden_size))
        nn.init.normal_(self.weight, std=(3 * kernel_size * hidden_size / group_count) ** -0.5)

    def forward(self, x: Tensor) -> Tensor:
        return _convolve_blocks(x, _compute_spectrum(self.weight)) + self.bias

    def optimize(self, hardware: Hardware) -> nn.Module:
        return _PrecomputedConvolution(_compute_spectrum(self.weight), self.bias)


class _PrecomputedConvolution(nn.Module):
    def __init__(self, spectrum: Tensor, bias: nn.Parameter) -> None:
        super().__init__()
        self.spectrum, self.bias = nn.Buffer(spectrum), bias

    def forward(self, x: Tensor) -> Tensor:
        return _convolve_blocks(x, self.spectrum) + self.bias


def _compute_spectrum(weight: Tensor) -> Tensor:
    """Return complex [bins, groups, inputs, outputs]."""
    weight = functional.pad(weight.float(), (weight.shape[2] % 2, 0))
    group_size, kernel_size = weight.shape[1:]
    kernels = weight.unflatten(0, (-1, group_size)).transpose(1, 2)
    spectrum = weight.new_empty(kernel_size + 1, *kernels.shape[:3], dtype=torch.complex64)
    for group, kernel in enumerate(kernels):  # a group stays in cache, which more than halves the time
        spectrum[:, group] = torch.fft.rfft(kernel, 2 * kernel_size).permute(2, 0, 1).conj()
    return spectrum


def _convolve_blocks(x: Tensor, spectrum: Tensor) -> Tensor:
    (batch_size, frame_count, hidden_size), hop = x.shape, len(spectrum) - 1
    padded = functional.pad(x.float(), (0, 0, hop // 2, -frame_count % hop + hop // 2))
    blocks = torch.fft.rfft(padded.unfold(1, 2 * hop, hop)).flatten(0, 1)
    blocks = blocks.unflatten(1, (spectrum.shape[1], -1)).permute(3, 1, 0, 2).contiguous()
    output = torch.fft.irfft((blocks @ spectrum).permute(2, 1, 3, 0).flatten(1, 2))[:, :, :hop]
    return output.mT.reshape(batch_size, -1, hidden_size)[:, :frame_count].to(x.dtype)
