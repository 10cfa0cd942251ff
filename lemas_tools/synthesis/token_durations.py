"""Token durations of a word-timed model: aligned to a recording, or scaled for new speech."""

import numpy as np
import torch
from torch import Tensor

from lemas_tools.alignment.viterbi import MAX_STEP, StateGraph, find_best_path

LEADING_SILENCE_TOKEN = "_"
"""The token prepended to a text, for a recording's leading silence."""

_BOUNDARY_TOLERANCE_FRAMES = 3.0  # a frame this far outside its token's boundaries costs 1 nat per band


@torch.no_grad()
def align_token_durations(token_mels: Tensor, mel: Tensor, boundaries: Tensor | None = None) -> Tensor:
    """Return frame counts [tokens] by monotonic alignment of `mel` with `token_mels` [tokens, bands].

    `boundaries` [tokens + 1] are frame positions from word times. They and the result are on the CPU.
    """
    costs, token_count = (
        (torch.cdist(mel.float(), token_mels.float()).square() / mel.shape[1]).cpu(),
        len(token_mels),
    )
    if boundaries is not None:
        frame_centers = torch.arange(len(mel))[:, None] + 0.5
        costs += (
            torch.maximum(boundaries[:-1] - frame_centers, frame_centers - boundaries[1:]).relu()
            / _BOUNDARY_TOLERANCE_FRAMES
        ).square()
    transition_costs = np.full((MAX_STEP, token_count), np.inf, np.float32)
    transition_costs[0] = 0
    graph = StateGraph(
        np.arange(token_count),
        transition_costs,
        np.full(token_count, -1),
        transition_costs[0],
        np.array([token_count - 1]),
    )
    path = find_best_path(-costs.nan_to_num(0, 0).numpy(), graph)  # the loss reports rows with NaN
    assert path, "there must be a frame for each token"
    return torch.from_numpy(np.bincount(path.states, minlength=token_count))


def scale_token_durations(durations: Tensor, frame_count: float) -> Tensor:
    """Return integer durations of at least 1, with the inner tokens scaled to about `frame_count` in total.

    The first and last tokens are silence and are not scaled.
    """
    scaled = durations.clone()
    scaled[1:-1] *= frame_count / durations[1:-1].sum()
    return scaled.cumsum(0).round().long().diff(prepend=scaled.new_zeros(1).long()).clamp(min=1)
