"""int8 against float32, and batches against single requests, on a model wide enough for the kernels."""

import json
from dataclasses import replace

import pytest
import torch

from lemas_tools.editing.codec.decoder import SpanDecoder, SpanRequest
from lemas_tools.editing.codec.layout import CodecTokens, build_layout
from lemas_tools.editing.codec.sampling import HISTORY_LENGTH, TokenSampling
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.codec_editor.network import load_codec_transformer
from lemas_tools.models.runtime import Runtime
from lemas_tools.training.edit.loss import compute_forced_logits
from support.kits import standin
from support.standins.editing import get_kit_path
from tests.conftest import load_or_skip
from tests.editing.codec.support import FLOAT32

TOKENS = CodecTokens(64, 65, 66, 67, True)


@pytest.fixture(scope="module")
def tensors():
    """The tiny stand-in, eight times as wide."""
    widened = {}
    for name, spec in json.loads(get_kit_path("lemas-edit/tiny.layout.json").read_text())["tensors"].items():
        shape = [size * 8 if size % 32 == 0 else size for size in spec["shape"]]
        std = spec["std"] / 8**0.5 if len(shape) == 2 and "embedding" not in name else spec["std"]
        widened[name] = standin.tensor(name, **spec | {"shape": shape, "std": std})
    return widened


@pytest.fixture(scope="module")
def int8():
    return load_or_skip(Runtime.choose, "full", "cpu", "int8")


def create_decoder(tensors, runtime):
    return SpanDecoder(load_codec_transformer(tensors, 4, runtime.hardware), TOKENS, TokenSampling(), runtime)


def create_request(seed):
    generator = torch.Generator().manual_seed(seed)
    layout = build_layout(torch.randint(64, (4, 20 + 9 * seed), generator=generator), [(5, 9)], TOKENS)
    prompt = layout.columns[: layout.prompt_lengths[0]], layout.markers[: layout.prompt_lengths[0]]
    noise = torch.empty(16 + seed, 4, 68).exponential_(generator=generator)
    history = torch.full((4, HISTORY_LENGTH), TOKENS.pad)
    return SpanRequest(torch.arange(5 + seed), *prompt, history, seed / 2, 12 + seed, noise)


def decode_with_logits(decoder, requests):
    """Return the decoded spans and their logits [rows, steps, codebooks, classes]."""
    logits, compute_logits = [], decoder.network.compute_logits
    decoder.network.compute_logits = lambda hidden: logits.append(compute_logits(hidden)) or logits[-1]
    decoded_spans = decoder.decode_batch(requests)
    del decoder.network.compute_logits
    return decoded_spans, torch.cat(logits, 1)


@pytest.mark.parametrize("rows", [2, 7])
def test_int8_results_are_bit_identical_in_a_batch(tensors, int8, rows):
    decoder, requests = create_decoder(tensors, int8), [create_request(seed) for seed in range(rows)]
    for span_request, decoded, logits in zip(requests, *decode_with_logits(decoder, requests), strict=True):
        [single], [single_logits] = decode_with_logits(decoder, [span_request])
        assert torch.equal(decoded.columns, single.columns)
        assert torch.equal(logits[: len(single_logits)], single_logits)


def test_int8_steps_stay_close_to_float32(tensors, int8):
    span_request = create_request(3)
    [decoded], [actual] = decode_with_logits(create_decoder(tensors, int8), [span_request])
    markers = torch.cat([span_request.markers, torch.full((len(decoded.columns),), -1)])
    layout = build_layout(decoded.codes, [], TOKENS)._replace(
        columns=torch.cat([span_request.columns, decoded.columns]), markers=markers
    )
    expected = compute_forced_logits(
        load_codec_transformer(tensors, 4, FLOAT32.hardware), [(span_request.text, layout)]
    )
    expected = expected[len(span_request.columns) - 1 : -1]
    assert (actual - expected).norm() < 0.08 * expected.norm()


def test_int8_cached_attention_matches_torch(int8):
    from lemas_tools.kernels.int8_decoding import attend_cached

    generator, positions = torch.Generator().manual_seed(0), torch.tensor([0, 17, 39])
    keys, values = torch.randn(2, 3, 4, 40, 64, generator=generator).bfloat16()
    projected = torch.randn(3, 1, 3, 4, 64, generator=generator)
    actual = attend_cached(projected, keys, values, positions)
    torch.testing.assert_close(keys[range(3), :, positions], projected[:, 0, 1].bfloat16())
    torch.testing.assert_close(values[range(3), :, positions], projected[:, 0, 2].bfloat16())
    attention_mask = (torch.arange(40) <= positions[:, None])[:, None, None]
    query = projected[:, 0, 0, :, None]
    expected = torch.nn.functional.scaled_dot_product_attention(
        query, keys.float(), values.float(), attention_mask
    )
    torch.testing.assert_close(actual, expected.flatten(1)[:, None])


def test_padded_accelerator_batches_match_single_requests(tensors):
    """Simulate padding rows, deferred stop checks and a CUDA graph's repeated warm-up step on the CPU."""

    class Accelerator(Hardware):
        is_cpu = False

    runtime = replace(FLOAT32, hardware=Accelerator(torch.device("cpu"), "float32"))
    padded, unpadded = create_decoder(tensors, runtime), create_decoder(tensors, FLOAT32)
    step = padded._decode_step
    padded._decode_step = lambda *arguments: [step(*arguments), step(*arguments)][1]
    requests = [create_request(seed) for seed in range(3)]
    for span_request, decoded in zip(requests, padded.decode_batch(requests), strict=True):
        [single] = unpadded.decode_batch([span_request])
        assert torch.equal(decoded.columns, single.columns)
        assert torch.equal(decoded.history, single.history)
        assert decoded.capped == single.capped


def test_a_step_never_reads_a_value_on_the_host(tensors):
    """Meta tensors have no values, so any host synchronization that would break a CUDA graph fails."""
    decoder = create_decoder(tensors, replace(FLOAT32, hardware=Hardware(torch.device("meta"), "bfloat16")))
    _, step = decoder._get_bucket(2, 100)
    state, *constants = (x.to("meta") for x in decoder._create_initial_state([create_request(0)], 2))
    next_state = step(state, torch.ones(2, 4, 68, device="meta"), *constants)
    assert (next_state.shape, next_state.dtype) == (state.shape, state.dtype)
