"""Energy-based activity detection."""

import numpy as np
import numpy.typing as npt

from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import RecordError

_MIN_PEAK_TO_PEAK = 1e-4  # three steps of 16-bit audio, which dither alone can reach
_REFERENCE_QUANTILE = 0.95  # not the maximum, which one click would set


def require_sound(samples: Samples, min_sample_count: int) -> None:
    """Raise `RecordError` if `samples` is shorter than `min_sample_count`, not finite, or silent."""
    if len(samples) < min_sample_count:
        raise RecordError(
            "short_audio",
            f"the audio is too short: {len(samples)} samples, expected {min_sample_count} or more",
        )
    peak_to_peak = np.ptp(samples)
    if not np.isfinite(peak_to_peak):
        raise RecordError("bad_audio", "the audio contains samples that are NaN or infinite")
    if peak_to_peak < _MIN_PEAK_TO_PEAK:
        raise RecordError("silent_audio", "the audio is silent")


def compute_frame_power(samples: Samples, hop_length: int) -> npt.NDArray[np.float32]:
    """Return the mean square of each complete frame of `hop_length` mono samples, without copying them."""
    frames = samples[: len(samples) // hop_length * hop_length].reshape(-1, hop_length)
    return np.einsum("fs,fs->f", frames, frames) / np.float32(hop_length)


def detect_active_frames(power: npt.NDArray[np.float32], range_db: float) -> npt.NDArray[np.bool_]:
    """Return a mask of the frames within `range_db` of the reference power. At least one is True."""
    return power >= compute_reference_power(power) * 10 ** (-range_db / 10)


def compute_reference_power(power: npt.NDArray[np.floating]) -> float:
    """Return the 95th percentile of `power`, over the frames within 60 dB of its maximum."""
    non_silent_power = power[power >= power.max() * 1e-6]  # so that long silence does not lower the quantile
    return float(np.quantile(non_silent_power, _REFERENCE_QUANTILE))


def find_true_runs(mask: npt.NDArray[np.bool_]) -> npt.NDArray[np.intp]:
    """Return the start and stop indices of each run of True in `mask`, with shape [runs, 2]."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def measure_speech_duration(samples: Samples, sample_rate: int) -> float:
    """Return the duration of mono speech in seconds, counting each pause as at most 0.5 s."""
    pauses = find_true_runs(~detect_active_frames(compute_frame_power(samples, sample_rate // 100), 35)) / 100
    return len(samples) / sample_rate - float((np.diff(pauses) - 0.5).clip(min=0).sum())
