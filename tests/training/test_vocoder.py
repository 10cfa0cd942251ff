"""`lemas train vocoder`, and Griffin-Lim, the fallback without a trained vocoder."""

import json

import pytest
import soundfile
import torch

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_checkpoint
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.soulx.audio import SoulxMel, load_soulx_vocoder
from lemas_tools.models.vocos.loader import create_griffin_lim, load_vocoder
from lemas_tools.networks.tts_mel import HOP, compute_log_mel
from lemas_tools.training.sing.model import MEL_PREFIX, create_mel_tensors
from lemas_tools.training.vocoder.discriminators import Discriminators, compute_gan_losses
from lemas_tools.training.vocoder.objective import VocoderObjective
from support.standins.synthesis import write_tiny
from tests.training.kinds import assert_released_layout, train_and_read
from tests.training.stored_runs import write_tone

CPU = Hardware(torch.device("cpu"), "float32")
SMALLEST = {"width": 16, "layers": 1, "critic_width": 1, "crop_frames": 8, "batch_frames": 16}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """One is shorter than a crop, and one is split into chunks."""
    directory = tmp_path_factory.mktemp("sound")
    return [{"id": str(n), "audio": write_tone(directory / f"{n}.wav", n, 200 + n)} for n in (0.1, 1, 11)]


@pytest.fixture(scope="module")
def wave(records):
    return torch.from_numpy(soundfile.read(records[1]["audio"], 15_360, dtype="float32")[0])


def test_griffin_lim_gives_a_wave_of_either_mel(wave):
    copy = create_griffin_lim(CPU.device)(compute_log_mel(wave)[None])[0]
    assert len(copy) == len(wave) and (compute_log_mel(copy) - compute_log_mel(wave)).abs().mean() < 0.08
    assert torch.equal(copy, create_griffin_lim(CPU.device)(compute_log_mel(wave)[None])[0])

    tensors = create_mel_tensors()
    mel = SoulxMel(tensors)
    copy = load_soulx_vocoder({MEL_PREFIX + name: x for name, x in tensors.items()}, CPU.device)(
        mel(wave)[None]
    )[0]
    assert len(copy) == len(wave) and (mel(copy) - mel(wave)).abs().mean() < 0.05


def test_each_gan_loss_reaches_only_its_network(wave):
    torch.manual_seed(0)
    discriminators = Discriminators(2)
    real, generated = wave[:4096].view(2, -1), (0.1 * torch.randn(2, 2048)).requires_grad_()
    parts = compute_gan_losses(discriminators, real, generated)
    for name, part in parts.items():
        generated_gradient, *weight_gradients = torch.autograd.grad(
            part, [generated, *discriminators.parameters()], retain_graph=True, materialize_grads=True
        )
        assert generated_gradient.any() == (name != "critic")
        assert any(gradient.any() for gradient in weight_gradients) == (name == "critic")
        alone = sum(
            compute_gan_losses(discriminators, real[row, None], generated[row, None])[name]
            for row in range(2)
        )
        torch.testing.assert_close(part, alone)
    assert compute_gan_losses(discriminators, real, real)["features"] == 0


def test_base_has_the_released_layout():
    with torch.device("meta"):
        initial = VocoderObjective(VocoderObjective.presets["base"], None, CPU).create_model(corpus=None)
    names = {
        f"critic.{name}.5.{key}" for name in ("period11", "fft512") for key in ("direction", "length", "bias")
    }
    assert names < initial.model.state_dict().keys()  # as in checkpoints of format 1
    assert_released_layout(
        initial.model.state_dict(), "vocos", ignored=("critic.", "feature_extractor.", "head.istft.")
    )


def test_a_run_warms_up_then_trains_adversarially_and_serves_as_a_vocoder(records, wave, tmp_path):
    run = train_and_read(
        "vocoder", records, tmp_path, mel_only_share=0.5, samples=1, **SMALLEST | {"crop_frames": 12}
    )
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    parts = [set(line["parts"]) for line in log if line["event"] == "train"]
    assert parts == [{"mel"}, {"mel", "critic", "adversarial", "features"}]
    assert all(name.startswith(("backbone.", "head.")) for name in run.tensors)
    assert load_vocoder(fetch_model(str(tmp_path)), CPU)(compute_log_mel(wave)[None]).shape == (
        1,
        len(wave) // HOP * HOP,
    )


def test_fine_tuning_starts_from_the_released_layout(records, tmp_path):
    base = write_tiny(tmp_path / "tts") / "vocos"
    run = train_and_read(
        "vocoder", records, tmp_path / "run", model=base, checkpointing=True, precision="bfloat16", **SMALLEST
    )
    old = read_checkpoint(base / "pytorch_model.bin")
    assert run.card.config["width"] == len(old["backbone.norm.weight"])
    assert all(0 < (tensor - old[name]).abs().max() < 1e-3 for name, tensor in run.tensors.items())
