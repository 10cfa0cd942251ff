"""python -m scripts.interference.material OUTPUT_DIRECTORY SOUND_FONT

Writes the training data: Kokoro's speech with its pitch, and accompaniments. Requires FluidSynth.
"""

import sys
from pathlib import Path

import numpy as np
import soxr

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.swift_f0.loader import PitchTracker
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from scripts.phone_probe import generate_utterances
from scripts.separator.accompaniment import render_accompaniments

_ACCOMPANIMENT_COUNT = 240


def main(output_directory, sound_font):
    output_directory.mkdir(parents=True, exist_ok=True)
    runtime, speech_path = Runtime.choose("light", "cpu"), output_directory / "speech.npz"
    if not speech_path.exists():
        utterances = (samples for samples, _ in generate_utterances(runtime))
        np.savez(speech_path, *(soxr.resample(x, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE) for x in utterances))
    tracker = PitchTracker(runtime)
    np.savez(output_directory / "pitches.npz", *(tracker.track(x).hz for x in np.load(speech_path).values()))
    accompaniments = render_accompaniments(sound_font, _ACCOMPANIMENT_COUNT, np.random.default_rng(0))
    np.save(output_directory / "music.npy", accompaniments)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
