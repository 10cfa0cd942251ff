from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.phonetics.chunks import split_sentences
from lemas_tools.phonetics.duration import estimate_sentence_seconds
from lemas_tools.phonetics.reading import read_words
from tests.phonetics.support import make_sentence


def split_text(text, max_seconds=20.0, lang="en"):
    return split_sentences(read_words(text, lang), lang, max_seconds)


def get_chunk_texts(*arguments):
    return [chunk.text for chunk in split_text(*arguments)]


def test_pitfall_26_abbreviations_and_decimals_are_not_split():
    assert get_chunk_texts("Ask Dr. Lee. Pi is 3.14 or so! Yes.") == [
        "Ask Dr. Lee.",
        "Pi is 3.14 or so!",
        "Yes.",
    ]


def test_pitfall_26_six_hundred_words_without_a_stop_are_split_evenly():
    lengths = [
        estimate_sentence_seconds(chunk) for chunk in split_text("the river runs past our old mill and " * 75)
    ]
    assert 17 < min(lengths) <= max(lengths) <= 20


def test_a_long_sentence_is_split_at_a_clause():
    first, second = "When the rain had stopped,", "we walked down to the river and watched the boats."
    assert get_chunk_texts(f"{first} {second}", 3.6) == [first, second]


def test_chinese_words_are_not_split():
    assert all(len(text) % 3 == 0 for text in get_chunk_texts("展览馆图书馆计算机" * 10, 2.1, "zh"))


def test_pitfall_29_a_silence_ends_a_sentence_even_among_isolated_marks():
    first, second = split_text("… [1s] One [1.5s] — [2s] two")
    assert (first.text, second.text) == ("… One —", "two")
    assert first.words[0].silence_before == 1
    assert [word.silence for word in first.words] == [None, None, 3.5]


def test_text_without_spoken_words_has_no_sentences():
    assert get_chunk_texts("... [1s] !") == get_chunk_texts("") == []
    assert get_chunk_texts("One.\n\n* * *\n\nTwo.") == ["One. * * *", "Two."]


@given(
    st.lists(
        st.sampled_from(["go", "river,", "Stop.", "…", "€", "4", "银行", "#2", "[1s]", "\n\n"]), max_size=60
    ),
    st.floats(0.1, 8),
)
def test_pitfall_26_every_word_appears_once_within_the_limit(parts, limit):
    words = read_words(" ".join(["So", *parts]), "en")
    chunks = split_sentences(words, "en", limit)
    assert [word.text for chunk in chunks for word in chunk.words] == [word.text for word in words]
    assert sum(chunk.words[-1].silence or 0 for chunk in chunks) == parts.count("[1s]")
    for chunk in chunks:
        spoken_count = sum(word.is_spoken for word in chunk.words)
        assert spoken_count == 1 or (spoken_count and estimate_sentence_seconds(chunk) <= limit + 1e-9)


def test_pitfall_25_duration_has_a_minimum_and_grows_smoothly():
    assert 0.5 <= estimate_sentence_seconds(make_sentence("Yes.")) < 1
    assert 0.5 <= estimate_sentence_seconds(make_sentence("好。", "zh")) < 1
    text = "see you all on friday morning"
    increments = [
        b - a
        for a, b in pairwise(estimate_sentence_seconds(make_sentence(text[:n])) for n in range(1, len(text)))
    ]
    assert 0 <= min(increments) <= max(increments) < 0.15


def test_pitfall_25_duration_ignores_utf8_width():
    variants = [
        make_sentence("mama toi"),
        make_sentence("мама той", "ru"),
        make_sentence("mẫmắ to\u0302\u0301i", "vi"),
    ]
    assert [estimate_sentence_seconds(variant) for variant in variants] == pytest.approx(
        [estimate_sentence_seconds(variants[0])] * 3
    )
