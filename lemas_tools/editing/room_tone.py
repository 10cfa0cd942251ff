"""Synthesize room tone: noise with the spectrum of a recording's background."""

import numpy as np

from lemas_tools.audio.activity import compute_frame_power, compute_reference_power
from lemas_tools.audio.decoders import Samples
from lemas_tools.editing.window import EditWindow

_HOP_SECONDS = 0.02
_QUIET_FRACTION, _MIN_QUIET_FRAMES = 0.05, 3
_DIGITAL_SILENCE_DB, _MAX_NOISE_DB = -80, -20


def synthesize_room_tone(window: EditWindow, frame_count: int, min_hz: float) -> Samples:
    """Return [frame_count, channels] of noise above `min_hz`.

    The window's quietest frames are overlap-added with random phases, which all channels share.
    """
    hop = round(_HOP_SECONDS * window.sample_rate)
    taper = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))[:, None]
    samples = window.samples - window.samples.mean(0)
    power = compute_frame_power(window.mix(samples), 2 * hop)
    if not power.any():
        return np.zeros((frame_count, samples.shape[1]), np.float32)
    speech_power = compute_reference_power(power)
    order = [
        index
        for index in np.argsort(power)
        if power[index] >= speech_power * 10 ** (_DIGITAL_SILENCE_DB / 10)
    ]
    quiet_indices = order[: max(_MIN_QUIET_FRAMES, round(_QUIET_FRACTION * len(order)))]
    spectra = np.fft.rfft(
        np.stack([samples[2 * hop * index :][: 2 * hop] * taper for index in quiet_indices]), axis=1
    )
    spectra[:, np.fft.rfftfreq(2 * hop, 1 / window.sample_rate) < min_hz] = 0
    # Limit the level: speech without pauses has no noise-only frames.
    spectra *= min(1.0, np.sqrt(speech_power * 10 ** (_MAX_NOISE_DB / 10) / power[quiet_indices].mean()))

    generator, segment_count = np.random.default_rng(0), frame_count // hop + 2
    phases = np.exp(2j * np.pi * generator.random((segment_count, hop + 1, 1)))
    segments = (
        np.fft.irfft(spectra[generator.integers(len(quiet_indices), size=segment_count)] * phases, axis=1)
        * taper
        * np.sqrt(2)
    )
    tone = (segments[1:, :hop] + segments[:-1, hop:]).reshape(-1, samples.shape[1])[:frame_count]
    return (tone + window.samples.mean(0) * (min_hz == 0)).astype(np.float32)
