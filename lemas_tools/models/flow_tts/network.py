"""The diffusion transformer of LEMAS-TTS and F5-TTS: the velocity of a noisy mel, given a prompt and a text.

`compute_condition` runs once a sentence and `compute_modulations` once a schedule, which leaves the step
loop with 58 % of the weights.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.attention import Attention, KeyRange
from lemas_tools.networks.convnext import ConvNextV2Block
from lemas_tools.networks.layers import Linear, LinearGroup, ModuleList, create_sequential, set_input_scale
from lemas_tools.networks.loading import StateDict, count_modules, keep_float32
from lemas_tools.networks.rotary import (
    apply_rotary_embedding,
    compute_position_angles,
    compute_rotary_embedding,
)
from lemas_tools.networks.spectral_convolution import SpectralConvolution

HEAD_SIZE = 64

_EPS = 1e-6
_TIME_FEATURE_COUNT = 256
_POSITION_KERNEL_SIZE, _POSITION_GROUP_COUNT = 31, 16
_TEXT_RECEPTIVE_FIELD = 3
_CALIBRATION_TIMES = (0.0, 0.1, 0.4, 0.9)


@dataclass(frozen=True)
class DitVariant:
    """What a checkpoint's tensors do not show. The defaults are LEMAS-TTS and F5-TTS v1."""

    masks_text: bool = True
    rotated_heads: int | None = None


@dataclass(frozen=True)
class DitConfig:
    band_count: int
    symbol_count: int
    hidden_size: int
    head_count: int
    inner_size: int
    block_count: int
    text_size: int
    text_block_count: int
    variant: DitVariant = DitVariant()
    prosody_size: int = 0

    @classmethod
    def from_tensors(cls, tensors: StateDict, variant: DitVariant) -> Self:
        band_count, hidden_size = tensors["proj_out.weight"].shape
        row_count, text_size = tensors["text_embed.text_embed.weight"].shape
        prosody_weight = tensors.get("prosody_text_proj.weight")
        return cls(
            band_count=band_count,
            symbol_count=row_count - 1,
            hidden_size=hidden_size,
            head_count=len(tensors["transformer_blocks.0.attn.to_q.weight"]) // HEAD_SIZE,
            inner_size=len(tensors["transformer_blocks.0.ff.ff.0.0.weight"]),
            block_count=count_modules(tensors, "transformer_blocks"),
            text_size=text_size,
            text_block_count=count_modules(tensors, "text_embed.text_blocks"),
            variant=variant,
            prosody_size=0 if prosody_weight is None else prosody_weight.shape[1],
        )


class Dit(nn.Module):
    def __init__(self, config: DitConfig) -> None:
        super().__init__()
        self.config, hidden_size = config, config.hidden_size
        # The float32 modules run once, and an error in them would reach every step.
        self.time_embed = keep_float32(_TimeEmbedding(hidden_size))
        self.text_embed = keep_float32(_TextEncoder(config))
        if config.prosody_size:
            self.prosody_text_proj = keep_float32(Linear(config.prosody_size, config.text_size, deviation=0))
        self.input_embed = _InputEmbedding(config)
        self.transformer_blocks = ModuleList[DitBlock](DitBlock(config) for _ in range(config.block_count))
        self.norm_out = keep_float32(_Modulation(hidden_size, 2))
        self.proj_out = Linear(hidden_size, config.band_count, quantize=False, deviation=0)

    def compute_modulations(self, times: Tensor) -> Tensor:
        """Return [times, rows, hidden_size]: shift, gain and gate twice a block, then a shift and a gain."""
        time = functional.silu(self.time_embed(times.to(self.proj_out.weight.device)))
        rows = []
        for block in self.transformer_blocks:
            shift, scale, gate, feed_shift, feed_scale, feed_gate = block.attn_norm(time)
            rows += [shift, 1 + scale, gate, feed_shift, 1 + feed_scale, feed_gate]
        scale, shift = self.norm_out(time)
        return torch.stack([*rows, shift, 1 + scale], 1).to(self.proj_out.weight.dtype)

    def compute_condition(self, mel: Tensor, text: Tensor) -> Tensor:
        """Return the input term of the known mel and the encoded text, both [batch, frames, channels]."""
        projection = self.input_embed.proj
        weight = projection.weight[:, self.config.band_count :]
        return functional.linear(torch.cat([mel, text], 2), weight, projection.bias)

    def compute_prompt_condition(self, mel: Tensor) -> Tensor:
        """Return the known mel's own term of `compute_condition`."""
        band_count = self.config.band_count
        return functional.linear(mel, self.input_embed.proj.weight[:, band_count : 2 * band_count])

    def forward(
        self, x: Tensor, condition: Tensor, modulation: Tensor, valid_mask: Tensor | None = None
    ) -> Tensor:
        """Return the float32 velocity of `x` [batch, frames, bands].

        Args:
            modulation: One time's `compute_modulations`, or [rows, batch, 1, hidden_size] for a time each.
            valid_mask: [batch, frames], False at padding, which then changes no result.
        """
        hidden = self.input_embed(x, condition, valid_mask)
        rotary_embedding = self.compute_rotary_embedding(x.shape[1], x.device)
        keys = None if valid_mask is None else KeyRange.from_mask(valid_mask)
        for block, block_modulation in zip(self.transformer_blocks, modulation.split(6), strict=False):
            hidden = block(hidden, block_modulation, rotary_embedding, keys)
        return self.proj_out(_apply_modulated_norm(hidden, *modulation[-2:])).float()

    def compute_rotary_embedding(self, frame_count: int, device: torch.device) -> Tensor:
        angles = compute_position_angles(frame_count, HEAD_SIZE, device)[:, None]
        if rotated_count := self.config.variant.rotated_heads:
            angles = angles * (torch.arange(self.config.head_count, device=device) < rotated_count)[:, None]
        return compute_rotary_embedding(angles)

    def optimize(self, hardware: Hardware) -> nn.Module:
        if hardware.precision == "int8":
            self.float()
            gains = self.compute_modulations(torch.tensor(_CALIBRATION_TIMES)).square().mean(0).sqrt()
            for block, block_gains in zip(self.transformer_blocks, gains.split(6), strict=False):
                set_input_scale(block, "attn.to_q", block_gains[1])
                set_input_scale(block, "ff.ff.0.0", block_gains[4])
        return self


class DitBlock(nn.Module):
    def __init__(self, config: DitConfig) -> None:
        super().__init__()
        self.attn_norm = keep_float32(_Modulation(config.hidden_size, 6))
        self.attn = _SelfAttention(config.hidden_size, config.head_count)
        expand = Linear(config.hidden_size, config.inner_size)
        contract = Linear(config.inner_size, config.hidden_size, input_activation="gelu_tanh")
        self.ff = create_sequential({"ff.0.0": expand, "ff.2": contract})

    def forward(
        self, x: Tensor, modulation: Tensor, rotary_embedding: Tensor, keys: KeyRange | None
    ) -> Tensor:
        shift, gain, gate, feed_shift, feed_gain, feed_gate = modulation.unbind()
        x = x.addcmul(self.attn(_apply_modulated_norm(x, shift, gain), rotary_embedding, keys), gate)
        return x.addcmul(self.ff(_apply_modulated_norm(x, feed_shift, feed_gain)), feed_gate)


class _SelfAttention(LinearGroup):
    def __init__(self, hidden_size: int, head_count: int) -> None:
        super().__init__({f"to_{name}": Linear(hidden_size, head_count * HEAD_SIZE) for name in "qkv"})
        self.attention = Attention(head_count, HEAD_SIZE, quantize=True)
        self.to_out = nn.Sequential(Linear(head_count * HEAD_SIZE, hidden_size))

    def forward(self, x: Tensor, rotary_embedding: Tensor, keys: KeyRange | None) -> Tensor:
        query, key, value = self.compute_projections(x)
        query, key = (apply_rotary_embedding(part, rotary_embedding) for part in (query, key))
        return self.to_out(self.attention(query, key, value, keys))


class _Modulation(nn.Module):
    """Starts at zero, so that a new block is the identity."""

    def __init__(self, hidden_size: int, output_count: int) -> None:
        super().__init__()
        self.output_count = output_count
        self.linear = Linear(hidden_size, output_count * hidden_size, deviation=0)

    def forward(self, time: Tensor) -> tuple[Tensor, ...]:
        return self.linear(time).chunk(self.output_count, dim=1)


def _apply_modulated_norm(x: Tensor, shift: Tensor, gain: Tensor) -> Tensor:
    if gain.ndim == 1:
        return functional.layer_norm(x, gain.shape, gain, shift, _EPS)
    return shift.addcmul(functional.layer_norm(x, x.shape[2:], eps=_EPS), gain)


class _TimeEmbedding(nn.Module):
    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.time_mlp = nn.Sequential(
            Linear(_TIME_FEATURE_COUNT, hidden_size), nn.SiLU(), Linear(hidden_size, hidden_size)
        )

    def forward(self, times: Tensor) -> Tensor:
        """Turn [times] into [times, hidden_size]."""
        frequency_count = _TIME_FEATURE_COUNT // 2
        frequencies = 10_000 ** (-torch.arange(frequency_count, device=times.device) / (frequency_count - 1))
        angles = 1000 * times[:, None] * frequencies
        return self.time_mlp(torch.cat([angles.sin(), angles.cos()], 1))


class _InputEmbedding(nn.Module):
    def __init__(self, config: DitConfig) -> None:
        super().__init__()
        self.proj = keep_float32(Linear(2 * config.band_count + config.text_size, config.hidden_size))
        self.conv_pos_embed = create_sequential(
            {
                name: SpectralConvolution(config.hidden_size, _POSITION_KERNEL_SIZE, _POSITION_GROUP_COUNT)
                for name in ("conv1d.0", "conv1d.2")
            }
        )

    def forward(self, x: Tensor, condition: Tensor, valid_mask: Tensor | None) -> Tensor:
        convolutions = list(self.conv_pos_embed[0].children())
        hidden = functional.linear(x, self.proj.weight[:, : x.shape[2]]) + condition
        positions = hidden = hidden.to(convolutions[0].get_parameter("bias"))
        for convolution in convolutions:
            masked = positions if valid_mask is None else positions * valid_mask[:, :, None]
            positions = functional.mish(convolution(masked))
        return hidden + positions


class _TextEncoder(nn.Module):
    def __init__(self, config: DitConfig) -> None:
        super().__init__()
        self.masks_text = config.variant.masks_text
        self.text_embed = nn.Embedding(config.symbol_count + 1, config.text_size)
        self.text_blocks = nn.ModuleList(
            ConvNextV2Block(config.text_size, 2 * config.text_size) for _ in range(config.text_block_count)
        )

    def forward(
        self, ids: Tensor, frame_count: int, dropped: Tensor | bool = False, valid_mask: Tensor | None = None
    ) -> Tensor:
        """Turn `ids` [batch, tokens], padded with -1, into [batch, frame_count, text_size].

        `dropped`, for all rows or as [batch, 1], leaves only the text's length.
        """
        device = self.text_embed.weight.device
        weights = torch.ones(1, frame_count, device=device) if valid_mask is None else valid_mask.float()
        # Past the receptive field of a masked text all frames are equal, so one is computed and weighted.
        length = (
            min(frame_count, ids.shape[1] + _TEXT_RECEPTIVE_FIELD + 1) if self.masks_text else frame_count
        )
        tail_weight = weights[:, length - 1 :].sum(1, keepdim=True)
        weights = torch.cat([weights[:, : length - 1], tail_weight], 1)[:, :, None]
        rows = functional.pad(ids.to(device) + 1, (0, length - ids.shape[1]))
        angles = compute_position_angles(length, self.text_embed.embedding_dim, device)
        x = self.text_embed(rows * (dropped == 0)) + torch.cat([angles.cos(), angles.sin()], 1)
        text_mask = (rows > 0)[:, :, None] if self.masks_text else weights > 0
        for block in self.text_blocks:
            x = block(x * text_mask, weights)
        return functional.pad(x * text_mask, (0, 0, 0, frame_count - length))
