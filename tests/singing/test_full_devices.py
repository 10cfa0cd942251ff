"""The decoder's accelerator requirements: padded batches, reduced precision, and no host synchronization."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event
from unittest.mock import patch

import pytest
import torch

from lemas_tools.kernels.hardware import Hardware, choose_hardware
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.audio import BAND_COUNT, HOP
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.networks.flow import create_seeded_noise
from lemas_tools.runner.batcher import Batcher
from lemas_tools.singing.full_decoder import DecoderInput, SoulxDecoder
from lemas_tools.synthesis.schedules import FlowSampling
from support.singing_baseline import BaselineSampler
from support.standins.singing import write_tiny
from tests.networks.test_flow import FLOAT32, needs_cuda

STEPS = 3


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return fetch_model(str(write_tiny(tmp_path_factory.mktemp("soulx"))))


def create_decoder(files, hardware):
    schedule = FlowSampling(steps=STEPS).create_schedule("soulx")
    return SoulxDecoder(SoulxCheckpoint(files, "sing", hardware), schedule, Runtime("full", hardware))


def create_decoder_inputs(device="cpu"):
    """Return inputs whose prompts and targets differ in length."""
    torch.manual_seed(0)
    return [
        DecoderInput(
            torch.randn(prompt, BAND_COUNT).to(device),
            torch.randn(prompt + frames, 24).to(device),
            torch.randint(361, [prompt + frames]),
            frames,
        )
        for prompt, frames in ((20, 70), (45, 23), (7, 64), (20, 30))
    ]


@torch.inference_mode()
def sample_mels(decoder, batch):
    return decoder.sampler([decoder.build_flow(decoder_input) for decoder_input in batch])


def test_a_padded_batch_equals_the_plain_baseline(files):
    checkpoint = SoulxCheckpoint(files, "sing", FLOAT32)
    baseline = BaselineSampler(checkpoint.tensors, checkpoint.head_count)
    for mel, decoder_input in zip(
        sample_mels(create_decoder(files, FLOAT32), create_decoder_inputs()),
        create_decoder_inputs(),
        strict=True,
    ):
        features = decoder_input.content + checkpoint.pitch_table[decoder_input.pitch_bins]
        expected = baseline(
            decoder_input.prompt_mel,
            features,
            create_seeded_noise(len(mel), BAND_COUNT, decoder_input.seed),
            STEPS,
        )
        assert (mel - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "bfloat16", 0.03),
        ("cpu", "float16", 0.01),
        pytest.param("cuda", "float32", 1e-3, marks=needs_cuda),
        pytest.param("cuda", "float16", 0.01, marks=needs_cuda),
        pytest.param("cuda", "bfloat16", 0.03, marks=needs_cuda),
    ],
)
def test_reduced_precision_matches_float32_and_keeps_float32_state(files, device, precision, tolerance):
    decoder, exact = create_decoder(files, choose_hardware(device, precision)), create_decoder(files, FLOAT32)
    for _ in range(2):  # on CUDA, a capture and then a replay
        for actual, expected in zip(
            sample_mels(decoder, create_decoder_inputs(device)),
            sample_mels(exact, create_decoder_inputs()),
            strict=True,
        ):
            assert actual.dtype == torch.float32
            assert (actual.cpu() - expected).norm() < tolerance * expected.norm()


def test_the_step_loop_never_reads_a_value_on_the_host(files):
    """The meta device holds no values, so anything that would make CUDA wait raises there."""
    decoder = create_decoder(files, Hardware(torch.device("meta"), "bfloat16"))
    assert [len(mel) for mel in sample_mels(decoder, create_decoder_inputs("meta"))] == [70, 23, 64, 30]


def test_out_of_memory_halves_the_batch(files):
    def create_gpu_batcher(_, model, length, budget, _blocks):
        return Batcher(torch.inference_mode()(model), length, budget, initialize_thread=all_waiting.wait)

    def sample_at_capacity_two(flows):
        sizes.append(len(flows))
        if len(flows) > 2:
            raise torch.OutOfMemoryError
        return sampler(flows)

    sizes, all_waiting = [], Event()
    with patch.object(Runtime, "create_batcher", create_gpu_batcher):
        decoder = create_decoder(files, FLOAT32)
    sampler, decoder.sampler = decoder.sampler, sample_at_capacity_two
    with ThreadPoolExecutor(4) as pool:
        waveforms = pool.map(
            lambda decoder_input: decoder.decode(decoder_input, 20 * HOP), create_decoder_inputs()
        )
        while len(decoder._batcher._pending_jobs) < 4:
            all_waiting.wait(0.001)
        all_waiting.set()
    assert sizes == [4, 2, 2]
    unbatched_decoder = create_decoder(files, FLOAT32)
    for waveform, decoder_input in zip(waveforms, create_decoder_inputs(), strict=True):
        assert (
            abs(waveform - unbatched_decoder.decode(decoder_input, 20 * HOP)).max()
            < 1e-3 * abs(waveform).max()
        )
