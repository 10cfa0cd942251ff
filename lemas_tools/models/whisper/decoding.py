"""Greedy Whisper decoding of many windows, in which a waiting window replaces each finished row.

The step runs on the device with static shapes, so that one CUDA graph serves a whole batch.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lemas_tools.audio.decoders import Samples
from lemas_tools.kernels.cuda_graphs import GraphedFunction
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.whisper.network import WINDOW_SAMPLES, DecoderCache, Whisper

_MAX_ROW_COUNT = 64
_CACHE_MEMORY_FRACTION = 0.3
_MAX_ENCODER_BATCH_SIZE = 16
_STEPS_BETWEEN_SYNCS = 8  # on an accelerator, where reading the tokens waits for the device
_PROMPT_LENGTH = 4  # start, language, task, no timestamps
_DETECT_LANGUAGE = _IDLE_POSITION = -1
_MIN_LOOP_TOKENS, _MIN_LOOP_REPEATS = 48, 4
# The columns of the decoding state. The probability of each language follows them.
_TOKEN, _POSITION, _LOG_PROBABILITY, _NO_SPEECH, _LANGUAGES = range(5)


class SpecialTokens(NamedTuple):
    start: int
    end: int
    transcribe: int
    no_timestamps: int
    languages: Sequence[int]
    suppressed: Sequence[int]


class WindowRequest(NamedTuple):
    samples: Samples
    """At most 30 s at 16 kHz."""
    language_token: int | None
    """None uses the detected language."""
    transcribes: bool
    """False only detects the language."""


@dataclass
class WindowResult:
    no_speech_probability: float = 0.0
    language_probabilities: Sequence[float] = ()
    tokens: list[int] = field(default_factory=list)
    log_probability: float = 0.0


class GreedyDecoder:
    """`subsamples_padding` is for a batch of one, since the result would depend on the longest window."""

    def __init__(
        self, network: Whisper, tokens: SpecialTokens, hardware: Hardware, subsamples_padding: bool = False
    ) -> None:
        self.network, self.tokens, self._hardware = network, tokens, hardware
        self._subsamples_padding = subsamples_padding
        self._step = _Step(network, tokens, hardware.device)
        self._static_steps: dict[int, tuple[DecoderCache, GraphedFunction]] = {}
        config = network.config
        position_count = network.encoder.embed_positions.num_embeddings + config.max_target_positions
        row_bytes = 2 * config.decoder_layers * position_count * config.d_model * hardware.dtype.itemsize
        affordable_count = int(_CACHE_MEMORY_FRACTION * hardware.get_free_memory() / row_bytes)
        self.max_row_count = max(1, min(_MAX_ROW_COUNT, affordable_count))

    def decode(self, requests: Sequence[WindowRequest]) -> list[WindowResult]:
        """Return a result for each request, which does not depend on the others beyond rounding."""
        device = self._hardware.device
        row_count = min(self.max_row_count, 4 ** math.ceil(math.log(len(requests), 4)))
        results, pending = [WindowResult() for _ in requests], deque(range(len(requests)))
        request_of_row: dict[int, int] = {}
        state = torch.zeros(row_count, _LANGUAGES + len(self.tokens.languages), device=device)
        state[:, _POSITION] = _IDLE_POSITION
        prompts = torch.zeros(row_count, _PROMPT_LENGTH, dtype=torch.int64, device=device)
        cache = step = None
        while pending or request_of_row:
            free_rows = [row for row in range(row_count) if row not in request_of_row]
            admitted_count = min(len(pending), _MAX_ENCODER_BATCH_SIZE, max(1, row_count // 4))
            if pending and len(free_rows) >= admitted_count:
                admitted = {row: pending.popleft() for row in free_rows[:admitted_count]}
                batch = [requests[index] for index in admitted.values()]
                audio_states, log_weights = self.encode([request.samples for request in batch])
                if cache is None:
                    cache, step = self._get_step(row_count, audio_states, log_weights)
                rows = self._hardware.copy_to_device(torch.tensor(list(admitted)))
                self.network.decoder.store_audio(cache, rows, audio_states)
                prompts[rows] = self._hardware.copy_to_device(
                    torch.tensor([self.build_prompt(request.language_token) for request in batch])
                )
                state[rows, _TOKEN], state[rows, _POSITION] = self.tokens.start, 0
                request_of_row |= admitted
                continue
            assert step
            history = []
            for _ in range(1 if self._hardware.is_cpu else _STEPS_BETWEEN_SYNCS):
                history.append(state := step(state, prompts))
            states_by_row = torch.stack(history, 1).cpu()
            for row, index in list(request_of_row.items()):
                if self._collect_steps(states_by_row[row], requests[index], results[index]):
                    del request_of_row[row]
                    state[row, _POSITION] = _IDLE_POSITION
        return results

    def encode(self, windows: Sequence[Samples]) -> tuple[Tensor, Tensor | None]:
        """Return the result of `WhisperEncoder` for windows of at most 30 s."""
        waveforms = self._hardware.stack_on_device(windows)
        sample_count = waveforms.shape[1] if self._subsamples_padding else WINDOW_SAMPLES
        encoder = self.network.encoder
        padded = functional.pad(waveforms, (0, WINDOW_SAMPLES - waveforms.shape[1]))
        return encoder(encoder.compute_log_mel(padded), sample_count)

    def _get_step(
        self, row_count: int, audio_states: Tensor, log_weights: Tensor | None
    ) -> tuple[DecoderCache, GraphedFunction]:
        """Return a cache and its step. A CPU decodes in several threads, so each call gets its own."""
        if row_count in self._static_steps:
            return self._static_steps[row_count]
        cache = self.network.decoder.create_cache(row_count, audio_states, log_weights)
        step = GraphedFunction(partial(self._step, cache))
        if not self._hardware.is_cpu:
            self._static_steps[row_count] = cache, step
        return cache, step

    def build_prompt(self, language_token: int | None) -> list[int]:
        language_token = _DETECT_LANGUAGE if language_token is None else language_token
        return [self.tokens.start, language_token, self.tokens.transcribe, self.tokens.no_timestamps]

    def _collect_steps(self, states: Tensor, request: WindowRequest, result: WindowResult) -> bool:
        """Add one row's `states` [steps, columns] to `result`, and return whether the row has finished."""
        for index, (token, position, log_probability, no_speech) in enumerate(
            states[:, :_LANGUAGES].tolist()
        ):
            if position == 1:
                result.no_speech_probability = no_speech
                result.language_probabilities = states[index, _LANGUAGES:].tolist()
                if not request.transcribes:
                    return True
            elif not 0 <= position < _PROMPT_LENGTH:
                result.tokens.append(int(token))
                result.log_probability += log_probability
                if position == _IDLE_POSITION or truncate_loop(result.tokens):
                    return True
        return False


class _Step:
    """Separate from the decoder, so that no reference cycle keeps its graphs on the device."""

    def __init__(self, network: Whisper, tokens: SpecialTokens, device: torch.device) -> None:
        self._decoder, self._tokens = network.decoder, tokens
        self._max_length = network.config.max_target_positions
        self._language_tokens = torch.tensor(tokens.languages, device=device)
        suppression = torch.zeros(tokens.end + 1)
        suppression[[token for token in tokens.suppressed if token < tokens.end]] = -torch.inf
        self._suppression = suppression.to(device)

    def __call__(self, cache: DecoderCache, state: Tensor, prompts: Tensor) -> Tensor:
        """Return the next state. Running it twice writes the same values into `cache`."""
        tokens, positions = state[:, _TOKEN].long(), state[:, _POSITION].long()
        key_count = max(1, int(positions.max()) + 1) if state.is_cpu else self._max_length
        logits = self._decoder(tokens, positions, cache, key_count)
        # The no-speech token's name differs between releases, but it always precedes this one.
        no_speech = logits.softmax(1)[:, self._tokens.no_timestamps - 1]
        languages = logits[:, self._language_tokens].softmax(1)

        scores = (logits[:, : self._tokens.end + 1] + self._suppression).log_softmax(1)
        # Ending early loses all that follows, so the end must be likelier than all other tokens together.
        scores[:, -1].masked_fill_(scores[:, -1] < math.log(0.5), -torch.inf)
        log_probabilities, best_tokens = scores.max(1)

        next_positions = positions + 1
        forced = prompts.gather(1, next_positions.clamp(max=_PROMPT_LENGTH - 1)[:, None])[:, 0]
        forced = forced.where(forced != _DETECT_LANGUAGE, self._language_tokens[languages.argmax(1)])
        next_tokens = best_tokens.where(next_positions >= _PROMPT_LENGTH, forced)
        is_idle = (positions < 0) | (next_tokens == self._tokens.end) | (next_positions == self._max_length)
        columns = (
            next_tokens,
            next_positions.masked_fill(is_idle, _IDLE_POSITION),
            log_probabilities,
            no_speech,
        )
        return torch.cat([torch.stack([column.float() for column in columns], 1), languages], 1)


def truncate_loop(tokens: list[int]) -> bool:
    """If `tokens` ends in a repetition loop, keep one repeat and return True."""
    if len(tokens) < _MIN_LOOP_TOKENS:
        return False
    for period in range(1, len(tokens) // _MIN_LOOP_REPEATS + 1):
        if tokens[-1] == tokens[-1 - period]:
            length = max(_MIN_LOOP_TOKENS, _MIN_LOOP_REPEATS * period)
            if tokens[period - length :] == tokens[-length:-period]:
                del tokens[period - length :]
                return True
    return False
