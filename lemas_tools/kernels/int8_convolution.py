"""Kokoro's vocoder on a CPU: int8 convolutions of any width and dilation, and a fused activation."""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.int8 import Floats, Int8Linear
from lemas_tools.kernels.int8_tile import BLOCK_SIZE

# A polynomial in u^2 for sin(pi u) / u on [-1/2, 1/2].
_SINE_POLYNOMIAL = (-0.55463619, 2.5420690, -5.1671428, 3.1415820)
_CHUNK_FRAME_COUNT = 256  # summed in float32, before the float64 total


class Int8Convolution(nn.Module):
    """A zero-padded convolution of [frames, channels], with the `weight` and `bias` of `nn.Conv1d`.

    A dilated convolution is a plain one over each of `dilation` interleaved sequences. Narrow frames are
    grouped to fill a quantization block, and other widths are padded to whole blocks.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, dilation: int) -> None:
        super().__init__()
        self._output_size, input_size, kernel_size = weight.shape
        self._dilation, self._margin = dilation, kernel_size // 2
        self._group_size = group_size = max(1, BLOCK_SIZE // input_size)
        self._padded_size = input_size + -input_size % (BLOCK_SIZE // group_size)
        self._kernel_size = -(-(kernel_size + group_size - 1) // group_size)
        kernel_padding = self._kernel_size * group_size - kernel_size
        shifted = [
            functional.pad(weight.mT, (0, self._padded_size - input_size, shift, kernel_padding - shift))
            for shift in range(group_size)
        ]
        bias = None if bias is None else bias.repeat(group_size)
        balance = torch.ones(group_size * self._padded_size)
        self.linear = Int8Linear(torch.cat(shifted).flatten(1), bias, balance, self._kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        row_count = -(-len(x) // (self._dilation * self._group_size)) + self._kernel_size - 1
        shape = self._dilation * row_count + self._kernel_size - 1, self._group_size * self._padded_size
        phases, length = np.empty(shape, np.float32), row_count * self._group_size
        frames = x.contiguous().numpy()
        _split_phases(frames, self._dilation, self._margin, length, phases.reshape(-1, self._padded_size))
        output = self.linear(torch.from_numpy(phases)[None]).reshape(
            self._dilation, length, self._output_size
        )
        return output.transpose(0, 1).flatten(0, 1)[: len(x)]


@njit(cache=True, nogil=True)
def _split_phases(x: Floats, dilation: int, margin: int, length: int, output: Floats) -> None:
    """Write `dilation` zero-padded sequences of `length` frames, one after another."""
    for row in range(len(output)):
        phase, index = divmod(row, length)
        frame = (index - margin) * dilation + phase
        copy_count = x.shape[1] if phase < dilation and 0 <= frame < len(x) else 0
        for channel in range(copy_count):
            output[row, channel] = x[frame, channel]
        output[row, copy_count:] = 0


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def apply_norm_and_snake(x: Floats, gain: Floats, shift: Floats, alpha: Floats, eps: float) -> Floats:
    """An instance norm, then y + sin(alpha y)^2 / alpha."""
    frame_count, channel_count = x.shape
    total, squares = np.zeros(channel_count), np.zeros(channel_count)
    for start in range(0, frame_count, _CHUNK_FRAME_COUNT):
        chunk_sum, chunk_squares = np.zeros(channel_count, np.float32), np.zeros(channel_count, np.float32)
        for frame in range(start, min(start + _CHUNK_FRAME_COUNT, frame_count)):
            for channel in range(channel_count):
                chunk_sum[channel] += x[frame, channel]
                chunk_squares[channel] += x[frame, channel] * x[frame, channel]
        total += chunk_sum
        squares += chunk_squares
    mean = total / frame_count
    scale = (gain / np.sqrt(np.maximum(squares / frame_count - mean * mean, 0) + eps)).astype(np.float32)
    offset = (shift - mean * scale).astype(np.float32)
    frequency, inverse = alpha / np.float32(np.pi), np.float32(1) / alpha
    output = np.empty_like(x)
    for frame in range(frame_count):
        for channel in range(channel_count):
            y = x[frame, channel] * scale[channel] + offset[channel]
            u = y * frequency[channel]
            u -= np.rint(u)
            sine = np.float32(0)
            for coefficient in _SINE_POLYNOMIAL:
                sine = sine * (u * u) + np.float32(coefficient)
            output[frame, channel] = y + (sine * u) * (sine * u) * inverse[channel]
    return output
