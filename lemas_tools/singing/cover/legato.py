"""Extend a transcription's notes over all of the singing.

A segmenter keeps only steady pitches, and a pitch tracker drops out in a separated vocal. Sung as they are,
their results break off inside held notes and between syllables.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.f0 import F0_FRAME_RATE, Series, hz_to_midi, midi_to_hz, to_f0_frame
from lemas_tools.music.notes import Note
from lemas_tools.transcription.contour import Contour

_ACTIVITY_RANGE_DB = 30
_RELEASE_FRAMES, _MAX_DIP_FRAMES = 3, 17
_MAX_EXTENSION_SECONDS = 1.5
_CONSONANT_SECONDS = 0.1
_MAX_HOLD_SECONDS = 0.6  # a longer stretch without words may hold some that were not recognized
_MAX_DEVIATION_SEMITONES = 7


def close_gaps(notes: Sequence[Note], contour: Contour, leakage_mask: NDArray[np.bool_]) -> list[Note]:
    """Return the sorted, sung `notes`, extended over the adjacent frames in which the vocal is audible.

    A short stretch after a word holds that word. Any other is a note without a lyric.
    """
    regions = find_true_runs(_detect_singing(notes, contour, leakage_mask)) / F0_FRAME_RATE
    region_indices = regions[:, 0].searchsorted([note.start + 0.01 for note in notes]) - 1
    extended: list[Note] = []
    for index, group in groupby(zip(region_indices, notes, strict=True), lambda pair: pair[0]):
        extended += _extend_words(list(_fill_region([note for _, note in group], *regions[index].tolist())))
    return extended


def _detect_singing(
    notes: Sequence[Note], contour: Contour, leakage_mask: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    min_level = np.quantile(contour.level[contour.voiced], 0.9) - _ACTIVITY_RANGE_DB
    mask = (uniform_filter1d(contour.level, 3) > min_level) & ~leakage_mask
    for note in notes:
        mask[min(to_f0_frame(note.start), len(mask) - 1) : to_f0_frame(note.end) + 1] = True
    mask[_RELEASE_FRAMES:] |= mask[:-_RELEASE_FRAMES].copy()
    for start, stop in find_true_runs(~mask):
        mask[start:stop] = start > 0 and stop < len(mask) and stop - start < _MAX_DIP_FRAMES
    return mask


def _fill_region(notes: list[Note], start: float, end: float) -> Iterator[Note]:
    """Yield `notes`, and notes without lyrics in the gaps from `start` to `end` seconds."""
    first = notes[0]
    if first.start - start > 2 * _CONSONANT_SECONDS:
        yield Note(max(start, first.start - _MAX_EXTENSION_SECONDS), first.start, first.pitch)
    for note, next_start in zip(notes, [*(note.start for note in notes[1:]), end], strict=True):
        if next_start - note.end <= (_MAX_HOLD_SECONDS if note.lyric else _MAX_EXTENSION_SECONDS):
            yield note._replace(end=max(note.end, next_start))
        else:
            yield from (note, Note(note.end, min(next_start, note.end + _MAX_EXTENSION_SECONDS), note.pitch))


def _extend_words(notes: list[Note]) -> Iterator[Note]:
    """Turn short runs of notes without lyrics into slurs of the word before them."""
    previous = None
    for has_lyric, group in groupby(notes, lambda note: bool(note.lyric)):
        run = list(group)
        if previous and not has_lyric and run[-1].end - run[0].start <= _MAX_HOLD_SECONDS:
            run = [Note(*note[:3], previous.lyric, "slur", previous.syllable) for note in run]
        yield from run
        previous = run[-1]


def fill_dropouts(hz: Series, notes: Sequence[Note]) -> Series:
    """Return `hz` (10 ms hop) without the tracker's dropouts and octave errors within `notes`.

    A word is voiced throughout. The unvoiced ends of a note without a lyric stay so: they may be a breath.
    """
    hz = hz.copy()
    for note in (note for note in notes if note.type != "rest"):
        span = hz[to_f0_frame(note.start) : to_f0_frame(note.end)]
        known = np.flatnonzero(np.abs(hz_to_midi(span.clip(1)) - note.pitch) <= _MAX_DEVIATION_SEMITONES)
        edge_hz = None if note.lyric else 0
        if len(known):
            span[:] = np.interp(np.arange(len(span)), known, span[known], edge_hz, edge_hz)
        elif note.lyric:
            span[:] = midi_to_hz(note.pitch)
    return hz
