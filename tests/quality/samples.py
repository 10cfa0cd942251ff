from functools import cache

import numpy as np
import soxr

from lemas_tools.model_check import espeak

SAMPLE_RATE = 16_000


@cache
def synthesize_speech(text="The ferry leaves the old harbour at six.", speed=1.0):
    """A higher `speed` also raises the pitch and the formants, which makes another voice."""
    samples = soxr.resample(espeak.synthesize_speech(text), speed * espeak.SAMPLE_RATE, SAMPLE_RATE)
    return (0.05 * samples / samples.std()).astype(np.float32)


def synthesize_music(sample_count):
    """Decaying triads, two a second, at the level of the speech."""
    times = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    chords = [
        sum(
            np.sin(2 * np.pi * root * ratio * harmonic * times) / harmonic
            for ratio in (1, 1.26, 1.5)
            for harmonic in range(1, 6)
        )
        * np.exp(-2 * times)
        for root in (196, 262, 220, 294)
    ]
    music = np.resize(chords, sample_count)
    return (0.05 * music / music.std()).astype(np.float32)
