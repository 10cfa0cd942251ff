from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.separation.separator import Stems
from lemas_tools.separation.spans import FADE_SECONDS, separate_spans

MUTING_SEPARATOR = SimpleNamespace(stream=lambda blocks, _: (Stems(block, 0 * block) for block in blocks))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sets(st.integers(0, 12), max_size=6), st.sets(st.integers(1, 999), max_size=6))
def test_the_separation_fades_in_and_out_inside_each_span(edges, cuts):
    spans = list(zip(sorted(edges)[::2], sorted(edges)[1::2], strict=False))
    blocks = np.split(np.ones((1000, 1), np.float32), sorted(cuts))
    actual = np.concatenate(
        [stems.accompaniment for stems in separate_spans(MUTING_SEPARATOR, blocks, 100, spans)]
    )
    expected = np.zeros(1000)
    for start, end in spans:
        times = [start, start + FADE_SECONDS, end - FADE_SECONDS, end]
        expected += np.interp(np.arange(1000) / 100, times, [0, 1, 1, 0])
    assert np.allclose(actual[:, 0], expected, atol=1e-6)
