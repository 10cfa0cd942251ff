"""NumPy versions of the few SciPy functions that checking needs, since SciPy is slow to import."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lemas_tools.alignment.viterbi import Float32Array


def compute_softmax(scores: Float32Array, axis: int) -> Float32Array:
    exponentials: Float32Array = np.exp(scores - scores.max(axis, keepdims=True))
    exponentials /= exponentials.sum(axis, keepdims=True)
    return exponentials


def compute_running_max[Scalar: np.generic](values: NDArray[Scalar], radius: int) -> NDArray[Scalar]:
    """Return the maximum within `radius` indices of each value."""
    return sliding_window_view(np.pad(values, radius, "edge"), 2 * radius + 1).max(1)


def create_dct_matrix(input_size: int, coefficient_count: int) -> Float32Array:
    """Return the first columns of the orthonormal DCT-II, as [input_size, coefficient_count]."""
    angles = np.pi / input_size * np.outer(np.arange(input_size) + 0.5, np.arange(coefficient_count))
    matrix = np.cos(angles)
    return (matrix / np.linalg.norm(matrix, axis=0)).astype(np.float32)
