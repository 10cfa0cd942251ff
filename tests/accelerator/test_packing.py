"""A packed batch gives each sequence the result that it gets alone."""

import numpy as np
import pytest
import torch

from benchmarks.accelerator_case import generate_noise
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.rosvot import features
from lemas_tools.models.rosvot.loader import RosvotTranscriber
from lemas_tools.models.rosvot.notes import create_word_grid
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.vocos.network import Vocos, VocosConfig
from lemas_tools.networks.attention import Attention, KeyRange
from lemas_tools.training import attention
from support.standins.transcription import write_release
from tests.accelerator.simulated_cuda import compute_varlen_attention, use_simulated_cuda

pytestmark = pytest.mark.usefixtures("seed")


@pytest.fixture
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def transcriber(tmp_path_factory):
    files = fetch_model(str(write_release(tmp_path_factory.mktemp("rosvot"))))
    with use_simulated_cuda():
        return RosvotTranscriber(files, Runtime.choose("full", "cuda", "float32"))


@pytest.mark.parametrize("centred", [True, False])
@torch.inference_mode()
def test_vocos(centred):
    vocos = Vocos(VocosConfig(10, 16, 32, 3, 64, 16, centred))
    for block in vocos.backbone.convnext:
        block.dwconv.weight.normal_()
        block.gamma.fill_(30)
    mels = [torch.randn(length, 10) for length in (40, 2, 13)]
    torch.testing.assert_close(vocos.decode_batch(mels), [vocos(mel[None])[0] for mel in mels])


@use_simulated_cuda()
@torch.inference_mode()
def test_rmvpe(transcriber):
    clips = [generate_noise(length, seed=length) for length in (9000, 700, 5000)]
    expected = [transcriber.tracker.track_batch([clip])[0] for clip in clips]
    assert all(hz.any() for hz in expected)
    torch.testing.assert_close(transcriber.tracker.track_batch(clips), expected, rtol=1e-5, atol=0)


@use_simulated_cuda()
@torch.inference_mode()
def test_rosvot(transcriber, monkeypatch):
    def create_phrase(word_count):
        samples = generate_noise(word_count * features.SAMPLE_RATE // 4, seed=word_count)
        grid = create_word_grid(word_count * [0.25], len(samples))
        waveform = features.pad_waveform(torch.from_numpy(samples), grid.frame_count)
        return transcriber.compute_inputs(waveform, np.linspace(150, 400, 25 * word_count), grid), grid

    def predict_each_way():
        alone = [transcriber.predict_segments([phrase])[0] for phrase in phrases]
        return transcriber.predict_segments(phrases), alone

    phrases = [create_phrase(word_count) for word_count in (4, 1, 3)]
    packed, alone = predict_each_way()
    assert packed == alone
    monkeypatch.setattr(transcriber, "_decode_notes", lambda hidden, *_: hidden.cpu())
    torch.testing.assert_close(*predict_each_way(), rtol=0, atol=1e-4)


def test_training_attention_and_its_gradients(monkeypatch):
    monkeypatch.setattr(attention, "varlen_attn", compute_varlen_attention)
    positions = torch.arange(9)
    valid_mask = torch.stack([positions >= 0, positions < 4, (positions >= 2) & (positions < 7)])
    model = torch.nn.ModuleList([Attention(2, 8)])
    attention.replace_attention(model, supports_flash=True)
    inputs = torch.randn(3, 3, 9, 16, requires_grad=True)

    def compute_outputs(layer):
        output = layer(*inputs, KeyRange.from_mask(valid_mask))[valid_mask]
        return output, torch.autograd.grad(output.square().sum(), inputs)

    assert model[0].packs
    torch.testing.assert_close(compute_outputs(model[0]), compute_outputs(Attention(2, 8)))


def test_training_attention_satisfies_the_signature_of_the_kernel():
    model = torch.nn.ModuleList([Attention(2, 8)])
    attention.replace_attention(model, supports_flash=True)
    with torch.device("meta"):
        inputs = torch.empty(3, 4, 9, 16, dtype=torch.bfloat16)
        assert model[0](*inputs, KeyRange.from_lengths(torch.empty(4, dtype=torch.long), 9)).shape == (
            4,
            9,
            16,
        )
