"""The spans to mask in training: whole words with a margin, like those of `lemas edit`."""

import numpy as np
from numpy.typing import NDArray

from lemas_tools.editing.codec.layout import FrameSpan

_MAX_MARGIN_FRAMES = 9  # the editor's 0.11 s, plus what its retries add
_MIN_GAP_FRAMES = 5


def draw_spans(
    words: NDArray[np.integer], frame_count: int, max_count: int, random: np.random.Generator
) -> list[FrameSpan]:
    """Return 1 to `max_count` sorted, disjoint spans. `words` is [words, 2], in frames.

    A span may cover only the boundary between two words, as it does for a deletion.
    """
    count = min(max(int(random.poisson(1)), 1), max_count)
    starts, ends = [*words[:, 0], words[-1, 1]], [words[0, 0], *words[:, 1]]
    spans: list[FrameSpan] = []
    for first, stop in np.sort(random.integers(len(words) + 1, size=2 * count)).reshape(-1, 2):
        edges = sorted((int(starts[first]), int(ends[stop])))
        before, after = random.integers(_MAX_MARGIN_FRAMES + 1, size=2).tolist()
        start = min(max(edges[0] - before, 1), frame_count)
        if not spans or start >= spans[-1][1] + _MIN_GAP_FRAMES:
            spans.append((start, min(max(edges[1] + after, start), frame_count)))
    return spans
