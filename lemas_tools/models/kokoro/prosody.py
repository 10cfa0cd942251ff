"""Kokoro's prosody model (StyleTTS 2): the duration of each symbol, and pitch and energy curves."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.models.kokoro.blocks import (
    HIDDEN_SIZE,
    STYLE_SIZE,
    AdaptiveNorm,
    AdaptiveResidualBlock,
    BidirectionalLstm,
    Convolution,
)
from lemas_tools.networks.attention import compute_attention
from lemas_tools.networks.layers import Linear, LinearGroup, create_sequential
from lemas_tools.networks.loading import keep_float32

MAX_POSITION_COUNT = 512

_EMBEDDING_SIZE, _ALBERT_SIZE, _INNER_SIZE = 128, 768, 2048
_PASS_COUNT, _HEAD_COUNT, _ALBERT_EPS = 12, 12, 1e-12
_MAX_DURATION_FRAMES = 50


class Albert(nn.Sequential):
    """Symbol ids [symbols] to their context [symbols, HIDDEN_SIZE], which no style affects."""

    def __init__(self, symbol_count: int) -> None:
        super().__init__()
        self.bert = create_sequential(
            {
                "embeddings": _AlbertEmbeddings(symbol_count),
                "encoder.embedding_hidden_mapping_in": Linear(_EMBEDDING_SIZE, _ALBERT_SIZE),
                "encoder.albert_layer_groups.0.albert_layers.0": keep_float32(_AlbertLayer()),
            }
        )
        self.bert_encoder = Linear(_ALBERT_SIZE, HIDDEN_SIZE, quantize=False)
        self.remove_batch = nn.Flatten(0, 1)


class _AlbertEmbeddings(nn.Module):
    def __init__(self, symbol_count: int) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(symbol_count, _EMBEDDING_SIZE)
        self.position_embeddings = nn.Embedding(MAX_POSITION_COUNT, _EMBEDDING_SIZE)
        self.token_type_embeddings = nn.Embedding(2, _EMBEDDING_SIZE)
        self.LayerNorm = nn.LayerNorm(_EMBEDDING_SIZE, _ALBERT_EPS)

    def forward(self, ids: Tensor) -> Tensor:
        positions = self.position_embeddings.weight[: len(ids)] + self.token_type_embeddings.weight[0]
        return self.LayerNorm(self.word_embeddings(ids) + positions)[None]


class _AlbertLayer(nn.Module):
    """One transformer layer, applied `_PASS_COUNT` times."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = _AlbertAttention()
        self.ffn = Linear(_ALBERT_SIZE, _INNER_SIZE)
        self.ffn_output = Linear(_INNER_SIZE, _ALBERT_SIZE, input_activation="gelu_tanh")
        self.full_layer_layer_norm = nn.LayerNorm(_ALBERT_SIZE, _ALBERT_EPS)

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(_PASS_COUNT):
            x = self.attention(x)
            x = self.full_layer_layer_norm(x + self.ffn_output(self.ffn(x)))
        return x


class _AlbertAttention(LinearGroup):
    def __init__(self) -> None:
        super().__init__({name: Linear(_ALBERT_SIZE, _ALBERT_SIZE) for name in ("query", "key", "value")})
        self.dense = Linear(_ALBERT_SIZE, _ALBERT_SIZE)
        self.LayerNorm = nn.LayerNorm(_ALBERT_SIZE, _ALBERT_EPS)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.compute_projections(x)
        return self.LayerNorm(x + self.dense(compute_attention(query, key, value, _HEAD_COUNT)))


class ProsodyPredictor(nn.Module):
    keeps_float32 = True  # half precision is too coarse for a pitch

    def __init__(self) -> None:
        super().__init__()
        state_size = HIDDEN_SIZE + STYLE_SIZE
        self.text_encoder = _DurationEncoder()
        self.lstm, self.shared = BidirectionalLstm(state_size), BidirectionalLstm(state_size)
        self.duration_proj = create_sequential({"linear_layer": nn.Linear(HIDDEN_SIZE, _MAX_DURATION_FRAMES)})
        self.F0, self.F0_proj = _create_curve_blocks(), Convolution(HIDDEN_SIZE // 2, 1, 1)
        self.N, self.N_proj = _create_curve_blocks(), Convolution(HIDDEN_SIZE // 2, 1, 1)

    def predict_durations(self, context: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        """From the output of `Albert`, return unrounded frame counts [symbols] and states [symbols, 640]."""
        states = self.text_encoder(context, style)
        return self.duration_proj(self.lstm(states)).sigmoid().sum(1), states

    def predict_curves(self, states: Tensor, style: Tensor) -> Tensor:
        """Turn states [frames, 640] into [2, 2 * frames]: the pitch in Hz, and the energy."""
        shared, curves = self.shared(states), []
        for blocks, projection in ((self.F0, self.F0_proj), (self.N, self.N_proj)):
            x = shared
            for block in blocks:
                x = block(x, style)
            curves.append(projection(x)[:, 0])
        return torch.stack(curves)


class _DurationEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstms = nn.ModuleList()
        for _ in range(3):
            self.lstms.extend([BidirectionalLstm(HIDDEN_SIZE + STYLE_SIZE), _AdaptiveLayerNorm(HIDDEN_SIZE)])

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        styles, layers = style.expand(len(x), -1), list(self.lstms)
        for lstm, norm in zip(layers[::2], layers[1::2], strict=True):
            x = norm(lstm(torch.cat([x, styles], 1)), style)
        return torch.cat([x, styles], 1)


class _AdaptiveLayerNorm(AdaptiveNorm):
    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[1:], *self.compute_affine(style))


def _create_curve_blocks() -> nn.ModuleList:
    size, half_size = HIDDEN_SIZE, HIDDEN_SIZE // 2
    shapes = (size, size, False), (size, half_size, True), (half_size, half_size, False)
    return nn.ModuleList(AdaptiveResidualBlock(*shape) for shape in shapes)
