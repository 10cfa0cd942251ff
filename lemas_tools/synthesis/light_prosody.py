"""Per-take variation of durations and pitch, and level control."""

import numpy as np

from lemas_tools.audio.activity import compute_frame_power, detect_active_frames
from lemas_tools.audio.decoders import Samples
from lemas_tools.models.kokoro.loader import Floats, Frames

_MIN_VOICED_HZ = 50
_DURATION_DRIFT_STD, _DURATION_DRIFT_SYMBOLS = 0.07, 8
_PITCH_DRIFT_STD, _PITCH_DRIFT_HALF_FRAMES = 0.03, 40
_LEVEL_HOP, _SPEECH_RANGE_DB = 480, 30
_KNEE, _CEILING = 0.7, 0.97


def sample_durations(durations: Floats, frame_count: int, rng: np.random.Generator) -> Frames:
    """Return randomly perturbed integer durations, each at least 1, that sum to `frame_count` if possible."""
    perturbed = durations * _sample_drift(len(durations), _DURATION_DRIFT_SYMBOLS, _DURATION_DRIFT_STD, rng)
    frame_count = max(frame_count, len(perturbed))
    low, high = 0.0, frame_count / perturbed.min()
    for _ in range(50):  # bisect for the largest scale whose rounded sum fits
        middle = (low + high) / 2
        fits = np.maximum(np.rint(perturbed * middle), 1).sum() <= frame_count
        low, high = (middle, high) if fits else (low, middle)
    return np.maximum(np.rint(perturbed * low), 1).astype(np.int64)


def compute_median_pitch(hz: Floats) -> float | None:
    """Return the median of the voiced frames of `hz`, or None if there are none."""
    return float(np.median(hz[hz > _MIN_VOICED_HZ])) if (hz > _MIN_VOICED_HZ).any() else None


def sample_pitch_contour(hz: Floats, target_median: float | None, rng: np.random.Generator) -> Floats:
    """Return the contour `hz` with a slow random drift, scaled to `target_median` Hz if that is given."""
    hz = hz * _sample_drift(len(hz), _PITCH_DRIFT_HALF_FRAMES, _PITCH_DRIFT_STD, rng)
    current_median = compute_median_pitch(hz)
    return hz * np.float32(target_median / current_median) if target_median and current_median else hz


def measure_speech_level(samples: Samples) -> float:
    """Return the mean power of `samples` in dBFS, excluding pauses."""
    power = compute_frame_power(samples, min(_LEVEL_HOP, len(samples)))
    return float(10 * np.log10(power[detect_active_frames(power, _SPEECH_RANGE_DB)].mean() + 1e-12))


def set_speech_level(samples: Samples, level_db: float) -> Samples:
    """Return `samples` scaled to `level_db` dBFS. Peaks that would clip are soft-limited."""
    scaled = samples * np.float32(10 ** ((level_db - measure_speech_level(samples)) / 20))
    clipped, knee_width = scaled.clip(-_KNEE, _KNEE), _CEILING - _KNEE
    return clipped + knee_width * np.tanh((scaled - clipped) / knee_width)


def _sample_drift(length: int, interval: int, std: float, rng: np.random.Generator) -> Floats:
    """Return `length` random factors near 1, interpolated between knots `interval` steps apart."""
    knots = rng.normal(0, std, length // interval + 2).clip(-2 * std, 2 * std)
    return np.exp(np.interp(np.arange(length) / interval, np.arange(len(knots)), knots)).astype(np.float32)
