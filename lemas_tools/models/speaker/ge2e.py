"""Resemblyzer's voice encoder: an LSTM trained with the generalized end-to-end loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.networks.mel import create_mel_filters

_FFT_SIZE, _HOP = 400, 160
_BAND_COUNT, _HIDDEN_SIZE, _LAYER_COUNT = 40, 256, 3
_SEGMENT_FRAMES, _SEGMENT_STRIDE = 160, 77
_MAX_PADDING_FRAMES = _SEGMENT_FRAMES // 4


class Ge2e(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(_BAND_COUNT, _HIDDEN_SIZE, _LAYER_COUNT)
        self.linear = nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE)
        filters = create_mel_filters(_BAND_COUNT, _FFT_SIZE, SPEECH_SAMPLE_RATE)
        self.filters = nn.Buffer(torch.from_numpy(filters), persistent=False)

    def forward(self, waveforms: Sequence[Tensor]) -> Tensor:
        """Turn each [samples] at 16 kHz into [256]: the mean unit vector of overlapping 1.6 s segments."""
        segments = list(map(self._cut_segments, waveforms))
        embeddings = self.embed_segments(torch.cat(segments)).split(list(map(len, segments)))
        return torch.stack([rows.mean(0) for rows in embeddings])

    def _cut_segments(self, waveform: Tensor) -> Tensor:
        padding = max(_MAX_PADDING_FRAMES * _HOP, _SEGMENT_FRAMES * _HOP - len(waveform)) - 1
        return (
            self.compute_mel(functional.pad(waveform, (0, padding)))
            .unfold(0, _SEGMENT_FRAMES, _SEGMENT_STRIDE)
            .mT
        )

    def compute_mel(self, waveforms: Tensor) -> Tensor:
        """Turn [..., samples] into [..., frames, bands]. It was trained on power, not on its logarithm."""
        window = torch.hann_window(_FFT_SIZE, device=waveforms.device)
        spectrum = torch.stft(
            waveforms, _FFT_SIZE, _HOP, window=window, pad_mode="constant", return_complex=True
        )
        return (spectrum.real.square() + spectrum.imag.square()).mT @ self.filters

    def embed_segments(self, mel: Tensor) -> Tensor:
        """Turn [segments, frames, bands] into unit vectors [segments, 256]."""
        states, _ = self.lstm(mel.transpose(0, 1))
        return functional.normalize(self.linear(states[-1]).relu())
