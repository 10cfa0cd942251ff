"""The teacher-forced pass and the training loss."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lemas_tools.editing.codec.layout import NO_TARGET, SequenceLayout
from lemas_tools.models.codec_editor.network import CodecTransformer

type EditRow = tuple[Tensor, SequenceLayout]
"""The symbol ids of a whole transcript, and its codes with the masked spans moved to the end."""


def compute_forced_logits(network: CodecTransformer, rows: Sequence[EditRow]) -> Tensor:
    """Return [columns, codebooks, classes], with the columns of all `rows` concatenated."""
    inputs = [network.embed_sequence(text, layout.columns, layout.markers) for text, layout in rows]
    states = network(pad_sequence(inputs, batch_first=True))
    audio = [state[len(text) : len(x)] for state, x, (text, _) in zip(states, inputs, rows, strict=True)]
    return network.compute_logits(torch.cat(audio)[None])[0]


def compute_cross_entropies(network: CodecTransformer, rows: Sequence[EditRow]) -> Tensor:
    """Return [codebooks]: the sum over all frames, masked or not."""
    logits = compute_forced_logits(network, rows)
    targets = torch.cat([layout.targets for _, layout in rows]).to(logits.device)
    entropies = functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), ignore_index=NO_TARGET, reduction="none"
    )
    return entropies.view_as(targets).sum(0)


def count_target_frames(rows: Sequence[EditRow]) -> int:
    """Return the number of terms in each codebook's sum."""
    return sum(int((layout.targets[:, 0] != NO_TARGET).sum()) for _, layout in rows)
