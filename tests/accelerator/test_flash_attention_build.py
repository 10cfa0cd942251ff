"""The Triton kernel compiles for real GPUs, which needs no GPU."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402

from lemas_tools.kernels import flash_attention  # noqa: E402

MIN_SHARED_MEMORY_BYTES = 99 << 10  # of compute capabilities 8.6, 8.9 and 12.0


def compile_kernel(capability, query_count, head_size, is_causal):
    """Return the PTX and the bytes of shared memory."""
    kernel, options = (
        flash_attention._attend_block,
        flash_attention.choose_launch_options(query_count, head_size),
    )
    constants = {name: options.pop(name) for name in ("query_block", "key_block")}
    constants |= {"head_count": 16, "head_size": head_size, "is_causal": is_causal}
    constants |= {"bounds": None} if is_causal else {}
    signature = dict.fromkeys(kernel.arg_names, "i32") | dict.fromkeys(kernel.arg_names[:4], "*bf16")
    signature |= {"bounds": "*i32", "scale": "fp32"} | dict.fromkeys(constants, "constexpr")
    # A launch finds the pointers and strides aligned, and only then are the loads pipelined.
    aligned_indices = [*range(4), *range(5, 13)]
    attributes = {(index,): [["tt.divisibility", 16]] for index in aligned_indices}
    source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
    return compiled.asm["ptx"], compiled.metadata.shared


@pytest.fixture(scope="module")
def process():
    """Triton's interpreter, which other tests use, patches the language for the rest of a process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize(
    ("capability", "query_count", "head_size", "is_causal"),
    [
        (86, 1, 64, False),
        (86, 1000, 128, False),
        (90, 1, 64, False),
        (90, 300, 64, True),
        (90, 1000, 64, False),
    ],
)
def test_the_kernel_compiles_and_fits_shared_memory(process, capability, query_count, head_size, is_causal):
    ptx, shared_bytes = process.submit(compile_kernel, capability, query_count, head_size, is_causal).result()
    assert "cp.async" in ptx
    assert shared_bytes <= MIN_SHARED_MEMORY_BYTES
