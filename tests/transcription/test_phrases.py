from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.music.notes import Note
from lemas_tools.transcription.fields import collect_notes
from lemas_tools.transcription.phrases import (
    TimeSpan,
    find_phrase_frames,
    group_phrases,
    move_boundaries_outside,
)
from lemas_tools.transcription.song import SungPhrase
from support.shared_data import get_shared_path
from tests.conftest import parse_jsonl


def load_cases(kind):
    rows = parse_jsonl(get_shared_path("conformance/soulx-singer/segments.jsonl").read_text("utf-8"))
    return [row for row in rows if row["kind"] == kind]


def parse_phrase(row):
    edges = row["start_time_ms"] / 1000 + np.cumsum([0, *row["note_dur"]])
    notes = [
        Note(*span, pitch) for span, pitch in zip(pairwise(edges), row["note_pitch"], strict=True) if pitch
    ]
    return SungPhrase(row["start_time_ms"] / 1000, row["end_time_ms"] / 1000, (), notes)


@pytest.mark.conformance
def test_phrases_match_reference():
    for case in load_cases("detect"):
        voiced = np.zeros(case["frames"], bool)
        for first, stop in case["voiced"]:
            voiced[first:stop] = True
        actual = [[20 * first, 20 * stop] for first, stop in find_phrase_frames(voiced)]
        if "bug" in case:  # the authors lose the start of a phrase that grows past 20 s
            assert (actual[0][0], actual[-1][1]) == (120, 27860)
            assert all(end - start <= 20_000 for start, end in actual)
        else:
            assert actual == case["segments_ms"], case["name"]


@pytest.mark.conformance
def test_grouping_matches_reference():
    for case in load_cases("merge"):
        groups = group_phrases(map(parse_phrase, case["phrases"]), case["max_duration_ms"] / 1000)
        spans = [TimeSpan(group[0].start, group[-1].end) for group in groups]
        if "bug" in case:  # the authors leave the gaps out of the limit
            assert spans == [(0, 15), (24, 42)]
            continue
        for group, span, expected in zip(groups, spans, case["segments"], strict=True):
            notes = collect_notes(group, span)
            assert span == parse_phrase(expected)[:2]
            assert [note.pitch for note in notes] == expected["note_pitch"]
            assert [note.end - note.start for note in notes] == pytest.approx(expected["note_dur"])


@given(st.lists(st.one_of(st.integers(1, 30), st.integers(1, 1500)), min_size=1, max_size=20))
def test_phrases_are_ordered_bounded_and_cover_voiced_frames(lengths):
    voiced = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
    phrases, covered = find_phrase_frames(voiced, keep_short=True), np.zeros(len(voiced), int)
    for first, stop in phrases:
        assert 0 < stop - first <= 1000 and stop <= len(voiced)
        covered[first:stop] += 1
    assert phrases == sorted(phrases) and covered.max() <= 1
    assert covered[voiced & (np.repeat(lengths, lengths) >= 10)].all()


def test_boundary_moves_outside_word():
    assert move_boundaries_outside(
        [TimeSpan(0, 10), TimeSpan(10, 20)], [TimeSpan(3, 4), TimeSpan(9.8, 11)]
    ) == [(0, 9.8), (9.8, 20)]
