"""Map each output frame to a position in the speech and a gain."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.f0 import Series
from lemas_tools.singing.guide.syllables import Syllable
from lemas_tools.singing.guide.vocoder import HOP_SECONDS, VocoderFeatures

_VOWEL_HZ = (250, 4000)
_VOWEL_RANGE_DB = 9
_MIN_VOWEL_FRACTION = 0.45
_VOICED_DURATION_SCALE, _UNVOICED_DURATION_SCALE = 1.2, 0.8
# A stop's closure is shorter in singing than in speech, where it would interrupt the line.
_CLOSURE_DB, _CLOSURE_DURATION_SCALE = (-38, -28), 0.25
_SUSTAIN_CENTER, _SUSTAIN_WIDTH = 0.4, 0.2
_SUSTAIN_DECAY_DB = 6
_TARGET_LEVEL_DB, _MAX_GAIN_DB, _LEVELLING_RANGE_DB = -20, 25, 4


class TimeWarp(NamedTuple):
    """Each field has one value per output frame."""

    source_positions: Series
    """A fractional frame index in the speech."""
    gain: Series
    """0 where nothing is sung."""
    vowel_mask: Series
    """1 in a vowel, else 0."""


def compute_time_warp(
    syllables: Sequence[Syllable], speech: VocoderFeatures, seconds: float, frame_count: int
) -> TimeWarp:
    """Return the time warp for `frame_count` output frames, which cover `seconds`.

    Each vowel starts at its note's onset. Consonants take their time from the previous note or rest.
    """
    sonority = speech.compute_level_db(*_VOWEL_HZ) + 20 * (speech.voiced - 1)
    level = speech.compute_level_db()
    frame_durations = HOP_SECONDS * np.interp(
        speech.voiced, (0, 1), (_UNVOICED_DURATION_SCALE, _VOICED_DURATION_SCALE)
    )
    frame_durations *= np.interp(level - np.quantile(level, 0.9), _CLOSURE_DB, (_CLOSURE_DURATION_SCALE, 1))
    syllables = [_trim_vowel(syllable, sonority) for syllable in syllables]
    times = np.arange(frame_count) * HOP_SECONDS
    positions, gain_db, vowel_mask, sung_mask = np.zeros((4, frame_count))
    for syllable, boundaries in zip(
        syllables, _compute_syllable_times(syllables, frame_durations, speech.voiced, seconds), strict=True
    ):
        notes, start, vowel_start, vowel_stop, stop = syllable
        start_time, vowel_start_time, vowel_end_time, end_time = boundaries
        vowel_durations = _compute_vowel_durations(
            sonority[vowel_start:vowel_stop], vowel_end_time - vowel_start_time
        )
        durations = [
            _scale_to_total(frame_durations[start:vowel_start], vowel_start_time - start_time),
            vowel_durations,
            _scale_to_total(frame_durations[vowel_stop:stop], end_time - vowel_end_time),
        ]
        knots = start_time + np.concatenate([[0], *durations]).cumsum()
        syllable_frames, vowel_frames = (
            slice(*times.searchsorted((start_time, end_time))),
            slice(*times.searchsorted((vowel_start_time, vowel_end_time))),
        )
        positions[syllable_frames] = np.interp(
            times[syllable_frames], knots, np.arange(start, stop + 1) - 0.5
        ).clip(start, stop - 1)
        mean_level = np.average(level[vowel_start:vowel_stop], weights=vowel_durations)
        source_level = np.interp(
            positions[vowel_frames], np.arange(vowel_start, vowel_stop), level[vowel_start:vowel_stop]
        )
        gain_db[vowel_frames] = np.minimum(
            _TARGET_LEVEL_DB - source_level.clip(mean_level - _LEVELLING_RANGE_DB), _MAX_GAIN_DB
        )
        vowel_mask[vowel_frames], sung_mask[syllable_frames] = 1, 1
        for note, next_note in pairwise(notes):
            sung_mask[slice(*times.searchsorted((note.end + HOP_SECONDS / 2, next_note.start)))] = 0
    if vowel_mask.any():
        gain_db = np.interp(times, times[vowel_mask > 0], gain_db[vowel_mask > 0])
        # A short vowel can get a high gain, which must not raise its consonants above the vowel level.
        gain_db = np.minimum(gain_db, _TARGET_LEVEL_DB - np.interp(positions, np.arange(len(level)), level))
    return TimeWarp(positions, sung_mask * 10 ** (gain_db / 20), vowel_mask)


def _trim_vowel(syllable: Syllable, sonority: Series) -> Syllable:
    """Assign the weak frames at each end of a vowel to its consonants: the model's times are coarse."""
    vowel_sonority = sonority[syllable.vowel_start : syllable.vowel_stop]
    strong_frames = syllable.vowel_start + np.flatnonzero(
        vowel_sonority >= vowel_sonority.max() - _VOWEL_RANGE_DB
    )
    return syllable._replace(vowel_start=strong_frames[0], vowel_stop=strong_frames[-1] + 1)


def _compute_syllable_times(
    syllables: Sequence[Syllable], frame_durations: Series, voiced: Series, seconds: float
) -> Series:
    """Return [syllables, 4] in seconds: syllable start, vowel start, vowel end and syllable end."""
    beats, ends = np.array([(syllable.notes[0].start, syllable.notes[-1].end) for syllable in syllables]).T
    onsets = np.array(
        [frame_durations[syllable.start : syllable.vowel_start].sum() for syllable in syllables]
    )
    coda_slices = [slice(syllable.vowel_stop, syllable.stop) for syllable in syllables]
    codas = np.array([frame_durations[coda].sum() for coda in coda_slices])
    voiceless = np.array([frame_durations[coda] @ (1 - voiced[coda]) for coda in coda_slices])
    # A vowel is delayed only if the chunk has no time for its first consonants.
    beats[0] = max(beats[0], min(onsets[0], (1 - _MIN_VOWEL_FRACTION) * ends[0]))
    min_vowel_ends = beats + _MIN_VOWEL_FRACTION * (ends - beats)
    available_seconds = np.append(beats, seconds) - np.append(0, min_vowel_ends)
    compression = np.minimum(1, available_seconds / (np.append(onsets, 0) + np.append(0, codas) + 1e-9))
    starts, codas = beats - onsets * compression[:-1], codas * compression[1:]
    # Before a rest, voicing lasts to the end of the note, and a voiceless coda follows it.
    stops = np.minimum(
        np.maximum(ends + voiceless * compression[1:], min_vowel_ends + codas), np.append(starts[1:], seconds)
    )
    return np.stack([starts, beats, stops - codas, stops], 1)


def _compute_vowel_durations(sonority: Series, seconds: float) -> Series:
    """Return each vowel frame's duration. The edges, which identify the consonants, are not stretched."""
    base_durations = np.full(len(sonority), min(HOP_SECONDS, seconds / len(sonority)))
    relative_positions = (np.arange(len(sonority)) + 0.5) / len(sonority)
    weights = np.exp(
        -0.5 * ((relative_positions - _SUSTAIN_CENTER) / _SUSTAIN_WIDTH) ** 2
        + (sonority - sonority.max()) / _SUSTAIN_DECAY_DB
    )
    return base_durations + _scale_to_total(weights, seconds - base_durations.sum())


def _scale_to_total(lengths: Series, total: float) -> Series:
    return lengths * (total / lengths.sum()) if len(lengths) else lengths
