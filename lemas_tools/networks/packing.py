"""Run sequences of different lengths through a convolutional network as one sequence.

The sequences are concatenated with gaps between them. The gaps are zeroed before each convolution, so they
act as its zero padding, and each sequence gets the result that it would get alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor, nn

from lemas_tools.kernels.hardware import Hardware

_BUCKET_FRAMES = 512  # cuDNN and cuFFT build a plan for each new shape


@dataclass(frozen=True)
class Packing:
    """The layout of a packed tensor [..., frames, channels], also after it is downsampled.

    The default describes one sequence, and changes nothing.
    """

    spans: Sequence[tuple[int, int]] = ()
    gap_mask: Tensor | None = None
    """[frames, 1]"""

    @classmethod
    def from_lengths(cls, lengths: Sequence[int], gap_length: int, device: torch.device) -> Self:
        """`lengths` and `gap_length` must be multiples of the network's total stride."""
        if len(lengths) == 1:
            return cls()
        *starts, frame_count = accumulate((length + gap_length for length in lengths), initial=0)
        spans = [(start, start + length) for start, length in zip(starts, lengths, strict=True)]
        gap_mask = torch.ones(frame_count + -frame_count % _BUCKET_FRAMES, 1, dtype=torch.bool)
        for start, stop in spans:
            gap_mask[start:stop] = False
        return cls(spans, Hardware(device, "float32").copy_to_device(gap_mask))

    def pack(self, sequences: Sequence[Tensor]) -> Tensor:
        first = sequences[0]
        if self.gap_mask is None:
            return first
        stride = (self.spans[0][1] - self.spans[0][0]) // first.shape[-2]
        packed = first.new_zeros(*first.shape[:-2], len(self.gap_mask) // stride, first.shape[-1])
        for view, sequence in zip(self.split(packed), sequences, strict=True):
            view.copy_(sequence)
        return packed

    def split(self, packed: Tensor) -> list[Tensor]:
        if self.gap_mask is None:
            return [packed]
        stride = len(self.gap_mask) // packed.shape[-2]
        return [packed[..., start // stride : stop // stride, :] for start, stop in self.spans]

    def clear_gaps(self, packed: Tensor) -> Tensor:
        if self.gap_mask is None:
            return packed
        return packed.masked_fill(self.gap_mask[:: len(self.gap_mask) // packed.shape[-2]], 0)


UNPACKED = Packing()


class PackedModule(nn.Module):
    """A module that mixes frames, whose `forward` therefore takes a `Packing` as its second argument."""


def apply_layers(module: nn.Module, x: Tensor, packing: Packing) -> Tensor:
    """Call `module` or the layers of a nested `nn.Sequential`, passing `packing` to each `PackedModule`."""
    if type(module) is not nn.Sequential:
        return module(x, packing) if isinstance(module, PackedModule) else module(x)
    for layer in module:
        x = apply_layers(layer, x, packing)
    return x
