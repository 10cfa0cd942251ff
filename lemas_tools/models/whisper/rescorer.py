"""Whisper's likelihood for variants of a transcript, by teacher forcing."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from rapidfuzz.distance import Postfix, Prefix
from torch import Tensor

from lemas_tools.audio.decoders import Samples
from lemas_tools.kernels.cuda_graphs import CAPTURE_LOCK
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.whisper.network import WINDOW_SAMPLES, DecoderCache
from lemas_tools.models.whisper.recognizer import WhisperRecognizer
from lemas_tools.text.tokens import is_unspaced

_SCORED_SUFFIX_TOKENS = 3  # later tokens hardly depend on the difference


class _ScoringRequest(NamedTuple):
    samples: Samples
    transcript: list[int]
    variants: list[list[int]]


class Rescorer(WhisperRecognizer):
    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        super().__init__(files, runtime)
        # The recognizer's batcher may compile the blocks, which then recompile in the scoring thread.
        self._scoring_lock = nullcontext() if runtime.hardware.is_cpu else CAPTURE_LOCK
        self._scoring_batcher = runtime.create_batcher(self._score_requests, lambda _: 1, 0)

    def score_variants(
        self, samples: Samples, lang: str, transcript: str, variants: Sequence[str]
    ) -> list[float]:
        """Each variant's log-likelihood minus that of `transcript`, for up to 30 s of mono at 16 kHz."""
        tokens, *variant_tokens = (self._encode_text(text, lang) for text in (transcript, *variants))
        if max(map(len, (tokens, *variant_tokens))) > self._decoder.network.config.max_target_positions:
            return [-math.inf] * len(variants)
        request = _ScoringRequest(samples[:WINDOW_SAMPLES], tokens, variant_tokens)
        return next(self._scoring_batcher.map([request]))

    def _encode_text(self, text: str, lang: str) -> list[int]:
        text = text if is_unspaced(text[:1]) else f" {text}"
        language_token = (
            self._language_tokens.get(lang) or self._language_tokens["zh"]
        )  # `yue` before large-v3
        tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        return [*self._decoder.build_prompt(language_token), *tokens, self._decoder.tokens.end]

    def _score_requests(self, requests: Sequence[_ScoringRequest]) -> list[list[float]]:
        with self._scoring_lock:
            return [self._score_request(request) for request in requests]

    def _score_request(self, request: _ScoringRequest) -> list[float]:
        samples, transcript, variants = request
        audio_states, log_weights = self._decoder.encode([samples])
        decoder = self._decoder.network.decoder
        cache = decoder.create_cache(1, audio_states, log_weights)
        decoder.store_audio(cache, torch.tensor([0], device=audio_states.device), audio_states)
        spans = [_find_scored_span(transcript, variant) for variant in variants]
        last_stop = max(stop for _, stop, _ in spans)
        distributions = self._decode_forced_tokens(transcript[: last_stop - 1], 0, cache)
        scores = [0.0] * len(variants)
        # A variant overwrites the decoder's cache from where it diverges, so the latest goes first.
        for index in sorted(range(len(variants)), key=spans.__getitem__, reverse=True):
            start, stop, variant_stop = spans[index]
            tokens = variants[index][start:variant_stop]
            variant_distributions = [
                distributions[start - 1],
                *self._decode_forced_tokens(tokens[:-1], start, cache),
            ]
            scores[index] = _compute_log_likelihood(variant_distributions, tokens) - _compute_log_likelihood(
                distributions[start - 1 : stop - 1], transcript[start:stop]
            )
        return scores

    def _decode_forced_tokens(self, tokens: Sequence[int], start: int, cache: DecoderCache) -> list[Tensor]:
        """Feed `tokens` from position `start`, and return the log-probabilities of what follows each."""
        distributions = []
        for position, token in enumerate(tokens, start):
            inputs = torch.tensor([[token], [position]], device=cache.text[0].device)
            distributions.append(
                self._decoder.network.decoder(*inputs, cache, position + 1)[0].log_softmax(0)
            )
        return distributions


def _find_scored_span(transcript: list[int], variant: list[int]) -> tuple[int, int, int]:
    """The first token index that differs, and where scoring stops in `transcript` and in `variant`."""
    start = Prefix.similarity(transcript[:-1], variant[:-1])
    unscored_count = max(0, Postfix.similarity(transcript[start:], variant[start:]) - _SCORED_SUFFIX_TOKENS)
    return start, len(transcript) - unscored_count, len(variant) - unscored_count


def _compute_log_likelihood(distributions: Sequence[Tensor], tokens: Sequence[int]) -> float:
    return sum(float(row[token]) for row, token in zip(distributions, tokens, strict=True))
