"""The settings of `train tts`, which docs/train-tts.md explains."""

from typing import Annotated

import msgspec

from lemas_tools.models.flow_tts.network import HEAD_SIZE
from lemas_tools.training.objective import Config, NonNegativeFloat, Proportion

_Depth = Annotated[int, msgspec.Meta(ge=1, le=128)]
_Width = Annotated[int, msgspec.Meta(ge=HEAD_SIZE, le=8192, multiple_of=HEAD_SIZE)]


class TtsConfig(Config, frozen=True, kw_only=True):
    width: _Width = 1024
    depth: _Depth = 22
    text_width: Annotated[int, msgspec.Meta(ge=2, le=8192, multiple_of=2)] = 512
    text_depth: _Depth = 4
    word_timed: bool = False
    prosody: str | None = None
    """The model whose frozen prosody encoder conditions this one."""
    drop_prompt: Proportion = 0.3
    drop_text: Proportion = 0.1
    ctc_weight: NonNegativeFloat = 0.1
    accent_weight: NonNegativeFloat = 0.1


PRESETS = {
    "tiny": TtsConfig(
        width=256,
        depth=3,
        text_width=256,
        word_timed=True,
        steps=2000,
        save_every=250,
        batch_frames=1600,
        learning_rate=2e-3,
        decay_share=0.4,
        ema=0.99,
    ),
    "small": TtsConfig(
        width=768, depth=18, steps=200_000, batch_frames=38_400, learning_rate=2e-4, warmup_steps=5000
    ),
    "base": TtsConfig(
        steps=1_000_000, batch_frames=307_200, learning_rate=7.5e-5, warmup_steps=20_000, ema=0.9999
    ),
}
