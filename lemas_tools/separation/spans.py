"""Separate only some spans of a stream."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
import numpy.typing as npt

from lemas_tools.audio.decoders import Samples
from lemas_tools.separation.separator import Separator, Stems

type TimeSpan = tuple[float, float]
"""Start and end, in seconds. The separation fades in and out inside it."""

FADE_SECONDS = 0.25


def separate_spans(
    separator: Separator, blocks: Iterable[Samples], sample_rate: int, spans: Sequence[TimeSpan] | None
) -> Iterator[Stems]:
    """Like `Separator.stream`, but outside `spans` the vocal is the mixture. None is everything."""
    if spans is None:
        yield from separator.stream(blocks, sample_rate)
        return
    edges, position = np.round(np.ravel(spans) * sample_rate), 0
    for edge_count, group in groupby(_cut_blocks(blocks, edges), itemgetter(0)):
        span_blocks = (block for _, block in group)
        if edge_count % 2 == 0:
            for block in span_blocks:
                position += len(block)
                yield Stems(block, block)
            continue
        start, stop = edges[edge_count - 1 : edge_count + 1]
        for stems in separator.stream(span_blocks, sample_rate):
            indices = position + np.arange(len(stems.mixture))[:, None]
            fade = np.minimum(indices - start, stop - indices) / (FADE_SECONDS * sample_rate)
            position += len(indices)
            yield Stems(
                stems.mixture, stems.mixture - stems.accompaniment * fade.clip(0, 1).astype(np.float32)
            )


def _cut_blocks(blocks: Iterable[Samples], edges: npt.NDArray[np.float64]) -> Iterator[tuple[int, Samples]]:
    """Yield the blocks cut at the sample indices `edges`, each with the count of edges up to its start."""
    position = 0
    for block in blocks:
        inner_edges = edges[(position < edges) & (edges < position + len(block))]
        for part in np.split(block, inner_edges.astype(int) - position):
            yield int(np.searchsorted(edges, position, "right")), part
            position += len(part)
