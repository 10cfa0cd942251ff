"""LEMAS-TTS's loss as its authors define it. It is the reference for the loss of `train tts`.

It masks no padding, and its accent classifier reads the plain mel, so that gradient never reaches the DiT.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lemas_tools.training.tts.losses import compute_ctc_losses, reverse_gradient
from lemas_tools.training.tts.rows import MIN_CTC_TIME

_AUXILIARY_WEIGHT = 0.1
_MAX_VELOCITY, _MAX_LOSS = 20.0, 300.0
_MIN_CTC_ROWS = 3


class PublishedBatch(NamedTuple):
    mel: Tensor
    """[batch, frames, bands], padded with zeros."""
    lengths: Tensor
    ids: Tensor
    """[batch, tokens], padded with -1."""
    language_ids: Tensor
    prosody: tuple[Tensor, Tensor] | None = None
    """Each segment's embedding, repeated over its frames and over its tokens."""


class RandomDraw(NamedTuple):
    """The last three are [batch], from 0 to 1."""

    noise: Tensor
    time: Tensor
    span_fraction: Tensor
    span_start: Tensor


class Losses(NamedTuple):
    flow: Tensor
    accent: Tensor
    ctc: Tensor
    velocity: Tensor

    @property
    def total(self):
        return self.flow + _AUXILIARY_WEIGHT * (self.accent + self.ctc)


def compute_target_mask(lengths, draw):
    """Return [batch, frames]: True at the frames to predict."""
    sizes = (draw.span_fraction * lengths).long()
    starts = (draw.span_start * (lengths - sizes)).long()
    frames = torch.arange(draw.noise.shape[1])
    return (frames >= starts[:, None]) & (frames < (starts + sizes)[:, None])


def compute_published_losses(model, accent_classifier, batch, draw):
    dit, target_mask = model.transformer, compute_target_mask(batch.lengths, draw)
    prompt, text = batch.mel * ~target_mask[:, :, None], dit.text_embed(batch.ids, batch.mel.shape[1])
    if batch.prosody:
        prompt = prompt + model.prosody_to_mel(batch.prosody[0])
        token_prosody = dit.prosody_text_proj(batch.prosody[1])
        text = text + functional.pad(token_prosody, (0, 0, 0, text.shape[1] - token_prosody.shape[1]))
    prompt = reverse_gradient(prompt)

    x = torch.lerp(draw.noise, batch.mel, draw.time[:, None, None])
    modulation = dit.compute_modulations(draw.time).transpose(0, 1)[:, :, None]
    velocity = dit(x, dit.compute_condition(prompt, text), modulation)
    errors = velocity.clamp(-_MAX_VELOCITY, _MAX_VELOCITY) - (batch.mel - draw.noise)
    flow = errors[target_mask].square().mean().nan_to_num(_MAX_LOSS).clamp(max=_MAX_LOSS)
    accent = functional.cross_entropy(accent_classifier(prompt).mean(1), batch.language_ids)
    return Losses(flow, accent, _compute_ctc_loss(model, batch, velocity, draw.time > MIN_CTC_TIME), velocity)


def _compute_ctc_loss(model, batch, velocity, row_mask):
    if row_mask.sum() < _MIN_CTC_ROWS:
        return velocity.new_zeros(())
    ids, lengths = batch.ids[row_mask], batch.lengths[row_mask]
    valid_mask = torch.arange(velocity.shape[1]) < lengths[:, None]
    losses = compute_ctc_losses(
        model, velocity[row_mask], ids, valid_mask, lengths.tolist(), (ids >= 0).sum(1).tolist()
    )
    # The authors average over the rows before dividing by each row's frame count.
    return ((losses * lengths).mean() / lengths).clamp(max=_MAX_LOSS).mean()
