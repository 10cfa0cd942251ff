import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.audio.loudness import MAX_PEAK, MIN_LUFS, compute_loudness_gain, measure_loudness


def create_tone(dbfs, seconds, sample_rate=48_000):
    times = np.arange(round(seconds * sample_rate)) / sample_rate
    return (10 ** (dbfs / 20) * np.sin(2 * np.pi * 997 * times)).astype(np.float32)


@pytest.mark.parametrize("sample_rate", [16_000, 22_050, 44_100, 48_000, 96_000])
def test_the_reference_tone_of_the_standard(sample_rate):
    tone = create_tone(0, 1, sample_rate)
    assert measure_loudness(tone, sample_rate) == pytest.approx(-3.01, abs=0.1)
    assert measure_loudness(np.stack([tone, tone], 1), sample_rate) == pytest.approx(0, abs=0.1)
    assert measure_loudness(tone[: sample_rate // 5], sample_rate) == pytest.approx(-3.01, abs=0.1)


def test_quiet_parts_are_gated_out():
    parts = [create_tone(-80, 3), create_tone(-40, 3), create_tone(-20, 20), create_tone(-40, 3)]
    assert measure_loudness(parts, 48_000) == pytest.approx(-23.01, abs=0.1)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 16_000), max_size=5))
def test_block_boundaries_do_not_matter(cuts):
    samples = np.random.default_rng(0).normal(0, 0.1, (16_000, 2)).astype(np.float32)
    actual = measure_loudness(np.split(samples, sorted(cuts)), 16_000)
    assert actual == pytest.approx(measure_loudness(samples, 16_000))


def test_the_gain_reaches_the_target_unless_that_would_clip():
    tone = create_tone(-40, 1)
    assert measure_loudness(tone * compute_loudness_gain(tone, 48_000, -16), 48_000) == pytest.approx(-16)
    tone[100] = -0.5
    assert 0.5 * compute_loudness_gain(tone, 48_000, -16) == pytest.approx(MAX_PEAK)
    assert (measure_loudness(0 * tone, 48_000), compute_loudness_gain([], 48_000, -16)) == (MIN_LUFS, 1)
