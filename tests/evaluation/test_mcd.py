from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.evaluation.metrics.mcd import compute_dtw_distance, compute_mcd
from tests.models.support import create_harmonic_tone, create_noise, create_silence


def generate_phrase(*seconds):
    return np.concatenate(
        [create_harmonic_tone(400, length, tilt) for length, tilt in zip(seconds, (0, 2, 1), strict=True)]
    )


def compute_reference_dtw(first, second):
    @cache
    def find_min_cost(row, column):
        if min(row, column) < 0:
            return (0 if row == column else np.inf), 0
        total, steps = min(
            find_min_cost(row - down, column - across) for down, across in ((1, 1), (1, 0), (0, 1))
        )
        return total + np.linalg.norm(first[row] - second[column]), steps + 1

    total, steps = find_min_cost(len(first) - 1, len(second) - 1)
    return total / steps


@given(st.integers(1, 12), st.integers(0, 12), st.integers(0, 2**16))
def test_dtw_finds_the_minimum_cost_path(frame_count, extra_count, seed):
    generator = np.random.default_rng(seed)
    longer, shorter = (
        generator.standard_normal((n, 3), np.float32) for n in (frame_count + extra_count, frame_count)
    )
    assert compute_dtw_distance(longer, shorter, 12) == pytest.approx(
        compute_reference_dtw(longer, shorter), rel=1e-5
    )


@given(st.lists(st.integers(1, 3), min_size=1, max_size=200))
def test_a_narrow_band_follows_a_known_path_and_always_reaches_the_end(repeats):
    shorter = np.arange(len(repeats), dtype=np.float32)[:, None]
    longer = shorter.repeat(repeats, axis=0)
    drift = np.abs(longer[:, 0] - np.linspace(0, len(shorter) - 1, len(longer))).max()
    assert compute_dtw_distance(longer, shorter, int(drift) + 2) == 0
    assert np.isfinite(compute_dtw_distance(longer, shorter, 1))


def test_the_scale_is_the_rms_difference_of_the_spectra_in_decibels():
    white = create_noise(2)
    hz = np.fft.rfftfreq(len(white), 1 / SPEECH_SAMPLE_RATE)
    mel = np.where(hz < 1000, 0.015 * hz, 15 + 27 * np.log(np.maximum(hz, 1) / 1000) / np.log(6.4))
    decibels = 3 * np.cos(2 * np.pi * mel / mel[-1])
    coloured = np.fft.irfft(np.fft.rfft(white) * 10 ** (decibels / 20)).astype(np.float32)
    assert compute_mcd(coloured, white) == pytest.approx(3 / np.sqrt(2), rel=0.03)


def test_mcd_ignores_level_tempo_and_pauses_but_not_spectra():
    reference = generate_phrase(1, 1, 1)
    assert compute_mcd(0.01 * reference, reference) == pytest.approx(0, abs=1e-3)
    assert compute_mcd(np.concatenate([create_silence(20), generate_phrase(2, 0.5, 1)]), reference) < 0.5
    assert compute_mcd(reference[::-1], reference) > 2


@pytest.mark.parametrize(
    ("samples", "message"), [(create_silence(1), "silent"), (create_noise(0.01), "too short")]
)
def test_silent_or_short_audio_is_an_error(samples, message):
    with pytest.raises(RecordError, match=message):
        compute_mcd(samples, create_noise(1))
