"""Group window embeddings by speaker, with the speaker count chosen from the data.

Distances are measured in units of the variance between windows of one speaker, which is estimated from the
recording. The same thresholds therefore serve every encoder.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lemas_tools.diarization.regions import Windows
from lemas_tools.models.speaker.encoder import WINDOW_SECONDS

Embeddings = NDArray[np.float32]
"""[windows, size], of unit length."""
Labels = NDArray[np.intp]
FloatArray = NDArray[np.float64]

MAX_SEPARATION = 1.3
"""Clusters that are separated by less are one speaker."""

_SPEAKER_DRIFT = 0.48  # the variance that averaging does not remove, relative to that of one window
_PRIOR_PAIR_COUNT = 20
_LOWER_QUARTILE_RATIO = 0.85  # to the median, for one speaker
_SEED_WINDOW_COUNT = 3
_BLOCK_SIZE = 400
_THRESHOLD_SCHEDULE = (0.5, 0.75, 1, 1)
_CHANGE_PENALTY, _CHANGE_PENALTY_AT_PAUSE = 0.15, 0.1


@dataclass
class Clusters:
    """Sufficient statistics. A weight counts independent windows: overlapping or short ones count less."""

    sums: FloatArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, indices: slice | Labels) -> "Clusters":
        return Clusters(self.sums[indices], self.weights[indices])

    @property
    def centroids(self) -> FloatArray:
        return self.sums / self.weights[:, None]

    def merge_by_label(self, labels: Labels) -> "Clusters":
        """Return one cluster for each label. `labels` are consecutive integers from 0."""
        sums = np.zeros((labels.max() + 1, self.sums.shape[1]))
        np.add.at(sums, labels, self.sums)
        return Clusters(sums, np.bincount(labels, self.weights))

    def compute_separation(self, other: "Clusters", variance: float) -> FloatArray:
        """Return the squared distance of each pair of centroids, over that expected for one speaker."""
        rows, columns = self.centroids, other.centroids
        errors = _estimate_errors(rows, self.weights, variance)[:, None] + _estimate_errors(
            columns, other.weights, variance
        )
        return compute_squared_distances(rows, columns) / (errors + _SPEAKER_DRIFT * variance)


def compute_squared_distances(rows: NDArray[np.floating], columns: NDArray[np.floating]) -> FloatArray:
    row_norms, column_norms = (np.einsum("ij,ij->i", vectors, vectors) for vectors in (rows, columns))
    return row_norms[:, None] + column_norms - 2 * rows @ columns.T.astype(rows.dtype)


class EmbeddedWindows:
    def __init__(self, windows: Windows, embeddings: Embeddings, prior_variance: float) -> None:
        self.windows, self.embeddings = windows, embeddings
        self.weights = _compute_window_weights(windows)
        self.variance = _estimate_variance(windows, embeddings, prior_variance)

    def merge_by_label(self, labels: Labels) -> Clusters:
        """Return one cluster for each label. `labels` are consecutive integers from 0."""
        membership = csr_array((self.weights.astype(np.float32), (labels, np.arange(len(labels)))))
        return Clusters((membership @ self.embeddings).astype(np.float64), np.bincount(labels, self.weights))

    def decode_states(self, centroids: FloatArray, biases: FloatArray | float = 0.0) -> Labels:
        """Return the sequence of centroids that minimizes distances, `biases` and a penalty per change."""
        costs = compute_squared_distances(self.embeddings, centroids) / self.variance + biases
        costs *= self.weights[:, None]
        is_after_pause = np.diff(self.windows.region_indices, prepend=-1) > 0
        penalties = np.where(is_after_pause, _CHANGE_PENALTY_AT_PAUSE, _CHANGE_PENALTY)
        for index in range(1, len(costs)):
            costs[index] += np.minimum(costs[index - 1] - costs[index - 1].min(), penalties[index])
        path = costs.argmin(1)
        for index in range(len(costs) - 1, 0, -1):
            if costs[index - 1, path[index]] <= costs[index - 1].min() + penalties[index]:
                path[index - 1] = path[index]
        return path


def cluster_windows(embedded: EmbeddedWindows, min_count: int = 1) -> Labels:
    """Return each window's cluster. Reassigning windows as the threshold rises prevents chaining."""
    labels = _label_seeds(embedded.windows.region_indices)
    for fraction in _THRESHOLD_SCHEDULE:
        clusters = embedded.merge_by_label(labels)
        labels = merge_clusters(clusters, embedded.variance, fraction * MAX_SEPARATION, min_count)[labels]
        clusters = embedded.merge_by_label(labels)
        if len(clusters) <= _BLOCK_SIZE:
            decoded_labels = renumber_labels(embedded.decode_states(clusters.centroids))
            if decoded_labels.max() + 1 >= min(min_count, len(clusters)):
                labels = decoded_labels
    return labels


def merge_clusters(clusters: Clusters, variance: float, max_separation: float, min_count: int = 1) -> Labels:
    """Return a label for each cluster. Blocks are merged first, so memory is not quadratic in duration."""
    labels = np.arange(len(clusters))
    if len(clusters) > _BLOCK_SIZE:
        label_count = 0
        for start, stop in pairwise([*range(0, len(clusters), _BLOCK_SIZE), len(clusters)]):
            block_labels = _merge_clusters(
                clusters[start:stop], variance, min_count, min(max_separation, MAX_SEPARATION)
            )
            labels[start:stop] = label_count + block_labels
            label_count += int(block_labels.max()) + 1
    return _merge_clusters(clusters.merge_by_label(labels), variance, min_count, max_separation)[labels]


def _merge_clusters(clusters: Clusters, variance: float, min_count: int, max_separation: float) -> Labels:
    labels, is_active = np.arange(len(clusters)), np.ones(len(clusters), bool)
    clusters = Clusters(clusters.sums.copy(), clusters.weights.copy())
    separations = clusters.compute_separation(clusters, variance)
    np.fill_diagonal(separations, np.inf)
    for _ in range(len(clusters) - min_count):
        kept, merged = divmod(int(separations.argmin()), len(clusters))
        if separations[kept, merged] >= max_separation:
            break
        clusters.sums[kept] += clusters.sums[merged]
        clusters.weights[kept] += clusters.weights[merged]
        labels[labels == merged], is_active[merged] = kept, False
        row = np.where(is_active, clusters[kept : kept + 1].compute_separation(clusters, variance)[0], np.inf)
        separations[kept] = separations[:, kept] = row
        separations[merged] = separations[:, merged] = separations[kept, kept] = np.inf
    return renumber_labels(labels)


def _label_seeds(region_indices: Labels) -> Labels:
    """Divide each region into runs of a few windows, which are more reliable than single ones."""
    window_counts = np.bincount(region_indices)
    run_counts = np.maximum(1, window_counts // _SEED_WINDOW_COUNT)
    positions = np.arange(len(region_indices)) - np.searchsorted(region_indices, region_indices)
    first_runs = np.cumsum(run_counts) - run_counts
    return (
        first_runs[region_indices] + positions * run_counts[region_indices] // window_counts[region_indices]
    )


def renumber_labels(labels: Labels) -> Labels:
    _, first_indices, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first_indices.argsort().argsort()[inverse]


def _compute_window_weights(windows: Windows) -> FloatArray:
    """Divide each region's duration, in units of `WINDOW_SECONDS`, among its windows."""
    starts, ends = windows.spans.T
    new_seconds = ends - np.maximum(starts, np.concatenate([[0], ends[:-1]]))
    region_seconds = np.bincount(windows.region_indices, new_seconds)
    return (region_seconds / np.bincount(windows.region_indices))[windows.region_indices] / WINDOW_SECONDS


def _estimate_variance(windows: Windows, embeddings: Embeddings, prior: float) -> float:
    """Return the variance within a speaker, from nearly disjoint windows that no pause separates."""
    starts, ends = windows.spans.T
    successors = np.searchsorted(starts, np.maximum(ends, starts + WINDOW_SECONDS) - WINDOW_SECONDS / 4)
    has_successor = np.append(windows.region_indices, -1)[successors] == windows.region_indices
    distances = [1 - embeddings[i] @ embeddings[successors[i]] for i in np.flatnonzero(has_successor)]
    # A low quantile, since many pairs span a change of speaker where nobody pauses.
    estimate = np.quantile(distances or [0], 0.25) / _LOWER_QUARTILE_RATIO
    return float(np.average([estimate, prior], weights=[len(distances), _PRIOR_PAIR_COUNT]))


def _estimate_errors(centroids: FloatArray, weights: FloatArray, variance: float) -> FloatArray:
    """Return the squared sampling error of each centroid.

    Repeated audio adds weight but no information. It shows as windows that scatter too little.
    """
    scatter = 1 - np.einsum("ij,ij->i", centroids, centroids)
    return np.maximum(variance / weights, variance - scatter)
