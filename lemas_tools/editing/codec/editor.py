"""Regenerate one span of a recording with new text."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.editing.codec.decoder import NoiseSource, SpanDecoder
from lemas_tools.editing.codec.layout import CodecTokens, FrameSpan, replace_spans
from lemas_tools.editing.codec.retries import (
    DecodeAttempt,
    SpanLengthLimits,
    compute_min_frame_count,
    compute_rate_step_limit,
    create_first_attempt,
    decode_with_retries,
)
from lemas_tools.editing.codec.sampling import TokenSampling
from lemas_tools.errors import RecordError, UnavailableError
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.codec_editor.loader import (
    CODEC_EDITOR_DESCRIPTION,
    CodecCheckpoint,
    find_codec_file,
    read_codec_checkpoint,
)
from lemas_tools.models.codec_editor.network import load_codec_transformer
from lemas_tools.models.encodec.loader import load_encodec
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.runner.batcher import Batcher

_LEMAS_MAX_ATTEMPTS = 3
_VOICECRAFT_SAMPLING = TokenSampling(
    top_k=40, top_p=1, stop_repetition=0, repetition_penalty=0, closes_capped=True
)
_VOICECRAFT_MAX_RATE = 10

_MAX_SECONDS = 60
_MAX_AMPLITUDE = 0.999
_WARM_UP_FRAMES = 40  # decoded and discarded, to initialize the state of the codec's LSTM
_CONTEXT_FRAMES = 5


class RegeneratedSpan(NamedTuple):
    samples: Samples
    """The new span, with `left_context` and `right_context` samples of decoded audio around it."""
    left_context: int
    right_context: int
    span: FrameSpan
    """The replaced frames. Frame 0 is never replaced, and the last may extend past the waveform."""
    failed: bool
    """Whether the last attempt reached its step limit or was too short for its text."""


class _AttemptResult(NamedTuple):
    codes: Tensor
    frame_count: int
    faults: list[bool]


class CodecEditor:
    """LEMAS-Edit or VoiceCraft. Concurrent calls are decoded in one batch."""

    SAMPLE_RATE = SPEECH_SAMPLE_RATE
    FRAME_RATE = 50
    HOP = SAMPLE_RATE // FRAME_RATE

    def __init__(self, files: ModelFiles, runtime: Runtime, sampling: TokenSampling | None = None) -> None:
        checkpoint = read_codec_checkpoint(files)
        self.vocabulary = checkpoint.vocabulary
        self._is_lemas = "(en)" in self.vocabulary
        self._sampling = sampling or (TokenSampling() if self._is_lemas else _VOICECRAFT_SAMPLING)
        self.codec = load_encodec(find_codec_file(files, runtime), runtime.hardware.device)
        with translate_load_errors(files.name, CODEC_EDITOR_DESCRIPTION):
            network = load_codec_transformer(checkpoint.tensors, checkpoint.head_count, runtime.hardware)
        expected_shape = (network.config.codebook_count, checkpoint.codebook_size, self.HOP)
        if expected_shape != (*self.codec.vectors.shape[:2], self.codec.hop):
            raise UnavailableError(
                "{} needs a codec of {} x {} codes every {} samples; save its training codec "
                "in the same directory as encodec.th".format(files.name, *expected_shape)
            )
        self.decoder = SpanDecoder(network, get_special_tokens(checkpoint), self._sampling, runtime)
        # Padding would change a clip's last frames, so the codec's batch size is 1.
        self._codec_batcher: Batcher[Callable[[], Tensor], Tensor] = runtime.create_batcher(
            lambda calls: [call() for call in calls], lambda _: 1, 0
        )

    def regenerate(
        self,
        wave: Samples,
        span: FrameSpan,
        old_symbols: Sequence[str],
        new_symbols: Sequence[str],
        seed: int,
    ) -> RegeneratedSpan:
        """Regenerate `span` of `wave` (mono, 16 kHz) to change `old_symbols` into `new_symbols`.

        Both transcripts cover all of `wave`. Every new symbol must be in `vocabulary`.
        """
        if not (len(wave) and old_symbols and new_symbols):
            raise RecordError(
                "no_words", "the codec editor needs audio and transcribed words around the edit"
            )
        frame_count = -(-len(wave) // self.HOP)
        limits = SpanLengthLimits(frame_count, old_symbols, new_symbols)
        if max(frame_count, limits.estimate_frame_count(span)) > _MAX_SECONDS * self.FRAME_RATE:
            raise RecordError("too_long", f"the edit exceeds the maximum of {_MAX_SECONDS} s; split it")
        clipped = torch.from_numpy(np.clip(wave, -_MAX_AMPLITUDE, _MAX_AMPLITUDE, dtype=np.float32))
        [codes] = self._codec_batcher.map([lambda: self.codec.encode(clipped)])
        text, noise = (
            torch.tensor([self.vocabulary[symbol] for symbol in new_symbols]),
            self._create_noise_source(seed),
        )

        def decode(attempt: DecodeAttempt) -> _AttemptResult:
            def get_step_limit(_: int, prompt_length: int) -> int:
                rate_limit = compute_rate_step_limit(len(text), attempt.max_rate, prompt_length)
                return limits.compute_step_limit(attempt.spans[0], rate_limit)

            [decoded] = self.decoder.fill(text, codes, attempt.spans, attempt.penalty, get_step_limit, noise)
            edited_codes = replace_spans(codes, attempt.spans, [decoded.codes])
            return _AttemptResult(
                edited_codes,
                edited_codes.shape[1],
                [decoded.capped or decoded.codes.shape[1] < limits.compute_min_length()],
            )

        first_try = create_first_attempt(
            [span], frame_count, len(old_symbols), self._sampling.repetition_penalty
        )
        first_try = first_try if self._is_lemas else first_try._replace(max_rate=_VOICECRAFT_MAX_RATE)
        min_frame_count = compute_min_frame_count(frame_count, len(old_symbols), len(new_symbols))
        last_try, result, failed = decode_with_retries(
            decode, first_try, _LEMAS_MAX_ATTEMPTS if self._is_lemas else 1, frame_count, min_frame_count
        )
        start, stop = last_try.spans[0]
        audio = self._decode_span_audio(result.codes, start, stop + result.frame_count - frame_count)
        return RegeneratedSpan(*audio, (start, stop), failed)

    def _decode_span_audio(self, codes: Tensor, first: int, stop: int) -> tuple[Samples, int, int]:
        start = max(first - _WARM_UP_FRAMES, 0)
        [wave] = self._codec_batcher.map(
            [lambda: self.codec.decode(codes[:, start : stop + _WARM_UP_FRAMES])]
        )
        left_frames, right_frames = min(first, _CONTEXT_FRAMES), min(codes.shape[1] - stop, _CONTEXT_FRAMES)
        samples = wave[(first - left_frames - start) * self.HOP : (stop + right_frames - start) * self.HOP]
        return samples.numpy(), left_frames * self.HOP, right_frames * self.HOP

    def _create_noise_source(self, seed: int) -> NoiseSource:
        """Return a seeded CPU noise source, so that results are independent of the batch and device."""
        generator, network = np.random.default_rng(seed % 2**64), self.decoder.network

        def sample_noise(_: int, step_count: int) -> Tensor:
            noise = generator.standard_exponential(
                (step_count, network.config.codebook_count, network.config.class_count), np.float32
            )
            return torch.from_numpy(noise).clamp_(min=1e-20)  # 0 / 0 would select a banned token

        return sample_noise


def get_special_tokens(checkpoint: CodecCheckpoint) -> CodecTokens:
    """Return the ids of the special tokens, which follow the codec's codes."""
    empty, eog, pad, eos = range(checkpoint.codebook_size, checkpoint.codebook_size + 4)
    return CodecTokens(empty, eog, pad, eos if checkpoint.has_eos else None, checkpoint.reduced_eog)
