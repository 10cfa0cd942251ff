"""Position angles, and rotary embeddings that pair neighbouring channels."""

import torch
from torch import Tensor


def compute_position_angles(frame_count: int, size: int, device: torch.device) -> Tensor:
    """Return float32 [frame_count, size / 2]. In half precision, late frames would share a position."""
    frequencies = 1 / 10_000 ** (torch.arange(0, size, 2, device=device) / size)
    return torch.arange(frame_count, device=device)[:, None] * frequencies


def compute_rotary_embedding(angles: Tensor) -> Tensor:
    """Turn angles [frames, 1 or heads, head_size / 2] into cosines and sines along a new last axis."""
    return torch.stack([angles.cos(), angles.sin()], -1)


def apply_rotary_embedding(x: Tensor, rotary_embedding: Tensor) -> Tensor:
    """Rotate queries or keys [batch, frames, hidden_size], in float32."""
    pairs = x.float().unflatten(2, (-1, rotary_embedding.shape[2], 2))
    if torch.compiler.is_compiling():  # Inductor does not fuse complex arithmetic
        (real, imaginary), (cos, sin) = pairs.unbind(-1), rotary_embedding.unbind(-1)
        rotated = torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], -1)
    else:
        rotated = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(rotary_embedding))
    return rotated.flatten(2).to(x.dtype)
