"""The front end of a word-timed model: it expands the text to frames and predicts a coarse mel directly.

A plain flow model has to learn the alignment of tokens to frames, which takes most of its training.
Here the flow generates only the difference between the coarse mel and the mel.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.networks.convnext import ConvNextBlock
from lemas_tools.networks.layers import Linear
from lemas_tools.networks.loading import StateDict, count_modules

COARSE_MEL_PREFIX = "sketch."

_POSITION_FEATURE_COUNT = 8
_MEL_MEAN, _MEL_DEVIATION = -2.0, 3.0
_MEAN_LOG_DURATION = 1.8
_EDGE_FRAMES = 3


class Timbre(NamedTuple):
    """Both are [batch, 1, channels]."""

    spectrum: Tensor
    """The mean log-mel of the speech. Mels are predicted from it, so they need no statistics of a corpus."""
    state: Tensor


class TokenEncoding(NamedTuple):
    """A row for each token."""

    states: Tensor
    mel: Tensor
    """Its mean frame, which aligns it to a recording."""
    log_durations: Tensor
    """[batch, tokens], in frames."""


class CoarseMel(NamedTuple):
    """A row for each frame."""

    text: Tensor
    mel: Tensor


@dataclass(frozen=True)
class CoarseMelConfig:
    band_count: int
    hidden_size: int
    block_count: int

    @classmethod
    def from_tensors(cls, tensors: StateDict) -> Self:
        hidden_size, band_count = tensors["listen.weight"].shape
        return cls(band_count, hidden_size, count_modules(tensors, "token_blocks"))


class CoarseMelPredictor(nn.Module):
    """Its tensors are those under `COARSE_MEL_PREFIX`. Padding changes no result."""

    def __init__(self, config: CoarseMelConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.listen, self.timbre = Linear(config.band_count, size), Linear(size, size)
        self.token_blocks = nn.ModuleList(ConvNextBlock(size, 2 * size) for _ in range(config.block_count))
        self.token_norm, self.token_out = nn.LayerNorm(size), Linear(size, config.band_count + 1)
        self.place = Linear(_POSITION_FEATURE_COUNT, size)
        self.frame_blocks = nn.ModuleList(ConvNextBlock(size, 2 * size) for _ in range(config.block_count))
        self.frame_norm, self.frame_out = nn.LayerNorm(size), Linear(size, config.band_count)
        for layer in (self.token_out, self.frame_out):
            nn.init.constant_(layer.weight, 0)

    def compute_timbre(self, mel: Tensor, valid_mask: Tensor) -> Timbre:
        """Average the louder frames of [batch, frames, bands], so that pauses do not change the result."""
        level = mel.mean(2) * valid_mask
        is_loud = valid_mask & (level >= level.sum(1, keepdim=True) / valid_mask.sum(1, keepdim=True) - 1e-3)
        weights = (is_loud / is_loud.sum(1, keepdim=True))[:, None]
        features = functional.gelu(self.listen((mel - _MEL_MEAN) / _MEL_DEVIATION))
        return Timbre((weights.mT * mel).sum(1, keepdim=True), self.timbre(weights @ features))

    def encode_tokens(self, ids: Tensor, embedding: nn.Embedding, timbre: Timbre) -> TokenEncoding:
        """`ids` is [batch, tokens], padded with -1, and `embedding` is the DiT's."""
        x = embedding(ids + 1) + timbre.state
        for block in self.token_blocks:
            x = block(x * (ids >= 0)[:, :, None])
        output = self.token_out(x := self.token_norm(x)).float()
        mel = timbre.spectrum + _MEL_DEVIATION * output[:, :, 1:]
        return TokenEncoding(x, mel, _MEAN_LOG_DURATION + output[:, :, 0])

    def forward(
        self, tokens: TokenEncoding, durations: Tensor, timbre: Timbre, frame_count: int
    ) -> CoarseMel:
        """`durations` [batch, tokens] are in frames."""
        token_indices = compute_token_indices(durations, frame_count)
        duration = durations.gather(1, token_indices).clamp(min=1)
        remaining = durations.cumsum(1).gather(1, token_indices) - torch.arange(
            frame_count, device=durations.device
        )
        positions = _compute_position_features(remaining.clamp(min=1) - 0.5, duration)
        x = expand_to_frames(tokens.states, token_indices) + self.place(positions) + timbre.state
        for block in self.frame_blocks:
            x = block(x * (remaining > 0)[:, :, None])
        x = self.frame_norm(x)
        return CoarseMel(
            x, expand_to_frames(tokens.mel, token_indices) + _MEL_DEVIATION * self.frame_out(x).float()
        )


def compute_token_indices(durations: Tensor, frame_count: int) -> Tensor:
    """Return each frame's token, [batch, frame_count]. Padding gets the last one."""
    frames = torch.arange(frame_count, device=durations.device).repeat(len(durations), 1)
    return torch.searchsorted(durations.cumsum(1), frames, right=True).clamp(max=durations.shape[1] - 1)


def expand_to_frames(rows: Tensor, token_indices: Tensor) -> Tensor:
    """Turn [batch, tokens, channels] into [batch, frames, channels]."""
    offsets = rows.shape[1] * torch.arange(len(rows), device=rows.device)
    return functional.embedding(token_indices + offsets[:, None], rows.flatten(0, 1))


def _compute_position_features(remaining: Tensor, duration: Tensor) -> Tensor:
    """Describe where in its token a frame lies, as a fraction and in frames from either end."""
    angle = torch.pi * remaining / duration
    proximities = [(-distance / _EDGE_FRAMES).exp() for distance in (remaining, duration - remaining)]
    harmonics = [angle.cos(), angle.sin(), (2 * angle).cos(), (2 * angle).sin(), (3 * angle).cos()]
    return torch.stack([*harmonics, *proximities, duration.log() - _MEAN_LOG_DURATION], 2)
