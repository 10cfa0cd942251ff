"""Detect a second speaker in a clip, from the speaker embeddings of short windows."""

import numpy as np

from lemas_tools.audio.activity import compute_frame_power, detect_active_frames
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.silero.detector import HOP, SPEECH_PROBABILITY, SpeechDetector
from lemas_tools.models.speaker.encoder import SpeakerEncoder

_SPEAKER_MODEL = "resemblyzer"  # in both tiers, since the scale of the score depends on it
_SPEECH_RANGE_DB = 30
_WINDOW_SAMPLES = SPEECH_SAMPLE_RATE * 4 // 5
_MAX_SPAN_WINDOWS = 40
_SAME_SPEAKER_VARIANCE = 0.5  # the variation that averaging does not remove, relative to that of one window


class VoiceEmbedder:
    def __init__(self, runtime: Runtime) -> None:
        self._detector, self._encoder = SpeechDetector(runtime), SpeakerEncoder(_SPEAKER_MODEL, runtime)
        self.description = self._encoder.description

    def embed_speech(self, samples: Samples) -> list[Samples]:
        """Return an embedding for about every 0.8 s of the speech in 16 kHz audio, pauses excluded."""
        mask = detect_active_frames(compute_frame_power(samples, HOP), _SPEECH_RANGE_DB)
        mask &= self._detector.compute_probabilities([samples])[: len(mask)] >= SPEECH_PROBABILITY
        speech = samples[: len(mask) * HOP].reshape(-1, HOP)[mask].ravel()
        window_count = round(len(speech) / _WINDOW_SAMPLES)
        return list(self._encoder.embed_windows(np.array_split(speech, window_count))) if window_count else []


def score_second_voice(embeddings: list[Samples]) -> float:
    """Return the largest squared distance between the mean embeddings of a span and of the other windows.

    It is divided by the distance expected of one speaker, which is larger where there are few windows.
    """
    count, score = len(embeddings), 0.0
    if count < 2:
        return score
    sums = np.cumsum([np.zeros_like(embeddings[0]), *embeddings], axis=0, dtype=np.float64)
    for length in range(1, min(count, _MAX_SPAN_WINDOWS + 1)):
        span_sums = sums[length:] - sums[:-length]
        distances = np.square(span_sums / length - (sums[-1] - span_sums) / (count - length)).sum(1)
        score = max(score, distances.max() / (1 / length + 1 / (count - length) + _SAME_SPEAKER_VARIANCE))
    return float(score)
