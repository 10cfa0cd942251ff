"""Compute the pitch of each frame, from a score or from an F0 contour."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter1d

from lemas_tools.audio.f0 import F0, Series, hz_to_midi
from lemas_tools.music.notes import Note
from lemas_tools.singing.guide.vocoder import HOP_SECONDS

_GLIDE_SECONDS = 0.012  # the Gaussian's standard deviation; a glide lasts about five times this
_VIBRATO_SEMITONES, _VIBRATO_HZ = 0.3, (5.2, 5.9)
_VIBRATO_SWELL_SECONDS, _VIBRATO_FADE_SECONDS = (0.25, 0.6), 0.1
_DRIFT_SEMITONES, _DRIFT_SECONDS = 0.03, 0.12
_MAX_DROPOUT_SECONDS = 0.04


def compute_score_pitch(notes: Sequence[Note], times: Series, random: np.random.Generator) -> Series:
    """Return the MIDI pitch at `times` (seconds), with glides, vibrato and drift.

    `notes` has no rests. The first half of a gap keeps the previous note's pitch.
    """
    starts, ends, pitches = np.array([note[:3] for note in notes], float).T
    note_indices = ((ends[:-1] + starts[1:]) / 2).searchsorted(times, "right")
    elapsed, remaining = times - starts[note_indices], ends[note_indices] - times
    vibrato_envelope = np.interp(elapsed, _VIBRATO_SWELL_SECONDS, (0, 1)) * (
        remaining / _VIBRATO_FADE_SECONDS
    ).clip(0, 1)
    vibrato = vibrato_envelope * np.sin(
        2 * np.pi * random.uniform(*_VIBRATO_HZ, len(notes))[note_indices] * elapsed
    )
    drift_times = np.arange(0, times[-1] + _DRIFT_SECONDS, _DRIFT_SECONDS)
    drift = np.interp(times, drift_times, random.normal(0, _DRIFT_SEMITONES, len(drift_times)))
    return (
        gaussian_filter1d(pitches[note_indices], _GLIDE_SECONDS / HOP_SECONDS)
        + _VIBRATO_SEMITONES * vibrato
        + drift
    )


def interpolate_contour_pitch(f0: F0, times: Series) -> tuple[Series, Series]:
    """Return the MIDI pitch and the voicing (0 or 1) at `times`. Short dropouts count as voiced."""
    voiced_mask = f0.hz > 0
    if not voiced_mask.any():
        return np.full(len(times), 69.0), np.zeros(len(times))
    pitch = np.interp(times, f0.times[voiced_mask], hz_to_midi(f0.hz[voiced_mask]))
    return pitch, binary_dilation(
        f0.sample_at(times) > 0, iterations=round(_MAX_DROPOUT_SECONDS / HOP_SECONDS)
    ).astype(float)
