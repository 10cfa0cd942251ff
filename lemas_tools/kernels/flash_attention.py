"""Flash attention in Triton, over a range of keys in each row.

The range is read from device memory, so a padded batch or a static cache needs no mask, padded keys cost
nothing, and one CUDA graph serves every length. torch's flash and cuDNN kernels offer none of that together.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

_MIN_DOT_ROWS = 16


def compute_flash_attention(
    query: Tensor, key: Tensor, value: Tensor, head_count: int, bounds: Tensor | None, is_causal: bool = False
) -> Tensor:
    """Attend over [batch, frames, hidden_size], whose channels are contiguous.

    Args:
        bounds: int32 [batch, 2], the first visible key and the one after the last; never an empty range.
        is_causal: Whether each query also sees no later key.
    """
    if torch.compiler.is_compiling():
        return torch.ops.lemas.flash_attention(query, key, value, head_count, bounds, is_causal)
    return _launch_kernel(query, key, value, head_count, bounds, is_causal)


def _launch_kernel(
    query: Tensor, key: Tensor, value: Tensor, head_count: int, bounds: Tensor | None, is_causal: bool
) -> Tensor:
    batch_size, query_count, hidden_size = query.shape
    head_size, output = hidden_size // head_count, query.new_empty(query.shape)
    options = choose_launch_options(query_count, head_size)
    strides = [stride for tensor in (query, key, value, output) for stride in tensor.stride()[:2]]
    program_count = batch_size * head_count * triton.cdiv(query_count, options["query_block"])
    with torch.cuda.device_of(query):
        _attend_block[(program_count,)](
            *(query, key, value, output, bounds, *strides, query_count, key.shape[1]),
            scale=math.log2(math.e) / math.sqrt(head_size),
            head_count=head_count,
            head_size=head_size,
            is_causal=is_causal,
            **options,
        )
    return output


def choose_launch_options(query_count: int, head_size: int) -> dict[str, int]:
    """Return block sizes and compiler options, within the shared memory of every supported GPU."""
    if query_count <= _MIN_DOT_ROWS:
        query_block, key_block = _MIN_DOT_ROWS, 8192 // max(64, head_size)
    else:
        query_block, key_block = 64 if query_count <= 512 else 128, 64
    return {
        "query_block": query_block,
        "key_block": key_block,
        "num_warps": max(4, query_block // 16),
        "num_stages": 3 if head_size <= 64 else 2,
        "enable_fp_fusion": True,
    }


# An opaque operator, so that Inductor neither specializes on the block sizes nor copies the inputs.
_LIBRARY = torch.library.Library("lemas", "FRAGMENT")
_LIBRARY.define(
    "flash_attention(Tensor query, Tensor key, Tensor value, int head_count, Tensor? bounds, bool is_causal)"
    " -> Tensor",
    tags=[torch.Tag.needs_exact_strides],
)
_LIBRARY.impl("flash_attention", _launch_kernel, "CompositeExplicitAutograd")
_LIBRARY.impl("flash_attention", lambda query, *_: query.new_empty(query.shape), "Meta")


@triton.jit(do_not_specialize=["query_count", "key_count"])
def _attend_block(  # type: ignore[no-untyped-def]
    query,
    key,
    value,
    output,
    bounds,
    query_batch_stride,
    query_stride,
    key_batch_stride,
    key_stride,
    value_batch_stride,
    value_stride,
    output_batch_stride,
    output_stride,
    query_count,
    key_count,
    scale,
    head_count: tl.constexpr,
    head_size: tl.constexpr,
    query_block: tl.constexpr,
    key_block: tl.constexpr,
    is_causal: tl.constexpr,
):
    block_count = tl.cdiv(query_count, query_block)
    first_query = tl.program_id(0) % block_count * query_block
    head = tl.program_id(0) // block_count % head_count
    row = (tl.program_id(0) // block_count // head_count).to(tl.int64)
    start, stop = 0, key_count
    if bounds is not None:
        start, stop = tl.load(bounds + 2 * row), tl.load(bounds + 2 * row + 1)
    if is_causal:
        stop = tl.minimum(stop, first_query + query_block)

    channels = head * head_size + tl.arange(0, head_size)[None, :]
    query_indices, key_offsets = first_query + tl.arange(0, query_block)[:, None], tl.arange(0, key_block)
    is_query = query_indices < query_count
    queries = tl.load(
        query + row * query_batch_stride + query_indices * query_stride + channels, is_query, 0.0
    )
    key += row * key_batch_stride
    value += row * value_batch_stride
    maximum = tl.full([query_block], -1e30, tl.float32)
    total = tl.zeros([query_block], tl.float32)
    weighted_sum = tl.zeros([query_block, head_size], tl.float32)

    # Whole blocks of keys need no mask, so they get a loop of their own.
    unmasked_stop = start if is_causal else stop - (stop - start) % key_block
    for is_masked in tl.static_range(2):
        for first_key in range(
            unmasked_stop if is_masked else start, stop if is_masked else unmasked_stop, key_block
        ):
            key_indices = first_key + key_offsets
            key_pointers = key + key_indices[:, None] * key_stride + channels
            value_pointers = value + key_indices[:, None] * value_stride + channels
            if is_masked:
                is_key = key_indices < stop
                scores = tl.dot(queries, tl.trans(tl.load(key_pointers, is_key[:, None], 0.0)))
                scores = tl.where(is_key[None, :], scores, -float("inf"))
                if is_causal:
                    scores = tl.where(key_indices[None, :] <= query_indices, scores, -float("inf"))
                values = tl.load(value_pointers, is_key[:, None], 0.0)
            else:
                scores = tl.dot(queries, tl.trans(tl.load(key_pointers)))
                values = tl.load(value_pointers)
            new_maximum = tl.maximum(maximum, tl.max(scores, 1) * scale)
            weights = tl.math.exp2(scores * scale - new_maximum[:, None])
            decay = tl.math.exp2(maximum - new_maximum)
            total = total * decay + tl.sum(weights, 1)
            weighted_sum = tl.dot(weights.to(values.dtype), values, weighted_sum * decay[:, None])
            maximum = new_maximum

    result = (weighted_sum / total[:, None]).to(queries.dtype)
    tl.store(output + row * output_batch_stride + query_indices * output_stride + channels, result, is_query)
