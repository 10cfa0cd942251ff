"""A hidden Markov model of phones: three states for each phone class, scored by one linear layer.

It works in steps of 5 ms, on cepstra that are normalized over a few seconds. scripts/phone_model.py fits it.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

from lemas_tools.alignment.bands import HOP_LENGTH
from lemas_tools.alignment.viterbi import MAX_STEP, Float32Array, IndexArray, StateGraph, find_best_path
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.networks.mel import create_mel_filters
from lemas_tools.phonetics.phone_groups import get_phone_classes

WEIGHTS_PATH = Path(__file__).parents[1] / "models" / "bundled" / "phone_model.safetensors"
STATES_PER_CLASS = 3
CEPSTRUM_SIZE = 10
PAUSE = -1

_WINDOW = np.hanning(257)[:-1].astype(np.float32)
_BAND_COUNT = 24
_FILTERS = create_mel_filters(_BAND_COUNT, len(_WINDOW), SPEECH_SAMPLE_RATE, 60, htk=True)
_DCT_BASIS = np.cos(np.pi * np.outer(np.arange(0.5, _BAND_COUNT), range(CEPSTRUM_SIZE)) / _BAND_COUNT)
_FLOOR_NATS = 5  # below each band's level in speech, so that all kinds of silence look alike
_SPEECH_LEVEL_RATIO = 0.15  # of the range from the noise floor to the peak


class PhoneGraph(NamedTuple):
    """The states of a word sequence, with an optional pause before and after each word."""

    columns: IndexArray
    """[states]: the column of the scores. Column 0 is silence."""
    phone_indices: IndexArray
    """[states]: the index among all phones, or PAUSE."""

    @classmethod
    def from_words(cls, words: Sequence[Sequence[str]]) -> "PhoneGraph":
        """`words` holds the phones of each word, at least one."""
        states, phone_index = [(0, PAUSE)], 0
        for phones in words:
            for phone in phones:
                firsts = [STATES_PER_CLASS * phone_class for phone_class in get_phone_classes(phone)]
                states += [
                    (first + part, phone_index) for first in firsts for part in range(STATES_PER_CLASS)
                ]
                phone_index += 1
            states.append((0, PAUSE))
        return cls(*np.array(states).T)

    def find_best_states(self, scores: Float32Array, pause_cost: float) -> IndexArray | None:
        """Return each step's state for `scores` [steps, states], or None if there are too few steps."""
        count, pauses = len(self.columns), np.flatnonzero(self.phone_indices == PAUSE)[1:-1]
        step_costs = np.full((MAX_STEP, count), np.inf, np.float32)
        step_costs[0] = 0
        step_costs[0, pauses], step_costs[1, pauses + 1] = pause_cost, 0
        no_jumps = np.full(count, -1), np.zeros(count, np.float32)
        graph = StateGraph(np.arange(count), step_costs, *no_jumps, np.array([count - 1, count - 2]))
        path = find_best_path(np.ascontiguousarray(scores, np.float32), graph)
        return None if path is None else path.states


def compute_features(samples: Samples) -> Float32Array:
    """Return [steps, 3 * CEPSTRUM_SIZE] for 16 kHz audio: cepstra, and their first and second slopes."""
    frames = sliding_window_view(np.pad(samples, len(_WINDOW) // 2), len(_WINDOW))[::HOP_LENGTH]
    log_mel = np.log(np.abs(np.fft.rfft(frames * _WINDOW)) ** 2 @ (_FILTERS / _FILTERS.sum(0)) + 1e-12)
    levels = log_mel.mean(1)
    log_mel = np.logaddexp(log_mel, log_mel[levels >= np.median(levels)].mean(0) - _FLOOR_NATS)
    cepstra = _filter_steps(log_mel @ _DCT_BASIS, np.ones(3))
    floor, peak = np.quantile(cepstra[:, 0], [0.05, 1])
    speech = cepstra[cepstra[:, 0] >= floor + _SPEECH_LEVEL_RATIO * (peak - floor)]
    cepstra = (cepstra - speech.mean(0)) / (speech.std(0) + 1e-6)
    slopes = compute_slopes(cepstra, 2)
    return np.hstack([cepstra, slopes, compute_slopes(slopes, 2)], dtype=np.float32)


def compute_slopes(features: Float32Array, radius: int) -> Float32Array:
    """Return each feature's least-squares slope over `radius` steps on either side."""
    offsets = np.arange(-radius, radius + 1)
    return _filter_steps(features, offsets / (offsets**2).sum())


def compute_log_likelihoods(features: Float32Array) -> Float32Array:
    """Return [steps, columns], relative to the best column of each step."""
    weights = _load_weights()
    scores = features @ weights["weight"] + weights["bias"]
    return scores - scores.max(1, keepdims=True)


@cache
def _load_weights() -> dict[str, Float32Array]:
    return load_file(WEIGHTS_PATH)


def _filter_steps(features: Float32Array, taps: np.ndarray) -> Float32Array:
    padded = np.pad(features, ((len(taps) // 2,) * 2, (0, 0)), "edge")
    return sliding_window_view(padded, len(taps), axis=0) @ taps
