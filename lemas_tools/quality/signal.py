"""Measurements that need no model. Each accumulates blocks in constant memory."""

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from lemas_tools.audio.activity import detect_active_frames
from lemas_tools.audio.decoders import Samples

MAX_SNR_DB = 80.0

# The amplitude histogram is logarithmic. The lowest octave that it resolves has 16 steps of 16-bit audio.
_STEPS_PER_OCTAVE, _MIN_OCTAVE, _OCTAVE_COUNT = 32, -11, 28
_STEP_COUNT = _STEPS_PER_OCTAVE * _OCTAVE_COUNT
_PLATEAU_STEPS = 4  # 9 % wide, since resampling and lossy coding ripple a flat top
_MAX_OVERSHOOT_STEPS = 20
_MAX_OUTLIER_FRACTION = 2e-4
_MIN_CLIPPED_FRACTION = 1e-3  # less occurs by chance

_SPECTRUM_FRAME_SECONDS = 0.032
_STATIONARY_RANGE_DB, _MODULATED_RANGE_DB = 40, 50
_MIN_MODULATED_KURTOSIS = 3.5  # stationary noise has 2

_SNR_FRAME_LENGTH, _SNR_HOP = 512, 160
_SNR_BAND_EDGES = np.array([2, 6, 10, 16, 24, 34, 48, 66, 90, 120, 160, 205])  # bins, from 62 Hz
_SNR_SMOOTHING_FRAMES = 3
_NOISE_QUANTILE, _NOISE_BIAS = 0.05, 1.5
_SPEECH_RANGE_DB = 25


class ClippingMeter:
    """Finds a plateau at the top of the amplitude histogram, so clipping is found at any level."""

    def __init__(self) -> None:
        self._histograms = np.zeros((1, 2, _STEP_COUNT), np.int64)  # [channels, polarities, steps]

    def add_block(self, samples: Samples) -> None:
        """`samples` is [frames, channels]."""
        octaves = np.log2(np.maximum(np.abs(samples), 2.0**_MIN_OCTAVE)) - _MIN_OCTAVE
        steps = np.minimum(octaves * _STEPS_PER_OCTAVE, _STEP_COUNT - 1).astype(np.intp)
        steps += _STEP_COUNT * ((samples < 0) + 2 * np.arange(samples.shape[1]))
        counts = np.bincount(steps.ravel(), minlength=samples.shape[1] * 2 * _STEP_COUNT)
        self._histograms = self._histograms + counts.reshape(-1, 2, _STEP_COUNT)

    def compute_fraction(self) -> float:
        """Return the fraction of samples on a plateau, in the channel that has most."""
        fraction = max(
            sum(map(_count_plateau, signs)) / max(1, int(signs.sum())) for signs in self._histograms
        )
        return fraction if fraction >= _MIN_CLIPPED_FRACTION else 0.0


def _count_plateau(histogram: npt.NDArray[np.int64]) -> float:
    """Return the largest count, near the top of `histogram`, beyond what the steps below it predict."""
    counts_above = np.cumsum([0, *histogram[:0:-1]])  # from the loudest step down
    total = max(1, int(histogram.sum()))
    top = int(np.searchsorted(counts_above, _MAX_OUTLIER_FRACTION * total, "right")) - 1
    starts = np.arange(top, min(top + _MAX_OVERSHOOT_STEPS, len(counts_above) - 2 * _PLATEAU_STEPS))
    plateau, below = np.diff([counts_above[starts + index * _PLATEAU_STEPS] for index in range(3)], axis=0)
    # The density of speech falls towards its peak. That of a pure tone is high, and rises by 2.5 times.
    return float((plateau - below * (1.3 + 15 * below / total)).max(initial=0))


class BandwidthMeter:
    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._frame_length = fft.next_fast_len(max(16, round(_SPECTRUM_FRAME_SECONDS * sample_rate)), True)
        self._moments = np.zeros((3, self._frame_length // 2 + 1))  # of each bin's power
        self._remainder = np.zeros(0, np.float32)

    def add_block(self, samples: Samples) -> None:
        """`samples` is mono."""
        samples = np.concatenate([self._remainder, samples])
        complete, self._remainder = np.split(samples, [len(samples) - len(samples) % self._frame_length])
        power = _compute_power_spectra(complete.reshape(-1, self._frame_length)).astype(np.float64)
        self._moments += [(power**order).sum(0) for order in range(3)]

    def compute_bandwidth(self) -> float:
        """Return the highest frequency, in Hz, that has content. Faint stationary noise is not content."""
        count, power, squares = self._moments
        kurtosis = ndimage.median_filter(count * squares / (power**2 + 1e-300), 9)
        power = ndimage.median_filter(power, 5)  # nor is an isolated tone
        range_db = np.where(kurtosis > _MIN_MODULATED_KURTOSIS, _MODULATED_RANGE_DB, _STATIONARY_RANGE_DB)
        top_bin = np.flatnonzero(power >= power.max() * 10 ** (-range_db / 10))[-1]
        return float(top_bin * self._sample_rate / self._frame_length)


def estimate_snr_powers(samples: Samples) -> tuple[float, float]:
    """Return the power of the speech in 16 kHz audio, and that of its stationary noise.

    The noise is a low quantile in each frequency band. Speech leaves every band at times, so no pause is
    needed. Leading and trailing silence is left out, since it may have been gated or padded.
    """
    frames = sliding_window_view(samples, _SNR_FRAME_LENGTH)[::_SNR_HOP]
    bands = np.add.reduceat(_compute_power_spectra(frames), _SNR_BAND_EDGES, axis=1)
    speech_frames = np.flatnonzero(detect_active_frames(bands.sum(1), _SPEECH_RANGE_DB))
    smoothed = ndimage.uniform_filter1d(
        bands[speech_frames[0] : speech_frames[-1] + 1], _SNR_SMOOTHING_FRAMES, 0
    )
    noise = _NOISE_BIAS * float(np.quantile(smoothed, _NOISE_QUANTILE, axis=0).clip(min=0).sum())
    return max(0.0, float(bands[speech_frames].sum(1).mean()) - noise), noise


def _compute_power_spectra(frames: Samples) -> Samples:
    window = np.kaiser(frames.shape[1], 9).astype(np.float32)  # its side lobes are below -66 dB
    spectra = fft.rfft((frames - frames.mean(1, keepdims=True)) * window)
    return spectra.real**2 + spectra.imag**2
