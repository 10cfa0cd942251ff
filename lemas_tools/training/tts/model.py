"""The speech model with its training heads, under the tensor names of the released checkpoints."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.models.flow_tts.coarse_mel import COARSE_MEL_PREFIX, CoarseMelConfig, CoarseMelPredictor
from lemas_tools.models.flow_tts.network import Dit, DitConfig
from lemas_tools.networks.layers import Linear, create_sequential

SYMBOL_TABLE = "transformer.text_embed.text_embed.weight"

_COARSE_MEL_NAME = COARSE_MEL_PREFIX.removesuffix(".")


@dataclass(frozen=True)
class TtsModelConfig:
    dit: DitConfig
    ctc_size: int
    language_count: int = 1
    coarse_mel: CoarseMelConfig | None = None


class TtsModel(nn.Module):
    def __init__(self, config: TtsModelConfig) -> None:
        super().__init__()
        dit = config.dit
        self.transformer = Dit(dit)
        ctc_layers = {
            "proj.0": Linear(dit.band_count, config.ctc_size),
            "proj.1": nn.ReLU(),
            "ctc_proj": Linear(config.ctc_size, dit.symbol_count + 1),
        }
        self.ctc = create_sequential(ctc_layers)
        self.accent = (
            _AccentClassifier(dit.hidden_size, config.language_count) if config.language_count > 1 else None
        )
        if dit.prosody_size:  # at zero, it does not change a base model's output
            self.prosody_to_mel = Linear(dit.prosody_size, dit.band_count, deviation=0)
        if config.coarse_mel:
            self.add_module(_COARSE_MEL_NAME, CoarseMelPredictor(config.coarse_mel))

    @property
    def coarse_mel_predictor(self) -> CoarseMelPredictor | None:
        """None unless the model is word-timed."""
        return getattr(self, _COARSE_MEL_NAME, None)


class _AccentClassifier(nn.Module):
    def __init__(self, hidden_size: int, language_count: int) -> None:
        super().__init__()
        self.hidden, self.out = Linear(hidden_size, hidden_size), Linear(hidden_size, language_count)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Return logits [batch, languages] for the frames of `x` [batch, frames, hidden_size] in `mask`."""
        # Without the norm, the DiT could defeat the classifier by scale alone.
        states = self.hidden(functional.layer_norm(x, x.shape[2:])).relu() * mask[:, :, None]
        return self.out(states.sum(1) / mask.sum(1, keepdim=True).clamp(min=1)).float()
