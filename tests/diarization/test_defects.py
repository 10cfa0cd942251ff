import numpy as np
import pytest
import soxr

from lemas_tools.diarization.clustering import EmbeddedWindows
from lemas_tools.diarization.defects import Defect, DefectEvidence, WindowFeatures, compute_features
from lemas_tools.diarization.regions import plan_windows
from lemas_tools.diarization.variants import State, select_speakers

TIMES = np.arange(25600) / 16000
VARIANCE = 0.2


def create_syllables(hz):
    harmonics = np.arange(1, 7000 // hz)[:, None]
    tone = (np.cos(2 * np.pi * hz * harmonics * TIMES) / harmonics).sum(0)
    return np.float32(tone * np.sin(2 * np.pi * TIMES) ** 4 * np.exp(-TIMES))


@pytest.mark.parametrize(
    ("degrade", "expected"),
    [
        (lambda samples: samples, set()),
        (np.zeros_like, set()),
        (lambda samples: soxr.resample(soxr.resample(samples, 8, 3), 3, 8), {Defect.NARROW_BAND}),
        (lambda samples: samples.clip(-0.4, 0.4), {Defect.CLIPPING}),
        (lambda samples: samples + create_syllables(205), {Defect.OVERLAP}),
    ],
)
def test_only_the_planted_defect_is_detected(degrade, expected):
    samples = create_syllables(120)
    evidence = DefectEvidence([compute_features(window) for window in (degrade(samples), samples, samples)])
    assert set(np.flatnonzero(evidence.is_detected[0])) == expected


def test_noise_raises_the_noise_floor():
    noise = np.random.default_rng(0).normal(0, 0.1, len(TIMES))
    assert compute_features(create_syllables(120) + noise).has_noise_floor


def select_from_two_clusters(second_seconds, speaker_distance, variant_distance, is_clipped=False):
    """The distances are squared, from the second cluster to the first and to its clipped variant."""
    windows = plan_windows(np.array([[0, 16], [20, 20 + second_seconds]]), 1.6)
    labels = windows.region_indices
    angles = np.arccos(1 - np.array([speaker_distance, 0, variant_distance]) / 2) * [1, 1, -1]
    first, second, variant = np.column_stack([np.cos(angles), np.sin(angles)])

    class FakeBank:
        def compute_variants(self, speakers):
            return [State((speakers[0],), Defect.CLIPPING)], np.array(
                [variant if speakers == [0] else 10 * variant]
            )

    embedded = EmbeddedWindows(windows, np.float32([first, second])[labels], VARIANCE)
    embedded.variance = VARIANCE
    evidence = DefectEvidence(
        [WindowFeatures(False, False, is_clipped and label == 1, 0) for label in labels]
    )
    return select_speakers(embedded, labels, FakeBank(), evidence, 1)


@pytest.mark.parametrize(("is_clipped", "expected"), [(True, [0]), (False, [0, 1])])
def test_cluster_near_a_variant_is_a_speaker_unless_it_has_the_defect(is_clipped, expected):
    assert select_from_two_clusters(8, 1.0, 0.65, is_clipped) == expected


@pytest.mark.parametrize(
    ("seconds", "distance", "expected"), [(1.6, 0.7, [0]), (8, 0.7, [0, 1]), (1.6, 1.0, [0, 1])]
)
def test_short_cluster_is_a_speaker_only_if_it_is_distinct(seconds, distance, expected):
    assert select_from_two_clusters(seconds, distance, 3.0) == expected
