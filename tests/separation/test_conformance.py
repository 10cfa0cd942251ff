import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from lemas_tools.audio.read import Audio
from lemas_tools.evaluation.metrics.sdr import compute_distortion_ratios
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.roformer.loader import load_roformer
from lemas_tools.models.roformer.network import BandConfig
from lemas_tools.separation.separator import Separator
from support.kits import standin
from support.shared_data import get_shared_path
from support.standins.separation import KIT, write_tiny_roformer
from tests.conftest import load_or_skip
from tests.separation.conftest import create_runtime

pytestmark = pytest.mark.conformance

WAVEFORM_TOLERANCE, ACTIVATION_TOLERANCE = {"atol": 5e-6, "rtol": 0}, {"atol": 1e-4, "rtol": 0}


def load_model(directory, name="karaoke", precision="float32"):
    job = "dereverb" if name == "dereverb" else "separate"
    return load_roformer(
        fetch_model(str(directory), job), load_or_skip(create_runtime, precision).hardware, job
    )


def check_forward(model, case, frames=slice(None)):
    network = model.network
    x = network.embed_bands(network.compute_spectrum(torch.from_numpy(case["audio"])[None]))
    actual = {"band_split": x.clone()}
    for time_transformer, band_transformer in network.layers:
        network.apply_transformer(time_transformer, x.flatten(0, 1))
        actual.setdefault("layer0_time", x.clone())
        network.apply_transformer(band_transformer, x.flatten(1, 2).transpose(0, 1))
    for name, value in (actual | {"trunk": x}).items():
        np.testing.assert_allclose(value[:, 0].transpose(0, 1)[frames], case[name], **ACTIVATION_TOLERANCE)
    np.testing.assert_allclose(
        torch.cat([*network.iterate_band_masks(x)], 2)[0, frames], case["mask0"], **ACTIVATION_TOLERANCE
    )
    np.testing.assert_allclose(model.extract([case["audio"].T])[0].T, case["stems"][0], **WAVEFORM_TOLERANCE)


def compute_sdr(model, case):
    return compute_distortion_ratios(model.extract([case["audio"].T])[0], case["stems"][0].T).sdr


def test_band_bins_match_reference():
    configs = {
        "full": BandConfig(44100, 2, 2048, 2048, 441, 60),
        "tiny": BandConfig(44100, 2, 128, 128, 27, 7),
    }
    actual = {
        size: [[bins.start, bins.stop - bins.start] for bins in configs[size].compute_band_bins()]
        for size in configs
    }
    assert actual == json.loads((KIT / "bands.json").read_text())


@pytest.mark.parametrize("name", ["karaoke", "dereverb"])
def test_tiny_forward(name, request):
    check_forward(
        load_model(request.getfixturevalue(name), name), load_file(KIT / f"{name}.tiny.forward.safetensors")
    )


def test_config_selects_vocal_stem(tmp_path):
    directory = write_tiny_roformer("karaoke", tmp_path, training={"instruments": ["other", "vocals"]})
    case = load_file(KIT / "karaoke.tiny.forward.safetensors")
    np.testing.assert_allclose(
        load_model(directory).extract([case["audio"].T])[0].T, case["stems"][1], **WAVEFORM_TOLERANCE
    )


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_approximates_float32(karaoke, precision):
    case = load_file(KIT / "karaoke.tiny.forward.safetensors")
    assert compute_sdr(load_model(karaoke, precision=precision), case) > 30


@pytest.mark.parametrize("name", ["karaoke", "dereverb"])
def test_full_forward(name, tmp_path):
    kit = get_shared_path("conformance/mel-roformer")
    standin.write(kit / f"{name}.full.layout.json", tmp_path / "model.ckpt")
    shutil.copyfile(kit / f"{name}.full.yaml", tmp_path / "config.yaml")
    case = load_file(kit / f"{name}.full.forward.safetensors")
    try:
        check_forward(load_model(tmp_path, name), case, frames=7)
        assert compute_sdr(load_model(tmp_path, name, "int8"), case) > 20
    finally:
        (tmp_path / "model.ckpt").unlink()


@pytest.mark.parametrize("name", ["long", "long_overlap4", "short", "very_short"])
def test_chunked_output_matches_reference(name, tmp_path):
    directory = write_tiny_roformer(
        "karaoke", tmp_path, inference={"num_overlap": 4 if name.endswith("4") else 2}
    )
    case = load_file(KIT / "karaoke.tiny.chunked.safetensors")
    stems = Separator(create_runtime(), directory).split(Audio(case[f"{name}.audio"].T, 44100))
    np.testing.assert_allclose(stems.vocals.T, case[f"{name}.vocals"], **WAVEFORM_TOLERANCE)


@pytest.mark.parametrize("name", ["stereo", "mono"])
def test_separation_and_dereverb_match_reference(name, karaoke, dereverb):
    """The reference upmixes mono to stereo. lemas outputs the mean, which its later stages use."""
    case = load_file(KIT / "chain.tiny.safetensors")
    audio = Audio(np.atleast_2d(case[f"{name}.audio"]).T, 44100)
    wet = Separator(create_runtime(tier="full"), karaoke, dereverb=False).split(audio)
    dry = Separator(create_runtime(tier="full"), karaoke, dereverb_model=dereverb).split(audio)
    for part, actual in {"vocals": wet.vocals, "dry": dry.vocals, "accompaniment": dry.accompaniment}.items():
        expected = case[f"{name}.{part}"]
        np.testing.assert_allclose(
            actual.T, expected if name == "stereo" else expected.mean(0)[None], **WAVEFORM_TOLERANCE
        )
