"""Integer attention for x86 processors with AVX2: scores in 8 bits, and the weighted sum of values in 16.

A tile of queries goes through scores, softmax and values while its rows are in the L1 cache.
The weighted sum needs 16 bits, since the many small weights of a row add up.
"""

from itertools import product
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from lemas_tools.kernels.int8 import Floats, multiply_matrices, pack_weights, quantize_inputs
from lemas_tools.kernels.int8_tile import BLOCK_SIZE, TILE_COLUMNS, TILE_ROWS, VectorBuilder

Shorts = NDArray[np.int16]

_MIN_FRAME_COUNT = 128  # below this, packing costs more than it saves
_MAX_VALUE = np.float32(32_000)
_MAX_WEIGHT = np.float32(8191)
_MAX_SUM = np.float32(2**30)  # half of the int32 range, as a margin for rounding
_MAX_EXPONENT = np.float32(127 + np.log2(_MAX_WEIGHT))  # 127 is the bias of a float's exponent
_LN_2 = np.log(2)
_MIN_STEP = np.float32(1e-20)
# A minimax fit to 2^x on [0, 1], within 0.2 %.
_POWER_POLYNOMIAL = (0.3371894, 0.6576363, 1.0017248)


def is_int8_faster(frame_count: int, head_size: int) -> bool:
    return frame_count >= _MIN_FRAME_COUNT and head_size % TILE_COLUMNS == 0 and head_size <= BLOCK_SIZE


def compute_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, head_count: int
) -> torch.Tensor:
    """The unmasked case of `networks.attention.compute_attention`."""
    out = torch.empty(query.shape)
    for index in range(len(out)):
        _attend_sequence(
            query[index].numpy(), key[index].numpy(), value[index].numpy(), out[index].numpy(), head_count
        )
    return out


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _attend_sequence(query: Floats, key: Floats, value: Floats, out: Floats, head_count: int) -> None:
    frame_count, head_size = len(key), key.shape[1] // head_count
    padded_count = frame_count + -frame_count % TILE_COLUMNS
    head_queries, buffer = (
        np.empty((len(query), head_size), np.float32),
        np.zeros((padded_count, head_size), np.float32),
    )
    log2_scale, ones = (
        np.full((1, head_size), 1 / (_LN_2 * np.sqrt(head_size)), np.float32),
        np.ones((1, head_size), np.float32),
    )
    padding_bias = np.where(np.arange(padded_count) < frame_count, 0, -1e4).astype(np.float32)
    values, value_steps = (
        np.zeros((head_size // TILE_COLUMNS, padded_count // 2, TILE_COLUMNS, 2), np.int16),
        np.empty(head_size, np.float32),
    )
    scores, weights = (
        np.empty((TILE_ROWS, padded_count), np.float32),
        np.zeros((TILE_ROWS, padded_count), np.int16),
    )
    weighted_sums, normalizers = np.empty((TILE_ROWS, head_size), np.int32), np.empty(TILE_ROWS, np.float32)
    for first_channel in range(0, head_count * head_size, head_size):
        queries, scales = quantize_inputs(
            _copy_head(query, first_channel, head_queries), log2_scale, TILE_ROWS, False
        )
        _remove_mean(_copy_head(key, first_channel, buffer[:frame_count]))
        keys, initial_sums, steps = pack_weights(
            buffer.reshape(padded_count, 1, head_size), padding_bias, ones
        )
        _pack_values(_copy_head(value, first_channel, buffer[:frame_count]), values, value_steps)
        for first_row in range(0, len(head_queries), TILE_ROWS):
            multiply_matrices(queries[first_row:], scales[first_row:], 1, keys, initial_sums, steps, scores)
            for row in range(TILE_ROWS):
                normalizers[row] = np.float32(1) / _compute_softmax(scores[row], weights[row])
            _multiply_values(weights, values, weighted_sums)  # type: ignore[call-arg]
            for row in range(min(TILE_ROWS, len(head_queries) - first_row)):
                result = out[first_row + row, first_channel:]
                for i in range(head_size):
                    result[i] = np.float32(weighted_sums[row, i]) * value_steps[i] * normalizers[row]


@njit(inline="always")
def _copy_head(x: Floats, first_channel: int, output: Floats) -> Floats:
    for frame in range(len(x)):
        channels = x[frame, first_channel:]
        for i in range(output.shape[1]):
            output[frame, i] = channels[i]
    return output


@njit(inline="always")
def _remove_mean(keys: Floats) -> None:
    """The keys' mean changes no attention weight, but would cost them precision."""
    mean = np.zeros(keys.shape[1], np.float32)
    for frame in range(len(keys)):
        for i in range(len(mean)):
            mean[i] += keys[frame, i]
    mean /= np.float32(len(keys))
    for frame in range(len(keys)):
        for i in range(len(mean)):
            keys[frame, i] -= mean[i]


@njit(inline="always")
def _pack_values(value: Floats, panels: Shorts, steps: Floats) -> None:
    """Each channel is scaled so that its sum fits even if every frame has the maximum weight."""
    frame_count, head_size = value.shape
    sums, squares = np.zeros(head_size, np.float32), np.zeros(head_size, np.float32)
    for frame in range(frame_count):
        for i in range(head_size):
            sums[i] += abs(value[frame, i])
            squares[i] += value[frame, i] * value[frame, i]
    for i in range(head_size):
        steps[i] = max(sums[i] * _MAX_WEIGHT / _MAX_SUM, np.sqrt(squares[i]) / _MAX_VALUE, _MIN_STEP)
    inverse, rounded = np.float32(1) / steps, np.empty(head_size, np.int16)
    for frame in range(frame_count):
        for i in range(head_size):
            rounded[i] = np.int32(np.rint(value[frame, i] * inverse[i]))
        for panel in range(len(panels)):
            for column in range(TILE_COLUMNS):
                panels[panel, frame >> 1, column, frame & 1] = rounded[panel * TILE_COLUMNS + column]


@njit(inline="always")
def _compute_softmax(scores: Floats, weights: Shorts) -> np.float32:
    """Fill `weights`, unnormalized, from base-2 `scores`, and return their sum."""
    max_score_bits = np.int32(
        0
    )  # keys are centred, so the best score is not negative, and orders as its bits do
    for frame in range(len(scores)):
        max_score_bits = max(max_score_bits, np.float32(scores[frame]).view(np.int32))
    offset, total = _MAX_EXPONENT - np.int32(max_score_bits).view(np.float32), np.int32(0)
    for frame in range(len(scores)):
        exponent = max(scores[frame] + offset, np.float32(1))
        integer_part = np.int32(exponent)
        fraction, power = exponent - np.float32(integer_part), np.float32(0)
        for coefficient in _POWER_POLYNOMIAL:
            power = power * fraction + np.float32(coefficient)
        weight = np.int32(power * np.int32(integer_part << 23).view(np.float32) + np.float32(0.5))
        weights[frame] = weight
        total = np.int32(total + weight)
    return np.float32(max(total, np.int32(1)))


@intrinsic
def _multiply_values(_: Any, rows: Any, panels: Any, out: Any) -> Any:
    """int16 `rows` [TILE_ROWS, depth] times `panels` [count, depth / 2, TILE_COLUMNS, 2] into int32 `out`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, panels, out = (
            context.make_array(array_type)(context, builder, value)
            for array_type, value in zip(signature.args, arguments, strict=True)
        )
        v, cells = VectorBuilder(builder), list(product(range(TILE_ROWS), range(2)))
        ints, shorts = ir.VectorType(ir.IntType(32), 8), ir.VectorType(ir.IntType(16), 16)
        panel_count, pair_count = (builder.extract_value(panels.shape, axis) for axis in (0, 1))
        sums = {cell: cgutils.alloca_once(builder, ints) for cell in cells}
        with cgutils.for_range(builder, panel_count) as panel:
            for cell in cells:
                builder.store(ints(None), sums[cell])
            first = builder.mul(panel.index, pair_count)
            with cgutils.for_range(builder, pair_count) as pair:
                offset = ((first, 2 * TILE_COLUMNS), (pair.index, 2 * TILE_COLUMNS))
                halves = [v.load(panels, shorts, *offset, (half, TILE_COLUMNS)) for half in range(2)]
                for row, half in cells:
                    weight_pair = v.repeat(v.load(rows, ints.element, (pair_count, 2 * row), (pair.index, 2)))
                    products = v.call(
                        "llvm.x86.avx2.pmadd.wd", ints, builder.bitcast(weight_pair, shorts), halves[half]
                    )
                    builder.store(builder.add(builder.load(sums[row, half]), products), sums[row, half])
            for row, half in cells:
                pointer = v.get_pointer(
                    out, ints, (panel_count, row * TILE_COLUMNS), (panel.index, TILE_COLUMNS), (half, 8)
                )
                builder.store(builder.load(sums[row, half]), pointer, align=1)

    return types.void(rows, panels, out), generate
