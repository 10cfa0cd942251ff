"""Autoregressive span decoding, one column per step. Concurrent requests are batched."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from lemas_tools.editing.codec.layout import CodecTokens, FrameSpan, build_layout, remove_delay_pattern
from lemas_tools.editing.codec.sampling import HISTORY_LENGTH, SamplerState, TokenSampler, TokenSampling
from lemas_tools.kernels.cuda_graphs import GraphedFunction
from lemas_tools.kernels.hardware import count_cpu_cores, set_thread_count
from lemas_tools.models.codec_editor.cache import Int8KeyValueCache, KeyValueCache, allocate_cache_memory
from lemas_tools.models.codec_editor.network import CodecTransformer
from lemas_tools.models.runtime import Runtime
from lemas_tools.runner.batcher import Batcher

StepLimit = Callable[[int, int], int]
"""Maps a span index and its prompt length to the step at which decoding is forced to end."""
NoiseSource = Callable[[int, int], Tensor]
"""Maps a first step and a step count to exponential variates [steps, codebooks, classes]."""

_MAX_BATCH_POSITIONS = 16_384
_CAPACITY_STEP = 256
_STOP_CHECK_INTERVAL = 8  # on an accelerator, where each check synchronizes with the device


class DecodedSpan(NamedTuple):
    """The columns [steps, codebooks] generated for one span, and whether it reached its step limit."""

    columns: Tensor
    capped: bool
    history: Tensor

    @property
    def codes(self) -> Tensor:
        return remove_delay_pattern(self.columns)


class SpanRequest(NamedTuple):
    """The prompt and sampling inputs of one span."""

    text: Tensor
    columns: Tensor
    markers: Tensor
    history: Tensor
    penalty: float
    step_limit: int
    noise: Tensor


class SpanDecoder:
    def __init__(
        self, network: CodecTransformer, tokens: CodecTokens, sampling: TokenSampling, runtime: Runtime
    ) -> None:
        self.network, self._tokens, self._hardware = network, tokens, runtime.hardware
        self.sampler = TokenSampler(
            sampling,
            tokens,
            network.config.codebook_count,
            network.config.class_count,
            runtime.hardware.device,
        )
        self._memory, self._allocated_positions = allocate_cache_memory(network.config, self._hardware, 0), 0
        self._buckets: dict[tuple[int, int], tuple[KeyValueCache, GraphedFunction]] = {}
        self._batcher: Batcher[SpanRequest, DecodedSpan]
        if self._hardware.is_cpu:
            # Only int8 results are independent of the batch, so float requests run one at a time.
            max_positions = _MAX_BATCH_POSITIONS if self._hardware.precision == "int8" else 0
            self._batcher = Batcher(
                self.decode_batch,
                _count_positions,
                max_positions,
                1,
                lambda: set_thread_count(count_cpu_cores()),
            )
        else:
            self._batcher = runtime.create_batcher(
                self.decode_batch, _count_positions, _MAX_BATCH_POSITIONS, network.decoder.layers
            )

    def fill(
        self,
        text: Tensor,
        codes: Tensor,
        spans: Sequence[FrameSpan],
        penalty: float,
        step_limit: StepLimit,
        noise: NoiseSource,
    ) -> list[DecodedSpan]:
        """Generate each span of `codes` [codebooks, frames] so that the result matches the ids in `text`.

        `penalty` is the repetition penalty. Thread-safe.
        """
        if len(spans) > self.network.config.marker_count:
            raise ValueError(f"got {len(spans)} spans; expected at most {self.network.config.marker_count}")
        decoded_spans: list[DecodedSpan] = []
        history = torch.full((len(codes), HISTORY_LENGTH), self._tokens.pad)
        for span_index in range(len(spans)):
            layout = build_layout(
                codes, spans, self._tokens, [*(decoded.codes for decoded in decoded_spans), codes[:, :0]]
            )
            prompt_length = layout.prompt_lengths[-1]
            last_step = max(step_limit(span_index, prompt_length), 0)
            span_noise = noise(sum(len(decoded.columns) for decoded in decoded_spans), last_step + len(codes))
            prompt = layout.columns[:prompt_length], layout.markers[:prompt_length]
            decoded_spans += self._batcher.map(
                [SpanRequest(text, *prompt, history, penalty, last_step, span_noise)]
            )
            history = decoded_spans[-1].history
        return decoded_spans

    @torch.inference_mode()
    def decode_batch(self, requests: Sequence[SpanRequest]) -> list[DecodedSpan]:
        """Decode one batch of spans. Not thread-safe."""
        device, codebook_count = self._hardware.device, self.network.config.codebook_count
        row_count = len(requests) if self._hardware.is_cpu else _round_up_to_power_of_two(len(requests))
        cache, step = self._get_bucket(row_count, max(map(_count_positions, requests)))
        cache.clear()
        max_step_count = max(len(request.noise) for request in requests)
        noise = torch.ones(
            max_step_count, row_count, codebook_count, self.network.config.class_count, device=device
        )
        for row, request in enumerate(requests):
            noise[: len(request.noise), row] = request.noise
            # The first decoding step feeds the prompt's last column.
            prompt = self.network.embed_sequence(request.text, request.columns[:-1], request.markers[:-1])
            self.network(prompt[None], cache.create_prefill_attentions(row))

        state, *constants = (x.to(device) for x in self._create_initial_state(requests, row_count))
        interval = 1 if self._hardware.is_cpu else _STOP_CHECK_INTERVAL
        columns = []
        for step_count, step_noise in enumerate(noise, 1):
            state = step(state, step_noise, *constants)
            columns.append(SamplerState.unpack(state).column)
            if step_count % interval == 0 and bool(
                (SamplerState.unpack(state).closed_counts == codebook_count).all()
            ):
                break
        generated, final_state = torch.stack(columns, 1).cpu(), SamplerState.unpack(state.cpu())
        return [
            DecodedSpan(
                generated[row, : final_state.step_counts[row]],
                bool(final_state.capped[row]),
                final_state.history[row],
            )
            for row in range(len(requests))
        ]

    def _create_initial_state(
        self, requests: Sequence[SpanRequest], row_count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the packed initial state and the per-row constants. Padding rows start as finished."""
        padded = [*requests, *[requests[0]] * (row_count - len(requests))]
        zeros = torch.zeros(row_count, dtype=torch.int64)
        closed = (torch.arange(row_count) >= len(requests)) * self.network.config.codebook_count
        column = torch.stack([request.columns[-1] for request in padded])
        state = SamplerState(
            column, torch.stack([request.history for request in padded]), zeros, closed, zeros, zeros
        )
        counts = torch.tensor(
            [[len(request.text), len(request.columns) - 1, request.step_limit] for request in padded]
        )
        return state.pack(), counts, torch.tensor([float(request.penalty) for request in padded])

    def _decode_step(
        self, cache: KeyValueCache, packed: Tensor, noise: Tensor, counts: Tensor, penalty: Tensor
    ) -> Tensor:
        """Feed each row's last column and sample the next. Its writes to `cache` are idempotent."""
        state, network = SamplerState.unpack(packed), self.network
        symbol_counts, cached_columns, step_limits = counts.unbind(1)
        column_indices = cached_columns + state.step_counts
        # A finished row attends to one position only, so that the kernel can skip the rest.
        positions = (symbol_counts + column_indices) * (state.closed_counts < network.config.codebook_count)
        hidden = network(
            network.embed_next(state.column, column_indices), cache.create_step_attentions(positions)
        )
        return self.sampler.advance(
            state, network.compute_logits(hidden)[:, 0], noise, penalty, step_limits
        ).pack()

    def _get_bucket(self, row_count: int, position_count: int) -> tuple[KeyValueCache, GraphedFunction]:
        """Return a KV cache and its captured step. All buckets share one buffer, which grows on demand."""
        capacity = position_count + -position_count % _CAPACITY_STEP
        if row_count * capacity > self._allocated_positions:
            self._buckets.clear()
            self._memory, self._allocated_positions = (
                allocate_cache_memory(self.network.config, self._hardware, 0),
                0,
            )  # frees the old buffer before the larger one is allocated
            buffer_size = _round_up_to_power_of_two(row_count * capacity)
            self._memory, self._allocated_positions = (
                allocate_cache_memory(self.network.config, self._hardware, buffer_size),
                buffer_size,
            )
        if (row_count, capacity) not in self._buckets:
            cache_type = Int8KeyValueCache if self._hardware.precision == "int8" else KeyValueCache
            cache = cache_type(self.network.config, self._hardware, self._memory, row_count, capacity)
            self._buckets[row_count, capacity] = cache, GraphedFunction(partial(self._decode_step, cache))
        return self._buckets[row_count, capacity]


def _count_positions(request: SpanRequest) -> int:
    return len(request.text) + len(request.columns) + len(request.noise)


def _round_up_to_power_of_two(minimum: int) -> int:
    return 1 << (minimum - 1).bit_length()
