"""The editor before training: initialized from the codec, or a base model with more symbols."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from lemas_tools.models.codec_editor.loader import CodecCheckpoint
from lemas_tools.models.codec_editor.network import CodecTransformer, CodecTransformerConfig
from lemas_tools.training.edit.config import EditConfig
from lemas_tools.training.initialization import insert_rows, list_symbols_by_row

SYMBOL_TABLE = "text_embedding.word_embeddings.weight"

_SPECIAL_TOKEN_COUNT = 4
_MARKER_COUNT = 3


@torch.no_grad()
def create_editor(config: EditConfig, symbol_count: int, code_vectors: Tensor) -> CodecTransformer:
    """Codes with similar `code_vectors` [codebooks, codes, size] start with similar embeddings and logits."""
    codebook_count, code_count, vector_size = code_vectors.shape
    prediction_size = min(code_count // 2, config.width)
    model = CodecTransformer(
        CodecTransformerConfig(
            symbol_count=symbol_count,
            codebook_count=codebook_count,
            class_count=code_count + _SPECIAL_TOKEN_COUNT,
            marker_count=_MARKER_COUNT,
            hidden_size=config.width,
            inner_size=4 * config.width,
            prediction_size=prediction_size,
            head_count=config.heads,
            block_count=config.layers,
            dropout=config.dropout,
        )
    )
    centred = code_vectors - code_vectors.mean(1, keepdim=True)
    vectors = functional.pad(centred / centred.std((1, 2), keepdim=True), (0, 0, 0, _SPECIAL_TOKEN_COUNT))
    vectors[:, code_count:] = torch.randn(codebook_count, _SPECIAL_TOKEN_COUNT, vector_size)
    for index, codebook in enumerate(vectors):
        embedding = model.get_parameter(f"audio_embedding.{index}.word_embeddings.weight")
        embedding.copy_(_compute_fourier_features(codebook, config.width) / (index + 1))
        output_weight = model.get_parameter(f"predict_layer.{index}.2.weight")
        output_weight.copy_(_compute_fourier_features(codebook, prediction_size) * prediction_size**-0.5)
    return model


def extend_vocabulary(base: CodecCheckpoint, unseen_symbols: Sequence[str]) -> CodecCheckpoint:
    table = base.tensors[SYMBOL_TABLE]
    symbols = [*list_symbols_by_row(base.vocabulary, len(table)), *unseen_symbols]
    return replace(
        base,
        tensors=base.tensors | {SYMBOL_TABLE: insert_rows(table, len(unseen_symbols))},
        vocabulary={symbol: index for index, symbol in enumerate(symbols)},
    )


def _compute_fourier_features(vectors: Tensor, feature_count: int) -> Tensor:
    """Return random Fourier features, whose dot products decrease with the distance between `vectors`."""
    angles = vectors @ torch.randn(vectors.shape[1], feature_count) / vectors.shape[1] ** 0.5
    return 2**0.5 * (angles + 2 * torch.pi * torch.rand(feature_count)).cos()
