import numpy as np
import pytest

from lemas_tools.audio.f0 import read_f0
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.evaluation.metrics.ffe import count_frame_errors
from lemas_tools.models.swift_f0.loader import HOP, PitchTracker
from lemas_tools.records.read import read_records
from support.shared_data import get_shared_path
from tests.models.support import RUNTIME, create_harmonic_tone, create_noise, create_silence, read_mono


@pytest.fixture(scope="module")
def tracker():
    return PitchTracker(RUNTIME)


@pytest.mark.parametrize("gain", [1, 0.003])
def test_a_glide_is_tracked_without_delay_at_any_level(tracker, gain):
    expected_hz = np.geomspace(110, 440, 2 * SPEECH_SAMPLE_RATE)
    times, hz = tracker.track(gain * create_harmonic_tone(expected_hz))
    cents = 1200 * np.log2(hz[5:-5] / expected_hz[np.rint(times[5:-5] * SPEECH_SAMPLE_RATE).astype(int)])
    assert np.abs(cents).mean() < 8  # an offset of one frame would give 19


def test_the_last_onset_of_a_long_recording_is_as_accurate_as_the_first(tracker):
    recording = np.tile(np.concatenate([create_silence(3), create_harmonic_tone(440, 2)]), 24)
    times, hz = tracker.track(recording)
    assert len(times) == len(recording) // HOP
    onsets = times[1:][np.diff((hz > 0).astype(int)) == 1]
    assert onsets == pytest.approx(3 + 5 * np.arange(24), abs=0.025)


def test_windowed_tracking_equals_a_single_pass(tracker):
    from swift_f0 import SwiftF0

    waveform = 5 * create_harmonic_tone(200 + 50 * np.sin(np.arange(20 * SPEECH_SAMPLE_RATE + 77) / 3000))
    expected, actual = SwiftF0(threads=1).detect(waveform, SPEECH_SAMPLE_RATE), tracker.estimate(waveform)
    assert actual.times == pytest.approx(expected.timestamps)
    assert actual.hz == pytest.approx(expected.pitch_hz, rel=1e-4)
    assert actual.confidence == pytest.approx(expected.confidence, abs=1e-4)


@pytest.mark.parametrize("samples", [create_silence(1), create_noise(1), create_noise(1, 2e-5)])
def test_silence_and_noise_are_unvoiced(tracker, samples):
    assert tracker.track(samples).hz.tolist() == [0] * 62


def test_less_than_a_frame_is_rejected(tracker):
    with pytest.raises(RecordError, match="too short"):
        tracker.track(create_silence(0.01))


def test_singing_agrees_with_the_annotated_contour(tracker):
    clip = next(
        r for r in read_records(get_shared_path("data/singing/manifest.jsonl")) if r["source"] == "mir1k"
    )
    errors = count_frame_errors(tracker.track(read_mono(clip["audio"])), read_f0(clip["ref"]["f0"]))
    assert errors.pitch_errors + errors.voicing_errors < 0.15 * errors.frame_count
