"""A float32 convolution for a CPU, by Winograd's F(4x4, 3x3).

It takes a quarter of the multiplications of a direct 3x3 convolution: each 6x6 patch is
transformed, multiplied with the transformed kernel point by point (a matrix product over the channels),
and transformed back into 4x4 outputs. The transforms are LLVM vector operations, since loops over as few as
16 channels do not vectorise.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor, nn

Floats = NDArray[np.float32]

LANE_COUNT = 8

_KERNEL_TRANSFORM = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]).double() / 24
)
_PATCH_BATCH_SIZE = 301  # few enough to stay in cache; odd, or all 36 points would compete for its lines
_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)


class WinogradConvolution(nn.Module):
    """Convolution, bias and ReLU on [height, width, channels]. Channel counts are multiples of LANE_COUNT."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        kernel = torch.einsum("ay,oiyx,bx->abio", _KERNEL_TRANSFORM, weight.double(), _KERNEL_TRANSFORM)
        self._kernel = nn.Buffer(kernel.flatten(0, 1).float().contiguous())
        self._bias = nn.Buffer(bias.detach())

    def forward(self, x: Tensor) -> Tensor:
        height, width, _ = x.shape
        output = torch.empty(height + -height % 4, width + -width % 4, len(self._bias))
        image, patch_count = x.contiguous().numpy(), output.shape[0] * output.shape[1] // 16
        batch_size = min(patch_count, _PATCH_BATCH_SIZE)
        points, products = (torch.empty(36, batch_size, size) for size in self._kernel.shape[1:])
        for first_index in range(0, patch_count, batch_size):
            first_index = min(first_index, patch_count - batch_size)
            _transform_inputs(image, first_index, points.numpy())
            torch.bmm(points, self._kernel, out=products)
            products[7] += self._bias  # the one point that reaches every output with weight 1
            _transform_outputs(products.numpy(), first_index, output.numpy())
        return output[:height, :width]


def _transform_input_line(
    add: Callable[..., Any], a: Any, b: Any, c: Any, d: Any, e: Any, f: Any
) -> list[Any]:
    """`add(x, k, y)` is x + k * y."""
    inner_even, inner_odd, outer_even, outer_odd = add(e, -4, c), add(d, -4, b), add(e, -1, c), add(d, -1, b)
    inner = [add(inner_even, sign, inner_odd) for sign in (1, -1)]
    outer = [add(outer_even, sign, outer_odd) for sign in (2, -2)]
    return [add(add(e, -5, c), 4, a), *inner, *outer, add(add(f, -5, d), 4, b)]


def _transform_output_line(
    add: Callable[..., Any], a: Any, b: Any, c: Any, d: Any, e: Any, f: Any
) -> list[Any]:
    inner_sum, inner, outer_sum, outer = add(b, 1, c), add(b, -1, c), add(d, 1, e), add(d, -1, e)
    return [
        add(add(a, 1, inner_sum), 1, outer_sum),
        add(inner, 2, outer),
        add(inner_sum, 4, outer_sum),
        add(add(inner, 8, outer), 1, f),
    ]


def _create_patch_transform(transform_line: Callable[..., list[Any]], relu: bool) -> Any:
    """Return an intrinsic that transforms the columns and rows of LANE_COUNT channels of a 6x6 patch.

    The source and the target are each an array and a layout: (offset, row stride, column stride).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def get_pointer(array_index: int, y: int, x: int) -> Any:
            array, layout = arguments[array_index : array_index + 2]
            offset, y_stride, x_stride = (builder.extract_value(layout, index) for index in range(3))
            data = context.make_array(signature.args[array_index])(context, builder, array).data
            for stride, index in ((y_stride, y), (x_stride, x)):
                offset = builder.add(offset, builder.mul(stride, stride.type(index)))
            return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())

        def add(x: Any, factor: float, y: Any) -> Any:
            return builder.fadd(
                x, builder.fmul(_VECTOR([float(factor)] * LANE_COUNT), y, flags=["fast"]), flags=["contract"]
            )

        columns = [
            transform_line(add, *(builder.load(get_pointer(0, y, x), align=4, typ=_VECTOR) for y in range(6)))
            for x in range(6)
        ]
        rows, zero = [transform_line(add, *row) for row in zip(*columns, strict=True)], _VECTOR(None)
        for y, x in product(range(len(rows)), repeat=2):
            value = (
                builder.select(builder.fcmp_ordered(">", rows[y][x], zero), rows[y][x], zero)
                if relu
                else rows[y][x]
            )
            builder.store(value, get_pointer(2, y, x), align=4)

    return intrinsic(
        lambda _, source, source_layout, target, target_layout: (
            types.void(source, source_layout, target, target_layout),
            generate,
        )
    )


_to_points, _to_pixels = (
    _create_patch_transform(_transform_input_line, relu=False),
    _create_patch_transform(_transform_output_line, relu=True),
)


@njit(cache=True, nogil=True)
def _transform_inputs(image: Floats, first_index: int, points: Floats) -> None:
    height, width, channel_count = image.shape
    plane_size = points.shape[1] * channel_count
    for index in range(points.shape[1]):
        row, column = divmod(first_index + index, (width + 3) // 4)
        top, left = 4 * row - 1, 4 * column - 1
        source, start = image, (top * width + left) * channel_count
        if min(top, left) < 0 or top + 6 > height or left + 6 > width:
            source, start = np.zeros((6, 6, channel_count), np.float32), 0
            for y in range(max(0, -top), min(6, height - top)):
                for x in range(max(0, -left), min(6, width - left)):
                    for channel in range(channel_count):
                        source[y, x, channel] = image[np.uintp(top + y), np.uintp(left + x), channel]
        row_stride = source.shape[1] * channel_count
        for lane in range(0, channel_count, LANE_COUNT):
            _to_points(
                source,
                (start + lane, row_stride, channel_count),
                points,
                (index * channel_count + lane, 6 * plane_size, plane_size),
            )


@njit(cache=True, nogil=True)
def _transform_outputs(products: Floats, first_index: int, output: Floats) -> None:
    _, width, channel_count = output.shape
    plane_size, row_stride = products.shape[1] * channel_count, width * channel_count
    for index in range(products.shape[1]):
        row, column = divmod(first_index + index, width // 4)
        start = 4 * (row * row_stride + column * channel_count)
        for lane in range(0, channel_count, LANE_COUNT):
            _to_pixels(
                products,
                (index * channel_count + lane, 6 * plane_size, plane_size),
                output,
                (start + lane, row_stride, channel_count),
            )
