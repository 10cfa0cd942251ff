"""The two memory-bound kernels of int8 decoding, parallel over the cores.

A step reads every weight and the whole cache once, so memory bandwidth determines its time. Each row is
computed separately and in a fixed order, so its result is bit-identical in any batch.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numba
import numpy as np
import torch
from numba import njit, prange
from numpy.typing import NDArray
from torch import Tensor

from lemas_tools.kernels.hardware import set_thread_count
from lemas_tools.kernels.int8 import Floats, Int8Linear, multiply_matrices, quantize_inputs
from lemas_tools.kernels.int8_row import multiply_row
from lemas_tools.kernels.int8_tile import TILE_COLUMNS, TILE_ROWS

Bfloat16Bits = NDArray[np.uint16]
"""The bits of bfloat16 values."""

_PANELS_PER_TASK = 8
_MAX_UNTILED_ROWS = 2  # beyond that, a whole tile is faster although part of it is padding
_KERNEL_LOCK = Lock()  # without OpenMP, Numba's thread pool aborts when two threads enter it

# Starting that pool resets the thread count of OpenMP, which torch shares.
_thread_count = torch.get_num_threads()
numba.get_num_threads()
set_thread_count(_thread_count)


def _run_parallel_kernel(kernel: Callable[..., Floats], *arguments: Any) -> Tensor:
    thread_count = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    with _KERNEL_LOCK:
        numba.set_num_threads(thread_count)
        return torch.from_numpy(kernel(*arguments))


class ParallelInt8Linear(torch.nn.Module):
    """An `Int8Linear` of kernel size 1, of whose weights each core reads a part."""

    def __init__(self, layer: Int8Linear) -> None:
        super().__init__()
        self._arguments = (layer.input_gelu, layer.output_size, layer.input_scale, *layer.packed)

    def forward(self, x: Tensor) -> Tensor:
        return _run_parallel_kernel(_compute_linear, x.contiguous().numpy(), *self._arguments)


def attend_cached(projected: Tensor, keys: Tensor, values: Tensor, positions: Tensor) -> Tensor:
    """Store each row's key and value at its position, and attend up to there.

    `projected` is [rows, 1, 3, heads, head_size], and the cache is bfloat16
    [rows, heads, capacity, head_size].
    """
    cache = (x.view(torch.uint16).numpy() for x in (keys, values))
    return _run_parallel_kernel(_attend_rows, projected.numpy(), *cache, positions.numpy())


@njit(cache=True, nogil=True, parallel=True)
def _compute_linear(
    x: Floats,
    gelu: bool,
    output_size: int,
    input_scale: Floats,
    panels: NDArray[np.int8],
    initial_sums: NDArray[np.int16],
    weight_scales: Floats,
) -> Floats:
    batch_size, frame_count, _ = x.shape
    row_count, hop = batch_size * frame_count, len(input_scale)
    inputs, scales = quantize_inputs(x.reshape(row_count * hop, -1), input_scale, TILE_ROWS * hop, gelu)
    out = np.empty((row_count + -row_count % TILE_ROWS, len(panels) * TILE_COLUMNS), np.float32)
    for task_index in prange(-(-len(panels) // _PANELS_PER_TASK)):
        first_panel = np.int64(task_index) * _PANELS_PER_TASK
        part, columns = (
            slice(first_panel, first_panel + _PANELS_PER_TASK),
            out[:, first_panel * TILE_COLUMNS :],
        )
        if row_count > _MAX_UNTILED_ROWS:
            multiply_matrices(
                inputs, scales, hop, panels[part], initial_sums[part], weight_scales[part], columns
            )
        else:
            _multiply_rows(
                inputs,
                scales,
                hop,
                panels[part],
                initial_sums[part],
                weight_scales[part],
                columns[:row_count],
            )
    return out[:row_count].reshape(batch_size, frame_count, -1)[:, :, :output_size]


@njit(cache=True, nogil=True)
def _multiply_rows(
    inputs: NDArray[np.uint8],
    scales: Floats,
    hop: int,
    panels: NDArray[np.int8],
    initial_sums: NDArray[np.int16],
    weight_scales: Floats,
    out: Floats,
) -> None:
    for index in range(len(panels)):
        panel, initial_sum, weight_scale = panels[index], initial_sums[index], weight_scales[index]
        for row in range(len(out)):
            offset, cells = row * hop, out[row, index * TILE_COLUMNS :]
            multiply_row(inputs[offset:], scales[offset:], panel, initial_sum, weight_scale, cells)  # type: ignore[call-arg]


@njit(cache=True, nogil=True, parallel=True)
def _attend_rows(
    projected: Floats, keys: Bfloat16Bits, values: Bfloat16Bits, positions: NDArray[np.int64]
) -> Floats:
    row_count, _, _, head_count, head_size = projected.shape
    out = np.empty((row_count, head_count, head_size), np.float32)
    for head in prange(head_count):
        for row in range(row_count):
            position = positions[row]
            _store_bfloat16(projected[row, 0, 1, head], keys[row, head, position])
            _store_bfloat16(projected[row, 0, 2, head], values[row, head, position])
            _attend_head(
                projected[row, 0, 0, head], keys[row, head], values[row, head], position + 1, out[row, head]
            )
    return out.reshape(row_count, 1, -1)


@njit(cache=True, nogil=True)
def _store_bfloat16(vector: Floats, slot: Bfloat16Bits) -> None:
    for i in range(len(vector)):
        slot[i] = (np.float32(vector[i]).view(np.uint32) + 0x8000) >> 16


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _attend_head(query: Floats, keys: Bfloat16Bits, values: Bfloat16Bits, length: int, out: Floats) -> None:
    scores = np.empty(length, np.float32)
    for position in range(length):
        score = np.float32(0)
        for i in range(len(query)):
            score += query[i] * _to_float32(keys[position, i])
        scores[position] = score
    weights = np.exp((scores - scores.max()) / np.float32(np.sqrt(len(query))))
    out[:] = 0
    for position in range(length):
        weight = weights[position]
        for i in range(len(query)):
            out[i] += weight * _to_float32(values[position, i])
    out /= weights.sum()


@njit(inline="always")
def _to_float32(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << np.uint32(16)).view(np.float32)
