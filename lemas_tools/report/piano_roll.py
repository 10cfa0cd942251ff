"""A piano roll: pitch curves over notes, in seconds and MIDI numbers."""

from typing import NamedTuple

import numpy as np

from lemas_tools.audio.f0 import F0, Series, hz_to_midi
from lemas_tools.report.excerpt import Excerpt
from lemas_tools.report.fields import LabelledSpan

_NOTE_NAMES = ("C", "C♯", "D", "E♭", "E", "F", "F♯", "G", "A♭", "A", "B♭", "B")
_STEP_SECONDS = 0.02
_MARGIN_SEMITONES = 2
_MAX_ROWS = 7
_MAX_STEP_SEMITONES = 5  # a larger step breaks the curve: no voice glides that far in a frame


class PianoRoll(NamedTuple):
    notes: dict[str, list[LabelledSpan]]
    curves: dict[str, str]
    """SVG paths, in which y is minus the pitch."""
    low: int
    high: int

    @property
    def rows(self) -> range:
        return range(self.low + 1, self.high, -((self.low - self.high) // _MAX_ROWS))


def build_piano_roll(
    notes: dict[str, list[LabelledSpan]], curves: dict[str, F0], excerpt: Excerpt
) -> PianoRoll | None:
    """Return the piano roll of `excerpt`, or None if it has no pitches. The keys name the series."""
    times = np.arange(excerpt.start, excerpt.end, _STEP_SECONDS)
    pitches = {side: _to_midi_pitches(curve.sample_at(times)) for side, curve in curves.items()}
    plotted_pitches = [note.pitch for side in notes.values() for note in side if note.pitch]
    for series in pitches.values():
        if len(voiced := series[~np.isnan(series)]):
            plotted_pitches += list(np.percentile(voiced, [2, 98]))  # outliers must not stretch the axis
    if not plotted_pitches:
        return None
    paths = {side: _build_svg_path(times, series) for side, series in pitches.items()}
    return PianoRoll(
        notes,
        paths,
        round(min(plotted_pitches)) - _MARGIN_SEMITONES,
        round(max(plotted_pitches)) + _MARGIN_SEMITONES,
    )


def _to_midi_pitches(hz: Series) -> Series:
    return hz_to_midi(np.where(hz > 0, hz, np.nan))


def _build_svg_path(times: Series, pitches: Series) -> str:
    continuity = np.abs(np.diff(pitches, prepend=np.nan)) < _MAX_STEP_SEMITONES
    return "".join(
        f"{'L' if is_continuous else 'M'}{time:.2f} {-pitch:.2f}"
        for time, pitch, is_continuous in zip(times, pitches, continuity, strict=True)
        if not np.isnan(pitch)
    )


def format_note_name(pitch: float) -> str:
    octave, step = divmod(round(pitch), 12)
    return f"{_NOTE_NAMES[step]}{octave - 1}"
