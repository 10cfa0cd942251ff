"""Closing the gaps of a transcription, for the light cover."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.f0 import midi_to_hz
from lemas_tools.music.notes import Note, split_into_words
from lemas_tools.singing.cover.legato import close_gaps, fill_dropouts
from lemas_tools.transcription.contour import Contour
from tests.music.conftest import draw_scores


def extend_notes(notes, audible_mask):
    level, zeros = np.where(audible_mask, 0.0, -90), np.zeros(len(audible_mask))
    contour = Contour(zeros, audible_mask * 1.0, level, zeros, zeros, zeros, len(level) / 100)
    return close_gaps(notes, contour, zeros > 0)


def test_words_are_held_through_short_gaps_and_long_ones_get_wordless_notes():
    notes = [Note(0, 0.5, 60, "oh"), Note(0.6, 0.8, 62), Note(1, 1.5, 64, "my"), Note(4, 4.5, 65, "love")]
    extended = extend_notes(notes, np.repeat([True, False, True], [250, 150, 50]))
    assert [(round(note.start, 1), round(note.end, 1), note.lyric, note.type) for note in extended] == [
        (0, 0.6, "oh", "lyric"),
        (0.6, 1, "oh", "slur"),
        (1, 1.5, "my", "lyric"),
        (1.5, 2.5, "", "lyric"),
        (4, 4.5, "love", "lyric"),
    ]


@given(draw_scores(), st.integers(0, 9))
def test_no_word_moves_and_no_notes_overlap(score, seed):
    notes = [note for note in score if note.type != "rest"]
    frame_count = round(100 * score[-1].end) + 1
    mask = np.repeat(np.random.default_rng(seed).random(frame_count) < 0.5, 25)[:frame_count]
    mask[0] = True
    extended = extend_notes(notes, mask)
    assert all(note.end <= next_note.start + 1e-9 for note, next_note in pairwise(extended))
    before, after = (
        [(word[0].start, word[0].lyric) for word in split_into_words(item) if word[0].lyric]
        for item in (notes, extended)
    )
    assert after == before


def test_dropouts_and_octave_errors_are_filled_only_inside_notes():
    hz = np.repeat([220.0, 0, 440, 220, 0, 0], 10)
    filled = fill_dropouts(hz, [Note(0, 0.4, 57, "oh"), Note(0.5, 0.6, 60, "my")])
    assert filled.tolist() == np.repeat([220, 0, midi_to_hz(60)], [40, 10, 10]).tolist()
