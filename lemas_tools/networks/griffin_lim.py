"""Griffin-Lim: a log-mel spectrogram to a waveform, without weights."""

import torch
from torch import Tensor, nn

from lemas_tools.networks.overlap_add import compute_overlap_add

_MOMENTUM = 0.97
_INITIAL_ITERATION_COUNT = 8
_EPS = 1e-10


class GriffinLim(nn.Module):
    """Replaces a `Vocos` of the same `hop` and `centred`. `filters` [bins, bands] produced the mel.

    The standard algorithm fixes the magnitudes and estimates only phases. Here each iteration rescales its
    current magnitudes toward the mel, which preserves the detail within a band that overlapping frames imply.
    """

    def __init__(
        self, filters: Tensor, hop: int, centred: bool, iteration_count: int = 64, seed: int = 0
    ) -> None:
        super().__init__()
        self._hop, self._iteration_count, self._seed = hop, iteration_count, seed
        self._filters = nn.Buffer(filters.detach().float(), persistent=False)
        band_weights = self._filters / self._filters.sum(1, keepdim=True).clamp(min=_EPS)
        self._band_weights = nn.Buffer(band_weights.T, persistent=False)
        fft_size = 2 * (len(filters) - 1)
        self._window = nn.Buffer(torch.hann_window(fft_size, device=filters.device), persistent=False)
        self._margin = fft_size // 2 if centred else (fft_size - hop) // 2

    @torch.no_grad()
    def forward(self, log_mel: Tensor) -> Tensor:
        """Turn natural logarithms of magnitudes [batch, frames, bands] into float32 [batch, samples]."""
        mel = log_mel.to(self._filters).exp()
        magnitudes = mel.new_ones(*mel.shape[:2], len(self._filters))
        for _ in range(_INITIAL_ITERATION_COUNT):
            magnitudes = magnitudes * self._compute_gains(magnitudes, mel)
        cycles = torch.rand(magnitudes.shape[1:], generator=torch.Generator().manual_seed(self._seed))
        spectrum = previous = torch.polar(magnitudes, 2 * torch.pi * cycles.to(mel.device))
        envelope = compute_overlap_add(self._window.square().expand(1, mel.shape[1], -1), self._hop).clamp(
            min=1e-3
        )
        for _ in range(self._iteration_count):
            frames = self._compute_istft(spectrum, envelope).unfold(1, len(self._window), self._hop)
            consistent = torch.fft.rfft(frames * self._window)
            extrapolated = torch.view_as_real(consistent.lerp(previous, -_MOMENTUM))
            gains = self._compute_gains(extrapolated.square().sum(3).sqrt(), mel)
            spectrum, previous = torch.view_as_complex(extrapolated * gains[..., None]), consistent
        return self._compute_istft(spectrum, envelope)[:, self._margin : -self._margin]

    def _compute_gains(self, magnitudes: Tensor, mel: Tensor) -> Tensor:
        """Return a multiplicative update of non-negative factorization, so magnitudes stay non-negative."""
        return (mel / (magnitudes @ self._filters + _EPS)) @ self._band_weights

    def _compute_istft(self, spectrum: Tensor, envelope: Tensor) -> Tensor:
        return compute_overlap_add(torch.fft.irfft(spectrum) * self._window, self._hop) / envelope
