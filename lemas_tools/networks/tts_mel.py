"""The log-mel spectrogram that LEMAS-TTS and F5-TTS generate and Vocos decodes."""

from functools import cache

import torch
from torch import Tensor
from torchaudio.functional import melscale_fbanks

SAMPLE_RATE = 24_000
HOP = 256
BAND_COUNT = 100
FFT_SIZE = 1024


def compute_log_mel(waveform: Tensor, floor: float = 1e-5) -> Tensor:
    """Turn [samples] at 24 kHz into [samples // HOP + 1, BAND_COUNT], in natural logarithms."""
    window = torch.hann_window(FFT_SIZE, device=waveform.device)
    magnitudes = torch.stft(waveform, FFT_SIZE, HOP, window=window, return_complex=True).abs()
    return (magnitudes.mT @ get_mel_filters().to(waveform.device)).clamp(min=floor).log()


@cache
def get_mel_filters() -> Tensor:
    """Return [bins, BAND_COUNT]."""
    return melscale_fbanks(FFT_SIZE // 2 + 1, 0, SAMPLE_RATE / 2, BAND_COUNT, SAMPLE_RATE)
