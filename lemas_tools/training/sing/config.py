"""The settings of `train sing`, which docs/train-kinds.md explains."""

from typing import Annotated

import msgspec

from lemas_tools.singing.frames import MAX_INPUT_SECONDS
from lemas_tools.training.objective import Config, NonNegativeFloat, PositiveInt, Proportion

_Seconds = Annotated[float, msgspec.Meta(ge=0.1, le=MAX_INPUT_SECONDS)]


class SingConfig(Config, frozen=True, kw_only=True):
    width: PositiveInt = 1024
    layers: PositiveInt = 22
    heads: PositiveInt = 16
    note_width: PositiveInt = 512
    note_layers: PositiveInt = 4
    predicts_mel: bool = False
    guidance: NonNegativeFloat | None = None
    """The default guidance of `lemas sing` for this model, instead of the authors' 3."""
    short_seconds: tuple[_Seconds, _Seconds] = (2, 16)
    long_seconds: tuple[_Seconds, _Seconds] = (30, 90)
    long_share: Proportion = 0.2
    """The final fraction of the steps, which is the second stage."""
    prompt_seconds: _Seconds = 16
    drop_notes: Proportion = 0.5
    """The probability that a row is conditioned on its pitch curve instead of its note pitches."""
    drop_all: Proportion = 0.2

    def __post_init__(self) -> None:
        if self.width % (2 * self.heads) or self.width < 4:
            raise ValueError(f"`width` is {self.width}; expected a multiple of twice `heads`, at least 4")
        if any(minimum > maximum for minimum, maximum in (self.short_seconds, self.long_seconds)):
            raise ValueError("`short_seconds` and `long_seconds` must each be [minimum, maximum]")


PRESETS = {
    "tiny": SingConfig(
        width=128,
        layers=2,
        heads=2,
        note_width=128,
        note_layers=1,
        predicts_mel=True,
        guidance=0,
        short_seconds=(2, 3),
        long_seconds=(30, 30),
        long_share=0.05,
        prompt_seconds=1,
        drop_all=0.05,
        held_out=16,
        steps=400,
        batch_frames=1600,
        optimizer="muon",
        learning_rate=3e-3,
        warmup_steps=30,
        decay_share=0.5,
        ema=0.99,
    ),
    "small": SingConfig(
        width=384,
        layers=10,
        heads=6,
        note_width=256,
        predicts_mel=True,
        guidance=1,
        steps=100_000,
        batch_frames=24_000,
        optimizer="muon",
        learning_rate=1e-3,
        warmup_steps=1000,
    ),
    "base": SingConfig(
        steps=500_000, batch_frames=96_000, accumulate=4, learning_rate=1e-4, warmup_steps=10_000, ema=0.9999
    ),
}
