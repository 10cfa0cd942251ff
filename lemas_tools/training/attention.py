"""The attention kernel of training in half precision on CUDA."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.varlen import varlen_attn

from lemas_tools.networks.attention import Attention, KeyRange

# Not cuDNN, which builds a new plan for each shape, and nearly every batch has a new shape.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class TrainingAttention(Attention):
    """With `packs`, padded self-attention runs as packed sequences, since the flash kernel takes no mask."""

    packs = False

    def forward(self, query: Tensor, key: Tensor, value: Tensor, keys: KeyRange | None = None) -> Tensor:
        with sdpa_kernel(_BACKENDS):
            if self.packs and keys is not None and keys.bounds is not None and query.shape == key.shape:
                return self._attend_packed(query, key, value, keys.bounds)
            return super().forward(query, key, value, keys)

    def _attend_packed(self, query: Tensor, key: Tensor, value: Tensor, bounds: Tensor) -> Tensor:
        """The padding on each side of a row is a sequence of its own, so no shape depends on the data."""
        batch_size, frame_count = query.shape[:2]
        row_starts = torch.arange(batch_size, device=query.device)[:, None] * frame_count
        stops = row_starts + functional.pad(bounds, (0, 1), value=frame_count)
        offsets = functional.pad(stops.flatten(), (1, 0)).int()
        # Autocast does not cover this operator, and the rotary embedding may have promoted its inputs.
        query, key, value = (
            x.to(value.dtype).reshape(-1, self.head_count, self.head_size) for x in (query, key, value)
        )
        output: Any = varlen_attn(query, key, value, offsets, offsets, frame_count, frame_count)
        return output.reshape(batch_size, frame_count, -1)


def replace_attention(model: nn.Module, supports_flash: bool) -> None:
    """Replace each `Attention` in `model` by a `TrainingAttention`."""
    for name, module in list(model.named_modules()):
        if isinstance(module, Attention):
            replacement = TrainingAttention(
                module.head_count, module.head_size, is_causal=module.is_causal, dropout=module.dropout
            )
            replacement.packs = (
                supports_flash and module.head_size % 8 == 0 and not (module.is_causal or module.dropout)
            )
            model.set_submodule(name, replacement)
