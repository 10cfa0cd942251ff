"""TextGrid (against praatio), CTM and ctc-forced-aligner's JSON."""

import json
import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from lemas_tools.stages.export import export_records
from tests.formats.conftest import MARKUP_LIKE_WORDS, create_aligned_record


def export_textgrid(output_directory, records, blanks=False):
    export_records(records, output=output_directory / "out.TextGrid")
    return textgrid.openTextgrid(str(output_directory / "out.TextGrid"), blanks, reportingMode="error")


def test_segments_share_a_grid_at_the_times_of_the_file(tmp_path, segments):
    grid = export_textgrid(tmp_path, segments[::-1])
    assert (grid.tierNames, grid.maxTimestamp) == (("words", "utterances"), 10)
    assert tuple(grid.getTier("words").entries[5]) == (5.7, 5.95, '"no"')
    assert list(map(tuple, grid.getTier("utterances").entries)) == [
        (0, 1.1, "Good morning, all."),
        (5, 6.4, 'He said "no" twice.'),
    ]


def test_speakers_and_overlapping_records_get_separate_tiers(tmp_path, segments):
    overlapping = [segments[1] | {"offset": 5.2}, segments[1] | {"speaker": "Bob"}]
    grid = export_textgrid(tmp_path, [*segments, *overlapping])
    assert grid.tierNames[::2] == ("Ann - words", "Ann - words-2", "Bob - words")


@given(
    st.lists(st.tuples(st.sampled_from(MARKUP_LIKE_WORDS), st.integers(0, 50), st.integers(0, 9)), max_size=9)
)
def test_a_tier_is_covered_without_gaps_and_loses_no_word(scratch, timed):
    timed = [*sorted(timed, key=lambda word: word[1]), ("end", 60, 1)]
    words = [
        {"word": word, "start": start / 10, "end": (start + length) / 10} for word, start, length in timed
    ]
    record = create_aligned_record("two\nlines", scratch / "talk.wav", offset=0.1, duration=7, words=words)
    entries = export_textgrid(scratch, [record], blanks=True).getTier("words").entries
    assert (entries[0].start, entries[-1].end) == (0, 20)
    assert all(first.start < first.end == second.start for first, second in pairwise(entries))
    assert "".join(entry.label for entry in entries).replace(" ", "") == "".join(word for word, *_ in timed)


def test_ctm_fields_have_no_spaces_and_names_are_unique(tmp_path):
    words = [{"word": "New\nYork", "start": 0.5, "end": 1.25}]
    records = [
        create_aligned_record("hi", id="a b"),
        create_aligned_record("hi", id="a_b"),
        create_aligned_record("x", id=";;c", words=words),
    ]
    export_records(records, output=tmp_path / "out.ctm")
    assert (tmp_path / "out.ctm").read_text().splitlines() == [
        "a_b 1 0.100 0.250 hi 0.900",
        "a_b-2 1 0.100 0.250 hi 0.900",
        "_;c 1 0.500 0.750 New_York",
    ]


def test_aligner_json_has_the_text_and_log_scores(tmp_path, segments):
    segments[0]["words"][0]["score"] = 0.0
    export_records(segments, "ctc-forced-aligner", folder=tmp_path / "out")
    document = json.loads((tmp_path / "out" / "talk.json").read_text())
    assert document["text"] == 'Good morning, all. He said "no" twice.'
    score = pytest.approx(math.log(0.9), abs=1e-4)
    assert document["segments"][3] == {"start": 5.1, "end": 5.35, "text": "He", "score": score}
    assert -10 < document["segments"][0]["score"] < -5
