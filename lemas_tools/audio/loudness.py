"""Integrated loudness by ITU-R BS.1770-4, and the gain to a target loudness."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from lemas_tools.audio.decoders import Samples

MIN_LUFS = -70.0
"""The absolute gate. Quieter audio, including silence, is reported at this loudness."""

MAX_PEAK = 10 ** (-1 / 20)
"""-1 dBFS, which leaves headroom for inter-sample peaks and lossy encoding."""

_OFFSET_DB = -0.691
_HOPS_PER_SECOND, _HOPS_PER_BLOCK = 10, 4
_RELATIVE_GATE = 0.1  # -10 LU
_WEIGHTS_BY_CHANNEL_COUNT = {5: (1, 1, 1, 1.41, 1.41), 6: (1, 1, 1, 0, 1.41, 1.41)}  # 5.0 and 5.1


class LoudnessMeter:
    """Accumulates consecutive [frames] or [frames, channels] blocks, and stores one power per 100 ms."""

    def __init__(self, sample_rate: int) -> None:
        self.peak = 0.0
        self._sections = _create_k_weighting(sample_rate)
        self._hop_length = max(1, round(sample_rate / _HOPS_PER_SECOND))
        self._filter_state: npt.NDArray[np.float64] | None = None
        self._hop_powers: list[float] = []
        self._remainder = np.empty(0)

    def add_block(self, samples: Samples) -> None:
        from scipy.signal import sosfilt

        if not len(samples):
            return
        channels = samples.reshape(len(samples), -1).T
        if self._filter_state is None:
            self._filter_state = np.zeros((len(self._sections), len(channels), 2))
        self.peak = max(self.peak, float(samples.max()), -float(samples.min()))
        weighted, self._filter_state = sosfilt(self._sections, channels, zi=self._filter_state)
        weights = _WEIGHTS_BY_CHANNEL_COUNT.get(len(channels), [1] * len(channels))
        power = np.concatenate([self._remainder, np.einsum("c,cf,cf->f", weights, weighted, weighted)])
        complete, self._remainder = np.split(power, [len(power) - len(power) % self._hop_length])
        self._hop_powers += complete.reshape(-1, self._hop_length).mean(1).tolist()

    def compute_loudness(self) -> float:
        """Return the gated loudness in LUFS. Audio under 400 ms counts as one gating block."""
        if len(self._hop_powers) >= _HOPS_PER_BLOCK:
            powers = sliding_window_view(self._hop_powers, _HOPS_PER_BLOCK).mean(1)
        else:
            energy = sum(self._hop_powers) * self._hop_length + self._remainder.sum()
            sample_count = len(self._hop_powers) * self._hop_length + len(self._remainder)
            powers = np.array([energy / max(1, sample_count)])
        powers = powers[powers > 10 ** ((MIN_LUFS - _OFFSET_DB) / 10)]
        if not len(powers):
            return MIN_LUFS
        return _OFFSET_DB + 10 * math.log10(powers[powers > _RELATIVE_GATE * powers.mean()].mean())

    def compute_gain(self, target_lufs: float) -> float:
        """Return the linear gain to `target_lufs`, limited to keep the peak at `MAX_PEAK`. 1 for silence."""
        if (loudness := self.compute_loudness()) == MIN_LUFS:
            return 1.0
        return min(10 ** ((target_lufs - loudness) / 20), MAX_PEAK / self.peak)


def measure_loudness(audio: Samples | Iterable[Samples], sample_rate: int) -> float:
    """Return the integrated loudness, in LUFS, of an array or a stream of blocks."""
    return _run_meter(audio, sample_rate).compute_loudness()


def compute_loudness_gain(audio: Samples | Iterable[Samples], sample_rate: int, target_lufs: float) -> float:
    """Return `LoudnessMeter.compute_gain` for an array or a stream of blocks."""
    return _run_meter(audio, sample_rate).compute_gain(target_lufs)


def _run_meter(audio: Samples | Iterable[Samples], sample_rate: int) -> LoudnessMeter:
    meter = LoudnessMeter(sample_rate)
    for block in [audio] if isinstance(audio, np.ndarray) else audio:
        meter.add_block(block)
    return meter


@cache
def _create_k_weighting(sample_rate: int) -> npt.NDArray[np.float64]:
    """Return the high shelf and the high-pass as biquads. At 48 kHz they equal the standard's tables."""

    def transform_bilinear(hz: float, q: float, high: float, band: float, low: float) -> list[float]:
        k = math.tan(math.pi * min(hz / sample_rate, 0.45))
        return [
            high + band * k / q + low * k * k,
            2 * (low * k * k - high),
            high - band * k / q + low * k * k,
        ]

    shelf, high_pass = (1681.974450955533, 0.7071752369554196), (38.13547087602444, 0.5003270373238773)
    shelf_gain = 10 ** (3.999843853973347 / 20)
    shelf_zeros = transform_bilinear(*shelf, shelf_gain, shelf_gain**0.4996667741545416, 1)
    shelf_poles, high_pass_poles = (transform_bilinear(*design, 1, 1, 1) for design in (shelf, high_pass))
    return np.array(
        [
            np.divide([*shelf_zeros, *shelf_poles], shelf_poles[0]),
            [1, -2, 1, *np.divide(high_pass_poles, high_pass_poles[0])],
        ]
    )
