"""wav2vec 2.0 with a CTC head, for inference: the light aligner, MMS and their fine-tunes.

It reads transformers' checkpoints and gives the same logits. It exists for speed: frames stay in
rows, so every convolution is a matrix product that int8 can serve, and transformers is never imported.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.attention import Attention, KeyRange
from lemas_tools.networks.layers import Linear, LinearGroup, ModuleList, create_sequential
from lemas_tools.networks.loading import StateDict, keep_float32
from lemas_tools.networks.spectral_convolution import SpectralConvolution

_POSITION_CONVOLUTION = "encoder.pos_conv_embed.conv"


def supports_config(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") == "wav2vec2"
        and config.get("hidden_act", "gelu") == config.get("feat_extract_activation", "gelu") == "gelu"
        and not config.get("add_adapter")
        and not config.get("adapter_attn_dim")
    )


def convert_tensors(stored: StateDict) -> dict[str, Tensor]:
    """Drop transformers' `wav2vec2.` prefix, and fold the weight norm of the positional convolution."""
    tensors = {name.removeprefix("wav2vec2."): tensor for name, tensor in stored.items()}
    is_legacy = f"{_POSITION_CONVOLUTION}.weight_g" in tensors
    names = (
        ("weight_g", "weight_v") if is_legacy else [f"parametrizations.weight.original{i}" for i in (0, 1)]
    )
    length, direction = (tensors[f"{_POSITION_CONVOLUTION}.{name}"].float() for name in names)
    tensors[f"{_POSITION_CONVOLUTION}.weight"] = direction * (length / direction.square().sum((0, 1)).sqrt())
    return tensors


@dataclass(frozen=True)
class Wav2Vec2Config:
    channel_counts: list[int]
    kernel_sizes: list[int]
    strides: list[int]
    has_convolution_bias: bool
    normalizes_frames: bool
    """Whether every convolution has a layer norm, or only the first a norm over the clip."""
    hidden_size: int
    inner_size: int
    head_count: int
    block_count: int
    position_kernel_size: int
    position_group_count: int
    is_pre_norm: bool
    eps: float
    class_count: int

    @classmethod
    def from_tensors(cls, tensors: StateDict, config: Mapping[str, Any]) -> Self:
        """`tensors` come from `convert_tensors`, and `config` is transformers' `config.json`."""
        names = [f"feature_extractor.conv_layers.{index}.conv" for index in range(len(config["conv_kernel"]))]
        hidden_size, group_size, position_kernel_size = tensors[f"{_POSITION_CONVOLUTION}.weight"].shape
        return cls(
            channel_counts=[len(tensors[f"{name}.weight"]) for name in names],
            kernel_sizes=config["conv_kernel"],
            strides=config["conv_stride"],
            has_convolution_bias=f"{names[0]}.bias" in tensors,
            normalizes_frames=config.get("feat_extract_norm", "group") == "layer",
            hidden_size=hidden_size,
            inner_size=len(tensors["encoder.layers.0.feed_forward.intermediate_dense.weight"]),
            head_count=config["num_attention_heads"],
            block_count=config["num_hidden_layers"],
            position_kernel_size=position_kernel_size,
            position_group_count=hidden_size // group_size,
            is_pre_norm=bool(config.get("do_stable_layer_norm")),
            eps=config.get("layer_norm_eps", 1e-5),
            class_count=len(tensors["lm_head.weight"]),
        )

    @property
    def hop(self) -> int:
        """The samples from one frame to the next."""
        return math.prod(self.strides)

    @property
    def receptive_field(self) -> int:
        return 1 + sum((size - 1) * math.prod(self.strides[:i]) for i, size in enumerate(self.kernel_sizes))

    def count_frames(self, sample_count: int) -> int:
        return max(0, (sample_count - self.receptive_field) // self.hop + 1)


class Wav2Vec2(nn.Module):
    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__()
        self.config, feature_size = config, config.channel_counts[-1]
        self.feature_extractor = _FeatureExtractor(config)
        self.feature_projection = create_sequential(
            {
                "layer_norm": nn.LayerNorm(feature_size, config.eps),
                "projection": Linear(feature_size, config.hidden_size),
            }
        )
        self.encoder = _Encoder(config)
        self.lm_head = Linear(config.hidden_size, config.class_count, quantize=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return the logits [batch, frames, classes] of float32 `waveforms` [batch, samples].

        Padding beyond `lengths` [batch], in samples, changes no result.
        """
        for state in self.iterate_states(waveforms, lengths):
            x = state
        return self.lm_head(self.encoder.layer_norm(x) if self.config.is_pre_norm else x)

    def iterate_states(self, waveforms: Tensor, lengths: Tensor | None = None) -> Iterator[Tensor]:
        """Yield the output of each block."""
        x, keys = self.feature_projection(self.feature_extractor(waveforms, lengths)), None
        if lengths is not None:
            valid_mask = _create_frame_mask(x, lengths, self.config.receptive_field, self.config.hop)
            x, keys = x * valid_mask[:, :, None], KeyRange.from_mask(valid_mask)
        x = x + functional.gelu(self.encoder.pos_conv_embed(x))
        x = x if self.config.is_pre_norm else self.encoder.layer_norm(x)
        for block in self.encoder.layers:
            yield (x := block(x, keys))


class _FeatureExtractor(nn.Module):
    """Samples to frames."""

    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__()
        self.config, self.chunk_frame_count = config, 256
        self.conv_layers = ModuleList[Any]([_FirstConvolution(config)])
        for index in range(1, len(config.kernel_sizes)):
            input_size, output_size = config.channel_counts[index - 1 : index + 1]
            convolution = Linear(
                *(input_size, output_size, config.kernel_sizes[index], config.strides[index]),
                bias=config.has_convolution_bias,
                input_activation="gelu",
                input_norm=getattr(self.conv_layers[-1], "layer_norm", None),
            )
            norm = {"layer_norm": nn.LayerNorm(output_size)} if config.normalizes_frames else {}
            self.conv_layers.append(create_sequential({"conv": convolution, **norm}))

    def forward(self, waveforms: Tensor, lengths: Tensor | None) -> Tensor:
        config, (first_layer, *layers) = self.config, self.conv_layers
        weight = first_layer.compute_weight(waveforms, lengths)
        step, chunks = self.chunk_frame_count * config.hop, []
        for start in range(0, config.count_frames(waveforms.shape[1]) * config.hop, step):
            x = first_layer(waveforms[:, start : start + step - config.hop + config.receptive_field], weight)
            for layer in layers:
                x = layer(x)
            chunks.append(x)
        return functional.gelu(torch.cat(chunks, 1))

    def optimize(self, hardware: Hardware) -> nn.Module:
        if hardware.is_cpu:  # the first layers produce 6 MB a second, and a chunk should stay in cache
            self.chunk_frame_count = 32
        return self


class _FirstConvolution(nn.Module):
    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__()
        self.normalizes_frames, channel_count = config.normalizes_frames, config.channel_counts[0]
        self.kernel_size, self.stride = config.kernel_sizes[0], config.strides[0]
        self.conv = keep_float32(
            nn.Conv1d(1, channel_count, self.kernel_size, bias=config.has_convolution_bias)
        )
        self.layer_norm = nn.LayerNorm(channel_count)

    def forward(self, waveforms: Tensor, weight: Tensor) -> Tensor:
        patches = functional.pad(waveforms.unfold(1, self.kernel_size, self.stride), (0, 1), value=1.0)
        x = (patches @ weight).to(self.layer_norm.weight.dtype)
        return self.layer_norm(x) if self.normalizes_frames else x

    def compute_weight(self, waveforms: Tensor, lengths: Tensor | None) -> Tensor:
        """Return each clip's weights, with the bias as the last row: [batch or 1, kernel_size + 1, channels].

        Normalizing a channel over the clip needs only its mean and variance. Those follow from the
        covariance of the samples, so the norm folds into the weights and the clip is never held whole.
        """
        weight = self.conv.weight[:, 0].T
        if self.normalizes_frames:
            bias = torch.zeros_like(weight[0]) if self.conv.bias is None else self.conv.bias
            return torch.cat([weight, bias[None]])[None]
        patches = waveforms.unfold(1, self.kernel_size, self.stride)
        valid_mask = torch.ones_like(patches[:, :, 0])
        if lengths is not None:
            valid_mask = _create_frame_mask(patches, lengths, self.kernel_size, self.stride)
        frame_weights = (valid_mask / valid_mask.sum(1, keepdim=True))[:, None]
        mean = frame_weights @ patches
        centred = patches - mean
        variance = (((centred.mT * frame_weights) @ centred @ weight) * weight).sum(1, keepdim=True)
        weight = weight * self.layer_norm.weight * torch.rsqrt(variance.clamp(min=0) + 1e-5)
        return torch.cat([weight, self.layer_norm.bias - mean @ weight], 1)


class _Encoder(nn.Module):
    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__()
        sizes = config.hidden_size, config.position_kernel_size, config.position_group_count
        self.pos_conv_embed = create_sequential({"conv": SpectralConvolution(*sizes)})
        self.layer_norm = nn.LayerNorm(config.hidden_size, config.eps)
        self.layers = ModuleList[Wav2Vec2Block]()
        for index in range(config.block_count):
            self.layers.append(Wav2Vec2Block(config, self.layers[-1].final_layer_norm if index else None))


class Wav2Vec2Block(nn.Module):
    def __init__(self, config: Wav2Vec2Config, previous_norm: nn.Module | None) -> None:
        super().__init__()
        self.is_pre_norm, hidden_size = config.is_pre_norm, config.hidden_size
        self.layer_norm: nn.Module = nn.LayerNorm(hidden_size, config.eps)
        self.final_layer_norm: nn.Module = nn.LayerNorm(hidden_size, config.eps)
        attention_norm = self.layer_norm if config.is_pre_norm else previous_norm
        feed_norm = self.final_layer_norm if config.is_pre_norm else self.layer_norm
        self.attention = _SelfAttention(hidden_size, config.head_count, attention_norm)
        self.feed_forward = create_sequential(
            {
                "intermediate_dense": Linear(hidden_size, config.inner_size, input_norm=feed_norm),
                "output_dense": Linear(config.inner_size, hidden_size, input_activation="gelu"),
            }
        )

    def forward(self, x: Tensor, keys: KeyRange | None) -> Tensor:
        if self.is_pre_norm:
            x = self.attention(self.layer_norm(x), keys).add_(x)
            return self.feed_forward(self.final_layer_norm(x)).add_(x)
        x = self.layer_norm(self.attention(x, keys).add_(x))
        return self.final_layer_norm(self.feed_forward(x).add_(x))


class _SelfAttention(LinearGroup):
    def __init__(self, size: int, head_count: int, input_norm: nn.Module | None) -> None:
        super().__init__({f"{name}_proj": Linear(size, size, input_norm=input_norm) for name in "qkv"})
        self.attention = Attention(head_count, size // head_count)
        self.out_proj = Linear(size, size)

    def forward(self, x: Tensor, keys: KeyRange | None) -> Tensor:
        return self.out_proj(self.attention(*self.compute_projections(x), keys))


def _create_frame_mask(frames: Tensor, lengths: Tensor, receptive_field: int, hop: int) -> Tensor:
    """Return [batch, frames]: True where a frame's samples all lie within `lengths`."""
    return torch.arange(frames.shape[1], device=frames.device) * hop + receptive_field <= lengths[:, None]
