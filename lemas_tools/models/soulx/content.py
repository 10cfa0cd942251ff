"""SoulX-Singer's conditioning for each frame: its note or its Whisper features, and its pitch."""

import math
from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn
from torch.nn import functional
from torchaudio.functional import resample

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.soulx.audio import HOP, SAMPLE_RATE
from lemas_tools.models.whisper.network import WhisperEncoder
from lemas_tools.networks.convnext import ConvNextV2Block
from lemas_tools.networks.loading import StateDict, count_modules

_MIN_HZ = 32.7031956625  # C1
_BINS_PER_SEMITONE = 5
_MAX_BIN = 360
_WHISPER_MEL_FRAMES = 3000


def compute_pitch_bins(hz: Tensor, shift: int = 0) -> Tensor:
    """Return the pitch embedding index of each frame, transposed by `shift` semitones; 0 if unvoiced."""
    steps = 12 * _BINS_PER_SEMITONE * (hz.float().clamp(min=_MIN_HZ) / _MIN_HZ).log2()
    bins = (steps + 1).round().clamp(1, _MAX_BIN).long()
    return (bins + _BINS_PER_SEMITONE * shift).clamp(1, _MAX_BIN) * (hz > 0)


@dataclass(frozen=True)
class NoteEncoderConfig:
    phone_count: int
    pitch_count: int
    type_count: int
    hidden_size: int
    block_count: int

    @classmethod
    def from_tensors(cls, tensors: StateDict) -> Self:
        phone_count, hidden_size = tensors["note_text_encoder.weight"].shape
        pitch_count, type_count = (len(tensors[f"note_{name}_encoder.weight"]) for name in ("pitch", "type"))
        return cls(phone_count, pitch_count, type_count, hidden_size, count_modules(tensors, "preflow"))


class NoteEncoder(nn.Module):
    def __init__(self, config: NoteEncoderConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.note_text_encoder = nn.Embedding(config.phone_count, size)
        self.note_pitch_encoder = nn.Embedding(config.pitch_count, size)
        self.note_type_encoder = nn.Embedding(config.type_count, size)
        for embedding in (self.note_text_encoder, self.note_type_encoder):
            nn.init.normal_(embedding.weight, std=0.5)
        self.preflow = nn.Sequential(*(ConvNextV2Block(size, 2 * size) for _ in range(config.block_count)))

    def forward(self, tokens: Tensor) -> Tensor:
        """Turn unpadded [tokens, 3] of phone, pitch and type into [tokens, hidden_size]."""
        phones, pitches, types = tokens.to(self.note_text_encoder.weight.device).T
        x = self.note_text_encoder(phones) + self.note_pitch_encoder(pitches) + self.note_type_encoder(types)
        return self.preflow(x[None])[0]


def compute_whisper_features(whisper: WhisperEncoder, waveform: Tensor) -> Tensor:
    """Turn [samples] at 24 kHz, from one frame to 30 s, into [ceil(samples / HOP), d_model]."""
    mel = whisper.compute_log_mel(resample(waveform, SAMPLE_RATE, SPEECH_SAMPLE_RATE)[None])
    # The weights expect zero-padded features, not Whisper's usual zero-padded waveform.
    states, _ = whisper(functional.pad(mel, (0, 0, 0, _WHISPER_MEL_FRAMES - mel.shape[1])))
    return states[0, : math.ceil(len(waveform) / HOP)]
