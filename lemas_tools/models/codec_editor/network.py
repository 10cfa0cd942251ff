"""The causal transformer of VoiceCraft and LEMAS-Edit: text, then columns of codec tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.attention import Attention
from lemas_tools.networks.layers import (
    SMALL_DEVIATION,
    Linear,
    ModuleList,
    concatenate_layers,
    create_sequential,
)
from lemas_tools.networks.loading import StateDict, count_modules, load_network

type CachedAttention = Callable[[Tensor], Tensor]
"""One layer's queries, keys and values [batch, positions, 3 * hidden_size] to its attention's output."""


@dataclass(frozen=True)
class CodecTransformerConfig:
    symbol_count: int
    codebook_count: int
    class_count: int
    marker_count: int
    hidden_size: int
    inner_size: int
    prediction_size: int
    head_count: int
    block_count: int
    dropout: float = 0.0

    @classmethod
    def from_tensors(cls, tensors: StateDict, head_count: int) -> Self:
        class_count, hidden_size = tensors["audio_embedding.0.word_embeddings.weight"].shape
        return cls(
            symbol_count=len(tensors["text_embedding.word_embeddings.weight"]),
            codebook_count=count_modules(tensors, "audio_embedding"),
            class_count=class_count,
            marker_count=len(tensors["mask_embedding"]),
            hidden_size=hidden_size,
            inner_size=len(tensors["decoder.layers.0.linear1.weight"]),
            prediction_size=len(tensors["predict_layer.0.0.weight"]),
            head_count=head_count,
            block_count=count_modules(tensors, "decoder.layers"),
        )


class CodecTransformer(nn.Module):
    def __init__(self, config: CodecTransformerConfig) -> None:
        super().__init__()
        self.config, size = config, config.hidden_size
        self.text_embedding = _create_embedding(config.symbol_count, size)
        self.audio_embedding = nn.ModuleList(
            _create_embedding(config.class_count, size) for _ in range(config.codebook_count)
        )
        self.mask_embedding = nn.Parameter(nn.init.normal_(torch.empty(config.marker_count, size)))
        self.text_positional_embedding = _PositionalEmbedding(size)
        self.audio_positional_embedding = _PositionalEmbedding(size)
        self.dropout = nn.Dropout(config.dropout)
        self.decoder = _Decoder(config)
        self.predict_layer = _PredictionHeads(
            create_sequential(
                {
                    "0": _DecodingLinear(
                        size, config.prediction_size, input_norm=self.decoder.norm, deviation=size**-0.5
                    ),
                    "2": _DecodingLinear(config.prediction_size, config.class_count, input_activation="gelu"),
                }
            )
            for _ in range(config.codebook_count)
        )

    def embed_sequence(self, text: Tensor, columns: Tensor, markers: Tensor) -> Tensor:
        """Return one input, [symbols + columns, hidden_size]. `markers` holds a marker's index, or -1."""
        text, columns, markers = (x.to(self.mask_embedding.device) for x in (text, columns, markers))
        positions = torch.arange(max(len(text), len(columns)), device=text.device)
        symbols = self.dropout(self.text_embedding(text)) + self.text_positional_embedding(
            positions[: len(text)]
        )
        marker_states = functional.embedding(markers.clamp(min=0), self.mask_embedding)
        audio = torch.where(markers[:, None] >= 0, marker_states, self._embed_tokens(columns))
        audio = audio + self.audio_positional_embedding(positions[: len(columns)])
        return self.dropout(torch.cat([symbols, audio]))

    def embed_next(self, columns: Tensor, positions: Tensor) -> Tensor:
        """Embed one more column [batch, codebooks] for each input, at its position among the columns."""
        return (self._embed_tokens(columns) + self.audio_positional_embedding(positions))[:, None]

    def forward(self, x: Tensor, attentions: Sequence[CachedAttention] | None = None) -> Tensor:
        """Return the final states of `x` [batch, positions, hidden_size]. Right padding needs no mask."""
        for index, block in enumerate(self.decoder.layers):
            x = block(x, attentions[index] if attentions else None)
        return self.decoder.norm(x)

    def compute_logits(self, states: Tensor) -> Tensor:
        """Return float32 [batch, positions, codebooks, classes]."""
        return torch.stack(self.predict_layer(states), 2).float()

    def _embed_tokens(self, columns: Tensor) -> Tensor:
        pairs = zip(self.audio_embedding, columns.unbind(1), strict=True)
        return torch.stack([embedding(tokens) for embedding, tokens in pairs]).sum(0)


def load_codec_transformer(tensors: StateDict, head_count: int, hardware: Hardware) -> CodecTransformer:
    config = CodecTransformerConfig.from_tensors(tensors, head_count)
    return load_network(partial(CodecTransformer, config), tensors, hardware)


class _Decoder(nn.Module):
    def __init__(self, config: CodecTransformerConfig) -> None:
        super().__init__()
        self.layers = ModuleList[CodecBlock](CodecBlock(config) for _ in range(config.block_count))
        self.norm = nn.LayerNorm(config.hidden_size)


class CodecBlock(nn.Module):
    def __init__(self, config: CodecTransformerConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.norm1, self.norm2, self.dropout = (
            nn.LayerNorm(size),
            nn.LayerNorm(size),
            nn.Dropout(config.dropout),
        )
        self.self_attn = _SelfAttention(config)
        self.linear1 = _DecodingLinear(size, config.inner_size, input_norm=self.norm2, deviation=size**-0.5)
        self.linear2 = _DecodingLinear(config.inner_size, size, deviation=SMALL_DEVIATION)

    def forward(self, x: Tensor, attention: CachedAttention | None = None) -> Tensor:
        x = x + self.dropout(self.self_attn(self.norm1(x), attention))
        return x + self.dropout(self.linear2(self.dropout(self.linear1(self.norm2(x)).relu_())))

    def optimize(self, hardware: Hardware) -> nn.Module:
        self.self_attn.replace_input_projection(self.norm1)
        return self


class _SelfAttention(nn.Module):
    """The checkpoints store the input projection as `nn.MultiheadAttention` does: as bare parameters."""

    def __init__(self, config: CodecTransformerConfig) -> None:
        super().__init__()
        size, head_count = config.hidden_size, config.head_count
        self.in_proj_weight = nn.Parameter(
            nn.init.normal_(torch.empty(3 * size, size), std=(2 * size) ** -0.5)
        )
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * size))
        self.in_proj: nn.Module | None = None
        self.attention = Attention(head_count, size // head_count, is_causal=True, dropout=config.dropout)
        self.out_proj = _DecodingLinear(size, size, deviation=SMALL_DEVIATION)

    def forward(self, x: Tensor, attention: CachedAttention | None) -> Tensor:
        projected = (
            self.in_proj(x) if self.in_proj else functional.linear(x, self.in_proj_weight, self.in_proj_bias)
        )
        return self.out_proj(attention(projected) if attention else self.attention(*projected.chunk(3, 2)))

    def replace_input_projection(self, input_norm: nn.Module) -> None:
        self.in_proj = _DecodingLinear(1, 1, input_norm=input_norm)
        self.in_proj.weight, self.in_proj.bias = self.in_proj_weight, self.in_proj_bias
        del self.in_proj_weight, self.in_proj_bias


class _DecodingLinear(Linear):
    """A decoding step is bound by memory bandwidth, so in int8 all cores read the weights."""

    def optimize(self, hardware: Hardware) -> nn.Module:
        if (layer := super().optimize(hardware)) is self:
            return self
        from lemas_tools.kernels.int8_decoding import ParallelInt8Linear

        return ParallelInt8Linear(layer)  # type: ignore[arg-type]


class _PredictionHeads(ModuleList[Any]):
    def forward(self, x: Tensor) -> list[Tensor]:
        return [head(x) for head in self]

    def optimize(self, hardware: Hardware) -> nn.Module:
        return _FusedPredictionHeads(
            concatenate_layers([head[0] for head in self]), [head[1] for head in self]
        )


class _FusedPredictionHeads(nn.Module):
    def __init__(self, first_layer: Linear, output_layers: list[Linear]) -> None:
        super().__init__()
        self.first_layer, self.output_layers = first_layer, nn.ModuleList(output_layers)

    def forward(self, x: Tensor) -> list[Tensor]:
        parts = self.first_layer(x).chunk(len(self.output_layers), 2)
        return [layer(part) for layer, part in zip(self.output_layers, parts, strict=True)]


class _PositionalEmbedding(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1))
        frequencies = 10_000 ** (-torch.arange(0, size, 2, device="cpu").double() / size)
        self.frequencies = nn.Buffer(frequencies.float(), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        angles = positions[:, None] * self.frequencies
        return self.alpha * torch.stack([angles.sin(), angles.cos()], 2).flatten(1).to(self.alpha.dtype)


def _create_embedding(row_count: int, size: int) -> nn.Module:
    return create_sequential({"word_embeddings": nn.Embedding(row_count, size)})
