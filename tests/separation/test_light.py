import numpy as np
import pytest
import soxr

from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.evaluation.metrics.sdr import compute_distortion_ratios
from lemas_tools.model_check import espeak
from lemas_tools.records.read import read_records
from lemas_tools.separation.separator import Separator
from support.shared_data import get_shared_path
from tests.separation.conftest import create_runtime


@pytest.fixture(scope="module")
def vocals():
    separator = Separator(create_runtime())
    return lambda samples, sample_rate=espeak.SAMPLE_RATE: (
        separator.split(Audio(samples.astype(np.float32), sample_rate)).vocals
    )


@pytest.fixture(scope="module")
def voice():
    speech = espeak.synthesize_speech("All along the river, a lonely sailor was singing of home.")[:, None]
    return 0.1 * speech / speech.std()


@pytest.fixture(scope="module")
def band(voice):
    """Plucked chords, as loud as the voice."""
    time = np.arange(len(voice))[:, None] / espeak.SAMPLE_RATE
    partials = [(hz * harmonic, harmonic**-1.5) for hz in (131, 262, 330, 392) for harmonic in range(1, 9)]
    chords = sum(level * np.sin(2 * np.pi * hz * time) for hz, level in partials) * np.exp(-3 * (time % 0.8))
    return 0.1 * chords / chords.std()


@pytest.mark.parametrize("sample_rate", [8000, 16000, 44100, 96000])
def test_separates_vocals_at_any_sample_rate(vocals, voice, band, sample_rate):
    voice, band = (soxr.resample(samples, espeak.SAMPLE_RATE, sample_rate) for samples in (voice, band))
    assert compute_distortion_ratios(vocals(voice + band, sample_rate), voice).sdr > 8


def test_speech_is_kept_and_accompaniment_is_suppressed(vocals, voice, band):
    assert compute_distortion_ratios(vocals(voice), voice).sdr > 15
    assert vocals(band).std() < 0.1 * band.std()
    assert not vocals(np.zeros((1000, 2))).any()


def test_output_is_gain_invariant(vocals, voice, band):
    assert compute_distortion_ratios(1000 * vocals((voice + band) / 1000), vocals(voice + band)).sdr > 40


def test_dc_offset_is_excluded_from_vocals(vocals, voice, band):
    assert compute_distortion_ratios(vocals(voice + band + 0.3), vocals(voice + band)).sdr > 20


def test_stereo_improves_sdr_at_any_panning(vocals, voice, band):
    mono = vocals(voice + band)
    assert compute_distortion_ratios(vocals((voice + band).repeat(2, 1))[:, :1], mono).sdr > 40
    for channel_gains in ([1, 1], [2, 0]):
        stereo = vocals(voice * channel_gains + band * [0.3, 1.7])
        assert (
            compute_distortion_ratios(stereo, voice * channel_gains).sdr
            > compute_distortion_ratios(mono, voice).sdr
        )


def test_real_songs_improve_si_sdr_by_5_5_db(vocals):
    gains = []
    for record in read_records(get_shared_path("data/stems/manifest.jsonl")):
        if "vocals" in record["ref"]:
            mixture, expected = read_audio(record["audio"]), read_audio(record["ref"]["vocals"]).samples
            before, after = (
                compute_distortion_ratios(samples, expected).si_sdr
                for samples in (mixture[0], vocals(*mixture))
            )
            gains.append(after - before)
    assert np.mean(gains) >= 5.5
