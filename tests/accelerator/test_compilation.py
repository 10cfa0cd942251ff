"""The blocks that a long job on CUDA compiles, traced on the CPU."""

import random
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch._dynamo.testing import CompileCounter

from lemas_tools.errors import UsageError
from lemas_tools.kernels import compilation
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.codec_editor.cache import KeyValueCache, allocate_cache_memory
from lemas_tools.models.codec_editor.network import CodecBlock, CodecTransformerConfig
from lemas_tools.models.flow_tts.network import DitBlock, DitConfig
from lemas_tools.models.roformer.network import RoformerConfig, RoformerTransformer
from lemas_tools.models.soulx.network import SoulxBlock, SoulxVelocityConfig
from lemas_tools.models.wav2vec2.network import Wav2Vec2Block, Wav2Vec2Config
from lemas_tools.models.whisper.network import DecoderBlock, EncoderBlock
from lemas_tools.networks.attention import KeyRange
from lemas_tools.networks.loading import optimize_module
from lemas_tools.networks.rotary import compute_position_angles, compute_rotary_embedding


class FakeAccelerator(Hardware):
    is_cpu = False


HARDWARE = FakeAccelerator(torch.device("cpu"), "float32")
SIZE = 64
CODEC = CodecTransformerConfig(9, 4, 9, 3, SIZE, 2 * SIZE, SIZE, 2, 1)
WAV2VEC2 = Wav2Vec2Config([8], [10], [5], True, True, SIZE, 2 * SIZE, 2, 1, 16, 4, True, 1e-5, 9)


def create_states(batch_size, length):
    return torch.randn(batch_size, length, SIZE)


def create_keys(batch_size, length):
    return KeyRange.from_lengths(torch.randint(1, length + 1, [batch_size]), length)


def create_rotary_embedding(length, head_size):
    return compute_rotary_embedding(compute_position_angles(length, head_size, HARDWARE.device)[:, None])


def create_encoder_inputs(batch_size, length):
    return create_states(batch_size, length), create_keys(batch_size, length)


def create_flow_inputs(row_count, batch_size, length):
    x, keys = create_encoder_inputs(batch_size, length)
    return x, torch.randn(row_count, SIZE), create_rotary_embedding(length, SIZE), keys


def create_whisper_step_inputs(batch_size, length):
    positions, text, audio = (
        torch.randint(length, [batch_size]),
        *torch.randn(2, batch_size, length, 2 * SIZE),
    )
    text_keys, audio_keys = KeyRange.from_lengths(positions + 1, length), create_keys(batch_size, length)
    return create_states(batch_size, 1), positions, text.clone(), length, text_keys, audio.clone(), audio_keys


def create_codec_step_inputs(batch_size, length):
    cache = KeyValueCache(
        CODEC, HARDWARE, allocate_cache_memory(CODEC, HARDWARE, batch_size * length), batch_size, length
    )
    cache.clear()
    return create_states(batch_size, 1), *cache.create_step_attentions(torch.randint(length, [batch_size]))


BLOCKS = {
    "dit": (partial(DitBlock, DitConfig(100, 9, SIZE, 1, 2 * SIZE, 1, 8, 1)), partial(create_flow_inputs, 6)),
    "soulx": (
        partial(SoulxBlock, SoulxVelocityConfig(128, 8, SIZE, 2 * SIZE, 1, 1)),
        partial(create_flow_inputs, 2),
    ),
    "wav2vec2-pre-norm": (partial(Wav2Vec2Block, WAV2VEC2, None), create_encoder_inputs),
    "wav2vec2": (partial(Wav2Vec2Block, replace(WAV2VEC2, is_pre_norm=False), None), create_encoder_inputs),
    "whisper-encoder": (partial(EncoderBlock, SIZE, 2, 2 * SIZE), create_encoder_inputs),
    "whisper-decoder": (
        partial(DecoderBlock, SIZE, 2, 2 * SIZE, torch.nn.LayerNorm(SIZE)),
        create_whisper_step_inputs,
    ),
    "codec": (partial(CodecBlock, CODEC), create_codec_step_inputs),
    "roformer": (
        partial(RoformerTransformer, RoformerConfig(None, 0, SIZE, 2 * SIZE, 2, 32, 1, (1, 1), ()), 1),
        lambda batch_size, length: (create_states(batch_size, length), create_rotary_embedding(length, 32)),
    ),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_compiles_to_one_or_two_full_graphs_and_matches_eager(name):
    build_block, create_inputs = BLOCKS[name]
    torch.manual_seed(0), torch.compiler.reset()
    blocks = [optimize_module(build_block(), HARDWARE).requires_grad_(False).eval() for _ in range(2)]
    counter, generator = CompileCounter(), random.Random(0)
    compiled = [torch.compile(block, backend=counter, fullgraph=True, dynamic=True) for block in blocks]
    with torch.inference_mode():
        for index in range(200):
            inputs = create_inputs(generator.randint(1, 5), generator.randint(7, 120))
            torch.testing.assert_close(compiled[index % 2](*inputs), blocks[index % 2](*inputs))
    assert counter.frame_count <= 2  # torch specializes on a batch of one


@pytest.mark.parametrize(
    ("mode", "expected"), [("auto", [0, 0, 1, 1]), ("always", [1] * 4), ("never", [0] * 4)]
)
def test_blocks_are_compiled_once_after_a_minute_of_work(mode, expected, monkeypatch):
    clock, compiled, actual = [0], [], []
    monkeypatch.setenv("LEMAS_COMPILE", mode)
    monkeypatch.setattr(compilation, "supports_triton", lambda _: True)
    monkeypatch.setattr(compilation, "compile_blocks", compiled.append)
    monkeypatch.setattr(compilation.time, "monotonic", lambda: clock[0])
    compiler = compilation.DeferredCompiler([torch.nn.Identity()], HARDWARE.device)
    for _ in range(4):
        clock[0] += 1000  # waiting for input does not count
        with compiler.track_call():
            clock[0] += 40
            actual.append(len(compiled))
    assert actual == expected


def test_without_a_c_compiler_nothing_is_compiled(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setenv("CC", "no-such-compiler")
    assert not compilation.supports_triton(torch.device("cuda"))


def test_an_unknown_mode_is_rejected(monkeypatch):
    monkeypatch.setenv("LEMAS_COMPILE", "1")
    with pytest.raises(UsageError, match="LEMAS_COMPILE is '1'; expected one of auto, always, never"):
        compilation.DeferredCompiler([], HARDWARE.device)
