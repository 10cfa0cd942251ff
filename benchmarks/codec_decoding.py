"""Decoding speed and precision of the autoregressive editor, at full size on stand-in weights."""

import time
from functools import cache, partial

import numpy as np
import torch
from torch.nn import functional

from benchmarks.common import SHARED, Table
from lemas_tools.editing.codec.decoder import SpanDecoder, SpanRequest
from lemas_tools.editing.codec.layout import NO_TARGET, CodecTokens, build_layout
from lemas_tools.editing.codec.sampling import HISTORY_LENGTH, SamplerState, TokenSampler, TokenSampling
from lemas_tools.models.codec_editor.network import load_codec_transformer
from lemas_tools.models.runtime import Runtime
from lemas_tools.training.edit.loss import compute_forced_logits
from support.kits import standin

HEAD_COUNT, CODEBOOK_COUNT, CODE_COUNT, CLASS_COUNT = 16, 4, 2048, 2052
TOKENS = CodecTokens(2048, 2049, 2050, 2051, True)
# A span of 2 s is regenerated in a window of 10 s.
SYMBOL_COUNT, FRAME_COUNT, SPAN, STEP_COUNT = 150, 500, (200, 300), 100
BATCH_SIZE = 6


@cache
def load_tensors():
    """Return stand-in weights with the end-of-span token suppressed, so that the step count is fixed."""
    state_dict = standin.state_dict(SHARED / "conformance/lemas-edit/full.layout.json")
    state_dict["predict_layer.0.2.bias"][TOKENS.eog] = -1000
    return state_dict


def create_example(seed):
    generator = torch.Generator().manual_seed(seed)
    codes = torch.randint(CODE_COUNT, (CODEBOOK_COUNT, FRAME_COUNT), generator=generator)
    return torch.randint(100, (SYMBOL_COUNT,), generator=generator), build_layout(codes, [SPAN], TOKENS)


def create_request(seed, step_count):
    text, layout = create_example(seed)
    prompt = layout.columns[: layout.prompt_lengths[0]], layout.markers[: layout.prompt_lengths[0]]
    history = torch.full((CODEBOOK_COUNT, HISTORY_LENGTH), TOKENS.pad)
    return SpanRequest(
        text,
        *prompt,
        history,
        1.5,
        step_count - 1,
        torch.empty(step_count, CODEBOOK_COUNT, CLASS_COUNT).exponential_(),
    )


@torch.inference_mode()
def decode_baseline(network, decode_request):
    """Decode in float32 at batch size 1 with a concatenated KV cache, using the same layers and sampler."""
    device, kv_cache = network.mask_embedding.device, {}

    def attend(layer, projected):
        query, *key_value = projected.unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        is_prompt = layer not in kv_cache
        kv_cache[layer] = (
            key_value
            if is_prompt
            else [torch.cat(pair, 2) for pair in zip(kv_cache[layer], key_value, strict=True)]
        )
        attended = functional.scaled_dot_product_attention(query, *kv_cache[layer], is_causal=is_prompt)
        return attended.transpose(1, 2).flatten(2)

    attentions = [partial(attend, layer) for layer in range(network.config.block_count)]
    sampler = TokenSampler(TokenSampling(), TOKENS, CODEBOOK_COUNT, CLASS_COUNT, device)
    zero, noise = torch.zeros(1, dtype=torch.int64, device=device), decode_request.noise.to(device)
    state = SamplerState(None, decode_request.history[None].to(device), zero, zero, zero, zero)
    x = network.embed_sequence(decode_request.text, decode_request.columns, decode_request.markers)[None]
    while state.closed_counts < CODEBOOK_COUNT:
        logits = network.compute_logits(network(x, attentions)[:, -1:])[:, 0]
        state = sampler.advance(
            state,
            logits,
            noise[state.step_counts],
            zero + decode_request.penalty,
            zero + decode_request.step_limit,
        )
        x = network.embed_next(state.column, len(decode_request.columns) - 1 + state.step_counts)


def measure_min_seconds(function, *arguments, run_count=2):
    times = []
    for _ in range(run_count):
        start_time = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start_time)
    return min(times)


def measure_bandwidth(device):
    """Return the memory bandwidth in bytes/s, from reading 1 GiB with the faster of two library kernels."""
    # NumPy requests huge pages, which are read faster.
    block = torch.from_numpy(np.ones((2**16, 2**12), np.float32)).to(device)
    reads = (lambda: block.sum().item(), lambda: (block @ block[0])[0].item())
    return block.nbytes / min(measure_min_seconds(read, run_count=5) for read in reads)


def count_step_bytes(row_count, weight_itemsize, cache_itemsize):
    """Return the minimum bytes read per step: every weight matrix once, and the KV cache of each row."""
    matrices = [
        x for name, x in load_tensors().items() if name.startswith(("decoder", "predict")) and x.ndim == 2
    ]
    layer_count = sum(name.endswith("norm1.weight") for name in load_tensors())
    cached_element_count = (
        2
        * layer_count
        * len(load_tensors()["decoder.norm.weight"])
        * (SYMBOL_COUNT + len(create_request(0, 1).columns) + STEP_COUNT // 2)
    )
    return (
        sum(x.numel() for x in matrices) * weight_itemsize + row_count * cached_element_count * cache_itemsize
    )


def measure_decoding() -> Table:
    runtime = Runtime.choose("full")
    hardware, memory_bandwidth = runtime.hardware, measure_bandwidth(runtime.hardware.device)
    baseline_network = load_codec_transformer(
        load_tensors(), HEAD_COUNT, Runtime.choose("full", precision="float32").hardware
    )
    decoder = SpanDecoder(
        load_codec_transformer(load_tensors(), HEAD_COUNT, hardware), TOKENS, TokenSampling(), runtime
    )
    itemsizes = (1, 2) if hardware.precision == "int8" else (hardware.dtype.itemsize,) * 2
    systems = [
        ("Baseline, float32", 1, lambda batch: decode_baseline(baseline_network, *batch), (4, 4)),
        (f"lemas, {hardware.precision}, one edit", 1, decoder.decode_batch, itemsizes),
        (f"lemas, {hardware.precision}, {BATCH_SIZE} edits", BATCH_SIZE, decoder.decode_batch, itemsizes),
    ]
    header = (
        "Tokens/s",
        "Speed-up",
        "With the prompt",
        "Speed-up",
        f"Share of {memory_bandwidth / 1e9:.0f} GB/s",
    )
    table, reference = [("Decoder", *header)], None
    for name, row_count, decode, (weight_itemsize, cache_itemsize) in systems:
        prefill_seconds, total_seconds = (
            measure_min_seconds(decode, [create_request(row, step_count) for row in range(row_count)])
            for step_count in (1, STEP_COUNT)
        )
        step_seconds = (total_seconds - prefill_seconds) / (STEP_COUNT - 1)
        speeds = (
            row_count * CODEBOOK_COUNT / step_seconds,
            row_count * CODEBOOK_COUNT * STEP_COUNT / total_seconds,
        )
        bytes_per_second = count_step_bytes(row_count, weight_itemsize, cache_itemsize) / step_seconds
        reference = reference or speeds
        pairs = zip(speeds, reference, strict=True)
        cells = [
            cell
            for speed, reference_speed in pairs
            for cell in (f"{speed:.0f}", f"{speed / reference_speed:.1f}x")
        ]
        table.append(
            (
                name,
                *cells,
                f"{bytes_per_second / memory_bandwidth:.0%}",
            )
        )
    return table


@torch.inference_mode()
def measure_precision() -> Table:
    """Compare the default precision with float32 on the teacher-forced logits of the audio tokens."""
    text, layout = create_example(0)
    default_hardware, float32_hardware = (
        Runtime.choose("full", precision=name).hardware for name in ("auto", "float32")
    )
    actual, expected = (
        compute_forced_logits(
            load_codec_transformer(load_tensors(), HEAD_COUNT, hardware), [(text, layout)]
        ).cpu()
        for hardware in (default_hardware, float32_hardware)
    )
    actual, expected = (logits[layout.targets != NO_TARGET][:, :CODE_COUNT] for logits in (actual, expected))
    error = (actual - expected).square().mean().sqrt()
    divergence = (expected.softmax(1) * (expected.log_softmax(1) - actual.log_softmax(1))).sum(1).mean()
    agreement = (actual.argmax(1) == expected.argmax(1)).float().mean()
    return [
        ("Precision", "RMS error of logits", "Relative to logit std", "KL divergence", "Top-1 agreement"),
        (
            default_hardware.precision,
            f"{error:.3f}",
            f"{error / expected.std():.1%}",
            f"{divergence:.4f}",
            f"{agreement:.0%}",
        ),
    ]
