"""The HMM of sung lyrics: its state graph and its emission scores.

A speech model emits the letters of a sung syllable at its onset, often wrongly, and then blanks while it is
sustained. So confusable letters share probability, and a vowel starts at a spectral rise.

    lead  m . RISE hold o hold  pause  interlude

The long states are a vowel's hold, the pause after a word, and the interlude between lines.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.ctc_graph import BLANK, FIRST_LETTER, Spelling
from lemas_tools.alignment.viterbi import MAX_STEP, Float32Array, IndexArray
from lemas_tools.transcription.contour import Contour

_CONFUSABLE_GROUPS = ("aeiouy", "bp", "dt", "gkcq", "mn", "fv", "szxcj", "lr", "wuo")
_LETTER_BOOST = 3  # the model underestimates letter probabilities in singing
_CONFUSABLE_WEIGHT, _OTHER_LETTER_WEIGHT, _INTERLUDE_WEIGHT, _MIN_PROBABILITY = 0.1, 0.003, 0.01, 0.001
_RISE_BONUS, _DIP_COST, _MAX_CHANGE_DB = 0.4, 0.05, 15
_VOICED_GAP_WEIGHT = 0.1

_BLANK, _HOLD, _RISE, _PAUSE, _INTERLUDE = range(-5, 0)  # columns, after the letters'


class _GraphState(NamedTuple):
    column: int
    stay_probability: float
    """The self-loop probability."""
    entry_probability: float = 1


class LyricsGraph(NamedTuple):
    columns: IndexArray
    stay_scores: Float32Array
    step_scores: Float32Array
    """[MAX_STEP, states]: the log-probability of a transition from 1, 2 or 3 states back."""
    word_states: IndexArray
    """[words, 2]: each word's first state, and the hold after its last letter."""


class LyricsModel:
    def __init__(self, alphabet: CtcAlphabet) -> None:
        def get_columns(letters: str) -> list[int]:
            return [column for letter in letters for column in alphabet.spell(letter, letter)]

        self._vowels, self._y_columns = get_columns("aeiouy"), get_columns("y")
        self._groups = [get_columns(letters) for letters in _CONFUSABLE_GROUPS]

    def compute_frame_scores(
        self, log_probs: Float32Array, contour: Contour, contour_frames: IndexArray
    ) -> Float32Array:
        """Return emission scores [frames, columns + 5] for CTC `log_probs` [frames, columns].

        `contour_frames` is the index in `contour` of each row.
        """
        letters = _LETTER_BOOST * np.exp(log_probs)
        letters[:, :FIRST_LETTER] = 0
        total = letters.sum(1) + np.exp(log_probs[:, BLANK])
        letters /= total[:, None]
        letter_mass = letters.sum(1)
        confusable = np.zeros_like(letters)
        for group in self._groups:
            confusable[:, group] = np.maximum(confusable[:, group], letters[:, group].sum(1, keepdims=True))
        smoothed = (
            letters
            + _CONFUSABLE_WEIGHT * confusable
            + (_OTHER_LETTER_WEIGHT * letter_mass + _MIN_PROBABILITY)[:, None]
        )

        blank = 1 - (1 - _OTHER_LETTER_WEIGHT) * letter_mass
        unvoiced = _VOICED_GAP_WEIGHT * np.log1p(-contour.voicing[contour_frames].clip(0.05, 0.95))
        rise = np.maximum(contour.rise[contour_frames], contour.rise[np.maximum(contour_frames - 1, 0)])
        vowel = letters[:, self._vowels].sum(1)
        special_scores = (
            np.log(blank),
            np.log(blank + _CONFUSABLE_WEIGHT * vowel)
            - _DIP_COST * contour.dip[contour_frames].clip(max=_MAX_CHANGE_DB),
            _RISE_BONUS * rise.clip(max=_MAX_CHANGE_DB),
            np.log(blank) + unvoiced,
            np.log(1 - (1 - _INTERLUDE_WEIGHT) * letter_mass) + unvoiced,
        )
        return np.column_stack([np.log(smoothed), *special_scores]).astype(np.float32)

    def build_graph(self, words: Sequence[Spelling], ends_line: Sequence[bool]) -> LyricsGraph:
        """Return the graph of `words`. `ends_line` marks the last word of each line."""
        states, spans = [_GraphState(_PAUSE, 0.9, 0.5), _GraphState(_INTERLUDE, 1, 0.5)], []
        for word, is_last in zip(words, ends_line, strict=True):
            first = len(states)
            states += self._build_word_states(word)
            spans.append((first, len(states) - 1))
            states += [
                _GraphState(_PAUSE, 0.9, 0.7 if is_last else 0.3),
                _GraphState(_INTERLUDE, 1, 0.01 if is_last else 1e-5),
            ]
        columns, stay_probs, entry_probs = map(np.array, zip(*states, strict=True))
        steps, exit_probs = np.zeros((MAX_STEP, len(states))), np.where(stay_probs < 1, 1 - stay_probs, 1)
        for step in range(1, MAX_STEP + 1):
            steps[step - 1, step:] = exit_probs[:-step] * entry_probs[step:]
            exit_probs[:-step] *= 1 - entry_probs[step:]
        return LyricsGraph(columns, _to_log_probs(stay_probs), _to_log_probs(steps), np.array(spans))

    def _build_word_states(self, word: Spelling) -> list[_GraphState]:
        vowels = [letter in self._vowels for letter in word]
        vowels[0] &= word[0] not in self._y_columns
        vowels[-1] |= not any(vowels)
        states = [] if vowels[0] else [_GraphState(_BLANK, 0.6, 0.7)]
        for letter, is_previous_vowel, vowel, is_next_vowel in zip(
            word, [False, *vowels], vowels, [*vowels[1:], False], strict=False
        ):
            if vowel and not is_previous_vowel:
                states += [_GraphState(_RISE, 0), _GraphState(_HOLD, 0.7, 0.5)]
            ends_vowel = vowel and not is_next_vowel
            next_state = (
                _GraphState(_HOLD, 0.95, 0.7)
                if ends_vowel
                else _GraphState(_HOLD if vowel else _BLANK, 0.6, 0.5)
            )
            states += [_GraphState(letter, 0.3), next_state]
        return [*states[:-1], _GraphState(_HOLD, 0.96)]


def _to_log_probs(probabilities: NDArray[np.float64]) -> Float32Array:
    return np.where(probabilities > 0, np.log(probabilities.clip(min=1e-30)), -1e9).astype(np.float32)
