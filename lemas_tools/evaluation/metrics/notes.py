"""Note transcription scores, by mir_eval with its usual tolerances."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from mir_eval import transcription
from mir_eval.util import midi_to_hz
from numpy.typing import NDArray

_ONSET_GAP_SECONDS = 0.06  # just over mir_eval's tolerance: no match spans such a gap
_ONSETS_PER_CHUNK = 500

NoteArray = NDArray[np.float64]
"""[notes, 3]: start, end and MIDI pitch."""


class NoteMatches(NamedTuple):
    """Counts of notes matched on onset; on onset and pitch; and on onset, pitch and offset."""

    onset: int
    pitch: int
    offset: int


def count_note_matches(
    estimate: Sequence[tuple[float, float, float]], reference: Sequence[tuple[float, float, float]]
) -> NoteMatches:
    """Match `estimate` to `reference`. Each note is (start, end, MIDI pitch), with times in seconds."""
    onset = pitch = offset = 0
    for actual, expected in _split_at_onset_gaps(
        np.reshape(estimate, (-1, 3)), np.reshape(reference, (-1, 3))
    ):
        notes = expected[:, :2], midi_to_hz(expected[:, 2]), actual[:, :2], midi_to_hz(actual[:, 2])
        onset += len(transcription.match_note_onsets(expected[:, :2], actual[:, :2]))
        pitch += len(transcription.match_notes(*notes, offset_ratio=None))
        offset += len(transcription.match_notes(*notes))
    return NoteMatches(onset, pitch, offset)


def _split_at_onset_gaps(estimate: NoteArray, reference: NoteArray) -> Iterator[tuple[NoteArray, NoteArray]]:
    """Yield independent chunks, because mir_eval's quadratic memory is gigabytes for an hour of singing."""
    onsets = np.sort(np.concatenate([estimate[:, 0], reference[:, 0]]))
    cuts = onsets[1:][np.diff(onsets) > _ONSET_GAP_SECONDS][_ONSETS_PER_CHUNK::_ONSETS_PER_CHUNK]
    estimate_chunks, reference_chunks = (
        np.searchsorted(cuts, notes[:, 0], side="right") for notes in (estimate, reference)
    )
    for chunk in np.intersect1d(estimate_chunks, reference_chunks):
        yield estimate[estimate_chunks == chunk], reference[reference_chunks == chunk]
