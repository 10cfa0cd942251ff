from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import RecordError
from lemas_tools.music.notes import Note, make_contiguous, parse_notes, serialize_notes
from lemas_tools.music.segments import cut_score
from tests.music.conftest import create_melody, draw_scores, format_lyric_marks


@given(draw_scores())
def test_notes_round_trip_through_a_record(notes):
    assert parse_notes({"notes": serialize_notes(notes)}) == notes


def test_reference_notes_need_no_type():
    rows = [(0, 1, 60.5, "Ooh"), (1, 2, 62, "-"), (2, 3, 0, ""), (3, 4, 64, "")]
    notes = parse_notes({"notes": [dict(zip(Note._fields, row, strict=False)) for row in rows]})
    assert [note[3:5] for note in notes] == [("Ooh", "lyric"), ("Ooh", "slur"), ("", "rest"), ("", "lyric")]


@pytest.mark.parametrize(
    "change", [{"end": -1}, {"start": float("nan")}, {"pitch": 200}, {"pitch": "C4"}, {"type": "tie"}]
)
def test_a_bad_note_fails_its_record(change):
    with pytest.raises(RecordError, match="note"):
        parse_notes({"notes": [{"start": 0, "end": 1, "pitch": 60} | change]})


@given(st.lists(st.tuples(st.floats(0, 10), st.floats(0, 3))), st.floats(1, 12))
def test_contiguous_notes_cover_the_duration(spans, duration):
    notes = make_contiguous([Note(start, start + length, 60) for start, length in spans], duration)
    assert (notes[0].start, notes[-1].end) == (0, duration)
    assert all(a.end == b.start and not a.type == b.type == "rest" for a, b in pairwise(notes))
    assert all(note.end > note.start for note in notes)


@given(draw_scores(), st.floats(1, 20))
def test_segments_keep_all_notes_and_respect_max_seconds(notes, max_seconds):
    def compute_weighted_duration(notes):
        return sum((note.end - note.start) * note.pitch for note in notes)

    segments = cut_score(notes, max_seconds)
    assert sum(map(compute_weighted_duration, segments)) == pytest.approx(compute_weighted_duration(notes))
    assert all(a[-1].end <= b[0].start for a, b in pairwise(segments))
    for segment in segments:
        assert segment[-1].end - segment[0].start <= max_seconds + 1e-5
        assert all(a.end == b.start > a.start for a, b in pairwise(segment))
        assert next(note.type for note in segment if note.type != "rest") == "lyric"


def test_segments_are_cut_at_rests_and_else_between_words():
    notes = create_melody("a", "b", "c", None, "d", "e", "f", "g", "h", "-", "-", "i")
    assert [format_lyric_marks(segment) for segment in cut_score(notes, 3)] == [
        [*"abc"],
        [*"defg"],
        [*"h--i"],
    ]
