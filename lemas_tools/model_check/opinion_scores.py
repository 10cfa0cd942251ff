"""Smoke test of SingMOS-Pro, Sheet and UTMOS."""

import numpy as np

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.model_check.context import CheckContext, Measurement, read_samples


def check_opinion_model(job: str, context: CheckContext) -> list[Measurement]:
    """The scales differ between the models, so only the response to noise is tested."""
    samples = read_samples(clean := context.synthesize_speech())
    noise = np.random.default_rng(0).normal(0, samples.std(), len(samples)).astype(np.float32)
    clean_score, noisy_score = (
        context.compute_metrics(record, job, **{f"{job}_model": context.model})[job]
        for record in (clean, context.save_audio(samples + noise, SPEECH_SAMPLE_RATE, "noisy"))
    )
    return [
        Measurement("score of clean speech, less that under noise", clean_score - noisy_score, minimum=0.3)
    ]
