import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.runtime import Runtime
from lemas_tools.quality.meter import OPTIONAL_MEASURES, QualityMeter
from lemas_tools.quality.voices import score_second_voice
from tests.quality.samples import SAMPLE_RATE, synthesize_speech


def measure_signal(samples, sample_rate=SAMPLE_RATE, cuts=()):
    blocks = np.split(np.float32(samples).reshape(len(samples), -1), sorted(cuts))
    return QualityMeter(Runtime.choose("light", "cpu"), OPTIONAL_MEASURES).measure(blocks, sample_rate)


def create_noise(sample_count):
    return np.random.default_rng(0).normal(size=sample_count)


@pytest.mark.parametrize("snr", [5, 15, 25])
def test_the_snr_is_that_of_added_noise_whatever_the_padding(snr):
    speech = synthesize_speech()
    noisy = speech + 0.05 * 10 ** (-snr / 20) * create_noise(len(speech))
    assert measure_signal(np.pad(noisy, SAMPLE_RATE))["snr"] == pytest.approx(snr, abs=2.5)


def test_clipping_is_found_at_any_level_in_any_channel_and_after_resampling():
    speech = synthesize_speech()
    clipped = speech.clip(-(peak := np.quantile(np.abs(speech), 0.95)), peak)
    assert measure_signal(speech / np.abs(speech).max())["clipping"] == 0
    assert measure_signal(np.sin(0.17 * np.arange(SAMPLE_RATE)))["clipping"] == 0
    for samples in (clipped / peak, 0.2 * clipped, np.stack([speech, clipped], 1)):
        assert measure_signal(samples)["clipping"] == pytest.approx(0.05, abs=0.01)
    assert measure_signal(soxr.resample(clipped, SAMPLE_RATE, 44_100), 44_100)["clipping"] > 0.01


@pytest.mark.parametrize("source_rate", [6000, 8000, 16_000])
def test_upsampling_and_a_noise_floor_do_not_add_bandwidth(source_rate):
    samples = soxr.resample(soxr.resample(synthesize_speech(), SAMPLE_RATE, source_rate), source_rate, 48_000)
    actual = measure_signal(samples + 2e-4 * create_noise(len(samples)), 48_000)["bandwidth"]
    assert actual == pytest.approx(source_rate / 2, rel=0.08)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 30_000), max_size=4, unique=True))
def test_block_boundaries_do_not_matter(cuts):
    assert measure_signal(synthesize_speech(), cuts=cuts) == measure_signal(synthesize_speech())


def test_long_silence_is_skipped_and_silence_alone_is_an_error():
    assert measure_signal(np.pad(synthesize_speech(), (40 * SAMPLE_RATE, 0)))["snr"] > 25
    for samples, code in ((np.zeros(SAMPLE_RATE), "silent_audio"), (create_noise(100), "short_audio")):
        with pytest.raises(RecordError) as error:
            measure_signal(samples)
        assert error.value.code == code
    with pytest.raises(UsageError, match="not 'snr'"):
        QualityMeter(Runtime.choose("light", "cpu"), ["snr"])


def test_a_second_voice_scores_high_at_any_position():
    rng = np.random.default_rng(0)
    first, second = (list(rng.normal(0, 0.03, (8, 256)) + rng.normal(0, 0.05, 256)) for _ in range(2))
    mixed_scores = [score_second_voice([*first[:index], *second[:2], *first[index:]]) for index in (0, 4, 8)]
    assert min(mixed_scores) > 3 * score_second_voice(first)
    assert score_second_voice([]) == score_second_voice(first[:1]) == 0
