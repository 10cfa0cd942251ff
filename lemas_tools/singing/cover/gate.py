"""Distinguish singing from accompaniment residue in a separated vocal."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from lemas_tools.audio.activity import compute_frame_power, find_true_runs
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import Series
from lemas_tools.singing.timeline import normalize_block_size
from lemas_tools.transcription.contour import Contour
from lemas_tools.transcription.spectral_features import FRAME_RATE, HOP_LENGTH

_HOLD_FRAMES = 20  # of 10 ms: consonants and releases lie within this distance of voiced frames
_FADE_FRAMES = 5
_RESIDUE_DB, _WEAK_DB, _MASKED_DB = 20, 10, 4
_MIN_VOICED_FRAMES = 10


def remove_residue(contour: Contour) -> Contour:
    """Return `contour` with isolated regions unvoiced if they are very quiet or very short."""
    voicing = contour.voicing.copy()
    for region, levels in _iterate_voiced_regions(contour):
        if (levels >= -_RESIDUE_DB).sum() < _MIN_VOICED_FRAMES:
            voicing[region] = 0
    return contour._replace(voicing=voicing)


def detect_leakage(contour: Contour, vocal_to_backing_db: Series) -> NDArray[np.bool_]:
    """Return a frame mask of regions that are quiet and below the backing, like a leaked instrument."""
    leakage_mask, voiced = np.zeros(len(contour.hz), bool), contour.voiced
    for region, levels in _iterate_voiced_regions(contour):
        is_masked = np.median(vocal_to_backing_db[region][voiced[region]]) < -_MASKED_DB
        leakage_mask[region] = is_masked and np.quantile(levels, 0.8) < -_WEAK_DB
    return leakage_mask


def _iterate_voiced_regions(contour: Contour) -> Iterator[tuple[slice, Samples]]:
    """Yield each voiced region, and its voiced frames' levels in dB relative to the 90th percentile."""
    voiced = contour.voiced
    reference_level = np.quantile(contour.level[voiced], 0.9) if voiced.any() else 0
    for start, stop in find_true_runs(maximum_filter1d(voiced, 2 * _HOLD_FRAMES + 1)):
        yield slice(start, stop), contour.level[start:stop][voiced[start:stop]] - reference_level


def compute_smoothed_level_db(blocks: Iterable[Samples], frame_count: int) -> Series:
    """Return the level in dB of each 10 ms frame, averaged over 1 s. `blocks` is mono at 16 kHz."""
    power = np.concatenate(
        [
            compute_frame_power(block, HOP_LENGTH)
            for block in normalize_block_size(blocks, frame_count * HOP_LENGTH)
        ]
    )
    return 10 * np.log10(uniform_filter1d(power.astype(float), FRAME_RATE).clip(1e-12))


def compute_gate_gain(
    activity: Series, hold_frames: int = _HOLD_FRAMES, fade_frames: int = _FADE_FRAMES
) -> Series:
    """Return a gain per frame: 1 within `hold_frames` of `activity` > 0, then 0 after `fade_frames`."""
    dilated = maximum_filter1d((activity > 0).astype(float), 2 * hold_frames + fade_frames)
    return uniform_filter1d(dilated, fade_frames).round(6)


def interpolate_to_samples(
    frame_values: Series, first_sample: int, sample_count: int, hop_length: float
) -> Samples:
    """Interpolate `frame_values` (one per `hop_length` samples) at the given range of samples."""
    frame_indices = np.arange(
        min(int(first_sample / hop_length), len(frame_values) - 1),
        min(int((first_sample + sample_count) / hop_length) + 2, len(frame_values)),
    )
    return np.interp(
        np.arange(first_sample, first_sample + sample_count),
        frame_indices * hop_length,
        frame_values[frame_indices],
    ).astype(np.float32)
