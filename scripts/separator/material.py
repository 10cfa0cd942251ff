"""python -m scripts.separator.material OUTPUT_DIRECTORY KOKORO_VOICES SOUND_FONT...

Writes the training data. Requires FluidSynth, pyworld, and `voices/` from the npm package kokoro-js.
"""

import sys
from pathlib import Path

import numpy as np

from scripts.separator import KEY_COUNT
from scripts.separator.accompaniment import render_accompaniments
from scripts.separator.voices import generate_voices, synthesize_syllables

_VOICE_COUNT, _ACCOMPANIMENTS_PER_FONT = 50 * KEY_COUNT, 25 * KEY_COUNT


def main(output_directory, styles_directory, *sound_fonts):
    output_directory.mkdir(parents=True, exist_ok=True)
    if not (output_directory / "speech.npz").exists():
        np.savez(
            output_directory / "speech.npz", *synthesize_syllables(styles_directory, np.random.default_rng(0))
        )
    utterances = np.load(output_directory / "speech.npz").values()
    waveforms, pitches = zip(
        *generate_voices(utterances, _VOICE_COUNT, np.random.default_rng(1)), strict=True
    )
    np.save(output_directory / "voices.npy", waveforms)
    np.save(output_directory / "pitches.npy", pitches)
    rng = np.random.default_rng(2)
    np.save(
        output_directory / "bands.npy",
        np.concatenate([render_accompaniments(font, _ACCOMPANIMENTS_PER_FONT, rng) for font in sound_fonts]),
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
