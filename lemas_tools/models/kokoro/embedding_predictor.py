"""Predict the speaker embedding of a light voice from its parameters, without rendering speech."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PREDICTOR_HIDDEN_SIZE = 384

_EMBEDDING_SIZE = 256
_MEAN_HZ, _MEAN_LEVEL_DB, _MEAN_BAND_DB = 160, -22, -8
_DROPOUT = 0.15


def compute_voice_features(timbre: Tensor, hz: Tensor, warp: Tensor) -> Tensor:
    """Return the decoder's inputs, scaled to about 1. `timbre` [..., 128] is relative to the mean voice."""
    pitch = 3 * (hz / _MEAN_HZ).log()
    return torch.cat([3 * timbre, torch.stack([pitch, pitch.square() / 2, 15 * warp.log()], -1)], -1)


class SpeakerEmbeddingPredictor(nn.Module):
    def __init__(self, feature_size: int, band_count: int) -> None:
        super().__init__()
        self.spectrum = nn.Linear(feature_size, band_count)
        """Maps the voice features to the long-term spectrum before equalization, in dB."""
        input_size, hidden_size = feature_size + band_count + 1, PREDICTOR_HIDDEN_SIZE
        self.direct = nn.Linear(input_size, _EMBEDDING_SIZE)
        self.first, self.second = nn.Linear(input_size, hidden_size), nn.Linear(hidden_size, hidden_size)
        self.last = nn.Linear(hidden_size, _EMBEDDING_SIZE)

    def forward(
        self, features: Tensor, spectrum: Tensor, level: Tensor, sentence_bias: Tensor | float = 0
    ) -> Tensor:
        """Return a unit vector. In training, `sentence_bias` absorbs the effect of each sentence's text."""
        spectrum, level = (spectrum - _MEAN_BAND_DB) / 10, (level[..., None] - _MEAN_LEVEL_DB) / 5
        x = torch.cat([features, spectrum, level], -1)
        hidden = functional.dropout(functional.silu(self.first(x) + sentence_bias), _DROPOUT, self.training)
        hidden = hidden + functional.dropout(functional.silu(self.second(hidden)), _DROPOUT, self.training)
        return functional.normalize(functional.softplus(self.direct(x) + self.last(hidden), 4), dim=-1)
