"""Conversion between seconds and sample counts."""

import math

SPEECH_SAMPLE_RATE = 16_000
"""The input sample rate of every speech analysis model, in Hz."""


def to_samples(seconds: float, sample_rate: int) -> int:
    """Return the nearest sample index, rounding halves up.

    The inner rounding removes floating-point error, as in 0.1 + 0.2.
    """
    return math.floor(round(seconds * sample_rate, 6) + 0.5)


def to_seconds(sample_count: int, sample_rate: int) -> float:
    """Return seconds rounded to the microsecond, which `to_samples` inverts exactly at any audio rate."""
    return round(sample_count / sample_rate, 6)
