"""Synthesis with a word-timed model from `lemas train tts`, which predicts each token's duration."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import RecordError
from lemas_tools.models.flow_tts.coarse_mel import CoarseMel, CoarseMelPredictor, TokenEncoding
from lemas_tools.networks.flow import create_seeded_noise
from lemas_tools.networks.tts_mel import BAND_COUNT, HOP, SAMPLE_RATE, compute_log_mel
from lemas_tools.synthesis.infill import Infiller, InfillRequest, ReferenceFeatures, prepare_model_waveform
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.synthesis.token_durations import (
    LEADING_SILENCE_TOKEN,
    align_token_durations,
    scale_token_durations,
)

NOISE_SCALE = 0.7
"""Scale of the initial noise. At 1, the residual added to the coarse mel reduces intelligibility."""

_DEFAULT_GUIDANCE = 1.0  # the coarse mel already follows the text; the authors' 5 distorts it
_CONTEXT_FRAMES = 94
_APPENDED_FRAMES = 6  # a prompt ends in digital silence, which is absent from real recordings


def apply_word_timed_defaults(sampling: FlowSampling) -> FlowSampling:
    return replace(sampling, guidance=_DEFAULT_GUIDANCE) if sampling.guidance is None else sampling


class WordTimedVoice:
    """The coarse mel takes its timbre from the whole prompt; the flow continues from the prompt's end."""

    def __init__(
        self,
        predictor: CoarseMelPredictor,
        embedding: torch.nn.Embedding,
        vocabulary: Mapping[str, int],
        prompt: Samples,
        tokens: Sequence[str],
    ) -> None:
        self._predictor, self._embedding, self._vocabulary = predictor, embedding, vocabulary
        wave, gain = prepare_model_waveform(prompt, SAMPLE_RATE)
        mel = compute_log_mel(wave)[:-_APPENDED_FRAMES].to(embedding.weight.device)
        if len(tokens) >= len(mel):
            raise RecordError(
                "text_too_long", f"{len(mel)} frames are too few for {len(tokens)} transcript tokens"
            )
        self._timbre = predictor.compute_timbre(mel[None], mel.new_ones(1, len(mel), dtype=torch.bool))
        encoding = self._encode_tokens(tokens)
        coarse = self._predict_coarse_mel(encoding, align_token_durations(encoding.mel[0], mel))
        self._reference = ReferenceFeatures((mel - coarse.mel[0])[-_CONTEXT_FRAMES:], None, gain)
        self._text = coarse.text[0, -_CONTEXT_FRAMES:]

    def predict_seconds(self, tokens: Sequence[str]) -> float:
        """Return the predicted duration of `tokens`, excluding leading and trailing silence."""
        return float(self._encode_tokens(tokens).log_durations[0, 1:-1].exp().sum()) * HOP / SAMPLE_RATE

    def speak(self, infiller: Infiller, tokens: Sequence[str], seconds: float, seed: int) -> Samples:
        encoding = self._encode_tokens(tokens)
        coarse = self._predict_coarse_mel(
            encoding, scale_token_durations(encoding.log_durations[0].exp(), seconds * SAMPLE_RATE / HOP)
        )
        text = torch.cat([self._text, coarse.text[0]])
        noise = NOISE_SCALE * create_seeded_noise(len(text), BAND_COUNT, seed)
        residual = infiller.fill(InfillRequest(self._reference, (), noise, aligned_text=text))
        return infiller.vocode(coarse.mel[0] + residual[len(self._text) :], self._reference)

    def _encode_tokens(self, tokens: Sequence[str]) -> TokenEncoding:
        ids = torch.tensor([[self._vocabulary[token] for token in (LEADING_SILENCE_TOKEN, *tokens)]])
        return self._predictor.encode_tokens(
            ids.to(self._embedding.weight.device), self._embedding, self._timbre
        )

    def _predict_coarse_mel(self, encoding: TokenEncoding, durations: Tensor) -> CoarseMel:
        batched_durations = durations[None].to(self._embedding.weight.device)
        return self._predictor(encoding, batched_durations, self._timbre, int(durations.sum()))
