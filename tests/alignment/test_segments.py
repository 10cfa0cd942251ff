import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.alignment.segments import DurationLimits, cut_segments
from lemas_tools.text.sentences import Break

NO_UNTRANSCRIBED = np.zeros((0, 2))
pauses = st.sampled_from([0, 0, 0, 0.1, 0.4, 1.9, 5])
words = st.lists(
    st.tuples(pauses, st.integers(1, 20).map(lambda n: n / 20), st.sampled_from(Break)),
    min_size=1,
    max_size=150,
)


@given(words, st.sampled_from([4, 12, 30]))
def test_segments_contain_every_word_once_within_duration_limits(words, max_duration):
    times = 1 + np.cumsum([word[:2] for word in words]).reshape(-1, 2)
    segments = cut_segments(
        times,
        [word[2] for word in words],
        NO_UNTRANSCRIBED,
        times.max() + 1,
        DurationLimits(1.5, max_duration),
    )
    assert [token for segment in segments for token in segment.tokens] == list(range(len(words)))
    edges = [edge for segment in segments for edge in segment[1:]]
    assert edges == sorted(edges)
    for tokens, start, end in segments:
        assert start - 1e-6 <= times[tokens[0], 0] and times[tokens[-1], 1] <= end + 1e-6
        assert 0.5 - 1e-6 <= end - start <= max_duration + 1e-6


def test_long_sentence_is_split_at_longest_pause():
    times = np.arange(100)[:, None] * 0.5 + [0, 0.45]
    times[42:] += 0.6
    first, second = cut_segments(times, [Break.NONE] * 100, NO_UNTRANSCRIBED, 51, DurationLimits())
    assert (first.tokens, second.tokens) == (range(42), range(42, 100))
