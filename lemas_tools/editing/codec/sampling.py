"""Batched sampling of the next column from logits, without host synchronization."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from lemas_tools.editing.codec.layout import CodecTokens

HISTORY_LENGTH = 100
"""The repetition penalty's window in columns, and the steps over which it ramps to its nominal value."""

_BANNED_LOGIT = -10000.0


@dataclass(frozen=True)
class TokenSampling:
    """Defaults are LEMAS-Edit's. Zero disables `top_k`, `stop_repetition` and `repetition_penalty`."""

    top_k: int = 0
    top_p: float = 0.8
    temperature: float = 1.0
    stop_repetition: int = 1
    """Repetitions of a silence token after which it is penalized."""
    silence_tokens: tuple[int, ...] = (1388, 1898, 131)
    repetition_penalty: float = 1.5
    closes_capped: bool = False
    """Whether the delayed codebooks are completed after the step limit. If not, the span ends at once."""


class SamplerState(NamedTuple):
    """The decoding state of each row of a batch."""

    column: Tensor
    """[rows, codebooks]: the last generated column."""
    history: Tensor
    """[rows, codebooks, HISTORY_LENGTH], oldest first."""
    step_counts: Tensor
    closed_counts: Tensor
    """[rows]: the number of codebooks that have ended. A row is finished when all have."""
    silence_repeats: Tensor
    capped: Tensor

    def pack(self) -> Tensor:
        """Return the state as one tensor, for use as a CUDA graph input."""
        return torch.cat([self.column, self.history.flatten(1), torch.stack(self[2:], 1)], 1)

    @classmethod
    def unpack(cls, packed: Tensor) -> "SamplerState":
        counter_count = len(cls._fields) - 2
        codebook_count = (packed.shape[1] - counter_count) // (1 + HISTORY_LENGTH)
        history = packed[:, codebook_count:-counter_count].unflatten(1, (codebook_count, HISTORY_LENGTH))
        return cls(packed[:, :codebook_count], history, *packed[:, -counter_count:].unbind(1))


class TokenSampler:
    def __init__(
        self,
        sampling: TokenSampling,
        tokens: CodecTokens,
        codebook_count: int,
        class_count: int,
        device: torch.device,
    ) -> None:
        self._sampling, self._tokens = sampling, tokens
        self._codebook_indices = torch.arange(codebook_count, device=device)
        self._token_ids = torch.arange(class_count, device=device)
        self._silence_tokens = torch.tensor(sampling.silence_tokens, dtype=torch.int64, device=device)
        self._ending_mask = (self._token_ids == tokens.empty) | (self._token_ids == tokens.eog)
        self._banned_mask = (self._token_ids >= tokens.pad).repeat(codebook_count, 1)
        self._banned_mask[0, tokens.empty] = True

    def advance(
        self, state: SamplerState, logits: Tensor, noise: Tensor, penalty: Tensor, step_limit: Tensor
    ) -> SamplerState:
        """Sample one column from `logits` [rows, codebooks, classes] and return the next state.

        `noise` holds exponential variates of the same shape. `penalty` and `step_limit` are [rows].
        """
        empty, eog, codebooks = self._tokens.empty, self._tokens.eog, self._codebook_indices
        scores = self._compute_scores(state, logits, penalty)
        sampled = (self.compute_probabilities(scores) / noise).argmax(2)

        is_open, is_active = state.closed_counts == 0, state.closed_counts < len(codebooks)
        capped = is_open & (state.step_counts >= step_limit)
        closing = ~is_open | capped | (sampled[:, 0] == eog) | (scores[:, 0].argmax(1) == eog)
        is_idle = (codebooks < state.closed_counts[:, None]) | (
            is_open[:, None] & (codebooks > state.step_counts[:, None])
        )
        column = sampled.masked_fill(is_idle, empty)
        column = column.masked_fill(closing[:, None] & (codebooks == state.closed_counts[:, None]), eog)

        repeats = self._is_silence(column[:, 0]) & (column[:, 0] == state.history[:, 0, -1])
        next_history = torch.cat([state.history[:, :, 1:], column[:, :, None]], 2)
        closed = state.closed_counts + (closing & is_active)
        return SamplerState(
            column=column,
            history=torch.where(is_open[:, None, None], next_history, state.history),
            step_counts=state.step_counts + is_active,
            closed_counts=closed
            if self._sampling.closes_capped
            else closed.masked_fill(capped, len(codebooks)),
            silence_repeats=(state.silence_repeats + 1) * repeats,
            capped=state.capped + capped,
        )

    def compute_probabilities(self, scores: Tensor) -> Tensor:
        """Return the softmax of `scores` [rows, codebooks, classes] after top-k and top-p filtering."""
        top_k, top_p = min(self._sampling.top_k, scores.shape[2]), self._sampling.top_p
        if top_k > 0:
            scores = scores.masked_fill(scores < scores.topk(top_k).values[:, :, -1:], -torch.inf)
        if top_p < 1:
            probabilities, order = scores.softmax(2).sort(descending=True, stable=True)
            in_tail = probabilities.cumsum(2) - probabilities > top_p
            scores = scores.masked_fill(in_tail.scatter(2, order, in_tail), -torch.inf)
        return scores.softmax(2)

    def _compute_scores(self, state: SamplerState, logits: Tensor, penalty: Tensor) -> Tensor:
        is_open = state.closed_counts == 0
        too_early = (self._codebook_indices > state.closed_counts[:, None])[:, :, None] & self._ending_mask
        scores = logits.masked_fill(self._banned_mask | too_early, _BANNED_LOGIT)
        if (max_repeats := self._sampling.stop_repetition) > 0:
            last = state.history[:, 0, -1]
            is_long_silence = is_open & self._is_silence(last) & (state.silence_repeats > max_repeats)
            factor = (state.silence_repeats - max_repeats + 1).masked_fill(~is_long_silence, 1)
            scores[:, 0] = _apply_penalty(scores[:, 0], self._token_ids == last[:, None], factor[:, None])
        in_history = torch.zeros_like(scores, dtype=torch.bool).scatter_(2, state.history, True)
        factor = 1 + penalty * state.step_counts * is_open / HISTORY_LENGTH
        return _apply_penalty(scores / self._sampling.temperature, in_history, factor[:, None, None])

    def _is_silence(self, token: Tensor) -> Tensor:
        return (token[:, None] == self._silence_tokens).any(1)


def _apply_penalty(scores: Tensor, mask: Tensor, factor: Tensor) -> Tensor:
    return torch.where(mask, torch.where(scores < 0, scores * factor, scores / factor), scores)
