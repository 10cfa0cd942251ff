import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.report.distribution import Distribution


def build_distribution(values):
    distribution = Distribution()
    for value in values:
        distribution.add(value)
    return distribution


@given(st.lists(st.floats(-1e12, 1e12), min_size=1))
def test_every_value_is_in_a_bar_or_off_the_chart(values):
    histogram = build_distribution(values).build_histogram()
    assert sum(bar.record_count for bar in histogram.bins) + histogram.below + histogram.above == len(values)
    assert 1 < len(histogram.bins) <= 30


def test_quantiles_are_right_to_four_digits():
    values = np.random.default_rng(0).lognormal(2, 1, 5001)
    expected = np.quantile(values, [0.05, 0.5, 0.95], method="inverted_cdf")
    assert build_distribution(values.tolist()).compute_quantiles(0.05, 0.5, 0.95) == pytest.approx(
        expected, rel=5e-4
    )


def test_an_outlier_does_not_widen_the_bins():
    histogram = build_distribution([n / 100 for n in range(101)] + [500]).build_histogram()
    assert (histogram.bins[0].low, histogram.bins[-1].high, histogram.above) == (0, 1, 1)
