import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.f0 import F0
from lemas_tools.evaluation.metrics.ffe import FrameErrors, count_frame_errors

CONTOURS = st.lists(st.sampled_from([0, 100, 115, 130, 200]), min_size=2, max_size=40)


def create_f0(hz, step=0.01):
    return F0(step * np.arange(len(hz)), np.array(hz, float))


def test_a_pitch_error_is_more_than_a_fifth_of_the_reference():
    errors = count_frame_errors(
        create_f0([119, 121, 81, 79, 0, 100, 0]), create_f0([100, 100, 100, 100, 100, 0, 0])
    )
    assert errors == FrameErrors(frame_count=7, pitch_errors=2, voicing_errors=2, both_voiced=4)


def test_an_estimate_that_ends_early_is_unvoiced_afterwards():
    assert count_frame_errors(create_f0([200] * 10, 0.016), create_f0([200] * 31, 0.0099)) == (31, 0, 14, 17)
    assert count_frame_errors(create_f0([]), create_f0([200, 0])) == (2, 0, 1, 0)


@given(CONTOURS, st.integers(1, 5))
def test_a_finer_grid_makes_no_errors(hz, factor):
    finer = create_f0(np.repeat(hz, factor), 0.01 / factor)
    assert count_frame_errors(finer, create_f0(hz)) == (len(hz), 0, 0, np.count_nonzero(hz))


@given(CONTOURS, CONTOURS)
def test_no_frame_is_counted_twice(estimate, reference):
    errors = count_frame_errors(create_f0(estimate), create_f0(reference))
    assert errors.pitch_errors <= errors.both_voiced <= errors.frame_count - errors.voicing_errors
