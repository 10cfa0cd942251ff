"""Make a singer's F0 follow edited notes, keeping its vibrato and slides."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lemas_tools.audio.f0 import F0_FRAME_RATE, Series, hz_to_midi, midi_to_hz
from lemas_tools.music.lyric_edits import to_word_key
from lemas_tools.music.notes import Note, create_rest

_MIN_EDIT_FRAMES = 3  # a shorter difference comes from rounding times to MIDI ticks
_MAX_ROUNDING_SEMITONES = 0.5
_GLIDE_FRAMES = 5


def correct_contour(hz: Series, old_notes: Sequence[Note], new_notes: Sequence[Note]) -> Series:
    """Return `hz` (10 ms hop), which `old_notes` describe, changed to match `new_notes`. Both are contiguous.

    Under a note with a new pitch the contour's median moves to that pitch. A new rest is unvoiced, and a
    new note or word is voiced throughout, since its consonants are not where the singer's were.
    """
    hz, shifts = hz.copy(), np.full(len(hz), np.nan)
    for frames, old, new in _iterate_overlaps(old_notes, new_notes, len(hz)):
        span = hz[frames]
        if new.type == "rest":
            span *= old.type == "rest"
            continue
        is_repitched = old.type == "rest" or abs(new.pitch - old.pitch) > _MAX_ROUNDING_SEMITONES
        is_new_word = old.type == "rest" or to_word_key(old.lyric) != to_word_key(new.lyric)
        if not span.any() and (is_repitched or is_new_word):
            span[:] = midi_to_hz(new.pitch)
        voiced = np.flatnonzero(span)
        shifts[frames] = new.pitch - np.median(hz_to_midi(span[voiced])) if is_repitched else 0
        if is_new_word:
            span[:] = np.interp(np.arange(len(span)), voiced, span[voiced])
    if not len(known := np.flatnonzero(~np.isnan(shifts))):
        return hz
    # A voiced consonant or a release in a rest moves with the nearest note.
    nearest = known[np.searchsorted((known[:-1] + known[1:]) / 2, np.arange(len(hz)))]
    windows = sliding_window_view(np.pad(shifts[nearest], _GLIDE_FRAMES // 2, "edge"), _GLIDE_FRAMES)
    return hz * 2 ** (windows.mean(1) / 12)


def _iterate_overlaps(
    old_notes: Sequence[Note], new_notes: Sequence[Note], frame_count: int
) -> Iterator[tuple[slice, Note, Note]]:
    """Yield each run of frames that lies under one old note and one new note."""
    times = np.arange(frame_count) / F0_FRAME_RATE
    old_indices, new_indices = (
        np.searchsorted([note.end for note in notes], times, "right") for notes in (old_notes, new_notes)
    )
    old_notes, new_notes = ([*notes, create_rest(0, 0)] for notes in (old_notes, new_notes))
    edges = np.flatnonzero(np.diff(old_indices + new_indices, prepend=-1, append=-1))
    for start, stop in pairwise(edges.tolist()):
        if stop - start >= _MIN_EDIT_FRAMES:
            yield slice(start, stop), old_notes[old_indices[start]], new_notes[new_indices[start]]
