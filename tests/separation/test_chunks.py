import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.separation.chunks import ChunkPlan, apply_overlap_add
from lemas_tools.separation.separator import Separator
from tests.separation.conftest import create_noise, create_runtime

plans = st.builds(ChunkPlan, st.just(100), st.sampled_from([12, 25, 33, 50, 90]))


def process_blocks(blocks, plan, model):
    return np.concatenate(list(apply_overlap_add(blocks, plan, model)))


@given(plans, st.integers(1, 700), st.integers(1, 40), st.integers(1, 3))
def test_pitfall_7_identity_model_reconstructs_input(plan, frame_count, block_count, channel_count):
    audio = create_noise(frame_count, channel_count)
    np.testing.assert_allclose(
        process_blocks(np.array_split(audio, block_count), plan, iter), audio, atol=2e-7
    )


@given(plans, st.integers(1, 700), st.integers(2, 40))
def test_output_is_independent_of_block_size(plan, frame_count, block_count):
    def accumulate_chunks(chunks):
        return (chunk.cumsum(0) for chunk in chunks)

    audio = create_noise(frame_count, 2)
    np.testing.assert_array_equal(
        process_blocks(np.array_split(audio, block_count), plan, accumulate_chunks),
        process_blocks([audio], plan, accumulate_chunks),
    )


@given(plans)
def test_chunks_are_crossfaded(plan):
    def generate_alternating_chunks(chunks):
        return (np.full_like(chunk, index % 2) for index, chunk in enumerate(chunks))

    assert (
        np.abs(
            np.diff(process_blocks([create_noise(1000, 1)], plan, generate_alternating_chunks), axis=0)
        ).max()
        < 0.12
    )


def test_pitfall_7_memory_is_independent_of_duration():
    separator = Separator(create_runtime())
    separator._passes[0]._batcher._model = list

    def measure_peak_memory(minutes):
        tracemalloc.start()
        blocks = (np.ones((48_000, 2), np.float32) for _ in range(10 * minutes))
        assert sum(len(stems.vocals) for stems in separator.stream(blocks, 8000)) == 480_000 * minutes
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(120) < 1.5 * measure_peak_memory(20)
