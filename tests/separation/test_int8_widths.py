"""The RoFormer's hidden size is 384, which needs int8 block sizes other than the usual 256."""

import numpy as np
import pytest
import torch

from tests.networks.test_int8 import compute_relative_error


@pytest.mark.parametrize("hidden_size", [128, 384, 640])
@pytest.mark.parametrize(("kernel_size", "stride", "gelu"), [(1, 1, False), (1, 1, True), (3, 2, False)])
def test_int8_approximates_float32(hidden_size, kernel_size, stride, gelu):
    torch.manual_seed(0)
    assert (
        compute_relative_error(
            torch.randn(50, kernel_size * hidden_size),
            torch.randn(2, 31, hidden_size),
            kernel_size,
            stride,
            gelu,
        )
        < 0.03
    )


@pytest.mark.parametrize("hidden_size", [128, 384])
def test_accumulators_do_not_overflow(hidden_size):
    weight = torch.from_numpy(np.random.default_rng(0).choice([-1.0, 1.0], (16, hidden_size))).float()
    assert compute_relative_error(weight, torch.cat([weight, -weight])[None]) < 0.07
