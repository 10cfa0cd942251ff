import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import UnavailableError
from lemas_tools.kernels.hardware import choose_hardware
from lemas_tools.networks.layers import Linear
from lemas_tools.networks.loading import create_parameter

try:
    choose_hardware("cpu", "int8")
except UnavailableError:
    pytest.skip("this CPU has no AVX2", allow_module_level=True)

from lemas_tools.kernels.int8 import Int8Linear


def compute_relative_error(weight, x, kernel_size=1, stride=1, gelu=False, balance=None):
    bias = torch.linspace(-1, 1, len(weight))
    layer = Linear(x.shape[2], len(weight), kernel_size, stride, input_activation="gelu" if gelu else None)
    layer.weight, layer.bias = create_parameter(weight), create_parameter(bias)
    balance = torch.ones(x.shape[2]) if balance is None else balance
    expected, actual = layer(x), Int8Linear(weight, bias, balance, kernel_size, stride, gelu)(x)
    assert actual.shape == expected.shape
    return float((actual - expected).norm() / expected.norm())


@given(
    st.sampled_from([(1, 1), (2, 2), (3, 2), (3, 1)]),
    st.sampled_from([3, 4, 13, 479, 481, 1000]),
    st.sampled_from([30, 32, 50]),
    st.integers(1, 3),
    st.booleans(),
)
def test_int8_linear_matches_float32(window, frame_count, output_size, batch_size, gelu):
    torch.manual_seed(0)
    weight, x = torch.randn(output_size, window[0] * 512), 2 * torch.randn(batch_size, frame_count, 512)
    assert compute_relative_error(weight, x, *window, gelu) < 0.04


@pytest.mark.parametrize("nonzero_count", [1, 2, 5, 17, 128, 256])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_the_sums_cannot_overflow(nonzero_count, scale):
    """An input parallel or antiparallel to a weight row maximizes the magnitude of the sum."""
    rows = np.random.default_rng(nonzero_count).choice([-1.0, 1.0], (16, 256))
    rows[:2], rows[:, nonzero_count:] = [[1], [-1]], 0
    weight = torch.from_numpy(rows).float()
    assert compute_relative_error(weight / scale, scale * torch.cat([weight, -weight])[None]) < 0.07


def test_a_frame_does_not_depend_on_its_neighbours():
    torch.manual_seed(0)
    layer = Int8Linear(torch.randn(32, 256), None, torch.ones(256))
    x = torch.randn(1, 20, 256) * torch.logspace(-3, 3, 20)[:, None]
    assert torch.equal(layer(x)[:, 7:8], layer(x[:, 7:8]))
    assert not layer(torch.zeros(1, 1, 256)).any()


def test_balance_preserves_channels_of_small_magnitude():
    torch.manual_seed(0)
    magnitudes = torch.logspace(-2, 2, 256)
    weight, x = torch.randn(32, 256) / magnitudes, torch.randn(1, 50, 256) * magnitudes
    assert (
        compute_relative_error(weight, x, balance=magnitudes) < 0.04 < 0.5 < compute_relative_error(weight, x)
    )
