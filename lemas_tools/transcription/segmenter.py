"""Segment a pitch contour into notes and rests by dynamic programming, without a trained model.

A frame in a note is rewarded for voicing, and penalized for its distance from the note's pitch and for
a consonant dip. Each note has a fixed penalty, so that vibrato and scoops do not create notes. A spectral
rise at its onset and a fall at its offset reduce the penalty, which separates repeated notes of one pitch.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import ndimage

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import hz_to_midi
from lemas_tools.music.notes import Note
from lemas_tools.transcription.contour import VOICING_THRESHOLD, Contour
from lemas_tools.transcription.spectral_features import FRAME_RATE

_MIN_HZ = 10  # RMVPE gives 0 Hz for unvoiced frames
_PITCH_STEP = 0.2
_MAX_PITCH_DISTANCE = np.float32(2)  # semitones: an octave error costs no more than a wrong note
_MIN_NOTE_FRAMES = 5
_MAX_VOICING = 0.9
_VIBRATO_FRAMES = 17  # one cycle
_STEADY_PITCH_QUANTILE = 0.7  # above the median: pitch is low at a note's onset and offset

# The unit is the cost of one frame at a distance of one semitone. The last three are per dB.
_NOTE_PENALTY, _DIP_COST, _RISE_BONUS, _FALL_BONUS = 14, 0.4, 0.6, 0.3
_MAX_CHANGE_DB = 18


def find_notes(contour: Contour) -> list[Note]:
    """Return notes with fractional MIDI pitches, without lyrics or rests."""
    pitch = hz_to_midi(contour.hz.clip(min=_MIN_HZ))
    if not contour.voiced.any():
        return []
    voiced_pitch = pitch[contour.voiced]
    candidates = np.arange(
        voiced_pitch.min(), voiced_pitch.max() + _PITCH_STEP, _PITCH_STEP, dtype=np.float32
    )
    voicing = contour.voicing.clip(1 - _MAX_VOICING, _MAX_VOICING)
    sustain_costs = _DIP_COST * contour.dip - np.log(voicing / (1 - voicing))
    onset_costs = _NOTE_PENALTY - _RISE_BONUS * contour.rise.clip(max=_MAX_CHANGE_DB)
    offset_costs = -_FALL_BONUS * contour.fall.clip(max=_MAX_CHANGE_DB)
    spans = _find_min_cost_spans(pitch, contour.voicing, candidates, sustain_costs, onset_costs, offset_costs)
    return [
        Note(first / FRAME_RATE, min(stop / FRAME_RATE, contour.duration), note_pitch)
        for first, stop in reversed(spans)
        if stop - first >= _MIN_NOTE_FRAMES and (note_pitch := estimate_steady_pitch(contour, first, stop))
    ]


def estimate_steady_pitch(contour: Contour, start: int, stop: int) -> float:
    """Return the fractional MIDI pitch of the frames `start:stop`, or 0 if none is voiced."""
    hz = contour.hz[start:stop][contour.voicing[start:stop] >= VOICING_THRESHOLD]
    if not len(hz):
        return 0
    smoothed = ndimage.median_filter(hz_to_midi(hz.clip(min=_MIN_HZ)), _VIBRATO_FRAMES)
    return round(float(np.quantile(smoothed, _STEADY_PITCH_QUANTILE)), 2)


@njit(cache=True, nogil=True)
def _find_min_cost_spans(
    pitch: Samples,
    weight: Samples,
    candidates: Samples,
    sustain_costs: Samples,
    onset_costs: Samples,
    offset_costs: Samples,
) -> list[tuple[int, int]]:
    """Return the start and stop frame of each note, in reverse order."""
    frame_count = len(pitch)
    costs, start_frames = np.full(len(candidates), np.inf), np.zeros(len(candidates), np.int64)
    rest_cost = 0.0  # the minimum cost so far of a path outside a note
    start_by_stop: NDArray[np.int64] = np.full(frame_count + 1, -1)
    for frame in range(frame_count):
        onset_cost = rest_cost + onset_costs[frame]
        for candidate in range(len(candidates)):
            if onset_cost < costs[candidate]:
                costs[candidate], start_frames[candidate] = onset_cost, frame
            costs[candidate] += sustain_costs[frame] + weight[frame] * min(
                abs(pitch[frame] - candidates[candidate]), _MAX_PITCH_DISTANCE
            )
        best = costs.argmin()
        offset_cost = costs[best] + offset_costs[min(frame + 1, frame_count - 1)]
        if offset_cost < rest_cost:
            rest_cost, start_by_stop[frame + 1] = offset_cost, start_frames[best]
    spans, stop = [], frame_count
    while stop > 0:
        if start_by_stop[stop] < 0:
            stop -= 1
        else:
            spans.append((start_by_stop[stop], stop))
            stop = start_by_stop[stop]
    return spans
