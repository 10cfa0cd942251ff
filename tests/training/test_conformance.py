"""The training losses and their gradients, against values recorded from the authors' code."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from lemas_tools.kernels.hardware import choose_hardware
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.flow_tts.loader import open_tts
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.networks.layers import Linear, create_sequential
from lemas_tools.networks.loading import select_prefix
from lemas_tools.training.initialization import load_trainable
from lemas_tools.training.sing.loss import FlowInputs, compute_flow_loss
from lemas_tools.training.sing.model import load_singer
from lemas_tools.training.tts.config import PRESETS
from lemas_tools.training.tts.objective import TtsObjective
from support.shared_data import get_shared_path
from support.standins import singing as singing_standins
from support.standins import synthesis as speech_standins
from tests.training.published_tts_loss import (
    PublishedBatch,
    RandomDraw,
    compute_published_losses,
    compute_target_mask,
)

pytestmark = pytest.mark.conformance

CPU = choose_hardware("cpu", "float32")


def assert_close(actual, expected, tolerance=None):
    """The default `tolerance` is relative to the largest expected value."""
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= (tolerance or 1e-4 * expected.abs().max())


def load_accent_classifier(tensors):
    first, last = (Linear(*tensors[f"net.{index}.weight"].T.shape) for index in (0, 3))
    return load_trainable(
        partial(create_sequential, {"net.0": first, "net.1": torch.nn.ReLU(), "net.3": last}), tensors
    )


@pytest.mark.parametrize("name", ["grl", "prosody"])
def test_speech_losses(name, tmp_path):
    files = fetch_model(
        str(speech_standins.write_from_kit(get_shared_path("conformance"), name, "tiny", tmp_path)), "synth"
    )
    checkpoint, case = (
        open_tts(files),
        load_file(get_shared_path(f"conformance/lemas-tts/{name}.tiny.loss.safetensors")),
    )
    model = (
        TtsObjective(PRESETS["base"], files, CPU)
        .create_model(SimpleNamespace(symbols={}, languages=["en"]))
        .model
    )
    model.accent_classifier = load_accent_classifier(select_prefix(checkpoint.tensors, "accent_classifier."))
    prosody = None
    if encoder := checkpoint.load_prosody_encoder(CPU):
        prosody = torch.zeros(*case["mel"].shape[:2], 512), torch.zeros(*case["text"].shape, 512)
        for row, *edges in case["segments"].tolist():
            tokens, frames, samples = (slice(*edges[index : index + 2]) for index in (0, 2, 4))
            prosody[0][row, frames] = prosody[1][row, tokens] = encoder(case["audio_16k"][row, samples])
    draw = RandomDraw(case["noise"], case["time"], case["span_fraction"], case["span_start"])
    batch = PublishedBatch(case["mel"], case["lens"], case["text"], case["langs"], prosody)
    losses = compute_published_losses(model, model.accent_classifier, batch, draw)

    assert torch.equal(compute_target_mask(case["lens"], draw), case["span"].bool())
    assert_close(losses.velocity, case["pred"], 1e-3)
    for part in ("flow", "accent", "ctc", "total"):
        assert_close(getattr(losses, part), case[part], 1e-4)
    losses.total.backward()
    gradients = select_prefix(case, "grad.")
    assert gradients
    for parameter_name, expected in gradients.items():
        assert_close(model.get_parameter(parameter_name).grad, expected, 2e-5)


@pytest.mark.parametrize("branch", ["keep", "drop"])
def test_singing_loss(branch, tmp_path):
    kit = get_shared_path("conformance/soulx-singer")
    checkpoint = SoulxCheckpoint(
        fetch_model(str(singing_standins.write_from_kit(kit, "tiny", tmp_path))), "sing", CPU
    )
    network = load_singer(checkpoint.tensors, checkpoint.head_count, predicts_mel=False).velocity
    case = load_file(kit / "tiny_train.safetensors")
    valid_mask, prompt_mask = case["in.valid"].bool(), case["in.is_prompt"].bool() & (branch == "keep")
    inputs = FlowInputs(case["in.mel"], case["in.noise"], valid_mask, prompt_mask, case["in.u"])

    def compute_mean_loss():
        loss = compute_flow_loss(network, inputs, case["in.frame_features"])
        return loss._replace(total=loss.total / (valid_mask & ~prompt_mask).sum())

    loss = compute_mean_loss()
    assert_close(loss.time, case["out.t"])
    assert_close(loss.state[valid_mask], case[f"out.{branch}_xt"][valid_mask])
    assert_close(loss.velocity[valid_mask], case[f"out.{branch}_v"][valid_mask])
    assert_close(loss.total, case[f"out.{branch}_loss"])

    loss.total.backward()
    squared_norm = sum(weight.grad.square().sum() for weight in network.parameters())
    with torch.no_grad():
        for weight in network.parameters():
            weight -= 1e-3 * weight.grad / squared_norm
        assert float(loss.total - compute_mean_loss().total) == pytest.approx(1e-3, rel=0.05)
