"""Adapt the light engine's voice to a prompt, from its audio alone.

Pitch and level are measured and copied. The stock voice blend, formant ratio and equalizer gains are fitted
by gradient descent through a small network that predicts the speaker embedding, so nothing is rendered.
"""

from functools import cache
from threading import Lock
from typing import NamedTuple

import numpy as np
import soxr
import torch
from torch import Tensor

from lemas_tools.audio.activity import compute_frame_power, detect_active_frames, require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.kokoro.embedding_predictor import compute_voice_features
from lemas_tools.models.kokoro.loader import Floats
from lemas_tools.models.kokoro.voices import blend_timbres, compute_timbre_offsets, load_embedding_predictor
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.speaker.encoder import SpeakerEncoder
from lemas_tools.models.swift_f0.loader import PitchTracker
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light_prosody import compute_median_pitch, measure_speech_level
from lemas_tools.synthesis.light_voice import HIGH_VOICE_HZ, LightVoice
from lemas_tools.synthesis.spectrum import (
    BAND_HZ,
    MAX_BOOST_DB,
    MAX_CUT_DB,
    Decibels,
    compute_long_term_spectrum,
    compute_matching_gains,
)

SPEAKER_ENCODER_NAME = "resemblyzer"

_HZ_RANGE, _LEVEL_RANGE, _MAX_LOG_FORMANT_RATIO = (75, 320), (-28, -16), 0.1
_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = SYNTH_SAMPLE_RATE // 4, 20 * SYNTH_SAMPLE_RATE
_BLOCK_SIZE, _SPEECH_RANGE_DB = SYNTH_SAMPLE_RATE // 2, 30
_STEP_COUNT, _MOMENTUM = 60, 0.7
_COSINE_COUNT = 12
# Regularization weights, in cosine similarity: toward the mean voice, its formants and the prompt's spectrum.
# A lower blend weight yields voices that the predictor overrates and Kokoro renders with artifacts.
_BLEND_COST, _FORMANT_COST, _FILTER_COST = 0.08, 0.01, 0.01


class PromptFeatures(NamedTuple):
    embedding: Floats
    spectrum: Decibels
    hz: float
    level: float


class VoiceAdapter:
    def __init__(self, runtime: Runtime) -> None:
        self._lock = Lock()
        self._load_models = cache(
            lambda: (SpeakerEncoder(SPEAKER_ENCODER_NAME, runtime), PitchTracker(runtime))
        )

    def create_voice(self, samples: Samples) -> LightVoice:
        return fit_voice(self.extract_features(samples))

    def extract_features(self, samples: Samples) -> PromptFeatures:
        require_sound(samples, _MIN_SAMPLE_COUNT)
        with self._lock:
            encoder, tracker = self._load_models()
        speech = _select_active_audio(samples)
        resampled = soxr.resample(speech, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE)
        hz = compute_median_pitch(tracker.track(resampled).hz.astype(np.float32)) or HIGH_VOICE_HZ
        level = float(np.clip(measure_speech_level(speech), *_LEVEL_RANGE))
        return PromptFeatures(
            encoder.embed(resampled),
            compute_long_term_spectrum(speech, SYNTH_SAMPLE_RATE),
            float(np.clip(hz, *_HZ_RANGE)),
            level,
        )


def _select_active_audio(samples: Samples) -> Samples:
    """Return up to 20 s of the first active blocks, with the DC offset removed."""
    if len(samples) > _MAX_SAMPLE_COUNT:
        blocks = np.flatnonzero(
            detect_active_frames(compute_frame_power(samples, _BLOCK_SIZE), _SPEECH_RANGE_DB)
        )
        samples = np.concatenate(
            [samples[n * _BLOCK_SIZE :][:_BLOCK_SIZE] for n in blocks[: _MAX_SAMPLE_COUNT // _BLOCK_SIZE]]
        )
    return samples - samples.mean()


@torch.inference_mode(False)
@torch.enable_grad()
def fit_voice(target: PromptFeatures) -> LightVoice:
    """Return the voice whose predicted speaker embedding is closest to that of `target`."""
    predictor, offsets = load_embedding_predictor(), torch.tensor(compute_timbre_offsets())
    embedding, hz, level = map(torch.tensor, (target.embedding, target.hz, target.level))
    cosine_basis = torch.cos(
        torch.pi * torch.outer(torch.arange(_COSINE_COUNT), torch.linspace(0, 1, len(BAND_HZ)))
    )
    band_widths = torch.tensor(np.gradient(BAND_HZ) / 12_000, dtype=torch.float32)
    sizes = [len(offsets), 1, _COSINE_COUNT]

    def evaluate_parameters(parameters: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the blend weights, formant ratio, gains and loss for `parameters`."""
        blend, formant_shift, coefficients = parameters.split(sizes)
        weights, formant_ratio = (
            blend / len(offsets) ** 0.5,
            (_MAX_LOG_FORMANT_RATIO * formant_shift[0].tanh()).exp(),
        )
        features = compute_voice_features(weights @ offsets, hz, formant_ratio)
        unfiltered = predictor.spectrum(features)
        matching = torch.tensor(compute_matching_gains(unfiltered.detach().numpy(), target.spectrum))
        gains = (matching + 2 * coefficients @ cosine_basis).clamp(-MAX_CUT_DB, MAX_BOOST_DB)
        spectrum = unfiltered + gains - 10 * torch.log10(band_widths @ 10 ** ((unfiltered + gains) / 10))
        regularization = (
            _BLEND_COST * blend.square().mean()
            + _FORMANT_COST * formant_shift[0] ** 2
            + _FILTER_COST * coefficients.square().sum()
        )
        return (
            weights,
            formant_ratio,
            gains,
            regularization - predictor(features, spectrum, level) @ embedding,
        )

    # Learning rates are inverse to the regularization, so that all parameters converge together.
    learning_rates = torch.tensor(
        [0.02 * len(offsets) / _BLEND_COST, 0.006 / _FORMANT_COST, 0.006 / _FILTER_COST]
    )
    learning_rates = learning_rates.repeat_interleave(torch.tensor(sizes))
    parameters = velocity = torch.zeros(sum(sizes))
    for _ in range(_STEP_COUNT):
        parameters = parameters.detach().requires_grad_()
        velocity = (
            _MOMENTUM * velocity
            + learning_rates * torch.autograd.grad(evaluate_parameters(parameters)[3], parameters)[0]
        )
        parameters = parameters.detach() - velocity
    weights, formant_ratio, gains, _ = evaluate_parameters(parameters)
    return LightVoice(
        blend_timbres(weights.numpy()), None, target.hz, float(formant_ratio), gains.numpy(), target.level
    )
