import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.takes.edit_path import INSERT, REPEAT, EditPenalties, find_min_cost_path
from lemas_tools.takes.spans import WordSpanScores

MAX_WORD_FRAMES = 4


@given(st.integers(1, 5), st.integers(1, 14), st.integers(0, 1000))
def test_the_path_cost_matches_exhaustive_search(word_count, frame_count, seed):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(-6, 0, (frame_count, word_count * MAX_WORD_FRAMES)).astype(np.float32)
    penalties = EditPenalties(
        *(rng.uniform(0, 4, size) for size in (word_count, frame_count + 1, word_count + 1)), 0.5
    )
    cost, operations = find_min_cost_path(
        WordSpanScores(scores, MAX_WORD_FRAMES * np.arange(word_count + 1)), penalties
    )

    memo = {}

    def compute_min_cost(frame, word, previous_move):
        if (frame, word, previous_move) not in memo:
            memo[frame, word, previous_move] = min(iterate_costs(frame, word, previous_move), default=np.inf)
        return memo[frame, word, previous_move]

    def iterate_costs(frame, word, previous_move):
        if (frame, word) == (frame_count, word_count):
            yield 0.0
        for length in range(1, min(MAX_WORD_FRAMES, frame_count - frame) + 1 if word < word_count else 0):
            yield compute_min_cost(frame + length, word + 1, "word") - float(
                scores[frame, word * MAX_WORD_FRAMES + length - 1]
            )
        for earlier_word in range(max(0, word - 4), word if previous_move == "word" else 0):
            yield penalties.repeats[frame] + compute_min_cost(frame, earlier_word, "back")
        if previous_move != "back":
            if word < word_count:
                yield penalties.skips[word] + compute_min_cost(frame, word + 1, "other")
            for length in range(3, frame_count - frame + 1):
                yield (
                    penalties.insertions[word]
                    + 0.5 * length
                    + compute_min_cost(frame + length, word, "other")
                )

    assert cost == pytest.approx(compute_min_cost(0, 0, "other"))
    assert [operation.frames.start for operation in operations] == sorted(
        operation.frames.start for operation in operations
    )
    for kind, word_range, span in operations:
        assert bool(word_range) == (kind != INSERT)
        assert kind != REPEAT or span.start <= span.stop
