"""The settings of `train edit`, which docs/train-kinds.md explains."""

from lemas_tools.training.objective import Config, NonNegativeFloat, PositiveInt, Proportion


class EditConfig(Config, frozen=True, kw_only=True):
    width: PositiveInt = 1024
    layers: PositiveInt = 24
    heads: PositiveInt = 16
    dropout: Proportion = 0.1
    codebook_weights: tuple[NonNegativeFloat, ...] = ()
    """By default the base model's, or else VoiceCraft's 3, 1, 1, 1."""
    codec: str | None = None
    """Replaces the released codec in a run from scratch."""

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"`width` is {self.width}; expected an even multiple of `heads` ({self.heads})")


PRESETS = {
    "tiny": EditConfig(
        width=128,
        layers=3,
        heads=4,
        dropout=0,
        steps=400,
        decay_share=0.6,
        batch_frames=2000,
        optimizer="muon",
        learning_rate=3e-3,
    ),
    "small": EditConfig(
        width=512, layers=12, heads=8, steps=50_000, batch_frames=20_000, optimizer="muon", learning_rate=1e-3
    ),
    "base": EditConfig(steps=200_000, batch_frames=100_000, accumulate=4, warmup_steps=2000),
}
