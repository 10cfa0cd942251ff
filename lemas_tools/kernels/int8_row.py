"""One row of `int8_tile.multiply_tile`, bit-identical, for memory-bound decoding."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lemas_tools.kernels.int8_tile import (
    BYTES,
    FLOAT,
    FLOATS,
    INT32,
    INTS,
    SHORTS,
    TILE_COLUMNS,
    VECTOR_COUNT,
    VectorBuilder,
)


@intrinsic
def multiply_row(
    _: Any, inputs: Any, scales: Any, panel: Any, initial_sums: Any, weight_scales: Any, out: Any
) -> Any:
    """Fill the first TILE_COLUMNS of `out`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        inputs, scales, panel, initial_sums, weight_scales, out = (
            context.make_array(argument_type)(context, builder, value)
            if isinstance(argument_type, types.Array)
            else value
            for argument_type, value in zip(signature.args, arguments, strict=True)
        )
        v, halves = VectorBuilder(builder), range(VECTOR_COUNT)
        quad_count = builder.extract_value(panel.shape, 1)
        totals = [
            cgutils.alloca_once_value(builder, v.load(weight_scales, FLOATS, (half, 8))) for half in halves
        ]
        sums = [cgutils.alloca_once(builder, SHORTS) for _ in halves]

        with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as blocks:
            block = blocks.index
            for half in halves:
                builder.store(v.load(initial_sums, SHORTS, (block, 2 * TILE_COLUMNS), (half, 16)), sums[half])

            with cgutils.for_range(builder, quad_count) as quads:
                quad_index = builder.add(builder.mul(block, quad_count), quads.index)
                quad = builder.bitcast(v.repeat(v.load(inputs, INT32, (quad_index, 4))), BYTES)
                for half in halves:
                    weights = v.load(panel, BYTES, (quad_index, 4 * TILE_COLUMNS), (half, 32))
                    pairs = v.call("llvm.x86.avx2.pmadd.ub.sw", SHORTS, quad, weights)
                    builder.store(builder.add(builder.load(sums[half]), pairs), sums[half])

            for half in halves:
                wide = v.call("llvm.x86.avx2.pmadd.wd", INTS, builder.load(sums[half]), SHORTS([1] * 16))
                weight_scale = v.load(
                    weight_scales, FLOATS, (1, TILE_COLUMNS), (block, TILE_COLUMNS), (half, 8)
                )
                scale = builder.fmul(v.repeat(v.load(scales, FLOAT, (block, 1))), weight_scale)
                total = v.multiply_add(builder.sitofp(wide, FLOATS), scale, builder.load(totals[half]))
                builder.store(total, totals[half])

        for half in halves:
            builder.store(builder.load(totals[half]), v.get_pointer(out, FLOATS, (half, 8)), align=1)

    return types.void(inputs, scales, panel, initial_sums, weight_scales, out), generate
