"""The CTC state graph of a transcript.

    pause  insertion  l . e . t . t . e . r  pause  insertion  w . o . r . d  pause  insertion

A dot is the blank inside a word, and a pause is the blank between words. These give the standard CTC
topology. A lenient graph also tolerates transcript errors: an insertion state absorbs speech that is
not in the transcript, and a jump skips a word that was not spoken.
"""

import operator
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numba import njit

from lemas_tools.alignment.viterbi import MAX_STEP, Float32Array, IndexArray, StateGraph

Spelling = Sequence[int]
"""A word as emission column indices, each FIRST_LETTER or greater."""

BLANK, PAUSE, INSERTION, FIRST_LETTER = range(4)

# In nats. Insertions and jumps cost more than a mispronunciation, so a correct transcript uses neither.
_INSERTION_ENTRY_COST = 15.0
INSERTION_LETTER_COST = 2.0
_JUMP_COST = 6.0
_JUMP_LETTER_COST = 8.0


class CtcGraph(NamedTuple):
    state_graph: StateGraph
    letter_states: IndexArray
    """[letters]: the state index of each letter."""
    word_offsets: IndexArray
    """[words + 1]: word i has the letters `word_offsets[i]:word_offsets[i + 1]`."""


def count_required_frames(words: Sequence[Spelling]) -> int:
    """Return the minimum frame count: one per letter, plus a blank between repeated letters."""
    letters = list(chain.from_iterable(words))
    return len(letters) + sum(map(operator.eq, letters, letters[1:]))


def build_ctc_graph(words: Sequence[Spelling], lenient: bool) -> CtcGraph:
    """Return the graph of `words`. `lenient` enables insertions and jumps."""
    word_offsets = np.fromiter(accumulate(map(len, words), initial=0), np.int64)
    letters = np.fromiter(chain.from_iterable(words), np.int64)
    letter_states, columns, step_costs, jump_sources, jump_costs = _build_states(
        letters, word_offsets, lenient
    )
    final_states = letter_states[-1] + np.arange(3)  # the last letter, the pause and the insertion
    state_graph = StateGraph(columns, step_costs, jump_sources, jump_costs, final_states)
    return CtcGraph(state_graph, letter_states, word_offsets)


@njit(cache=True)
def _build_states(
    letters: IndexArray, word_offsets: IndexArray, lenient: bool
) -> tuple[IndexArray, IndexArray, Float32Array, IndexArray, Float32Array]:
    """Return the state of each letter, and the first four fields of `StateGraph`."""
    state_count = 2 * len(letters) + len(word_offsets) + 1
    letter_states, columns = np.empty(len(letters), np.int64), np.full(state_count, BLANK)
    step_costs = np.full((MAX_STEP, state_count), np.inf, np.float32)
    jump_sources, jump_costs = np.full(state_count, -1), np.zeros(state_count, np.float32)
    step_costs[0] = 0
    for word, first in enumerate(word_offsets):
        pause = 2 * first + word
        columns[pause], columns[pause + 1] = PAUSE, INSERTION
        step_costs[0, pause + 1] = _INSERTION_ENTRY_COST if lenient else np.inf
        if word and lenient:
            length = first - word_offsets[word - 1]
            for state in (pause, pause + 1):
                jump_sources[state] = state - 2 * length - 1
                jump_costs[state] = _JUMP_COST + _JUMP_LETTER_COST * length
        if first == len(letters):
            break
        step_costs[1, pause + 2] = 0
        for index in range(first, word_offsets[word + 1]):
            letter_states[index] = state = 2 * index + word + 2
            columns[state] = letters[index]
            if index and letters[index] != letters[index - 1]:
                step_costs[state - letter_states[index - 1] - 1, state] = 0
    return letter_states, columns, step_costs, jump_sources, jump_costs
