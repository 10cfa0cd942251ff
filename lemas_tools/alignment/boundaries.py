"""Refine word boundaries from CTC spikes to acoustic transitions.

A CTC model emits each letter for one or two frames, somewhere inside its phone. Next to a pause, a word
is extended while its band levels stay above a threshold. Between two words, the spelling predicts the
change in each band (into an `s`, frication rises and voicing falls), and the boundary is put at that change.

Times are in steps of 5 ms. The result is independent of the model, the gain, and audio over 1 s away.
"""

import numpy as np
from numba import njit

from lemas_tools.alignment.phone_classes import BAND_PROFILES, PhoneClass
from lemas_tools.alignment.viterbi import Float32Array, IndexArray

_MIN_PAUSE_STEPS = 24  # the closure of a stop is silent too, and belongs to its word
_MAX_GAP_STEPS = 6  # a silence of this length ends any other phone
# Activity that lasts for the maximum length is not part of the word, so the default length applies.
_MAX_ONSET_STEPS, _DEFAULT_ONSET_STEPS = 60, 8
_MAX_TAIL_STEPS, _DEFAULT_TAIL_STEPS = 120, 14
_ONSET_RANGE_DB, _OFFSET_RANGE_DB = 35.0, 25.0  # below the word's peak
_FRICATION_MARGIN_DB = 10.0
_NOISE_MARGIN_DB = 9.0
_CHANGE_WEIGHT, _SIDE_WEIGHT, _SPIKE_WEIGHT = 1.7, 0.15, 2.0

_STOP, _NASAL = int(PhoneClass.STOP), int(PhoneClass.NASAL)


@njit(cache=True, nogil=True)
def refine_boundaries(levels: Float32Array, spans: IndexArray, phone_classes: IndexArray) -> IndexArray:
    """Return refined spans [words, 2] for the CTC `spans`, both in steps.

    `levels` is [steps, 3] in dB. `phone_classes` is [words, 2]: each word's initial and final `PhoneClass`.
    """
    refined = spans.copy()
    midpoints = (
        spans[:, 0] + spans[:, 1]
    ) // 2  # each stays in its word, so words stay non-empty and ordered
    for word in range(len(spans)):
        previous_end = spans[word - 1, 1] if word else 0
        next_start = spans[word + 1, 0] if word + 1 < len(spans) else len(levels)
        refined[word, 0] = min(midpoints[word], _find_onset(levels, spans[word, 0], previous_end))
        refined[word, 1] = max(
            midpoints[word] + 1, _find_offset(levels, spans[word, 1], next_start, phone_classes[word, 1])
        )
    for word in range(1, len(spans)):
        if refined[word, 0] - refined[word - 1, 1] < _MIN_PAUSE_STEPS:
            expected_change = (
                BAND_PROFILES[phone_classes[word, 0]] - BAND_PROFILES[phone_classes[word - 1, 1]]
            )
            spikes, limits = (spans[word - 1, 1], spans[word, 0]), (midpoints[word - 1] + 1, midpoints[word])
            refined[word - 1, 1] = refined[word, 0] = _find_shared_boundary(
                levels, expected_change, *spikes, *limits
            )
    return refined


@njit(inline="always")
def _find_onset(levels: Float32Array, spike: int, limit: int) -> int:
    thresholds = _compute_thresholds(levels, spike - 4, spike + 30, _ONSET_RANGE_DB)
    start = _find_last_active_step(
        levels, thresholds, spike + 3, max(limit, spike - _MAX_ONSET_STEPS) - 1, _MAX_GAP_STEPS, 3
    )
    return spike - _DEFAULT_ONSET_STEPS if start == spike - _MAX_ONSET_STEPS else start


@njit(inline="always")
def _find_offset(levels: Float32Array, spike: int, limit: int, phone_class: int) -> int:
    thresholds = _compute_thresholds(levels, spike - 30, spike + 8, _OFFSET_RANGE_DB)
    band_count = 2 if phone_class <= _NASAL else 3  # a breath after a vowel is not part of it
    max_gap_steps = _MIN_PAUSE_STEPS if phone_class == _STOP else _MAX_GAP_STEPS
    end = (
        _find_last_active_step(
            levels, thresholds, spike - 3, min(limit, spike + _MAX_TAIL_STEPS), max_gap_steps, band_count
        )
        + 1
    )
    return spike + _DEFAULT_TAIL_STEPS if end == spike + _MAX_TAIL_STEPS else end


@njit(cache=True)
def _compute_thresholds(levels: Float32Array, start: int, stop: int, range_db: float) -> Float32Array:
    """Return each band's activity threshold in dB: near the word's peak and above the noise floor."""
    peak = -np.inf
    thresholds = np.full(3, np.inf, np.float32)
    for band in range(3):
        for step in range(max(0, start), min(len(levels), stop)):
            peak = max(peak, levels[step, band])
        mean_level = _compute_mean_level(levels, band, start - 100, start - 92)
        for step in range(start - 100, stop + 100, 2):  # the minimum of a moving mean over 8 steps
            thresholds[band] = min(thresholds[band], mean_level + _NOISE_MARGIN_DB)
            mean_level += _compute_mean_level(levels, band, step + 8, step + 10) / 4
            mean_level -= _compute_mean_level(levels, band, step, step + 2) / 4
    for band in range(3):
        thresholds[band] = max(thresholds[band], peak - range_db - (_FRICATION_MARGIN_DB if band == 2 else 0))
    return thresholds


@njit(cache=True)
def _find_last_active_step(
    levels: Float32Array, thresholds: Float32Array, start: int, stop: int, max_gap_steps: int, band_count: int
) -> int:
    """Scan from `start` toward `stop`. Return the last active step before a gap over `max_gap_steps`."""
    last_active = start
    for step in range(start, stop, 1 if stop > start else -1):
        if abs(step - last_active) > max_gap_steps:
            break
        for band in range(band_count):
            if _compute_mean_level(levels, band, step, step + 1) > thresholds[band]:
                last_active = step
    return last_active


@njit(cache=True)
def _find_shared_boundary(
    levels: Float32Array, expected_change: Float32Array, left: int, right: int, earliest: int, latest: int
) -> int:
    """Return the posterior median of the boundary between the spikes at `left` and `right`."""
    start, stop = max(earliest, left - 12), min(latest, right + 6) + 1
    center, width = max((left + right) / 2, right - 30) - 1, 4 + 0.15 * (right - left)
    right_word_similarity, log_posterior = np.zeros(stop - start), np.zeros(stop - start)
    for index, step in enumerate(range(start, stop)):
        log_posterior[index] = -_SPIKE_WEIGHT * np.sqrt(1 + ((step - center) / width) ** 2)
        for band in range(3):
            rise = _compute_mean_level(levels, band, step + 1, step + 4) - _compute_mean_level(
                levels, band, step - 3, step
            )
            log_posterior[index] += _CHANGE_WEIGHT * expected_change[band] * np.tanh(rise / 10)
            right_word_similarity[index] += (
                expected_change[band] * _compute_mean_level(levels, band, step, step + 1) / 10
            )
    # A step that resembles the right word lowers the probability of every later boundary.
    midrange = (right_word_similarity.min() + right_word_similarity.max()) / 2
    log_posterior -= _SIDE_WEIGHT * np.cumsum(np.tanh(right_word_similarity - midrange))
    cumulative = np.cumsum(np.exp(log_posterior - log_posterior.max()))
    return start + int((cumulative < cumulative[-1] / 2).sum())


@njit(inline="always")
def _compute_mean_level(levels: Float32Array, band: int, start: int, stop: int) -> float:
    """Steps outside the recording repeat its first or last level."""
    total = 0.0
    for step in range(start, stop):
        total += levels[min(max(step, 0), len(levels) - 1), band]
    return total / (stop - start)
