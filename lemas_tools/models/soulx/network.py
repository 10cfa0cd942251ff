"""SoulX-Singer's flow decoder: a bidirectional Llama whose norms are scaled by the time.

`compute_condition` runs once a segment and `compute_modulations` once a schedule.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.kernels.thread_pool import map_frame_chunks, run_in_parallel
from lemas_tools.networks.attention import Attention, KeyRange
from lemas_tools.networks.layers import (
    SMALL_DEVIATION,
    Linear,
    LinearGroup,
    ModuleList,
    create_sequential,
    set_input_scale,
)
from lemas_tools.networks.loading import StateDict, count_modules, create_parameter, keep_float32
from lemas_tools.networks.rotary import (
    apply_rotary_embedding,
    compute_position_angles,
    compute_rotary_embedding,
)

_EPS = 1e-6
_CALIBRATION_TIMES = (0.1, 0.5, 0.9)
_CPU_HEAD_GROUP_COUNT = 4
_MEL_DEVIATION = 0.1


@dataclass(frozen=True)
class SoulxVelocityConfig:
    band_count: int
    feature_size: int
    hidden_size: int
    inner_size: int
    head_count: int
    block_count: int
    predicts_mel: bool = False
    """For small models. A velocity holds the noise of all bands, which a narrow network cannot carry.

    If the mel is normally distributed about the prediction, the velocity is a blend of prediction and state.
    """

    def __post_init__(self) -> None:
        if self.hidden_size % (2 * self.head_count):
            raise ValueError(
                f"its hidden size {self.hidden_size} is not a multiple of twice its {self.head_count} heads"
            )

    @classmethod
    def from_tensors(cls, tensors: StateDict, head_count: int, predicts_mel: bool) -> Self:
        hidden_size, feature_size = tensors["cond_emb.weight"].shape
        band_count = tensors["diff_estimator.mel_mlp.0.weight"].shape[1]
        inner_size = len(tensors["diff_estimator.layers.0.mlp.up_proj.weight"])
        block_count = count_modules(tensors, "diff_estimator.layers")
        return cls(band_count, feature_size, hidden_size, inner_size, head_count, block_count, predicts_mel)


class SoulxVelocity(nn.Module):
    """Its tensors are those under `cfm_decoder.model.`."""

    def __init__(self, config: SoulxVelocityConfig) -> None:
        super().__init__()
        self.config = config
        self.cond_emb = keep_float32(
            Linear(config.feature_size, config.hidden_size, deviation=config.feature_size**-0.5)
        )
        self.diff_estimator = _Estimator(config)

    def embed_time(self, times: Tensor) -> Tensor:
        """Turn [times] into [times, hidden_size]."""
        count = self.config.hidden_size // 2
        angles = times[:, None] * 10_000 ** (-torch.arange(count, device=times.device) / (count - 1))
        return self.diff_estimator.diff_step_mlp(torch.cat([angles.sin(), angles.cos()], 1))

    def compute_modulations(self, times: Tensor) -> Tensor:
        """Return [times, rows, hidden_size]: each norm's gain, then the two weights of `predicts_mel`."""
        estimator, times = self.diff_estimator, times.to(self.cond_emb.weight.device)
        time, rows = self.embed_time(times), []
        for block in estimator.layers:
            rows += [block.input_layernorm(time), block.post_attention_layernorm(time)]
        rows.append(estimator.norm(time))
        if self.config.predicts_mel:
            variance = (times * _MEL_DEVIATION).square() + (1 - times).square()
            weights = (1 - times) / variance, (times * _MEL_DEVIATION**2 - (1 - times)) / variance
            rows += [weight[:, None].to(rows[0]).expand_as(rows[0]) for weight in weights]
        return torch.stack(rows, 1).to(estimator.dtype)

    def compute_condition(self, projected: Tensor, prompt_mel: Tensor | None = None) -> Tensor:
        """Return the input term of `cond_emb`'s output [batch, frames, hidden_size] and a prompt's mel."""
        estimator = self.diff_estimator
        condition = map_frame_chunks(estimator.cond_mlp, projected)
        if prompt_mel is None:
            return condition
        prompt = map_frame_chunks(estimator.mel_mlp, prompt_mel.to(projected.device, estimator.dtype))
        return condition + functional.pad(prompt, (0, 0, 0, condition.shape[1] - prompt.shape[1]))

    def embed_input(self, x: Tensor, condition: Tensor) -> Tensor:
        estimator = self.diff_estimator
        state = map_frame_chunks(estimator.mel_mlp, x.to(estimator.dtype))
        return (condition + functional.pad(state, (0, 0, condition.shape[1] - x.shape[1], 0))).to(
            estimator.dtype
        )

    def compute_rotary_embedding(self, frame_count: int, device: torch.device) -> Tensor:
        head_size = self.config.hidden_size // self.config.head_count
        return compute_rotary_embedding(compute_position_angles(frame_count, head_size, device)[:, None])

    def forward(
        self, x: Tensor, condition: Tensor, modulation: Tensor, valid_mask: Tensor | None = None
    ) -> Tensor:
        """Return the float32 velocity of `x` [batch, frames, bands], the last frames of `condition`.

        Args:
            modulation: One time's `compute_modulations`, or [rows, batch, 1, hidden_size] for a time each.
            valid_mask: [batch, condition frames], False at padding, which then changes no result.
        """
        estimator, hidden = self.diff_estimator, self.embed_input(x, condition)
        rotary_embedding = self.compute_rotary_embedding(hidden.shape[1], x.device)
        keys = None if valid_mask is None else KeyRange.from_mask(valid_mask)
        for block, gains in zip(estimator.layers, modulation.split(2), strict=False):
            hidden = block(hidden, gains, rotary_embedding, keys)
        normalized = _apply_norm(hidden[:, -x.shape[1] :], modulation[2 * self.config.block_count])
        output = map_frame_chunks(estimator.mel_out_mlp, normalized).float()
        if not self.config.predicts_mel:
            return output
        mel_weight, state_weight = modulation[-2:, ..., :1].float()
        return mel_weight * output + state_weight * x

    def optimize(self, hardware: Hardware) -> nn.Module:
        if hardware.precision == "int8":
            gains = self.float().compute_modulations(torch.tensor(_CALIBRATION_TIMES)).square().mean(0).sqrt()
            for block, block_gains in zip(self.diff_estimator.layers, gains.split(2), strict=False):
                set_input_scale(block, "self_attn.q_proj", block_gains[0])
                set_input_scale(block, "mlp.gate_proj", block_gains[1])
        return self


class _Estimator(nn.Module):
    def __init__(self, config: SoulxVelocityConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.layers = ModuleList[SoulxBlock](SoulxBlock(config) for _ in range(config.block_count))
        self.norm = _create_gain(size)
        # An error in these would reach every block, or be multiplied by the guidance, and they are small.
        self.diff_step_mlp = keep_float32(_create_mlp(size, 4 * size, size))
        self.cond_mlp = keep_float32(_create_mlp(size, 4 * size, size))
        self.mel_mlp = _create_mlp(config.band_count, 4 * size, size)
        self.mel_out_mlp = _create_mlp(size, 4 * size, config.band_count)
        nn.init.normal_(self.mel_out_mlp.get_parameter("2.weight"), std=SMALL_DEVIATION)

    @property
    def dtype(self) -> torch.dtype:
        return self.mel_mlp.get_parameter("0.bias").dtype


class SoulxBlock(nn.Module):
    def __init__(self, config: SoulxVelocityConfig) -> None:
        super().__init__()
        self.input_layernorm = _create_gain(config.hidden_size)
        self.self_attn = _SelfAttention(config.hidden_size, config.head_count)
        self.post_attention_layernorm = _create_gain(config.hidden_size)
        self.mlp = _GatedMlp(config.hidden_size, config.inner_size)

    def forward(self, x: Tensor, gains: Tensor, rotary_embedding: Tensor, keys: KeyRange | None) -> Tensor:
        query, key, value = self.self_attn.compute_qkv(_apply_norm(x, gains[0]), rotary_embedding)
        return self.add_residuals(gains[1], x, self.self_attn.attention(query, key, value, keys))

    def add_residuals(self, gain: Tensor, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.self_attn.o_proj(attended)
        return x + self.mlp(_apply_norm(x, gain))

    def optimize(self, hardware: Hardware) -> nn.Module:
        return _ThreadedBlock(self) if hardware.is_cpu else self


class _ThreadedBlock(SoulxBlock):
    """Splits each step among idle cores, so the core with the shorter guidance branch helps the longer."""

    def __init__(self, block: SoulxBlock) -> None:
        nn.Module.__init__(self)
        for name, child in block.named_children():
            self.add_module(name, child)
        attention = self.self_attn.attention
        self._group_count = math.gcd(attention.head_count, _CPU_HEAD_GROUP_COUNT)
        attention.head_count //= self._group_count

    def forward(self, x: Tensor, gains: Tensor, rotary_embedding: Tensor, keys: KeyRange | None) -> Tensor:
        parts = map_frame_chunks(partial(self._compute_qkv, gains[0]), x, rotary_embedding[None]).chunk(3, 2)
        groups = zip(*(part.chunk(self._group_count, 2) for part in parts), strict=True)
        attended = run_in_parallel([partial(self.self_attn.attention, *group, keys) for group in groups])
        return map_frame_chunks(partial(self.add_residuals, gains[1]), x, torch.cat(attended, 2))

    def _compute_qkv(self, gain: Tensor, x: Tensor, rotary_embedding: Tensor) -> Tensor:
        return torch.cat(self.self_attn.compute_qkv(_apply_norm(x, gain), rotary_embedding[0]), 2)


class _SelfAttention(LinearGroup):
    def __init__(self, size: int, head_count: int) -> None:
        super().__init__({f"{name}_proj": _create_projection(size, size) for name in "qkv"})
        self.interleave: nn.Module = _InterleaveHalves(size // head_count)
        self.attention = Attention(head_count, size // head_count, quantize=True)
        self.o_proj = _create_projection(size, size)

    def compute_qkv(self, x: Tensor, rotary_embedding: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = self.compute_projections(x)
        query, key = (
            apply_rotary_embedding(self.interleave(part), rotary_embedding) for part in (query, key)
        )
        return query, key, value

    def optimize(self, hardware: Hardware) -> nn.Module:
        for layer in map(self.get_submodule, ("q_proj", "k_proj")):
            order = self.interleave(torch.arange(len(weight := layer.get_parameter("weight"))))
            layer.weight = create_parameter(weight[order])
        self.interleave = nn.Identity()
        return super().optimize(hardware)


class _InterleaveHalves(nn.Module):
    """Llama rotates channel i with i + head_size / 2. This makes them neighbours."""

    def __init__(self, head_size: int) -> None:
        super().__init__()
        self.head_size = head_size

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, 2, self.head_size // 2)).mT.flatten(-3)


class _GatedMlp(LinearGroup):
    def __init__(self, size: int, inner_size: int) -> None:
        super().__init__({name: _create_projection(size, inner_size) for name in ("gate_proj", "up_proj")})
        self.down_proj = _create_projection(inner_size, size)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.compute_projections(x)
        return self.down_proj(functional.silu(gate).mul_(up))


def _create_projection(input_size: int, output_size: int) -> Linear:
    return Linear(input_size, output_size, bias=False, deviation=SMALL_DEVIATION)


def _create_gain(size: int) -> nn.Module:
    """Return the layer from the time embedding to a norm's gain. It starts at a gain of 1."""
    layer = Linear(size, size, deviation=0)
    nn.init.constant_(layer.get_parameter("bias"), 1)
    return keep_float32(create_sequential({"to_weight": layer}))


def _create_mlp(input_size: int, inner_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(
        Linear(input_size, inner_size, quantize=False, deviation=input_size**-0.5),
        nn.SiLU(),
        Linear(inner_size, output_size, quantize=False, deviation=inner_size**-0.5),
    )


def _apply_norm(x: Tensor, gain: Tensor) -> Tensor:
    if gain.ndim == 1:
        return functional.rms_norm(x, gain.shape, gain, _EPS)
    return gain * functional.rms_norm(x, x.shape[2:], eps=_EPS)
