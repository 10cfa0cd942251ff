"""The demo's song: `score MIDI LYRICS` writes melody and lyrics; `mix VOCAL SONG` adds accompaniment."""

import sys
from pathlib import Path

import numpy as np

from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.write import write_audio
from lemas_tools.music.midi_write import write_midi
from lemas_tools.music.notes import Note

LYRICS = "Down by the river we sing\nAll through the night until spring\n"
BEAT_SECONDS = 0.5
# (start beat, duration in beats, MIDI pitch)
MELODY = [
    (2, 1, 60), (3, 1, 62), (4, 1, 64), (5, 1, 67), (6, 1, 64), (7, 1, 62), (8, 3, 64),
    (12, 1, 65), (13, 1, 64), (14, 1, 62), (15, 1, 64), (16, 1, 62), (17, 1, 59), (18, 3, 60),
]  # fmt: skip
CHORDS = [(36, 48, 52, 55), (43, 47, 50, 55), (45, 48, 52, 57), (41, 48, 53, 57), (43, 47, 50, 55)]


def write_score(midi: Path, lyrics: Path) -> None:
    write_midi(
        midi,
        [
            Note(BEAT_SECONDS * start_beat, BEAT_SECONDS * (start_beat + beat_count), pitch)
            for start_beat, beat_count, pitch in MELODY
        ],
    )
    lyrics.write_text(LYRICS, encoding="utf-8")


def mix_accompaniment(vocal: Path, song: Path) -> None:
    samples, sample_rate = read_audio(vocal)
    times = np.arange(len(samples)) / sample_rate
    chords = np.array(CHORDS)[(times // (4 * BEAT_SECONDS)).astype(int) % len(CHORDS)]
    seconds_since_onset = (times % BEAT_SECONDS)[:, None]
    phases = 2 * np.pi * 440 * 2 ** ((chords - 69) / 12) * seconds_since_onset
    strings = sum(
        np.sin(harmonic * phases) * np.exp(-8 * harmonic**0.5 * seconds_since_onset) / harmonic
        for harmonic in range(1, 7)
    )
    stereo = strings @ np.array([[1, 1], [1, 0.3], [0.3, 1], [0.8, 0.5]])
    write_audio(song, Audio((0.7 * samples + 0.06 * stereo).astype(np.float32), sample_rate))


if __name__ == "__main__":
    {"score": write_score, "mix": mix_accompaniment}[sys.argv[1]](*map(Path, sys.argv[2:]))
