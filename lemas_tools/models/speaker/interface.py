"""What the loader of each kind of speaker encoder returns."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lemas_tools.audio.decoders import Samples


class SpeakerModel(NamedTuple):
    """Functions of audio at 16 kHz. The embeddings are not normalized."""

    embed_clips: Callable[[Sequence[Samples]], Tensor]
    """Clips of any lengths to [clips, size]. Each gets the embedding that it would get alone."""
    embed_batch: Callable[[Samples], Tensor]
    """[windows, samples] to [windows, size], for short windows of speech at a normal level."""
    window_variance: float = 0.45
    """A prior for the cosine distance between short windows of one speaker."""

    @classmethod
    def from_clip_function(cls, embed_clip: Callable[[Samples], Tensor]) -> "SpeakerModel":
        """For a model whose result padding would change."""

        def embed_each(waveforms: Iterable[Samples]) -> Tensor:
            return torch.stack([*map(embed_clip, waveforms)])

        return cls(embed_each, embed_each)
