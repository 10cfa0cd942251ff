"""Predict the embeddings of degraded and of overlapped speech, by augmenting the recording's own windows.

Noise, music, clipping, a narrow band or a second voice moves an embedding as far as a change of speaker
does. A cluster that matches such a variant of other clusters is therefore not a speaker.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.diarization.clustering import (
    Clusters,
    EmbeddedWindows,
    Embeddings,
    FloatArray,
    Labels,
    compute_squared_distances,
)
from lemas_tools.diarization.defects import Defect, DefectEvidence

Speakers = tuple[int, ...]
"""The clusters that are active at once: one, or two in overlapped speech."""

EXEMPLAR_COUNT = 4

_NOISE_GAIN = 0.4  # an SNR of 8 dB
_LOW_NOISE_CORNER_HZ, _NARROW_BAND_HZ = 100, 3000
_CLIPPING_QUANTILE = 0.92
_MAX_MIXED_SPEAKERS = 16  # the most active ones, since the cost is quadratic
_MAX_DEGRADED_SEPARATION, _MAX_MIXED_SEPARATION = 1.6, 1.3
_MAX_UNDETECTED_SEPARATION = 1.0  # from a variant whose defect the waveform does not show
_SMALL_CLUSTER_WEIGHT, _MAX_SMALL_CLUSTER_SEPARATION = 3, 1.5
# The cost of a state with a second pitch, and the additional cost of a pair, in units of the variance.
_PITCH_BIAS, _MIN_PITCH_BIAS, _SECOND_PITCH_WEIGHT, _OVERLAP_BIAS = -0.1, -1.0, 40, 0.35


class State(NamedTuple):
    speakers: Speakers
    defect: Defect | None = None


class VariantBank:
    """Embeds the variants of each cluster's `exemplars`, which are normalized windows, on first use."""

    def __init__(
        self, exemplars: Sequence[Sequence[Samples]], embed: Callable[[Iterable[Samples]], Embeddings]
    ) -> None:
        self._exemplars, self._embed = exemplars, embed
        self._centroids: dict[Speakers, FloatArray] = {}

    def compute_variants(self, speakers: Sequence[int]) -> tuple[list[State], FloatArray]:
        """Return the state and the centroid of each variant of `speakers`."""
        keys: list[Speakers] = [(speaker,) for speaker in speakers]
        keys += combinations(sorted(speakers[:_MAX_MIXED_SPEAKERS]), 2)
        if new_keys := [key for key in keys if key not in self._centroids]:
            embeddings = self._embed(window for key in new_keys for window in self._create_windows(key))
            centroids = iter(embeddings.reshape(-1, EXEMPLAR_COUNT, embeddings.shape[1]).mean(1))
            for key in new_keys:
                self._centroids[key] = np.array([next(centroids) for _ in _list_states(key)], np.float64)
        states = [state for key in keys for state in _list_states(key)]
        return states, np.concatenate([self._centroids[key] for key in keys])

    def _create_windows(self, key: Speakers) -> Iterator[Samples]:
        if len(key) == 1:
            return (degrade(window) for _, degrade in _DEGRADATIONS for window in self._exemplars[key[0]])
        return map(np.add, *(self._exemplars[speaker] for speaker in key))


def select_speakers(
    embedded: EmbeddedWindows, labels: Labels, bank: VariantBank, evidence: DefectEvidence, min_count: int
) -> list[int]:
    """Return the clusters that are not variants of the others, the most active first."""
    # A cluster can hold several speakers with one defect, so each of its runs is tested separately.
    is_run_start = (np.diff(labels, prepend=-1) != 0) | (
        np.diff(embedded.windows.region_indices, prepend=-1) > 0
    )
    run_indices = np.cumsum(is_run_start) - 1
    runs, run_labels = embedded.merge_by_label(run_indices), labels[is_run_start]
    detection_counts = np.add.reduceat(evidence.is_detected, np.flatnonzero(is_run_start), dtype=np.intp)
    has_defect = 2 * detection_counts >= np.bincount(run_indices)[:, None]
    clusters = embedded.merge_by_label(labels)

    def is_variant(cluster: int, speakers: list[int]) -> bool:
        if clusters.weights[cluster] < _SMALL_CLUSTER_WEIGHT:  # often outliers of a larger cluster
            separations = clusters[cluster : cluster + 1].compute_separation(clusters, embedded.variance)
            if separations[0, speakers].min() < _MAX_SMALL_CLUSTER_SEPARATION:
                return True
        states, centroids = bank.compute_variants(speakers)
        variants = Clusters(centroids * EXEMPLAR_COUNT, np.full(len(states), EXEMPLAR_COUNT, np.float64))
        indices, defects = np.flatnonzero(run_labels == cluster), np.array([state.defect for state in states])
        limits = np.where(defects == Defect.OVERLAP, _MAX_MIXED_SEPARATION, _MAX_DEGRADED_SEPARATION)
        limits = np.where(has_defect[indices][:, defects], limits, _MAX_UNDETECTED_SEPARATION)
        cluster_runs = runs[indices]
        ratios = cluster_runs.compute_separation(variants, embedded.variance) / limits
        # A similar voice is near the variants too, but nearer to the unmodified speech.
        distances = compute_squared_distances(cluster_runs.centroids, centroids)
        clean_distances = compute_squared_distances(cluster_runs.centroids, clusters.centroids[speakers])
        is_nearer = distances < clean_distances.min(1, keepdims=True)
        is_explained = (is_nearer & (ratios < 1)).any(1)
        return bool(np.average(is_explained, weights=cluster_runs.weights) > 0.5)

    candidates = np.argsort(-clusters.weights, kind="stable").tolist()
    speakers = candidates[:1]
    for index, cluster in enumerate(candidates[1:], 1):
        if len(speakers) + len(candidates) - index <= min_count or not is_variant(cluster, speakers):
            speakers.append(cluster)
    for cluster in speakers[-2::-1]:  # a variant can be more active than its source
        other_speakers = [speaker for speaker in speakers if speaker != cluster]
        if len(speakers) > min_count and is_variant(cluster, other_speakers):
            speakers = other_speakers
    return speakers


def decode_speakers(
    embedded: EmbeddedWindows,
    clusters: Clusters,
    speakers: list[int],
    bank: VariantBank,
    evidence: DefectEvidence,
) -> list[Speakers]:
    """Return each window's speakers, the dominant one first."""
    variant_states, variant_centroids = bank.compute_variants(speakers)
    states = [State((speaker,)) for speaker in speakers] + variant_states
    centroids = np.concatenate([clusters.centroids[speakers], variant_centroids])
    pitch_biases = (_PITCH_BIAS - _SECOND_PITCH_WEIGHT * evidence.second_pitch).clip(min=_MIN_PITCH_BIAS)
    biases = np.zeros((len(pitch_biases), len(states)))
    for index, state in enumerate(states):
        if state.defect is Defect.MUSIC:
            biases[:, index] = pitch_biases
        elif state.defect is Defect.OVERLAP:
            biases[:, index] = pitch_biases + _OVERLAP_BIAS
            # A few mixtures are a noisy estimate, so it is shrunk toward the mean of the two speakers.
            centroids[index] = (centroids[index] + clusters.centroids[list(state.speakers)].mean(0)) / 2
    distances = compute_squared_distances(embedded.embeddings, clusters.centroids)
    return [
        tuple(sorted(states[index].speakers, key=window_distances.__getitem__))
        for index, window_distances in zip(embedded.decode_states(centroids, biases), distances, strict=True)
    ]


def _list_states(speakers: Speakers) -> list[State]:
    if len(speakers) > 1:
        return [State(speakers, Defect.OVERLAP)]
    return [State(speakers, defect) for defect, _ in _DEGRADATIONS]


def _filter_samples(samples: Samples, compute_gain: Callable[[FloatArray], ArrayLike]) -> Samples:
    hz = np.fft.rfftfreq(len(samples), 1 / SPEECH_SAMPLE_RATE)
    return np.fft.irfft(np.multiply(np.fft.rfft(samples), compute_gain(hz)), len(samples)).astype(np.float32)


def _add_noise(samples: Samples, corner_hz: float = np.inf) -> Samples:
    white_noise = np.random.default_rng(0).standard_normal(len(samples), np.float32)
    noise = _filter_samples(white_noise, lambda hz: 1 / np.hypot(1, hz / corner_hz))
    return samples + noise * (_NOISE_GAIN * samples.std() / noise.std())


def _add_chords(samples: Samples) -> Samples:
    """Add a stand-in for music: harmonic notes that decay, and change four times in a window."""
    rng = np.random.default_rng(zlib.crc32(samples))
    times = np.arange(len(samples) // 4, dtype=np.float32) / SPEECH_SAMPLE_RATE
    harmonics = np.arange(1, 7)
    hz = 65 * 2 ** rng.uniform(0, 3, (4, 4, 1, 1)) * harmonics[:, None]  # [chords, notes, harmonics, 1]
    partials = np.sin(2 * np.pi * hz.astype(np.float32) * times) / harmonics[:, None]
    chords = np.resize(partials.sum((1, 2)) * np.exp(-2 * times), len(samples)).astype(np.float32)
    return samples + chords * (_NOISE_GAIN * samples.std() / chords.std())


def _clip_peaks(samples: Samples) -> Samples:
    limit = np.quantile(np.abs(samples), _CLIPPING_QUANTILE)
    return samples.clip(-limit, limit)


_DEGRADATIONS: tuple[tuple[Defect, Callable[[Samples], Samples]], ...] = (
    (Defect.NOISE, _add_noise),
    (Defect.NOISE, lambda samples: _add_noise(samples, _LOW_NOISE_CORNER_HZ)),
    (Defect.NARROW_BAND, lambda samples: _filter_samples(samples, lambda hz: 1.0 * (hz < _NARROW_BAND_HZ))),
    (Defect.CLIPPING, _clip_peaks),
    (Defect.MUSIC, _add_chords),
)
