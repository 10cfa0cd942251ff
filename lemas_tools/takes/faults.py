"""Find the faults of an aligned take. All penalties scale with the take's overall mismatch."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lemas_tools.alignment.align import Alignment
from lemas_tools.alignment.viterbi import Float32Array, Float64Array, IndexArray
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_seconds
from lemas_tools.takes import repetition
from lemas_tools.takes.check_result import Fault, FaultKind
from lemas_tools.takes.edit_path import INSERT, REPEAT, SKIP, EditOperation, EditPenalties, find_min_cost_path
from lemas_tools.takes.smoothing import SmoothedEmissions, estimate_relative_duration
from lemas_tools.takes.spans import score_word_spans
from lemas_tools.text.tokens import is_unspaced, join_words

# Mismatch is the text's cost per frame: 0.03 in a language that the aligner knows, 0.15 to 0.3 in others.
_FOREIGN_MISMATCH, _MAX_MISMATCH = 0.12, 0.35
_BASE_PENALTY_UNIT = 0.4  # nats; the penalties below are in units of this plus the mismatch
_SKIP_PENALTY, _REPEAT_PENALTY, _INSERTION_PENALTY, _INITIAL_INSERTION_PENALTY = 1.0, 3.0, 10.0, 3.0
_FIRST_WORD_PENALTY = 5.0  # CTC often misses a short word without left context
_REPETITION_DISCOUNT, _BASELINE_REPETITION = 15.0, 1.5
# Added in a foreign language. Syllables have no silent letters and stable durations, so they need less.
_FOREIGN_SKIP, _FOREIGN_SYLLABLE_SKIP = 11.0, 6.0
_FOREIGN_INSERTION, _FOREIGN_INITIAL_INSERTION, _FOREIGN_FIRST_WORD = 2.0, 5.0, 3.0
_FOREIGN_LENGTH, _REFERENCE_FRAME_COUNT = 6.0, 200  # false positives grow with the duration
_GAIN_WEIGHT, _BASELINE_GAIN, _MAX_GAIN = 0.5, 1.5, 7.0  # phone evidence alone cannot cause a skip
_FALLBACK_PENALTY = 40.0
_FAULT_KIND_BY_OPERATION: dict[int, FaultKind] = {SKIP: "skipped", REPEAT: "repeated", INSERT: "leaked"}


class LocatedFault(NamedTuple):
    fault: Fault
    tokens: range
    """The affected token indices. Empty for a fault between two tokens."""


def find_faults(
    alignment: Alignment,
    smoothed: SmoothedEmissions,
    repetition_scores: Float32Array,
    omission_scores: Float64Array | None,
) -> tuple[list[LocatedFault], float]:
    """Return the faults in order, and the intelligibility: the mean likelihood of the text's letters."""
    targets, spellings, frame_count = alignment.targets, alignment.spellings, len(smoothed.frame_indices)
    word_texts = [targets.tokens[index].text for index in spellings]
    durations = []
    for (index, letters), word in zip(spellings.items(), word_texts, strict=True):
        romanized = next(
            reading.romanized for reading in targets.readings[index] if reading.letters == letters
        )
        durations.append(
            estimate_relative_duration(romanized, not word[-1].isalnum() or index == len(targets.tokens) - 1)
        )
    span_scores = score_word_spans(smoothed.scores, list(spellings.values()), np.array(durations))

    letter_counts = np.array([len(letters) for letters in spellings.values()])
    cost, _ = find_min_cost_path(span_scores, _create_baseline_penalties(letter_counts, frame_count))
    repetition = _compute_boundary_repetition(
        smoothed.frame_indices, repetition_scores, alignment.emissions.hop_length
    )
    gains = (
        np.zeros(len(word_texts))
        if omission_scores is None
        else omission_scores[list(spellings)] - _BASELINE_GAIN
    )
    penalties = _compute_penalties(
        min(cost / frame_count, _MAX_MISMATCH), word_texts, letter_counts, repetition, gains
    )
    _, operations = find_min_cost_path(span_scores, penalties)
    return list(_locate_faults(operations, alignment, smoothed.frame_indices)), math.exp(
        -cost / letter_counts.sum()
    )


def _create_baseline_penalties(letter_counts: IndexArray, frame_count: int) -> EditPenalties:
    """Return penalties so high that an edit operation is used only if the text cannot fit otherwise."""
    skips = _FALLBACK_PENALTY * letter_counts.astype(np.float64)
    insertions = np.full(len(letter_counts) + 1, _FALLBACK_PENALTY)
    return EditPenalties(skips, np.full(frame_count + 1, np.inf), insertions, 1.0)


def _compute_penalties(
    mismatch: float,
    word_texts: list[str],
    letter_counts: IndexArray,
    repetition: Float32Array,
    gains: Float64Array,
) -> EditPenalties:
    unit, foreign_weight = _BASE_PENALTY_UNIT + mismatch, min(1, mismatch / _FOREIGN_MISMATCH) ** 2
    length_penalty = (
        foreign_weight * _FOREIGN_LENGTH * math.log(max(1, len(repetition) / _REFERENCE_FRAME_COUNT))
    )

    is_syllable = [is_unspaced(word) for word in word_texts]
    skips = (
        _SKIP_PENALTY
        + length_penalty
        + foreign_weight * np.where(is_syllable, _FOREIGN_SYLLABLE_SKIP, _FOREIGN_SKIP)
    )
    skips[0] += _FIRST_WORD_PENALTY + foreign_weight * _FOREIGN_FIRST_WORD
    # A correctly spoken word also has a mismatch cost, which skipping would save.
    skips = unit * skips + 2 * mismatch * letter_counts
    skips -= _GAIN_WEIGHT * np.minimum(gains, _MAX_GAIN)

    repeats = unit * (
        _REPEAT_PENALTY
        + length_penalty
        - _REPETITION_DISCOUNT * np.maximum(0, repetition - _BASELINE_REPETITION)
    )
    # The discount must stay below a skip's penalty, or `bye bye` would be one skip and one repeat.
    repeats = np.maximum(repeats, -0.9 * skips.min(), dtype=np.float64)

    insertions = np.full(
        len(word_texts) + 1, _INSERTION_PENALTY + length_penalty + foreign_weight * _FOREIGN_INSERTION
    )
    insertions[0] = _INITIAL_INSERTION_PENALTY + foreign_weight * _FOREIGN_INITIAL_INSERTION
    return EditPenalties(skips, repeats, unit * insertions, 0.1 + 0.7 * mismatch)


def _compute_boundary_repetition(
    frame_indices: IndexArray, repetition_scores: Float32Array, hop: int
) -> Float32Array:
    """Return the maximum repetition score between consecutive speech frames, as [frames + 1]."""
    return np.pad(
        np.maximum.reduceat(repetition_scores, frame_indices * hop // repetition.HOP_LENGTH), (1, 0)
    )


def _locate_faults(
    operations: list[EditOperation], alignment: Alignment, frame_indices: IndexArray
) -> Iterator[LocatedFault]:
    tokens = alignment.targets.tokens
    token_indices = [*alignment.spellings, len(tokens)]
    for kind, words, span in _merge_adjacent_operations(operations):
        first = token_indices[words.start]
        token_range = range(first, token_indices[words[-1]] + 1 if words else first)
        start = (
            frame_indices[span.start]
            if span
            else frame_indices[span.start - 1] + 1
            if span.start
            else frame_indices[0]
        )
        stop = frame_indices[span[-1]] + 1 if span else start
        times = (
            to_seconds(int(frame) * alignment.emissions.hop_length, SPEECH_SAMPLE_RATE)
            for frame in (start, stop)
        )
        yield LocatedFault(
            Fault(kind, join_words(tokens[index].text for index in token_range) or None, *times), token_range
        )


def _merge_adjacent_operations(operations: list[EditOperation]) -> list[tuple[FaultKind, range, range]]:
    """Merge adjacent operations into one fault. Different kinds, such as skip and insert, give `garbled`."""
    merged: list[tuple[FaultKind, range, range]] = []
    for operation_kind, words, frames in operations:
        kind = _FAULT_KIND_BY_OPERATION[operation_kind]
        if merged and frames.start <= merged[-1][2].stop:
            earlier_kind, earlier_words, earlier_frames = merged.pop()
            kind = kind if kind == earlier_kind else "garbled"
            words = range(min(words.start, earlier_words.start), max(words.stop, earlier_words.stop))
            frames = range(earlier_frames.start, max(frames.stop, earlier_frames.stop))
        merged.append((kind, words, frames))
    return merged
