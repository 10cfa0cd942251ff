import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.takes.omissions import SILENCE, compute_omission_gains

FRAMES_PER_PHONE = 3


def compute_gains(phone_counts, spoken_indices):
    """Return omission gains for synthetic scores. Each word has distinct phones and a following pause."""
    word_offsets = np.cumsum([0, *phone_counts])
    frame_phones = [
        np.repeat([*range(word_offsets[word] + 1, word_offsets[word + 1] + 1), SILENCE], FRAMES_PER_PHONE)
        for word in spoken_indices
    ]
    scores = np.where(np.concatenate(frame_phones)[:, None] == np.arange(word_offsets[-1] + 1), 0, -4).astype(
        np.float32
    )
    return compute_omission_gains(
        scores,
        np.arange(word_offsets[-1]) + 1,
        word_offsets,
        np.full(word_offsets[-1], float(FRAMES_PER_PHONE)),
    )


@given(st.lists(st.integers(1, 4), min_size=2, max_size=6), st.data())
def test_the_omitted_word_has_the_highest_gain(phone_counts, data):
    words = range(len(phone_counts))
    assert (compute_gains(phone_counts, words) < 0).all()
    missing = data.draw(st.sampled_from(words))
    actual = compute_gains(phone_counts, [word for word in words if word != missing])
    assert actual.argmax() == missing and actual.max() > 0
