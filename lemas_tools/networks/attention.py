"""Multi-head attention over padded batches, and the choice of its kernel."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.compilation import supports_triton
from lemas_tools.kernels.hardware import Hardware

_TRITON_HEAD_SIZES = (32, 64, 128)


class KeyRange(NamedTuple):
    """The consecutive keys of each row that are not padding, in the form that each kernel takes."""

    mask: Tensor | None
    """Boolean [batch, 1, 1, keys]. On a CPU it may hold log-weights instead."""
    bounds: Tensor | None
    """int32 [batch, 2]: the first key, and the one after the last."""

    @classmethod
    def from_mask(cls, valid_mask: Tensor) -> Self:
        """`valid_mask` is [batch, keys], with one run of True in each row."""
        start = valid_mask.int().argmax(1)
        return cls(valid_mask[:, None, None], torch.stack([start, start + valid_mask.sum(1)], 1).int())

    @classmethod
    def from_lengths(cls, lengths: Tensor, key_count: int) -> Self:
        valid_mask = torch.arange(key_count, device=lengths.device) < lengths[:, None]
        return cls(valid_mask[:, None, None], functional.pad(lengths[:, None], (1, 0)).int())


def compute_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_count: int,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
) -> Tensor:
    """Attend over [batch, frames, hidden_size]. `mask` is True for visible keys, or a log-weight."""
    query, key, value = (x.unflatten(2, (head_count, -1)).transpose(1, 2) for x in (query, key, value))
    output = functional.scaled_dot_product_attention(query, key, value, mask, dropout, is_causal)
    return output.transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """`compute_attention` as a module, which inference replaces by the fastest kernel.

    Args:
        quantize: Whether int8 inference may use integer attention, which pays on long sequences.
    """

    def __init__(
        self,
        head_count: int,
        head_size: int,
        quantize: bool = False,
        is_causal: bool = False,
        dropout: float = 0,
    ) -> None:
        super().__init__()
        self.head_count, self.head_size = head_count, head_size
        self.quantize, self.is_causal, self.dropout = quantize, is_causal, dropout

    def forward(self, query: Tensor, key: Tensor, value: Tensor, keys: KeyRange | None = None) -> Tensor:
        mask, dropout = None if keys is None else keys.mask, self.dropout if self.training else 0.0
        return compute_attention(query, key, value, self.head_count, mask, dropout, self.is_causal)

    def optimize(self, hardware: Hardware) -> nn.Module:
        if hardware.precision == "int8" and self.quantize:
            return _Int8Attention(self.head_count, self.head_size)
        is_half_cuda = hardware.device.type == "cuda" and hardware.dtype != torch.float32
        if is_half_cuda and self.head_size in _TRITON_HEAD_SIZES and supports_triton(hardware.device):
            return _TritonAttention(self.head_count, self.head_size, self.is_causal)
        return self


class _Int8Attention(Attention):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, keys: KeyRange | None = None) -> Tensor:
        from lemas_tools.kernels import int8_attention

        if keys is None and int8_attention.is_int8_faster(key.shape[1], self.head_size):
            return int8_attention.compute_attention(query, key, value, self.head_count)
        return super().forward(query, key, value, keys)


class _TritonAttention(Attention):
    def __init__(self, head_count: int, head_size: int, is_causal: bool) -> None:
        from lemas_tools.kernels.flash_attention import compute_flash_attention

        super().__init__(head_count, head_size, is_causal=is_causal)
        self._kernel = compute_flash_attention

    def forward(self, query: Tensor, key: Tensor, value: Tensor, keys: KeyRange | None = None) -> Tensor:
        bounds = None if keys is None else keys.bounds
        return self._kernel(query, key, value, self.head_count, bounds, self.is_causal)
