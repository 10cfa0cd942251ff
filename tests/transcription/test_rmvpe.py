from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

from lemas_tools.errors import UnavailableError
from lemas_tools.kernels.winograd import WinogradConvolution
from lemas_tools.models.rmvpe.loader import RmvpeTracker
from lemas_tools.models.rmvpe.network import Rmvpe, RmvpeConfig, decode_pitch
from lemas_tools.models.rosvot.features import resample_for_tracker
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.loading import load_weights
from support.kits import standin
from support.standins.transcription import get_kit_directory
from tests.conftest import load_or_skip

FLOAT32 = Runtime.choose("full", "cpu", "float32")


def assert_close(actual, expected, tolerance):
    torch.testing.assert_close(torch.as_tensor(actual).float(), expected.float(), atol=tolerance, rtol=0)


@pytest.mark.conformance
@pytest.mark.parametrize("size", ["tiny", "full"])
@pytest.mark.parametrize("variant", ["singer", "notes"])
def test_outputs_match_reference(variant, size, tmp_path):
    case, file = (
        load_file(get_kit_directory("rmvpe", size) / f"{variant}.{size}.safetensors"),
        tmp_path / "model.pt",
    )
    standin.write(get_kit_directory("rmvpe", size) / f"{variant}.{size}.layout.json", file)
    tracker = RmvpeTracker(file, FLOAT32, reflect=variant == "singer")
    network = tracker.network
    mel = network.compute_mel(case["audio"], variant == "singer")
    assert_close(mel.T, case["mel"], 1e-3)
    assert_close(network(mel).log(), case["salience"].log(), 2e-4)
    f0 = tracker.track(case["audio"].numpy())
    assert_close(f0, case["f0_100"], 0.02)
    if variant == "notes":
        assert_close(resample_for_tracker(case["audio_24k"]), case["audio"], 5e-6)
    else:
        bottleneck, skips = network.unet.encode(mel, torch.float32)
        assert_close(bottleneck.permute(2, 1, 0), case["bottleneck"], 2e-4)
        assert_close(network.cnn(network.unet.decode(bottleneck, skips)).permute(2, 1, 0), case["cnn"], 2e-4)
        assert_close(f0[::2], case["f0_50"], 0.02)
    if (variant, size) == ("singer", "full"):
        int8_network = RmvpeTracker(file, load_or_skip(Runtime.choose, "full", "cpu", "int8")).network
        assert_close(int8_network(mel).log(), case["salience"].log(), 0.1)
    file.unlink()


def test_the_unoptimized_network_gives_the_same_salience():
    case = load_file(get_kit_directory("rmvpe") / "singer.tiny.safetensors")
    tensors = standin.state_dict(get_kit_directory("rmvpe") / "singer.tiny.layout.json")
    network = load_weights(partial(Rmvpe, RmvpeConfig.from_tensors(tensors)), tensors).float()
    assert_close(network(network.compute_mel(case["audio"], True)).log(), case["salience"].log(), 2e-4)


@pytest.mark.conformance
def test_pitch_decoding_matches_reference():
    case = load_file(get_kit_directory("rmvpe") / "decode.safetensors")
    assert_close(decode_pitch(case["salience"]), case["f0"], 0.02)


@pytest.mark.parametrize("shape", [(4, 1, 16), (8, 7, 24), (16, 202, 32)])
def test_winograd_equals_the_direct_convolution(shape):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(shape), torch.randn(16, shape[2], 3, 3) / 16, torch.randn(16)
    direct = functional.conv2d(x.permute(2, 0, 1), weight, bias, padding=1).relu().permute(1, 2, 0)
    assert_close(WinogradConvolution(weight, bias)(x), direct, 1e-4)


def test_clip_shorter_than_reflection_padding(release):
    assert len(RmvpeTracker(release / "rmvpe/rmvpe.pt", FLOAT32).track(np.ones(400, np.float32))) == 3


def test_error_names_missing_tensor(release, tmp_path):
    tensors = torch.load(release / "rmvpe/rmvpe.pt")
    del tensors["cnn.bias"]
    torch.save(tensors, tmp_path / "cut.pt")
    with pytest.raises(UnavailableError, match=r"lacks 'cnn\.bias'"):
        RmvpeTracker(tmp_path / "cut.pt", FLOAT32)
