"""Verify from their samples that existing stems belong to a recording."""

from pathlib import Path

import numpy as np

from lemas_tools.audio.read import read_audio, read_audio_info
from lemas_tools.errors import RecordError

_WINDOW_SECONDS = 10
_MAX_RELATIVE_ERROR = 0.003  # -50 dB, far above rounding to 16 bits and far below an audible edit
_DURATION_TOLERANCE_SECONDS = 0.05


def is_sum_of_stems(stems: list[Path], mixture: str, offset: float, duration: float | None) -> bool:
    """Return whether `stems` sum to `mixture` from `offset` for `duration` seconds.

    If so, they were separated from it and are unmodified.
    """
    try:
        seconds = read_audio_info(stems[0]).duration
        if (
            abs(seconds - (duration or read_audio_info(mixture).duration - offset))
            > _DURATION_TOLERANCE_SECONDS
        ):
            return False
        for start in np.arange(0, seconds - _DURATION_TOLERANCE_SECONDS, _WINDOW_SECONDS).tolist():
            window_seconds = min(_WINDOW_SECONDS, seconds - _DURATION_TOLERANCE_SECONDS / 2 - start)
            expected = read_audio(mixture, offset + start, window_seconds).samples
            parts = [read_audio(stem, start, window_seconds).samples for stem in stems]
            frame_count = min(len(samples) for samples in (expected, *parts))
            if any(part.shape[1] != expected.shape[1] for part in parts):
                return False
            residual = expected[:frame_count] - sum(part[:frame_count] for part in parts)
            if np.linalg.norm(residual) > _MAX_RELATIVE_ERROR * max(1.0, float(np.linalg.norm(expected))):
                return False
    except RecordError:
        return False
    return True
