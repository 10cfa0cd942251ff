"""Long-term average spectra, and equalization that matches one recording's spectrum to another's."""

import numpy as np
import numpy.typing as npt

from lemas_tools.audio.activity import detect_active_frames
from lemas_tools.audio.decoders import Samples

Decibels = npt.NDArray[np.float32]

BAND_HZ = 500 * np.expm1(np.linspace(np.log1p(80 / 500), np.log1p(11_000 / 500), 24))
"""Band center frequencies, evenly spaced on a mel-like scale."""

MAX_BOOST_DB, MAX_CUT_DB = 12, 18

_WINDOW_SECONDS = 0.04
_SPEECH_RANGE_DB = 30
_MAX_FRAME_COUNT = 3000
_POWER_FLOOR = 1e-8


def compute_long_term_spectrum(samples: Samples, sample_rate: int) -> Decibels:
    """Return the power density per band in dB, excluding pauses, relative to the mean below 12 kHz."""
    size = round(_WINDOW_SECONDS * sample_rate)
    padded = np.pad(samples, (0, size - len(samples))) if len(samples) < size else samples
    hop = max(size // 2, len(samples) // _MAX_FRAME_COUNT)
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop]
    power = np.abs(np.fft.rfft((frames - frames.mean(1, keepdims=True)) * np.hanning(size))) ** 2
    density = power[detect_active_frames(power.sum(1), _SPEECH_RANGE_DB)].mean(0)
    hz = np.fft.rfftfreq(size, 1 / sample_rate)
    density /= max(density[hz < 12_000].sum() / (12_000 * _WINDOW_SECONDS), 1e-30)
    triangles = np.stack([np.interp(hz, BAND_HZ, band) for band in np.eye(len(BAND_HZ))])
    bands = triangles @ density / np.maximum(triangles.sum(1), 1)
    return (10 * np.log10(bands + _POWER_FLOOR)).astype(np.float32)


def apply_equalizer(samples: Samples, sample_rate: int, gains: Decibels) -> Samples:
    """Return `samples` after zero-phase filtering with `gains`, in dB at `BAND_HZ`."""
    from scipy.fft import irfft, next_fast_len, rfft

    size = next_fast_len(len(samples) + round(2 * _WINDOW_SECONDS * sample_rate), real=True)
    response = 10 ** (np.interp(np.fft.rfftfreq(size, 1 / sample_rate), BAND_HZ, gains) / 20)
    return irfft(rfft(samples, size) * response.astype(np.float32), size)[: len(samples)]


def compute_matching_gains(spectrum: Decibels, target: Decibels) -> Decibels:
    """Return the gains in dB that move `spectrum` toward `target`.

    They are smoothed, as single bands vary with pitch and text, and clipped, so that noise is not matched.
    """
    limited = np.clip(target - spectrum, -MAX_CUT_DB, MAX_BOOST_DB)
    return np.convolve(np.pad(limited, 1, "edge"), [0.25, 0.5, 0.25], "valid").astype(np.float32)


def match_spectrum(samples: Samples, like: Samples, rate: int) -> Samples:
    """Return `samples` filtered toward the long-term spectrum of `like`, at the same length and energy."""
    gains = compute_matching_gains(
        compute_long_term_spectrum(samples, rate), compute_long_term_spectrum(like, rate)
    )
    filtered = apply_equalizer(samples, rate, gains)
    return filtered * np.float32(np.linalg.norm(samples) / max(float(np.linalg.norm(filtered)), 1e-20))
