"""Accompaniments: random arrangements rendered by FluidSynth."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import mido
import numpy as np

from lemas_tools.audio.read import stream_mono
from scripts.separator import CLIP_SAMPLES, KEY_COUNT, SAMPLE_RATE, get_scale_pitch

_CLIP_SECONDS = CLIP_SAMPLES // SAMPLE_RATE
_TICKS_PER_SECOND = 960
_DRUM_CHANNEL = 9
# General MIDI programs. Choirs are left out, since they are voices.
_PLUCKED_PROGRAMS = [
    0,
    0,
    0,
    0,
    1,
    2,
    4,
    4,
    5,
    5,
    6,
    7,
    8,
    10,
    11,
    12,
    24,
    24,
    25,
    25,
    25,
    26,
    27,
    27,
    28,
    29,
    30,
    45,
    46,
]
_SUSTAINED_PROGRAMS = [
    *range(16, 24),
    29,
    30,
    44,
    48,
    48,
    48,
    49,
    49,
    49,
    50,
    51,
    61,
    62,
    63,
    88,
    89,
    90,
    *range(92, 104),
]
_LEAD_PROGRAMS = [21, 22, 29, 30, 40, 41, 42, 48, 56, 57, 60, *range(64, 76), 80, 81, 84, 87, 105, 107, 110]
_DRUM_KITS = [0, 0, 8, 16, 24, 25, 32, 40]


def render_accompaniments(sound_font, count, rng):
    """Return accompaniments with unit variance, of shape [count, CLIP_SAMPLES]."""
    events = sorted(
        (event for clip_index in range(count) for event in _generate_events(clip_index, rng)),
        key=lambda event: event[0],
    )
    ticks = np.diff([0] + [round(time * _TICKS_PER_SECOND) for time, _ in events])
    track = mido.MidiTrack(
        message.copy(time=int(delta_ticks)) for (_, message), delta_ticks in zip(events, ticks, strict=True)
    )
    with TemporaryDirectory() as directory:
        midi_path, audio_path = Path(directory, "bands.mid"), Path(directory, "bands.wav")
        mido.MidiFile(tracks=[track], ticks_per_beat=_TICKS_PER_SECOND // 2).save(midi_path)
        settings = ["-r", "24000", "-O", "float", "-o", "synth.reverb.room-size=0.7"]
        subprocess.run(["fluidsynth", "-niq", *settings, "-F", audio_path, sound_font, midi_path], check=True)
        samples = np.concatenate(list(stream_mono(audio_path, SAMPLE_RATE)))
    clips = samples[: count * CLIP_SAMPLES].reshape(count, CLIP_SAMPLES)
    return clips / clips.std(1, keepdims=True)


def _generate_events(clip_index, rng):
    start, key, step_seconds = clip_index * _CLIP_SECONDS, clip_index % KEY_COUNT, 15 / rng.uniform(60, 150)
    step_count, steps_per_bar = int(_CLIP_SECONDS / step_seconds), rng.choice([8, 16, 16])
    roots = np.repeat(
        rng.choice([0, 0, 1, 2, 3, 3, 4, 4, 5, 5], step_count // steps_per_bar + 1), steps_per_bar
    )[:step_count]
    parts = [
        (1.0, _PLUCKED_PROGRAMS, _generate_arpeggio if rng.random() < 0.5 else _generate_chords, 95),
        (0.5, _PLUCKED_PROGRAMS, _generate_arpeggio if rng.random() < 0.5 else _generate_chords, 85),
        (0.6, _SUSTAINED_PROGRAMS, _generate_pad, 80),
        (0.25, _SUSTAINED_PROGRAMS, _generate_chords, 75),
        (0.8, range(32, 40), _generate_bass, 100),
        (0.4, _LEAD_PROGRAMS, _generate_melody, 75),
        (0.3, _PLUCKED_PROGRAMS, _generate_melody, 95),
        (0.7, _DRUM_KITS, _generate_drums, 105),
    ]
    for channel, (probability, programs, generate_notes, volume) in enumerate(parts):
        if rng.random() > probability:
            continue
        channel = _DRUM_CHANNEL if generate_notes is _generate_drums else channel
        yield start, mido.Message("program_change", channel=channel, program=int(rng.choice(programs)))
        # Vibrato, volume, reverb and chorus.
        controls = {
            1: rng.normal(-15, 25),
            7: rng.normal(volume, 16),
            91: rng.uniform(0, 127),
            93: rng.normal(0, 60),
        }
        for control, value in controls.items():
            yield (
                start,
                mido.Message("control_change", channel=channel, control=control, value=_to_midi_value(value)),
            )
        yield start, mido.Message("pitchwheel", channel=channel, pitch=int(rng.normal(0, 200)))
        for position, length, degree, velocity in generate_notes(roots, rng):
            note = _to_midi_value(
                degree if generate_notes is _generate_drums else get_scale_pitch(key - 12 * (key > 6), degree)
            )
            onset = start + min(position * step_seconds + rng.uniform(0.005, 0.02), _CLIP_SECONDS - 0.05)
            yield (
                onset,
                mido.Message(
                    "note_on", channel=channel, note=note, velocity=_to_midi_value(rng.normal(velocity, 10))
                ),
            )
            offset = min(onset + length * step_seconds - 0.02, start + _CLIP_SECONDS - 0.005)
            yield offset, mido.Message("note_off", channel=channel, note=note)


def _to_midi_value(value):
    return int(np.clip(value, 0, 127))


def _generate_rhythm(roots, rng, density):
    """Return (start, length) pairs, in sixteenth notes, of a pattern that repeats every bar."""
    pattern = rng.random(16) < density * np.resize([1.5, 0.2, 0.8, 0.3], 16)
    starts = np.flatnonzero(np.resize(pattern, len(roots)) | (np.diff(roots, prepend=-1) != 0))
    return zip(starts, np.diff(starts, append=len(roots)), strict=True)


def _get_voicing(root, min_degree, count, seventh=False):
    tones = (0, 2, 4, 6) if seventh else (0, 2, 4)
    return [degree for degree in range(min_degree, min_degree + 28) if (degree - root) % 7 in tones][:count]


def _generate_chords(roots, rng, density=None):
    min_degree, count, strum = rng.integers(26, 38), rng.integers(3, 7), rng.choice([0, 0, 0.08])
    legato, seventh = rng.choice([1, 1, 1, 0.5]), rng.random() < 0.3
    for position, length in _generate_rhythm(roots, rng, rng.uniform(0.1, 1) if density is None else density):
        for note_index, degree in enumerate(_get_voicing(roots[position], min_degree, count, seventh)):
            yield position + note_index * strum, length * legato, degree, 75


def _generate_pad(roots, rng):
    return _generate_chords(roots, rng, density=0)


def _generate_arpeggio(roots, rng):
    min_degree, order, sustain = rng.integers(22, 38), rng.integers(0, 7, 16), rng.uniform(1, 4)
    for position, length in _generate_rhythm(roots, rng, rng.uniform(0.7, 2)):
        yield (
            position,
            length * sustain,
            _get_voicing(roots[position], min_degree, 7)[order[position % 16]],
            85,
        )


def _generate_bass(roots, rng):
    for position, length in _generate_rhythm(roots, rng, rng.uniform(0, 0.9)):
        yield position, length, 18 + (roots[position] + 3) % 7 + rng.choice([0, 0, 0, 0, 4, 7]), 95


def _generate_melody(roots, rng):
    degree = center_degree = rng.integers(32, 48)
    for position, length in _generate_rhythm(roots, rng, rng.uniform(0.15, 0.8)):
        degree += round(rng.normal(0.2 * (center_degree - degree), 1.7))
        if rng.random() < 0.85:
            yield position, length, degree, 85


def _generate_drums(roots, rng):
    snare, cymbal = rng.choice([37, 38, 38, 39, 40]), rng.choice([42, 42, 44, 46, 51, 54, 69, 70])
    yield from ((position, 1, snare, 100) for position in range(4, len(roots), 8))
    kit = [(rng.choice([35, 36]), 0.35, 105), (cymbal, 1.5, 75), (rng.integers(41, 82), 0.2, 75)]
    for drum, density, velocity in kit:
        yield from ((position, 1, drum, velocity) for position, _ in _generate_rhythm(roots, rng, density))
