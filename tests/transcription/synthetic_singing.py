"""Synthetic singing, and synthetic CTC emissions for it."""

import string

import numpy as np
import soundfile
import torch

from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.emissions import Emissions
from lemas_tools.audio.f0 import midi_to_hz
from lemas_tools.transcription.contour import Contour

SAMPLE_RATE = 16_000
TOKENS = ["<pad>", "|", *string.ascii_lowercase]
ALPHABET = CtcAlphabet({token: id_ for id_, token in enumerate(TOKENS)})


def synthesize_voice(pitches, seconds, vibrato=0.0):
    """Return a continuous harmonic tone that holds each MIDI pitch for an equal part of `seconds`."""
    times = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    midi = np.array(pitches)[(times / seconds * len(pitches)).astype(int)]
    phase = 2 * np.pi * np.cumsum(midi_to_hz(midi + vibrato * np.sin(11 * np.pi * times))) / SAMPLE_RATE
    fade = np.minimum(1, np.minimum(times, seconds - times) / 0.01)
    return 0.15 * fade * sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 9))


def write_song(path, seconds, voices):
    """Write a song and return its path. `voices` maps start times in seconds to samples."""
    samples = np.random.default_rng(0).normal(0, 1e-4, round(seconds * SAMPLE_RATE))
    for start, waveform in voices.items():
        samples[round(start * SAMPLE_RATE) :][: len(waveform)] += waveform
    soundfile.write(path, samples, SAMPLE_RATE)
    return str(path)


def create_emissions_and_contour(words, seconds):
    """Return emissions and a contour in which each (word, start, end) has its letters at its onset."""
    logits = torch.zeros(round(seconds * 50), len(TOKENS))
    logits[:, 0] = 10
    voicing, zeros = np.zeros((2, round(seconds * 100)), np.float32)
    for word, start, end in words:
        voicing[round(start * 100) : round(end * 100)] = 1
        for index, letter in enumerate(word):
            logits[round(start * 50) + 2 * index + 1, TOKENS.index(letter)] = 14
    emissions = Emissions(
        ALPHABET.compute_log_probs(logits), np.zeros((0, 3), np.float32), 320, round(seconds * SAMPLE_RATE)
    )
    return emissions, Contour(zeros + 220, voicing, zeros, zeros, zeros, zeros, seconds)
