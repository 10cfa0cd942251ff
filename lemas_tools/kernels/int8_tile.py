"""The innermost loop of the int8 matrix product, as LLVM vector operations for Numba.

Libraries widen every byte product to 32 bits before adding it, which on AVX2 takes a second
multiplication. Here sums stay in 16 bits for a whole block; `int8.py` scales its inputs so that they fit.
"""

from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK_SIZE = 256
"""The maximum number of inputs that share a scale. Each output accumulates them in two 16-bit sums."""

TILE_ROWS = 6
TILE_COLUMNS = 16

_VECTOR_COLUMNS = 8
VECTOR_COUNT = TILE_COLUMNS // _VECTOR_COLUMNS
_CELLS = list(product(range(TILE_ROWS), range(VECTOR_COUNT)))

INT32, _INT64, FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()
BYTES = ir.VectorType(ir.IntType(8), 32)
SHORTS = ir.VectorType(ir.IntType(16), 16)
INTS = ir.VectorType(INT32, _VECTOR_COLUMNS)
FLOATS = ir.VectorType(FLOAT, _VECTOR_COLUMNS)


class VectorBuilder:
    """Emits the LLVM vector operations that the kernels need."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def get_pointer(self, array: Any, value_type: Any, *offset_terms: tuple[Any, ...]) -> Any:
        """Return a `value_type` pointer into a Numba array, at an element offset of summed products."""
        address = array.data
        for term in offset_terms:
            factors = [_INT64(factor) if isinstance(factor, int) else factor for factor in term]
            address = self._builder.gep(address, [reduce(self._builder.mul, factors)])
        return self._builder.bitcast(address, value_type.as_pointer())

    def load(self, array: Any, value_type: Any, *offset_terms: tuple[Any, ...]) -> Any:
        return self._builder.load(self.get_pointer(array, value_type, *offset_terms), align=1, typ=value_type)

    def repeat(self, value: Any) -> Any:
        vector = ir.VectorType(value.type, _VECTOR_COLUMNS)(None)
        return self._builder.shuffle_vector(
            self._builder.insert_element(vector, value, INT32(0)), vector, INTS(None)
        )

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self._builder.call(
            cgutils.get_or_insert_function(self._builder.module, signature, name), arguments
        )

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.call("llvm.fmuladd.v8f32", FLOATS, a, b, c)


@intrinsic
def multiply_tile(
    _: Any, inputs: Any, scales: Any, hop: Any, panel: Any, initial_sums: Any, weight_scales: Any, out: Any
) -> Any:
    """Fill the top left TILE_ROWS x TILE_COLUMNS of `out`.

    Args:
        inputs: uint8 [blocks, size], with `scales` [blocks]. Rows start `hop` blocks apart.
        panel: int8 [blocks in a row, size / 4, TILE_COLUMNS, 4].
        initial_sums: int16 [blocks in a row, TILE_COLUMNS, 2], which cancel the inputs' zero point.
        weight_scales: float32 [blocks in a row + 1, TILE_COLUMNS]: the bias, then the scales.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        inputs, scales, hop, panel, initial_sums, weight_scales, out = (
            context.make_array(value_type)(context, builder, value)
            if isinstance(value_type, types.Array)
            else value
            for value_type, value in zip(signature.args, arguments, strict=True)
        )
        v = VectorBuilder(builder)
        block_size = builder.extract_value(inputs.shape, 1)
        bias = [v.load(weight_scales, FLOATS, (half, 8)) for half in range(VECTOR_COUNT)]
        totals = {(row, half): cgutils.alloca_once_value(builder, bias[half]) for row, half in _CELLS}
        sums = {cell: cgutils.alloca_once(builder, SHORTS) for cell in _CELLS}

        with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as blocks:
            block = blocks.index
            for row, half in _CELLS:
                builder.store(
                    v.load(initial_sums, SHORTS, (block, 2 * TILE_COLUMNS), (half, 16)), sums[row, half]
                )

            with cgutils.for_range(builder, builder.extract_value(panel.shape, 1)) as quads:
                offset = ((block, block_size, TILE_COLUMNS), (quads.index, 4 * TILE_COLUMNS))
                weights = [v.load(panel, BYTES, *offset, (half, 32)) for half in range(VECTOR_COUNT)]
                for row, half in _CELLS:
                    quad = v.load(
                        inputs, INT32, (hop, row, block_size), (block, block_size), (quads.index, 4)
                    )
                    quad = builder.bitcast(v.repeat(quad), BYTES)
                    pairs = v.call("llvm.x86.avx2.pmadd.ub.sw", SHORTS, quad, weights[half])
                    builder.store(builder.add(builder.load(sums[row, half]), pairs), sums[row, half])

            for row, half in _CELLS:
                wide = v.call("llvm.x86.avx2.pmadd.wd", INTS, builder.load(sums[row, half]), SHORTS([1] * 16))
                scale = v.repeat(v.load(scales, FLOAT, (hop, row), (block, 1)))
                weight_scale = v.load(
                    weight_scales, FLOATS, (1, TILE_COLUMNS), (block, TILE_COLUMNS), (half, 8)
                )
                scale = builder.fmul(scale, weight_scale)
                total = v.multiply_add(builder.sitofp(wide, FLOATS), scale, builder.load(totals[row, half]))
                builder.store(total, totals[row, half])

        row_stride = builder.sdiv(builder.extract_value(out.strides, 0), _INT64(4))
        for row, half in _CELLS:
            builder.store(
                builder.load(totals[row, half]),
                v.get_pointer(out, FLOATS, (row_stride, row), (half, 8)),
                align=1,
            )

    return types.void(inputs, scales, hop, panel, initial_sums, weight_scales, out), generate
