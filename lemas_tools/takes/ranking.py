"""Rank the takes of one text by intelligibility and by speaker similarity to the prompt."""

import soxr

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.speaker.encoder import SpeakerEncoder
from lemas_tools.takes.check_result import CheckResult


def compute_ranking_score(check_result: CheckResult, similarity: float = 0.0) -> float:
    return check_result.intelligibility + similarity


class SpeakerSimilarity:
    """Wraps the tier's speaker encoder, which only best-of ranking needs."""

    def __init__(self, runtime: Runtime, model: str | None = None) -> None:
        self._encoder = SpeakerEncoder(model, runtime)
        self.description = self._encoder.description

    def embed(self, samples: Samples, sample_rate: int) -> Samples:
        """Return the speaker embedding of mono `samples`. A prompt's is reused for all its takes."""
        return self._encoder.embed(soxr.resample(samples, sample_rate, SPEECH_SAMPLE_RATE))

    def compute_similarity(self, samples: Samples, sample_rate: int, prompt_embedding: Samples) -> float:
        """Return the cosine similarity to `prompt_embedding`, or -1 for a take without speech."""
        try:
            return float(self.embed(samples, sample_rate) @ prompt_embedding)
        except RecordError:
            return -1.0
