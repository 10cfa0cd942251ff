"""The synthesis step of an inverse STFT, shared by Vocos and Griffin-Lim."""

from torch import Tensor
from torch.nn import functional


def compute_overlap_add(frames: Tensor, hop: int) -> Tensor:
    """Turn [batch, frames, size], for a size of whole hops, into [batch, (frames - 1) * hop + size]."""
    parts = frames.unflatten(2, (-1, hop)).unbind(2)
    waveform = functional.pad(parts[0], (0, 0, 0, len(parts) - 1))
    for shift, part in enumerate(parts[1:], 1):
        waveform[:, shift : shift + part.shape[1]] += part
    return waveform.flatten(1)
