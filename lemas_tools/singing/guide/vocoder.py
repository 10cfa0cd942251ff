"""A source-filter vocoder. It analyses audio of a known pitch, so it needs no pitch tracker.

The envelope is CheapTrick's (Morise, 2015). Pulses and noise go through it with minimum phase.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import irfft, rfft
from scipy.ndimage import uniform_filter1d

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import Series
from lemas_tools.models.kokoro.loader import Floats
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE

HOP = 120
HOP_SECONDS = HOP / SYNTH_SAMPLE_RATE
_FFT_SIZE = 1024
BIN_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / SYNTH_SAMPLE_RATE).astype(np.float32)
MAX_HARMONIC_HZ = 11_000
MAX_PERIOD = _FFT_SIZE // 3

_POWER_FLOOR = 1e-12
_SHARPENING = 0.3
_VOICING_HZ, _FRICATION_HZ = 700, 3500
_REFERENCE_QUANTILE = 0.9
_VOICING_DB = (-26, -18)
_FRICATION_DB, _UNVOICED_FRICATION_DB = (-18, -6), (0, 8)
# The fraction of noise in each bin, in a vowel and in a voiced fricative.
_VOWEL_APERIODICITY = 10 ** np.interp(BIN_HZ, (0, 3000, 6000, 10_000), (-3.5, -2, -0.8, 0)).astype(np.float32)
_FRICATIVE_APERIODICITY = 10 ** np.interp(BIN_HZ, (0, 1000, 3000), (-2, -1, 0)).astype(np.float32)
_MAKEUP_HARMONIC_COUNT, _MAX_MAKEUP_POWER_GAIN = 96, 1e4


class VocoderFeatures(NamedTuple):
    envelope: Floats
    """[frames, bins], a frame every HOP samples: the logarithm of the power density."""
    voiced: Series
    """For each frame, from 0 to 1."""
    frication: Series
    """For each frame, from 0 to 1: the aperiodicity of the upper bands, even in a voiced frame."""

    def compute_level_db(self, low_hz: float = 0, high_hz: float = SYNTH_SAMPLE_RATE) -> Series:
        """Return the level of each frame in dB, between `low_hz` and `high_hz`."""
        return _compute_band_level_db(self.envelope, low_hz, high_hz)

    def shift_formants(self, ratio: float) -> "VocoderFeatures":
        """Return the features with every formant's frequency multiplied by `ratio`."""
        bins = np.rint(np.arange(len(BIN_HZ)) / ratio).astype(int).clip(max=len(BIN_HZ) - 1)
        return self._replace(envelope=self.envelope[:, bins])

    def interpolate(self, positions: Series) -> "VocoderFeatures":
        """Return the features at the fractional frame indices `positions`."""
        frames, lower_indices = np.arange(len(self.envelope)), positions.astype(int)
        lower, upper = self.envelope[lower_indices], self.envelope[np.minimum(lower_indices + 1, frames[-1])]
        envelope = lower + (positions - lower_indices).astype(np.float32)[:, None] * (upper - lower)
        return VocoderFeatures(
            envelope, np.interp(positions, frames, self.voiced), np.interp(positions, frames, self.frication)
        )


def analyze_voice(samples: Samples, periods: int | NDArray[np.int64]) -> VocoderFeatures:
    """Return the features of `samples`. `periods` is the pitch period in samples, or one for each frame.

    Voicing is estimated from the band levels, since a creaky vowel must be sung like any other.
    """
    envelope = np.empty((-(-len(samples) // HOP), len(BIN_HZ)), np.float32)
    padded, periods = np.pad(samples, _FFT_SIZE), np.broadcast_to(periods, len(envelope))
    for period in np.unique(periods).tolist():
        window, indices = np.hanning(3 * period).astype(np.float32), np.flatnonzero(periods == period)
        frames = sliding_window_view(padded, len(window))[indices * HOP + _FFT_SIZE - len(window) // 2]
        envelope[indices] = _estimate_envelope(
            np.abs(rfft(frames * (window / np.linalg.norm(window)), _FFT_SIZE)) ** 2, period
        )
    low_band_db, high_band_db = (
        _compute_band_level_db(envelope, 0, _VOICING_HZ),
        _compute_band_level_db(envelope, _FRICATION_HZ, SYNTH_SAMPLE_RATE),
    )
    voiced = np.interp(low_band_db - np.quantile(low_band_db, _REFERENCE_QUANTILE), _VOICING_DB, (0, 1))
    return VocoderFeatures(
        envelope,
        voiced * np.interp(high_band_db - low_band_db, _UNVOICED_FRICATION_DB, (1, 0)),
        np.interp(high_band_db - low_band_db, _FRICATION_DB, (0, 1)),
    )


def _compute_band_level_db(envelope: Floats, low_hz: float, high_hz: float) -> Series:
    band = envelope[:, slice(*np.searchsorted(BIN_HZ, (low_hz, high_hz)))]
    return 10 * np.log10(np.exp(band).sum(1, dtype=float) / len(BIN_HZ))


def _estimate_envelope(power: Floats, period: int) -> Floats:
    fundamental_bin = round(_FFT_SIZE / period)  # the spectrum has no information below the fundamental
    power[:, :fundamental_bin] = power[:, fundamental_bin, None] * np.linspace(0.25, 1, fundamental_bin)
    smooth = uniform_filter1d(power.astype(float), fundamental_bin * 2 // 3 | 1, mode="mirror")
    periods = np.minimum(np.arange(_FFT_SIZE), np.arange(_FFT_SIZE, 0, -1)) / period
    lifter = np.sinc(periods) * (1 + _SHARPENING * (1 - np.cos(2 * np.pi * periods)))
    return rfft(irfft(np.log(np.abs(smooth) + _POWER_FLOOR)) * lifter).real.astype(np.float32)


def generate_pulse_train(hz: Series) -> Samples:
    """Return `HOP` samples per frame: equal harmonics up to `MAX_HARMONIC_HZ`, at unit power density."""
    pitch = np.interp(np.arange(len(hz) * HOP) / HOP, np.arange(len(hz)), hz)
    phase = 2 * np.pi * ((np.cumsum(pitch / SYNTH_SAMPLE_RATE) + 0.5) % 1 - 0.5)
    last_amplitude, harmonic_count = np.modf(
        MAX_HARMONIC_HZ / pitch
    )  # fade in the top harmonic, or it would click
    harmonic_sum = (harmonic_count + 0.5) * np.sinc((harmonic_count + 0.5) * phase / np.pi) / np.sinc(
        phase / (2 * np.pi)
    ) - 0.5
    return (
        (harmonic_sum + last_amplitude * np.cos((harmonic_count + 1) * phase))
        * np.sqrt(4 * pitch / SYNTH_SAMPLE_RATE)
    ).astype(np.float32)


def synthesize_waveform(
    spectra: VocoderFeatures, hz: Series, gains: Series, pulses: Samples, noise: Samples
) -> Samples:
    """Filter `pulses` and `noise` by `spectra`, and return their sum. `gains` is [2, frames], one row each.

    Both sources and the result start `HOP` samples before the first frame. The result includes the
    filter's tail after the last frame.
    """
    window = np.hanning(2 * HOP + 1)[:-1].astype(np.float32)
    pulse_spectra, noise_spectra = (
        rfft(sliding_window_view(source, 2 * HOP)[::HOP][: len(hz)] * window, _FFT_SIZE)
        for source in (pulses, noise)
    )
    periodic = spectra.voiced[:, None] * (
        1 - _VOWEL_APERIODICITY - np.outer(spectra.frication, _FRICATIVE_APERIODICITY - _VOWEL_APERIODICITY)
    )
    periodic = periodic.clip(0, 1).astype(np.float32)
    makeup = _compute_makeup_gain(np.exp(spectra.envelope) * periodic + _POWER_FLOOR, hz)
    pulse_spectra *= np.sqrt(periodic) * (gains[0] * makeup)[:, None].astype(np.float32)
    noise_spectra *= np.sqrt(1 - periodic) * gains[1][:, None].astype(np.float32)
    cepstrum = irfft(spectra.envelope)[:, : _FFT_SIZE // 2]
    cepstrum[:, 0] /= 2
    frames = irfft((pulse_spectra + noise_spectra) * np.exp(rfft(cepstrum, _FFT_SIZE)))
    hop_count = _FFT_SIZE // HOP
    output = np.zeros((len(hz) + hop_count, HOP), np.float32)
    for hop in range(hop_count):
        output[hop : hop + len(hz)] += frames[:, hop * HOP : (hop + 1) * HOP]
    return output.ravel()


def _compute_makeup_gain(power: Series, hz: Series) -> Series:
    """Return a gain that restores the envelope's power: a high note's harmonics can miss every formant."""
    harmonics = np.outer(hz, np.arange(1, _MAKEUP_HARMONIC_COUNT + 1))
    bins, fraction = np.divmod(harmonics.clip(max=MAX_HARMONIC_HZ) / BIN_HZ[1], 1)
    below, above = (np.take_along_axis(power, bins.astype(int) + step, 1) for step in (0, 1))
    harmonic_power = (
        ((below + fraction * (above - below)) * (harmonics <= MAX_HARMONIC_HZ)).sum(1) * hz / BIN_HZ[1]
    )
    return np.sqrt(np.minimum(power.sum(1) / harmonic_power, _MAX_MAKEUP_POWER_GAIN))
