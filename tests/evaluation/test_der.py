from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.evaluation.metrics.der import compute_diarization_errors
from tests.evaluation.conftest import evaluate_records, with_error

TURNS = st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 12), st.integers(0, 6)), max_size=7).map(
    lambda rows: [(speaker, start, start + length) for speaker, start, length in rows]
)


def create_record(turns, reference_turns, **ref):
    actual, expected = (
        [dict(zip(("speaker", "start", "end"), turn, strict=True)) for turn in side]
        for side in (turns, reference_turns)
    )
    return {"turns": actual, "ref": {"turns": expected, **ref}}


@settings(derandomize=True, max_examples=60)
@given(TURNS, TURNS)
def test_errors_equal_the_best_of_all_mappings(hypothesis, reference):
    def get_speakers(turns, time):
        return {speaker for speaker, start, end in turns if start <= time < end}

    frames = [(get_speakers(hypothesis, time), get_speakers(reference, time)) for time in range(18)]
    error_count = min(
        sum(
            max(len(actual), len(expected)) - len({mapping["abcd".index(name)] for name in actual} & expected)
            for actual, expected in frames
        )
        for mapping in permutations("abcd")
    )
    errors = compute_diarization_errors(hypothesis, reference)
    assert sum(errors[1:]) == error_count
    assert errors.reference == sum(len(expected) for _, expected in frames)
    assert errors.missed == sum(max(0, len(expected) - len(actual)) for actual, expected in frames)


def test_der_counts_overlap_and_is_pooled_by_time():
    overlapped = create_record([(0, 0, 5), (1, 5, 12)], [("anna", 0, 6), ("ben", 4, 10)])
    scored, summary = evaluate_records([overlapped, create_record([("x", 0, 88)], [("anna", 0, 88)])])
    expected = {"der": 4 / 12, "der_missed": 2 / 12, "der_false_alarm": 2 / 12, "der_confusion": 0}
    assert scored[0]["metrics"] == expected | {"der_reference_ms": 12_000}
    assert summary["der"] == 0.04


def test_a_failed_record_is_missed_whole_and_the_span_limits_scoring():
    record = create_record([("x", 0, 30)], [("anna", 0, 10)], span=[0, 10])
    summary = evaluate_records([record, with_error(record)], "der", require="der_confusion<=0.1")[1]
    assert (summary["der"], summary["der_missed"], summary["gates"][0]["passed"]) == (0.5, 0.5, False)


@pytest.mark.parametrize("turns", [[{"speaker": "a", "start": 2, "end": 1}], [{"start": 0, "end": 1}], "a"])
def test_invalid_turns_fail_the_record(turns):
    for record in ({"turns": turns, "ref": {"turns": []}}, {"turns": [], "ref": {"turns": turns}}):
        assert evaluate_records([record])[0][0]["error"]["code"] == "bad_field"
