"""The keys and values of a batch being decoded, in memory that is allocated once."""

from functools import partial

import torch
from torch import Tensor

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.codec_editor.network import CachedAttention, CodecTransformerConfig
from lemas_tools.networks.attention import Attention, KeyRange


def allocate_cache_memory(config: CodecTransformerConfig, hardware: Hardware, position_count: int) -> Tensor:
    """Allocate `position_count` positions, which caches of any row count can share."""
    dtype = torch.bfloat16 if hardware.precision == "int8" else hardware.dtype
    size = position_count * config.hidden_size
    return torch.empty(config.block_count, 2, size, dtype=dtype, device=hardware.device)


class KeyValueCache:
    def __init__(
        self,
        config: CodecTransformerConfig,
        hardware: Hardware,
        memory: Tensor,
        row_count: int,
        capacity: int,
    ) -> None:
        sizes = config.head_count, config.hidden_size // config.head_count
        self._causal_attention = Attention(*sizes, is_causal=True).optimize(hardware)
        self._attention = Attention(*sizes).optimize(hardware)
        self._head_count, self._capacity = config.head_count, capacity
        self._memory = memory[:, :, : row_count * capacity * config.hidden_size].unflatten(
            2, (row_count, capacity, -1)
        )

    def clear(self) -> None:
        """A mask hides any stale value but NaN."""
        self._memory.zero_()

    def create_prefill_attentions(self, row: int) -> list[CachedAttention]:
        """Return each layer's attention for a whole prompt, whose keys and values go into `row`."""
        return [partial(self._attend_prompt, layer[:, row]) for layer in self._memory]

    def create_step_attentions(self, positions: Tensor) -> list[CachedAttention]:
        """Return each layer's attention for one more position in each row, with static shapes."""
        keys = KeyRange.from_lengths(positions + 1, self._capacity)
        rows = torch.arange(len(positions), device=positions.device)
        return [partial(self._attend_step, layer, rows, positions, keys) for layer in self._memory]

    def _attend_prompt(self, memory: Tensor, projected: Tensor) -> Tensor:
        query, key, value = projected.chunk(3, 2)
        self._store_prompt(memory, torch.cat([key, value]))
        return self._causal_attention(query, key, value)

    def _store_prompt(self, memory: Tensor, keys_and_values: Tensor) -> None:
        memory[:, : keys_and_values.shape[1]] = keys_and_values

    def _attend_step(
        self, memory: Tensor, rows: Tensor, positions: Tensor, keys: KeyRange, projected: Tensor
    ) -> Tensor:
        memory[:, rows, positions] = projected[:, 0].unflatten(1, (3, -1))[:, 1:].transpose(0, 1)
        return self._attention(projected.chunk(3, 2)[0], memory[0], memory[1], keys)


class Int8KeyValueCache(KeyValueCache):
    """Its kernel takes the positions of each head consecutively, and never reads past the end of a row."""

    def clear(self) -> None:
        pass

    def create_step_attentions(self, positions: Tensor) -> list[CachedAttention]:
        from lemas_tools.kernels.int8_decoding import attend_cached

        def attend(keys: Tensor, values: Tensor, projected: Tensor) -> Tensor:
            return attend_cached(projected.unflatten(2, (3, self._head_count, -1)), keys, values, positions)

        return [partial(attend, *layer) for layer in self._reshape_by_head(self._memory)]

    def _store_prompt(self, memory: Tensor, keys_and_values: Tensor) -> None:
        by_head = keys_and_values.unflatten(2, (self._head_count, -1)).transpose(1, 2)
        self._reshape_by_head(memory)[:, :, : by_head.shape[2]] = by_head

    def _reshape_by_head(self, memory: Tensor) -> Tensor:
        return memory.view(*memory.shape[:-2], self._head_count, self._capacity, -1)
