import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.kernels import int8_attention
from lemas_tools.kernels.hardware import Hardware, choose_hardware
from lemas_tools.models.flow_tts.network import Dit, DitConfig, DitVariant
from lemas_tools.networks.attention import compute_attention
from lemas_tools.networks.flow import FlowInput, FlowSampler, FlowSchedule
from lemas_tools.networks.loading import load_network, load_weights, select_prefix
from lemas_tools.networks.spectral_convolution import SpectralConvolution
from support.kits import standin
from support.standins.synthesis import KITS

FLOAT32 = choose_hardware("cpu", "float32")
SCHEDULE = FlowSchedule([0.0, 0.2, 0.6], [0.2, 0.4, 0.4], [2.0, 1.0, 0.0], 20.0)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
needs_int8 = pytest.mark.skipif(
    choose_hardware("cpu").precision != "int8", reason="this CPU does not use int8"
)


def create_sampler(hardware):
    stored = standin.state_dict(KITS / "lemas-tts" / "grl.tiny.layout.json")
    tensors = select_prefix(stored, "ema_model.transformer.")
    dit = load_network(lambda: Dit(DitConfig.from_tensors(tensors, DitVariant())), tensors, hardware)
    return FlowSampler(dit, SCHEDULE, dit.compute_modulations(torch.tensor(SCHEDULE.times)), hardware)


def create_inputs(*lengths):
    torch.manual_seed(0)
    return [
        FlowInput(torch.randn(frame_count, 100), torch.randn(frame_count, 128), torch.randn(frame_count, 128))
        for frame_count in lengths
    ]


@torch.inference_mode()
def test_padding_in_a_batch_changes_no_result():
    sample, batch = create_sampler(FLOAT32), create_inputs(70, 23, 64)
    for batched, flow in zip(sample(batch), batch, strict=True):
        assert (batched - sample([flow])[0]).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "bfloat16", 0.03),
        pytest.param("cuda", "float32", 1e-3, marks=needs_cuda),
        pytest.param("cuda", "float16", 0.01, marks=needs_cuda),
        pytest.param("cuda", "bfloat16", 0.03, marks=needs_cuda),
    ],
)
@torch.inference_mode()
def test_other_hardware_matches_float32_and_keeps_a_float32_state(device, precision, tolerance):
    sample, batch = create_sampler(choose_hardware(device, precision)), create_inputs(70, 23)
    for _ in range(2):  # on CUDA, a capture and then a replay
        for actual, expected in zip(sample(batch), create_sampler(FLOAT32)(batch), strict=True):
            assert actual.dtype == torch.float32
            assert (actual.cpu() - expected).norm() < tolerance * expected.norm()


@torch.inference_mode()
def test_the_step_loop_never_reads_a_value_on_the_host():
    """The meta device holds no values, so anything that would make CUDA wait raises there."""
    hardware = Hardware(torch.device("meta"), "bfloat16")
    assert [state.shape for state in create_sampler(hardware)(create_inputs(70, 23))] == [
        (70, 100),
        (23, 100),
    ]


@settings(max_examples=20)
@given(st.integers(1, 200), st.sampled_from([7, 31, 128]))
def test_spectral_convolution_equals_direct_convolution(frame_count, kernel_size):
    torch.manual_seed(frame_count)
    weight, bias, x = torch.randn(8, 2, kernel_size), torch.randn(8), torch.randn(2, frame_count, 8)
    expected = torch.nn.functional.conv1d(x.mT, weight, bias, padding=kernel_size // 2, groups=4).mT[
        :, :frame_count
    ]
    layer = load_weights(lambda: SpectralConvolution(8, kernel_size, 4), {"weight": weight, "bias": bias})
    for convolve in (layer, layer.optimize(FLOAT32)):
        assert (convolve(x) - expected).abs().max() < 1e-3


@needs_int8
@settings(max_examples=20)
@given(st.integers(1, 300), st.sampled_from([0.0, 1.0, 1.5]), st.sampled_from([1e-3, 1.0, 1e3]))
def test_integer_attention_matches_float_attention(frame_count, sharpness, level):
    torch.manual_seed(frame_count)
    query, key, value = torch.randn(2, frame_count, 3 * 128).chunk(3, dim=2)
    inputs = sharpness * query, sharpness * key + 5, level * (value + 1)
    expected = compute_attention(*inputs, 2)
    assert (int8_attention.compute_attention(*inputs, 2) - expected).norm() < 0.02 * expected.norm()
