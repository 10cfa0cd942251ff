"""A batch of `train tts`: examples padded to one length, with their random draws."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lemas_tools.training.objective import BatchItem, Integers
from lemas_tools.training.tts.config import TtsConfig

MIN_CTC_TIME = 0.5
"""The CTC loss applies after this flow time, when the noisy mel is intelligible."""

_MIN_TARGET_FRACTION = 0.7
_PROSODY_DROP_PROBABILITY = 0.2


class Rows(NamedTuple):
    mel: Tensor
    """[batch, frames, bands], like `noise`."""
    noise: Tensor
    valid_mask: Tensor
    """[batch, frames]: False at padding, like the next two."""
    target_mask: Tensor
    """The frames to predict."""
    prompt_mask: Tensor
    """The other frames, unless the prompt is dropped."""
    ids: Tensor
    """[batch, tokens], padded with -1."""
    time: Tensor
    """[batch], like the next two."""
    drops_text: Tensor
    language_ids: Tensor
    token_edges: Tensor
    """[batch, tokens + 1] for a word-timed model, else empty."""
    prosody: Tensor
    """[batch, prosody_size] with a prosody encoder, else empty."""


class TtsInputs(NamedTuple):
    """`rows`, and what the loss would otherwise have to read back from the device."""

    rows: Rows
    ctc_indices: Tensor
    """The rows after `MIN_CTC_TIME`."""
    ctc_mask: np.ndarray
    """[batch]: the same rows, on the host like the next two."""
    frame_counts: Integers
    token_counts: Integers


def draw_row(item: BatchItem, config: TtsConfig, ids: Mapping[str, int], languages: Sequence[str]) -> Rows:
    """Return one row, without the batch axis."""
    example, random = item.example, item.random
    mel, frames = (
        torch.from_numpy(example.arrays["mel"].astype(np.float32)),
        torch.arange(example.frame_count),
    )
    target_length = int(random.uniform(_MIN_TARGET_FRACTION, 1) * example.frame_count)
    start = int(random.integers(example.frame_count - target_length + 1))
    target_mask = (frames >= start) & (frames < start + target_length)
    drops_text = random.random() < config.drop_text
    # The unconditional pass of guidance has neither text nor prompt, so dropping the text drops both.
    drops_prompt = random.random() < config.drop_prompt or drops_text
    token_edges, prosody = (torch.tensor(example.arrays.get(name, ())) for name in ("edges", "prosody"))
    return Rows(
        mel,
        torch.from_numpy(random.standard_normal(mel.shape, np.float32)),
        frames >= 0,
        target_mask,
        ~target_mask & (not drops_prompt),
        torch.tensor([ids[symbol] for symbol in example.symbols]),
        torch.tensor(random.random()),
        torch.tensor(drops_text),
        torch.tensor(languages.index(example.lang)),
        token_edges,
        prosody * (random.random() >= _PROSODY_DROP_PROBABILITY),
    )


def stack_rows(rows: Sequence[Rows]) -> TtsInputs:
    columns = zip(Rows._fields, zip(*rows, strict=True), strict=True)
    batch = Rows._make(
        pad_sequence(list(column), True, -1 if name == "ids" else 0)
        if column[0].ndim
        else torch.stack(column)
        for name, column in columns
    )
    ctc_mask = batch.time > MIN_CTC_TIME
    frame_counts, token_counts = np.array([(len(row.mel), len(row.ids)) for row in rows]).T
    return TtsInputs(batch, ctc_mask.nonzero()[:, 0], ctc_mask.numpy(), frame_counts, token_counts)


def count_loss_terms(rows: Rows) -> dict[str, float]:
    """Return the number of terms in each part of the loss."""
    masks = {
        "flow": rows.target_mask,
        "ctc": rows.time > MIN_CTC_TIME,
        "accent": rows.prompt_mask.any(1),
        "sketch": rows.valid_mask,
        "layout": rows.valid_mask,
        "duration": rows.ids >= 0,
    }
    return {part: int(mask.sum()) for part, mask in masks.items()}
