import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.audio.pitch_shift import shift_pitch

SAMPLE_RATE = 2000


@pytest.mark.parametrize("semitones", [-5, 2])
def test_pitch_moves_exactly_and_timing_and_level_stay_across_windows(semitones):
    times = np.arange(40 * SAMPLE_RATE) / SAMPLE_RATE
    tone = (0.5 * np.sin(2 * np.pi * 110 * times) * (times < 35)).astype(np.float32)[:, None]
    shifted = np.concatenate(list(shift_pitch(np.array_split(tone, 7), SAMPLE_RATE, semitones)))[:, 0]
    peak_hz = np.abs(np.fft.rfft(shifted[: 20 * SAMPLE_RATE])).argmax() / 20
    assert abs(1200 * np.log2(peak_hz / 110) - 100 * semitones) < 2
    levels = shifted.reshape(-1, SAMPLE_RATE // 10).std(1) / tone[:SAMPLE_RATE].std()
    assert np.abs(levels[2:348] - 1).max() < 0.15 and levels[352:].max() < 0.01


@settings(max_examples=15)
@given(st.sampled_from([1, 39, 1000, 60_000, 60_001, 61_999, 62_000, 62_001]), st.integers(1, 3))
def test_the_shape_is_kept(frame_count, channel_count):
    samples = np.ones((frame_count, channel_count), np.float32)
    assert np.concatenate(list(shift_pitch([samples], SAMPLE_RATE, 3))).shape == samples.shape
