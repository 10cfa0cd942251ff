"""ROSVOT's inputs: low mel bands, a coarse pitch and word boundaries, at 187.5 frames per second."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lemas_tools.networks.mel import create_mel_filters

SAMPLE_RATE, HOP = 24_000, 128
_FRAME_MULTIPLE = 16
USED_BAND_COUNT = 40

_FFT_SIZE, _BAND_COUNT, _MIN_HZ = 512, 80, 30
_MAX_GLITCH_FRAMES = 6  # frames of 10 ms
_COARSE_HZ_RANGE = (50, 900)
_SINC_CUTOFF, _SINC_WIDTH = 0.66, 128
_FILTERS = torch.tensor(create_mel_filters(_BAND_COUNT, _FFT_SIZE, SAMPLE_RATE, _MIN_HZ)[:, :USED_BAND_COUNT])


class RosvotInputs(NamedTuple):
    mel: Tensor
    """[frames, 40]"""
    pitch: Tensor
    unvoiced: Tensor
    word_starts: Tensor
    """1 in the first frame of each word but the first."""


def to_frame_index(seconds: float) -> int:
    return math.floor(seconds * SAMPLE_RATE / HOP + 0.5)


def get_padded_frame_count(frame_count: int) -> int:
    return frame_count + -frame_count % _FRAME_MULTIPLE


def pad_waveform(waveform: Tensor, frame_count: int) -> Tensor:
    """Pad [samples] with zeros to whole multiples of frames, for both the mel bands and the pitch."""
    return functional.pad(waveform, (0, max(0, get_padded_frame_count(frame_count) * HOP - len(waveform))))


def resample_for_tracker(waveform: Tensor) -> Tensor:
    """Resample from 24 kHz to 16 kHz, with the windowed sinc that preceded the pitch tracker in training."""
    radius = math.ceil(_SINC_WIDTH / _SINC_CUTOFF) + 2
    u = _SINC_CUTOFF * (torch.arange(-radius, radius + 1, dtype=torch.float64) - torch.tensor([[0], [1.5]]))
    kernels = _SINC_CUTOFF * u.sinc() * (math.pi * u / (2 * _SINC_WIDTH)).cos() ** 2 * (u.abs() < _SINC_WIDTH)
    size = 1 << (len(waveform) + 2 * radius).bit_length()
    spectrum = torch.fft.rfft(waveform.double(), size) * torch.fft.rfft(kernels.flip(1), size)
    phases = torch.fft.irfft(spectrum, size)[:, radius : radius + len(waveform) : 3]
    return phases.T.flatten()[: math.ceil(2 * len(waveform) / 3)].float()


def compute_mel(waveform: Tensor, frame_count: int) -> Tensor:
    """Return [padded frames, USED_BAND_COUNT], in log10."""
    margin = (_FFT_SIZE - HOP) // 2
    waveform = functional.pad(
        waveform.clamp(-1, 1)[None], (margin, margin + -len(waveform) % HOP), "reflect"
    )[0]
    spectrum = torch.stft(
        waveform, _FFT_SIZE, HOP, window=torch.hann_window(_FFT_SIZE), center=False, return_complex=True
    )
    magnitude = (spectrum.real**2 + spectrum.imag**2 + 1e-9).sqrt().T[:frame_count]
    return functional.pad(
        (magnitude @ _FILTERS).clamp(min=1e-5).log10(), (0, 0, 0, -frame_count % _FRAME_MULTIPLE)
    )


def interpolate_pitch(
    f0: NDArray[np.float32], frame_count: int, min_hz: float, max_hz: float
) -> NDArray[np.float64]:
    """Interpolate Hz from 10 ms frames to ROSVOT's. Unvoiced frames count as 0 Hz, as in training."""
    hz = np.where((f0 < min_hz) | (f0 > max_hz), 0.0, f0)
    for start in range(len(hz) - _MAX_GLITCH_FRAMES - 1):
        if not hz[start] and not hz[start + _MAX_GLITCH_FRAMES + 1]:
            hz[start : start + _MAX_GLITCH_FRAMES + 1] = 0
    source_times = np.arange(len(hz)) * 0.01
    times = np.arange(0, source_times[-1], HOP / SAMPLE_RATE)
    times = times[np.minimum(np.arange(frame_count), len(times) - 1)]
    return np.where(np.interp(times, source_times, hz == 0) > 0.5, 0, np.interp(times, source_times, hz))


def quantize_pitch(hz: NDArray[np.float64]) -> tuple[Tensor, Tensor]:
    """Return the padded indices into the pitch embedding and the voicing embedding."""
    low, high = np.log1p(np.array(_COARSE_HZ_RANGE) / 700)
    steps = np.floor(254 * (np.log1p(hz.clip(*_COARSE_HZ_RANGE) / 700) - low) / (high - low) + 1.5)
    padding = (0, -len(hz) % _FRAME_MULTIPLE)
    pitch, unvoiced = np.pad(steps, padding, constant_values=1), np.pad(hz == 0, padding)
    return torch.from_numpy(pitch).long(), torch.from_numpy(unvoiced).long()
