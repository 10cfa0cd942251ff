"""Select the part of a recording that a flow model uses as its prompt, with the authors' thresholds."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.activity import compute_frame_power, compute_reference_power, find_true_runs
from lemas_tools.audio.decoders import Samples
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE

# Lengths are in frames of 10 ms.
_HOP = SYNTH_SAMPLE_RATE // 100
_MAX_FRAMES, _MIN_FRAMES, _KEPT_SILENCE_FRAMES, _APPENDED_SILENCE_FRAMES = 1200, 600, 100, 5
_PAUSE_THRESHOLDS = ((100, -50), (10, -40))  # frames and dB; long pauses are tried first
_EDGE_DB = -42
_MIN_REFERENCE_POWER = 0.01
_CUT_OFF_DB = -15


class PromptExcerpt(NamedTuple):
    samples: Samples
    end: float
    """Its end time in the recording, in seconds."""
    is_complete: bool
    """False if the recording has non-silent audio after it."""
    is_cut_off: bool
    """True if it ends while the voice is loud, probably inside a word."""


def select_prompt_excerpt(samples: Samples) -> PromptExcerpt:
    """Return at most 12 s of 24 kHz `samples`, without edge silence or pauses over 2 s."""
    power = compute_frame_power(samples, _HOP).astype(np.float64)
    reference_power = compute_reference_power(power)
    # The thresholds are absolute, so without this gain a quiet recording would count as silence.
    power *= max(1.0, _MIN_REFERENCE_POWER / reference_power)
    for pause_frames, threshold_db in _PAUSE_THRESHOLDS:
        if len(frame_indices := _select_leading_phrases(power, pause_frames, threshold_db)) <= _MAX_FRAMES:
            break
    is_active = power > 10 ** (_EDGE_DB / 10)
    frame_indices = frame_indices[:_MAX_FRAMES]
    if len(active_indices := np.flatnonzero(is_active[frame_indices])):
        frame_indices = frame_indices[active_indices[0] : active_indices[-1] + 1]
    wave = samples[: len(power) * _HOP].reshape(-1, _HOP)[frame_indices].ravel()
    last_frame = frame_indices[-1]
    is_loud = compute_frame_power(wave[-2 * _HOP :], _HOP).mean() > reference_power * 10 ** (_CUT_OFF_DB / 10)
    is_cut_off = bool(is_loud and is_active[last_frame : last_frame + 3].all())
    padded = np.pad(wave, (0, _APPENDED_SILENCE_FRAMES * _HOP))
    return PromptExcerpt(
        padded, (last_frame + 1) * _HOP / SYNTH_SAMPLE_RATE, not is_active[last_frame + 1 :].any(), is_cut_off
    )


def _select_leading_phrases(
    power: NDArray[np.float64], pause_frames: int, threshold_db: float
) -> NDArray[np.intp]:
    """Return the frame indices of as many phrases as fit, each with some surrounding silence."""
    cumulative = np.concatenate([[0], power.cumsum()])
    silent = np.zeros(len(power), np.bool_)
    for start, stop in find_true_runs(
        (cumulative[pause_frames:] - cumulative[:-pause_frames]) / pause_frames < 10 ** (threshold_db / 10)
    ):
        silent[start : stop - 1 + pause_frames] = True
    phrases = find_true_runs(~silent) + np.array([-_KEPT_SILENCE_FRAMES, _KEPT_SILENCE_FRAMES])
    for before, after in pairwise(phrases):
        if after[0] < before[1]:
            before[1] = after[0] = (before[1] + after[0]) // 2
    frame_indices: list[int] = []
    for start, stop in phrases.clip(0, len(power)):
        if len(frame_indices) > _MIN_FRAMES and len(frame_indices) + stop - start > _MAX_FRAMES:
            break
        frame_indices += range(start, stop)
    return np.array(frame_indices or range(len(power)))
