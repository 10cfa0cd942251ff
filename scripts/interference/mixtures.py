"""Random mixtures of voices and music, in random rooms and channels, with frame labels."""

import numpy as np
import soxr
from scipy import fft, ndimage, signal

from lemas_tools.audio.activity import compute_frame_power
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.pitch_mask.network import HOP_SECONDS

HOP = round(HOP_SECONDS * SPEECH_SAMPLE_RATE)
FRAME_COUNT = 128

_LENGTH = FRAME_COUNT * HOP
_HZ = fft.rfftfreq(_LENGTH, 1 / SPEECH_SAMPLE_RATE)


class MixtureSampler:
    def __init__(self, data_directory, rng):
        self._utterances, self._pitches = (
            list(np.load(data_directory / f"{name}.npz").values()) for name in ("speech", "pitches")
        )
        self._music, self._rng = np.load(data_directory / "music.npy"), rng

    def sample_mixture(self):
        """Return a waveform, its labels [FRAME_COUNT / 2, 2], and each voice's pitch [2, FRAME_COUNT / 2]."""
        rng, labels, pitches = self._rng, *(np.zeros((2, FRAME_COUNT // 2)) for _ in range(2))
        voice_count = rng.choice(3, p=[0.06, 0.54, 0.4])
        mixture, activities = np.zeros(_LENGTH), []
        for index in range(voice_count):
            voice, pitches[index] = self._sample_voice(shift=rng.uniform(-1, 1) * index * rng.integers(2))
            activities.append(ndimage.grey_closing(compute_frame_power(voice, 2 * HOP) > 0.01, 5))
            mixture += self._add_reverb(self._apply_equalizer(voice)) * self._sample_gain(-12 * index, 0)
        if voice_count == 2:
            labels[0] = activities[0] & activities[1]
        if rng.random() < (0.3 if voice_count else 0.7):
            music, _ = self._sample_excerpt(self._music[rng.integers(len(self._music))], 0)
            mixture += self._apply_equalizer(music) * self._sample_gain(-22, 8)
            labels[1] = 1
        mixture += self._sample_noise() * self._sample_gain(-65, -5 if rng.random() < 0.4 else -28)
        return self._apply_channel(mixture).astype(np.float32), labels.T, pitches

    def _sample_gain(self, min_db, max_db):
        return 10 ** (self._rng.uniform(min_db, max_db) / 20)

    def _sample_excerpt(self, samples, shift):
        """Return an excerpt at a random speed, and the source index of each frame pair."""
        speed = np.exp(self._rng.uniform(-0.22, 0.18))
        length = int(_LENGTH * speed) + 4
        start = self._rng.integers(max(1, len(samples) - length)) + int(shift * _LENGTH)
        excerpt = np.pad(samples, 3 * _LENGTH)[3 * _LENGTH + start :][:length]
        indices = start + (2 * np.arange(FRAME_COUNT // 2) + 0.5) * HOP * speed
        return soxr.resample(excerpt, speed * SPEECH_SAMPLE_RATE, SPEECH_SAMPLE_RATE, "LQ")[:_LENGTH], indices

    def _sample_voice(self, shift):
        index = self._rng.integers(len(self._utterances))
        utterance = self._utterances[index]
        voice, indices = self._sample_excerpt(utterance / utterance.std(), shift + self._rng.normal(0, 0.15))
        speed = (indices[1] - indices[0]) / (2 * HOP)
        pitch = np.pad(self._pitches[index], 1).take((indices / HOP).round().astype(int) + 1, mode="clip")
        # Recorded voices have more jitter and shimmer than synthetic ones.
        delay, gain = ndimage.gaussian_filter1d(self._rng.normal(size=(2, _LENGTH // 64)), 1.5).repeat(64, 1)
        delay, gain = ndimage.uniform_filter1d([delay, gain], 64) * self._rng.uniform(0, [[3], [0.4]])
        times = np.arange(_LENGTH)
        return np.interp(times + delay, times, voice) * np.exp(gain), pitch * speed

    def _apply_equalizer(self, samples, tilt_db=0):
        octaves = np.log2(_HZ + 30)
        decibels = np.interp(octaves, np.linspace(5, 13, 12), self._rng.normal(0, 4, 12))
        decibels += (tilt_db + self._rng.normal(0, 2)) * octaves
        filtered = fft.irfft(fft.rfft(samples) * 10 ** (decibels / 20))
        return filtered * samples.std() / (filtered.std() + 1e-20)

    def _add_reverb(self, samples):
        length = int(SPEECH_SAMPLE_RATE * self._rng.uniform(0.1, 0.9))
        response = self._rng.normal(size=length) * np.logspace(0, -3, length)
        response *= self._sample_gain(-35, 0) / np.linalg.norm(response)
        return samples + signal.fftconvolve(samples, response)[:_LENGTH]

    def _sample_noise(self):
        rng = self._rng
        noise = self._apply_equalizer(rng.normal(size=_LENGTH), rng.uniform(-6, 0))
        noise *= np.exp(
            np.interp(
                np.arange(_LENGTH), np.linspace(0, _LENGTH, 20), rng.normal(0, rng.uniform(0, 0.8) ** 2, 20)
            )
        )
        if rng.random() < 0.25:  # mains hum is tonal, and is not music
            harmonics = rng.choice([50, 60]) * rng.integers(1, 9, (4, 1))
            noise += rng.uniform(0, 0.7, 4) @ np.sin(
                2 * np.pi * harmonics * np.arange(_LENGTH) / SPEECH_SAMPLE_RATE
            )
        return noise

    def _apply_channel(self, mixture):
        rng = self._rng
        if rng.random() < 0.1:
            peak = np.quantile(np.abs(mixture), rng.uniform(0.9, 1))
            mixture = mixture.clip(-peak, peak)
        passband = (rng.uniform(-600, 300) < _HZ) & (rng.uniform(2800, 20_000) > _HZ)
        return fft.irfft(fft.rfft(mixture) * passband)
