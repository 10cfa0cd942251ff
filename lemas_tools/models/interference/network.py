"""Frame-level detection of overlapping speech and music, on the light separator's pitch encoder.

Two voices appear as two salient pitches. A convolution across the candidate pitches tells such a pair from
the octaves and fifths of one voice. `scripts/interference` trains it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.models.pitch_mask.network import CONTEXT_SIZE, HIDDEN_SIZE, PitchEncoder

_SALIENCE_SIZE, _PAIR_SIZE, _STATE_SIZE = 3, 24, 48
_PITCH_POOL_SIZE = 2
_PAIR_KERNEL_SIZE = 77  # ±19 semitones


class InterferenceNetwork(PitchEncoder):
    def __init__(self) -> None:
        super().__init__()
        self.to_salience = nn.Linear(HIDDEN_SIZE, _SALIENCE_SIZE)
        self.pairs = nn.Conv1d(_SALIENCE_SIZE, _PAIR_SIZE, _PAIR_KERNEL_SIZE, padding="same")
        self.norm = nn.LayerNorm(CONTEXT_SIZE)
        self.recurrence = nn.GRU(CONTEXT_SIZE + _PAIR_SIZE, _STATE_SIZE, batch_first=True, bidirectional=True)
        self.classifier = nn.Linear(2 * _STATE_SIZE, 2)

    def forward(self, spectrum: Tensor) -> tuple[Tensor, Tensor]:
        """Complex [batch, frames, BIN_COUNT] to [batch, frames / 2, 2]: the logits of overlap and of music.

        Also returns logits [batch, frames / 2, PITCH_COUNT] that a voice has each pitch, a training target.
        """
        _, candidates, context = self.encode(spectrum)
        salience = self.to_salience(candidates.movedim(1, 3))
        pooled = functional.max_pool1d(salience.flatten(0, 1).mT.sigmoid(), _PITCH_POOL_SIZE)
        pairs = (self.pairs(pooled).relu() * pooled[:, :1]).sum(2).unflatten(0, salience.shape[:2])
        states, _ = self.recurrence(torch.cat([self.norm(context.mT), pairs], 2))
        return self.classifier(states), salience[..., 0]
