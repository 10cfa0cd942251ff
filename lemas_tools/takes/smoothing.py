"""Smooth CTC emissions, so that accents and irregular spellings are not reported as faults."""

import re
import string
from typing import NamedTuple

import numpy as np

from lemas_tools.alignment import bands
from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.ctc_graph import FIRST_LETTER, PAUSE
from lemas_tools.alignment.emissions import Emissions
from lemas_tools.alignment.viterbi import Float32Array, IndexArray
from lemas_tools.takes.numerics import compute_running_max, compute_softmax

_CONFUSABLE_LETTERS = "aeiouy bp dt gkcq fv sczx mn lr jgy wuo vwb jzc xh"
_OFTEN_SILENT = "aeiouyhw'"
_INVERSE_TEMPERATURE = 0.6  # CTC posteriors are overconfident
# Weights of other emissions in a target letter's likelihood. The letter's emission has weight 1.
_FROM_CONFUSABLE, _FROM_ANY_LETTER, _FROM_BLANK, _SILENT_FROM_BLANK = 0.25, 0.02, 0.03, 0.08
_BLANK_FROM_LETTER = 0.04
_SPEECH_RANGE_DB, _SPEECH_MARGIN_FRAMES = 30, 10
_CONSONANT_LENGTH, _WORD_LENGTH, _PHRASE_END_LENGTH = 0.5, 0.2, 0.8  # relative to one vowel


class SmoothedEmissions(NamedTuple):
    frame_indices: IndexArray
    """The frames that contain speech. Pauses are excluded, so that the words cover every frame."""
    scores: Float32Array
    """[columns, frames], in nats below each frame's best."""


class EmissionSmoother:
    def __init__(self, alphabet: CtcAlphabet) -> None:
        def get_columns(letters: str) -> list[int]:
            return [column for letter in letters for column in alphabet.spell(letter, letter)]

        self._latin_columns = get_columns(string.ascii_lowercase)
        self._silent_columns = get_columns(_OFTEN_SILENT)
        confusion = np.zeros((alphabet.column_count, len(self._latin_columns)), np.float32)
        for group in map(get_columns, _CONFUSABLE_LETTERS.split()):
            confusion[np.ix_(group, [self._latin_columns.index(column) for column in group])] = (
                _FROM_CONFUSABLE
            )
        confusion[self._latin_columns, range(len(self._latin_columns))] = 0
        self._confusion_matrix = confusion

    def smooth(self, emissions: Emissions) -> SmoothedEmissions:
        """Return the smoothed log-likelihoods of the speech frames of `emissions`."""
        frame_indices = _find_speech_frames(emissions)
        scaled_scores = _INVERSE_TEMPERATURE * emissions.log_probs[frame_indices].T
        probabilities = compute_softmax(
            np.vstack([scaled_scores[PAUSE], scaled_scores[FIRST_LETTER:]]), axis=0
        )
        blank = probabilities[0]
        likelihoods = np.vstack([np.zeros((FIRST_LETTER, len(frame_indices)), np.float32), probabilities[1:]])
        likelihoods += (
            self._confusion_matrix @ likelihoods[self._latin_columns]
            + _FROM_ANY_LETTER * (1 - blank)
            + _FROM_BLANK * blank
        )
        likelihoods[self._silent_columns] += (_SILENT_FROM_BLANK - _FROM_BLANK) * blank
        likelihoods[:FIRST_LETTER] = blank + _BLANK_FROM_LETTER * (1 - blank)
        return SmoothedEmissions(
            frame_indices, np.ascontiguousarray(np.log(likelihoods / likelihoods.max(0)))
        )


def estimate_relative_duration(romanized: str, ends_phrase: bool) -> float:
    """Return a word's expected duration, in units of one vowel."""
    vowel_count, consonant_count = (
        len(re.findall(pattern, romanized)) for pattern in ("[aeiouy]+", "[^aeiouy ']")
    )
    return vowel_count + _CONSONANT_LENGTH * consonant_count + _WORD_LENGTH + _PHRASE_END_LENGTH * ends_phrase


def _find_speech_frames(emissions: Emissions) -> IndexArray:
    """Return the indices of frames that emit a letter, and of loud frames near them."""
    frame_count, levels_per_frame = len(emissions.log_probs), emissions.hop_length // bands.HOP_LENGTH
    levels = (
        np.pad(emissions.band_levels.max(1), (0, 2 * levels_per_frame), "edge")[
            : frame_count * levels_per_frame
        ]
        .reshape(frame_count, -1)
        .mean(1)
    )
    has_letter = emissions.log_probs[:, PAUSE] < np.log(0.5)
    is_loud = levels > np.quantile(levels, 0.95) - _SPEECH_RANGE_DB
    return np.flatnonzero(has_letter | (is_loud & compute_running_max(has_letter, _SPEECH_MARGIN_FRAMES)))
