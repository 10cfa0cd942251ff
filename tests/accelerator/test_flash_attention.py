"""The Triton kernel against torch's attention: on a GPU, or else in Triton's interpreter."""

import importlib.util

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.networks.attention import KeyRange, compute_attention

triton = pytest.importorskip("triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HEAD_COUNT = 2


@pytest.fixture(scope="module")
def attend():
    from lemas_tools.kernels import flash_attention

    with pytest.MonkeyPatch.context() as patch:
        if DEVICE == "cpu":
            interpreter = importlib.import_module("triton.runtime.interpreter")
            patch.setattr(
                flash_attention,
                "_attend_block",
                interpreter.InterpretedFunction(flash_attention._attend_block.fn),
            )
            for name in ("max", "sum", "cdiv", "zeros"):  # library functions, which were defined as compiled
                patch.setattr(
                    triton.language, name, interpreter.InterpretedFunction(getattr(triton.language, name).fn)
                )
        yield flash_attention.compute_flash_attention


def create_inputs(frame_count, head_size):
    """Return query, key and value as views of one tensor, like a fused projection."""
    generator = torch.Generator().manual_seed(frame_count)
    return (
        torch.randn(2, frame_count, 3 * HEAD_COUNT * head_size, generator=generator)
        .to(DEVICE)
        .half()
        .chunk(3, 2)
    )


def assert_close(actual, query, key, value, **options):
    expected = compute_attention(query.float(), key.float(), value.float(), HEAD_COUNT, **options)
    torch.testing.assert_close(actual.float(), expected, atol=3e-3, rtol=0)


@settings(max_examples=12)
@given(st.sampled_from([1, 17, 64, 130, 290]), st.sampled_from([32, 64, 128]), st.booleans(), st.data())
def test_only_the_keys_in_range_are_visible(attend, frame_count, head_size, is_decoding, data):
    query, key, value = create_inputs(frame_count, head_size)
    query, valid_mask = query[:, :1] if is_decoding else query, torch.ones(2, frame_count, dtype=torch.bool)
    start = data.draw(st.integers(0, frame_count - 1))
    valid_mask[1, :start] = valid_mask[1, data.draw(st.integers(start + 1, frame_count)) :] = False
    keys = KeyRange.from_mask(valid_mask.to(DEVICE))
    assert_close(attend(query, key, value, HEAD_COUNT, keys.bounds), query, key, value, mask=keys.mask)


@pytest.mark.parametrize("frame_count", [5, 64, 520])
@pytest.mark.parametrize("is_causal", [False, True])
def test_unmasked_attention_matches_torch(attend, frame_count, is_causal):
    inputs = create_inputs(frame_count, 64)
    assert_close(attend(*inputs, HEAD_COUNT, None, is_causal), *inputs, is_causal=is_causal)


def test_the_operator_survives_torch_compile(attend):
    query, key, value = create_inputs(70, 64)
    keys = KeyRange.from_lengths(torch.tensor([70, 9], device=DEVICE), 70)
    compiled = torch.compile(attend, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_close(compiled(query, key, value, HEAD_COUNT, keys.bounds), query, key, value, mask=keys.mask)
