"""`align --phones`."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.alignment.phones import _fit_into_word, _split_into_chunks
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.word_phones import to_ipa_phones
from tests.alignment import tones

SECONDS = st.floats(0, 20)


def assert_phones_tile_words(record):
    phones = iter(record["phones"])
    for word in (word for word in record["words"] if word["end"] > word["start"]):
        time = word["start"]
        while time < word["end"]:
            phone = next(phones)
            assert phone["start"] == time <= phone["end"]
            time = phone["end"]
        assert time == word["end"]
    assert next(phones, None) is None
    assert all(left["end"] <= right["start"] for left, right in pairwise(record["words"]))


@pytest.mark.parametrize(
    ("text", "lang", "expected"),
    [
        ("a dark chair", "en", ["ɐ", "d ɑː ɹ k", "tʃ ɛ ɹ"]),
        ("2 gatos", "es", ["d o s", "ɣ a t o s"]),
        ("les amis", "fr", ["l e z", "a m i"]),
        ("中国", "zh", ["ʈʂ ʊ˥ ŋ", "k w o˧˥"]),
    ],
)
def test_phones_are_ipa_in_context(text, lang, expected):
    assert [" ".join(phones) for phones in to_ipa_phones(read_words(text, lang))] == expected


@pytest.mark.parametrize("segment", [False, True])
def test_phones_tile_the_words_of_a_long_record(align_tones, segment):
    text = tones.generate_text(50, seed=0)
    samples, times = tones.synthesize_text(text)
    results = align_tones(samples, f"[music] {text} —", phones=True, segment=segment, speakers=1)
    for record in results if segment else [results]:
        assert_phones_tile_words(record)
    if not segment:
        np.testing.assert_allclose(tones.get_word_times(results)[1:-1], times, atol=0.12)


def test_a_word_that_was_not_spoken_takes_no_time_from_its_neighbours(align_tones):
    samples, times = tones.synthesize_text("bado kelu")
    record = align_tones(samples, "bado extraordinarily kelu", phones=True)
    assert_phones_tile_words(record)
    np.testing.assert_allclose(tones.get_word_times(record)[::2], times, atol=0.1)


def test_paper_spans_are_kept(align_tones):
    samples, _ = tones.synthesize_text("bado kelu")
    plain, with_phones = (align_tones(samples, "bado kelu", paper=True, phones=x) for x in (False, True))
    assert with_phones["words"] == plain["words"] and "phones" not in plain
    assert_phones_tile_words(with_phones)


@settings(derandomize=True)
@given(st.lists(SECONDS, min_size=2, max_size=20), SECONDS, st.floats(0.001, 5))
def test_any_edges_become_non_empty_spans_that_tile_the_word(edges, start, duration):
    spans = _fit_into_word(np.array(edges), start, start + duration)
    assert (np.diff(spans) > 0).all() and (spans[1:, 0] == spans[:-1, 1]).all()
    np.testing.assert_allclose([spans[0, 0], spans[-1, 1]], [start, start + duration], atol=1e-9)


@settings(derandomize=True)
@given(st.lists(st.tuples(SECONDS, SECONDS), min_size=1, max_size=40))
def test_chunks_partition_the_words_and_have_a_bounded_duration(gaps_and_durations):
    times = np.cumsum(gaps_and_durations).reshape(-1, 2)
    chunks = list(_split_into_chunks(times, np.arange(len(times))))
    assert np.concatenate(chunks).tolist() == list(range(len(times)))
    assert all(len(chunk) == 1 or np.ptp(times[chunk]) <= 12.001 for chunk in chunks)
