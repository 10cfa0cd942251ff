"""Dense layers in 8-bit integers for x86 processors with AVX2.

Inputs and weights are cut into blocks, and each block is scaled by its Euclidean norm. By the
Cauchy-Schwarz inequality the product of two blocks then fits in 16 bits, whatever the data, and the
kernel saves half of its multiplications. A scale belongs to one frame, so no frame affects another.
"""

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.int8_tile import BLOCK_SIZE, TILE_COLUMNS, TILE_ROWS, multiply_tile

Floats = NDArray[np.float32]

# Rounding 128 values adds at most sqrt(128) / 2 to their norm, and (175 + 5.7)^2 is under 2^15.
_MAX_NORM = np.float32(175)
_ZERO_POINT = 128  # the instruction takes unsigned inputs
_MAX_INPUT = np.float32(127)
_MAX_WEIGHT = np.float32(63)  # it also adds products in pairs, and 2 * 255 * 63 is under 2^15
_BLOCK_SIZES = (BLOCK_SIZE, 192, 128)  # a layer takes the first that divides its width
_CACHED_ROW_COUNT = 80 * TILE_ROWS

# Which of a block's values go through its first 16-bit sum; the rest take the second.
_FIRST_SUM_MASK = np.resize(np.array([1, 1, 0, 0], np.float32), BLOCK_SIZE)
# A minimax fit in x^2 to (Phi(x) - 1/2) / x on [-4, 4]. It gives GELU within 2e-4.
_NORMAL_POLYNOMIAL = (
    2.2780211e-08,
    -1.5985403e-06,
    4.7954306e-05,
    -0.00081400392,
    0.0087723333,
    -0.064572992,
    0.39788327,
)


def supports_input_size(input_size: int) -> bool:
    return input_size % _BLOCK_SIZES[-1] == 0


class Int8Linear(nn.Module):
    """The int8 form of `networks.layers.Linear`, for [batch, frames, input_size].

    Args:
        weight: [output_size, kernel_size * input_size].
        balance: [input_size]. It divides the inputs and multiplies the weights. The product stays the same,
            but a channel of large magnitude no longer takes the precision of the others in its block.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        balance: Tensor,
        kernel_size: int = 1,
        stride: int = 1,
        input_gelu: bool = False,
        block_size: int | None = None,
    ) -> None:
        super().__init__()
        self.output_size, self.input_gelu = len(weight), input_gelu
        self._kernel_size, self._stride = kernel_size, stride
        bias = torch.zeros(len(weight)) if bias is None else bias
        if padding := -len(weight) % TILE_COLUMNS:
            weight, bias = functional.pad(weight, (0, 0, 0, padding)), functional.pad(bias, (0, padding))
        self._column_count = len(weight)
        self._block_size = block_size or next(size for size in _BLOCK_SIZES if len(balance) % size == 0)
        weight_scale = balance.detach().float().numpy().reshape(-1, self._block_size)
        blocks = weight.detach().float().contiguous().numpy().reshape(len(weight), -1, self._block_size)
        self.packed = pack_weights(blocks, bias.detach().float().numpy(), weight_scale)
        self.input_scale = 1 / weight_scale

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1 and self._kernel_size == 1:
            return self.forward(x.flatten(0, 1)[None])[0].unflatten(0, x.shape[:2])
        if len(x) > 1:
            return torch.cat([self.forward(sequence) for sequence in x.split(1)])
        _, frame_count, input_size = x.shape
        row_count = (frame_count - self._kernel_size) // self._stride + 1
        hop = self._stride * input_size // self._block_size
        output = np.empty((row_count + -row_count % TILE_ROWS, self._column_count), np.float32)
        blocks = x.contiguous().numpy().reshape(-1, self._block_size)
        inputs, scales = quantize_inputs(blocks, self.input_scale, TILE_ROWS * hop, self.input_gelu)
        multiply_matrices(inputs, scales, hop, *self.packed, output)
        return torch.from_numpy(output[None, :row_count, : self.output_size])


@njit(cache=True, nogil=True)
def multiply_matrices(
    inputs: NDArray[np.uint8],
    scales: Floats,
    hop: int,
    panels: NDArray[np.int8],
    initial_sums: NDArray[np.int16],
    weight_scales: Floats,
    out: Floats,
) -> None:
    """Write the product of `quantize_inputs` and `pack_weights` to `out`. See `multiply_tile`."""
    for first_row in range(0, len(out), _CACHED_ROW_COUNT):
        for index in range(len(panels)):
            panel, initial_sum, weight_scale = panels[index], initial_sums[index], weight_scales[index]
            for row in range(first_row, min(first_row + _CACHED_ROW_COUNT, len(out)), TILE_ROWS):
                tile = out[row:, index * TILE_COLUMNS :]
                offset = row * hop
                multiply_tile(inputs[offset:], scales[offset:], hop, panel, initial_sum, weight_scale, tile)  # type: ignore[call-arg]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def quantize_inputs(
    x: Floats, input_scale: Floats, padding_block_count: int, gelu: bool
) -> tuple[NDArray[np.uint8], Floats]:
    """Return the uint8 blocks and their scales. Padding blocks let the last tile read past the end."""
    if x.shape[1] == BLOCK_SIZE:  # a known size lets the compiler unroll the loops
        return _quantize_blocks(x, BLOCK_SIZE, input_scale, padding_block_count, gelu)
    return _quantize_blocks(x, x.shape[1], input_scale, padding_block_count, gelu)


@njit(inline="always", fastmath=True, error_model="numpy")
def _quantize_blocks(
    x: Floats, size: int, input_scale: Floats, padding_block_count: int, gelu: bool
) -> tuple[NDArray[np.uint8], Floats]:
    quantized = np.empty((len(x) + padding_block_count, size), np.uint8)
    scales = np.zeros(len(quantized), np.float32)
    values = np.empty(size, np.float32)
    for index in range(len(x)):
        part = index % len(input_scale)
        for i in range(size):
            values[i] = (_compute_gelu(x[index, i]) if gelu else x[index, i]) * input_scale[part, i]
        scales[index] = _compute_quantization_step(values, size, _MAX_INPUT)
        inverse = np.float32(1) / scales[index]
        for i in range(size):
            quantized[index, i] = np.int32(values[i] * inverse + np.float32(_ZERO_POINT + 0.5))
    return quantized, scales


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def pack_weights(
    weight: Floats, bias: Floats, channel_scale: Floats
) -> tuple[NDArray[np.int8], NDArray[np.int16], Floats]:
    """Quantize weights [outputs, blocks, size] into the panels, sums and scales of `multiply_tile`."""
    output_size, block_count, size = weight.shape
    panels = np.empty((output_size // TILE_COLUMNS, block_count, size // 4, TILE_COLUMNS), np.int32)
    initial_sums = np.empty((output_size // TILE_COLUMNS, block_count, TILE_COLUMNS, 2), np.int16)
    weight_scales = np.empty((output_size // TILE_COLUMNS, block_count + 1, TILE_COLUMNS), np.float32)
    values, rounded = np.empty(size, np.float32), np.empty(size, np.int8)
    quads = rounded.view(np.int32)
    for output in range(output_size):
        panel, column = divmod(output, TILE_COLUMNS)
        weight_scales[panel, 0, column] = bias[output]
        for block in range(block_count):
            part = block % len(channel_scale)
            for i in range(size):
                values[i] = weight[output, block, i] * channel_scale[part, i]
            weight_scale = weight_scales[panel, block + 1, column] = _compute_quantization_step(
                values, size, _MAX_WEIGHT
            )
            first_sum = total = np.float32(0)
            for i in range(size):
                value = np.rint(values[i] / weight_scale)
                rounded[i] = np.int32(value)
                total += value
                first_sum += value * _FIRST_SUM_MASK[i]
            for quad in range(size // 4):
                panels[panel, block, quad, column] = quads[quad]
            # These wrap around, as the partial sums do; only the final sums must fit.
            initial_sums[panel, block, column, 0] = -_ZERO_POINT * int(first_sum)
            initial_sums[panel, block, column, 1] = -_ZERO_POINT * int(total - first_sum)
    return panels.view(np.int8), initial_sums, weight_scales


@njit(inline="always", fastmath=True)
def _compute_quantization_step(values: Floats, size: int, max_value: np.float32) -> np.float32:
    """Return the smallest step that keeps both halves of a block, and each value, in range."""
    first_sum = total = np.float32(0)
    peak_bits = np.int32(0)  # magnitudes order as their bits do, and an integer maximum vectorises
    for i in range(size):
        square = values[i] * values[i]
        total += square
        first_sum += square * _FIRST_SUM_MASK[i]
        peak_bits = max(peak_bits, np.float32(square).view(np.int32))
    peak = np.sqrt(np.int32(peak_bits).view(np.float32))
    return max(np.sqrt(max(first_sum, total - first_sum)) / _MAX_NORM, peak / max_value, np.float32(1e-9))


@njit(inline="always", fastmath=True)
def _compute_gelu(x: np.float32) -> np.float32:
    """GELU from a polynomial for the normal distribution function, which vectorises where erf does not."""
    t = min(max(x, np.float32(-4)), np.float32(4))
    square, odd = t * t, np.float32(0)
    for coefficient in _NORMAL_POLYNOMIAL:
        odd = odd * square + np.float32(coefficient)
    return max(x, np.float32(-4)) * (np.float32(0.5) + t * odd)
