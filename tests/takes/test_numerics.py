import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft, ndimage, special

from lemas_tools.takes.numerics import compute_running_max, compute_softmax, create_dct_matrix


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(8, 40), st.integers(0, 12), st.integers(0, 99))
def test_results_equal_scipys(size, radius, seed):
    values = np.random.default_rng(seed).normal(0, 30, (3, size)).astype(np.float32)
    assert np.allclose(compute_softmax(values, 0), special.softmax(values, 0))
    assert np.allclose(values @ create_dct_matrix(size, 8), fft.dct(values, norm="ortho")[:, :8], atol=1e-3)
    for row in (values[0], values[1] > 40):
        assert np.array_equal(compute_running_max(row, radius), ndimage.maximum_filter1d(row, 2 * radius + 1))
