"""Mix channels to mono without cancelling one whose polarity is inverted."""

from collections.abc import Iterable, Iterator

import numpy as np

from lemas_tools.audio.decoders import Samples

_MIN_CORRELATION = 0.3
_MIN_FRAME_COUNT = 256
_ANALYSIS_FRAME_COUNT = 2048


def mix_to_mono(samples: Samples) -> Samples:
    """[frames, channels] to [frames]."""
    return next(mix_blocks_to_mono([samples]))


def mix_blocks_to_mono(blocks: Iterable[Samples]) -> Iterator[Samples]:
    for block, polarity in detect_polarity(blocks):
        yield apply_mix(block, polarity)


def apply_mix(block: Samples, polarity: Samples) -> Samples:
    """The mean of the channels, each multiplied by its `polarity`."""
    if block.shape[1] == 1:
        return block[:, 0]
    weights = polarity / len(polarity)
    if block.shape[1] == 2:  # several times faster than einsum
        return block[:, 0] * weights[0] + block[:, 1] * weights[1]
    return np.einsum("fc,c->f", block, weights)


def detect_polarity(blocks: Iterable[Samples]) -> Iterator[tuple[Samples, Samples]]:
    """Each block with a sign for each channel: -1 if it is inverted relative to the first channel.

    A channel keeps its previous sign through a block in which it is silent or uncorrelated.
    """
    polarity = None
    for block in blocks:
        if polarity is None:
            polarity = np.ones(block.shape[1], np.float32)
        if block.shape[1] > 1 and len(block) >= _MIN_FRAME_COUNT:
            polarity = _update_polarity(block, polarity)
        yield block, polarity


def _update_polarity(block: Samples, polarity: Samples) -> Samples:
    subset = block[:: len(block) // _ANALYSIS_FRAME_COUNT | 1].T.astype(np.float64, order="C")
    subset -= subset.mean(1, keepdims=True)
    covariance = np.einsum("af,bf->ab", subset, subset)
    variances = covariance.diagonal()
    reference = variances.argmax()
    is_correlated = covariance[reference] ** 2 > _MIN_CORRELATION**2 * variances * variances[reference]
    signs = np.where(is_correlated, np.sign(covariance[reference]) * polarity[reference], polarity)
    return (signs * signs[0]).astype(np.float32)
