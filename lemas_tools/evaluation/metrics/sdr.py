"""Signal-to-distortion ratios in decibels, over all samples and channels at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LIMIT_DB = 100.0  # an exact copy or silence gives an infinite ratio, which breaks JSON and means


class DistortionRatios(NamedTuple):
    sdr: float
    """With no filter and no scaling allowed, as in the Music Demixing Challenge."""

    si_sdr: float


def compute_distortion_ratios(
    estimate: NDArray[np.floating], reference: NDArray[np.floating]
) -> DistortionRatios:
    """Return SDR and SI-SDR of two [frames, channels] signals. The shorter one is zero-padded."""
    frame_count = max(len(estimate), len(reference))
    actual, target = (
        np.pad(samples, [(0, frame_count - len(samples)), (0, 0)]).astype(np.float64).ravel()
        for samples in (estimate, reference)
    )
    scaled = target * (actual @ target) / (target @ target)
    return DistortionRatios(
        _compute_ratio_db(target, actual - target), _compute_ratio_db(scaled, actual - scaled)
    )


def _compute_ratio_db(signal: NDArray[np.float64], noise: NDArray[np.float64]) -> float:
    if not signal.any():
        return -LIMIT_DB
    with np.errstate(divide="ignore"):
        return float(np.clip(10 * np.log10((signal @ signal) / (noise @ noise)), -LIMIT_DB, LIMIT_DB))
