"""The objective of `train edit`: predict the codes of a recording with its masked spans moved to the end."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import msgspec
import numpy as np
import torch
from torch import Tensor

from lemas_tools.audio.read import Audio
from lemas_tools.editing.codec.decoder import SpanDecoder
from lemas_tools.editing.codec.editor import CodecEditor, get_special_tokens
from lemas_tools.editing.codec.layout import FrameSpan, build_layout, replace_spans
from lemas_tools.editing.codec.sampling import TokenSampling
from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.codec_editor.loader import (
    CODEC_EDITOR_DESCRIPTION,
    CodecCheckpoint,
    find_codec_file,
    read_codec_checkpoint,
)
from lemas_tools.models.codec_editor.network import (
    CodecTransformer,
    CodecTransformerConfig,
    load_codec_transformer,
)
from lemas_tools.models.encodec.loader import CODEC_PREFIX, load_encodec, read_encodec
from lemas_tools.models.fetch import ModelFiles, compute_model_fingerprint, fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.schema import Record
from lemas_tools.training.edit.config import PRESETS, EditConfig
from lemas_tools.training.edit.features import compute_edit_features
from lemas_tools.training.edit.loss import EditRow, compute_cross_entropies, count_target_frames
from lemas_tools.training.edit.model import SYMBOL_TABLE, create_editor, extend_vocabulary
from lemas_tools.training.edit.spans import draw_spans
from lemas_tools.training.initialization import load_trainable
from lemas_tools.training.objective import Batch, BatchItem, Corpus, Features, InitialModel, Objective

_LANGUAGE_TAG = "(en)"  # by which `lemas edit` detects a model that reads LEMAS-Edit's symbols


class EditObjective(Objective[EditConfig, CodecTransformer, list[EditRow]]):
    job = "edit"
    presets = PRESETS
    fine_tuning: ClassVar[Mapping[str, Any]] = {"learning_rate": 1e-5, "optimizer": "adamw"}

    def __init__(self, config: EditConfig, base: ModelFiles | None, hardware: Hardware) -> None:
        super().__init__(config, base, hardware)
        if base and config.codec:
            raise UsageError(f"`codec` is {config.codec}, but {base.name} needs its own codec; omit `codec`")
        self._runtime, self._base = Runtime("full", hardware), read_codec_checkpoint(base) if base else None
        self._codec_file = (
            find_codec_file(base, self._runtime)
            if base
            else fetch_model(config.codec or "encodec-16k", "codec").get_weights_path()
        )
        self._codec = load_encodec(self._codec_file, hardware.device)
        codebook_count, self._code_count, _ = self._codec.vectors.shape
        if self._codec.hop != CodecEditor.HOP or (
            self._base and self._base.codebook_size != self._code_count
        ):
            raise UnavailableError(f"{self._codec_file} is not the codec that this editor needs")
        default_weights = self._base.codebook_weights if self._base else [3, *[1] * (codebook_count - 1)]
        weights = config.codebook_weights or tuple(default_weights)
        if len(weights) != codebook_count:
            raise UsageError(f"`codebook_weights` has {len(weights)} values; expected {codebook_count}")
        self.config = msgspec.structs.replace(config, codebook_weights=weights)

    def get_feature_key(self) -> object:
        return [1, compute_model_fingerprint(self._codec_file)]

    def compute_features(self, record: Record) -> list[Features]:
        return [compute_edit_features(record, self._codec)]

    def create_model(self, corpus: Corpus) -> InitialModel:
        unseen = sorted({_LANGUAGE_TAG, *corpus.symbols} - set(self._base.vocabulary if self._base else ()))
        if self.base and self._base:
            with translate_load_errors(self.base.name, CODEC_EDITOR_DESCRIPTION):
                checkpoint = extend_vocabulary(self._base, unseen)
                sizes = CodecTransformerConfig.from_tensors(checkpoint.tensors, checkpoint.head_count)
                build = partial(CodecTransformer, replace(sizes, dropout=self.config.dropout))
                model = load_trainable(build, checkpoint.tensors)
        else:
            model = create_editor(self.config, len(unseen), self._codec.vectors.cpu())
            ids, endings = (
                {x: index for index, x in enumerate(unseen)},
                {"has_eos": True, "reduced_eog": True},
            )
            checkpoint = CodecCheckpoint(
                {}, ids, self.config.heads, self._code_count, **endings, codebook_weights=[]
            )
        self._ids, self._tokens, sizes = checkpoint.vocabulary, get_special_tokens(checkpoint), model.config
        self._max_span_count = sizes.marker_count
        self.config = msgspec.structs.replace(
            self.config, width=sizes.hidden_size, layers=sizes.block_count, heads=sizes.head_count
        )
        codec, is_extended = read_encodec(self._codec_file), bool(self.base and unseen)
        statistics = {
            "codec": codec.options._asdict(),
            "codebooks": codec.codebook_count,
            "codes": checkpoint.codebook_size,
        }
        return InitialModel(
            model,
            list(model.decoder.layers),
            frozen_tensors={
                CODEC_PREFIX + name: x.to(torch.float32, copy=True) for name, x in codec.tensors.items()
            },
            vocabulary=list(self._ids),
            statistics=statistics | {"has_eos": checkpoint.has_eos, "reduced_eog": checkpoint.reduced_eog},
            unseen_symbols=unseen if is_extended else (),
            new_tensor_names=[SYMBOL_TABLE] if is_extended else (),
        )

    def is_matrix(self, name: str, tensor: Tensor) -> bool:
        return name.startswith("decoder.layers.") and tensor.ndim == 2

    def collate(self, items: Sequence[BatchItem], corpus: Corpus, stage: int) -> Batch[list[EditRow]]:
        drawn = (self._draw_row(item, self._max_span_count) for item in items)
        rows = [(text, build_layout(codes, spans, self._tokens)) for text, codes, spans in drawn]
        counts = dict.fromkeys(self.get_loss_weights(), count_target_frames(rows))
        return Batch(rows, counts, [len(text) + len(layout.columns) for text, layout in rows])

    def _draw_row(self, item: BatchItem, max_span_count: int) -> tuple[Tensor, Tensor, list[FrameSpan]]:
        text = torch.tensor([self._ids[symbol] for symbol in item.example.symbols])
        codes, words = torch.tensor(item.example.arrays["codes"]).long(), item.example.arrays["words"]
        return text, codes, draw_spans(words, codes.shape[1], max_span_count, item.random)

    def compute_losses(self, model: CodecTransformer, inputs: list[EditRow]) -> Mapping[str, Tensor]:
        return dict(zip(self.get_loss_weights(), compute_cross_entropies(model, inputs), strict=True))

    def get_loss_weights(self) -> Mapping[str, float]:
        """VoiceCraft divides by the target count of all codebooks together."""
        weights = self.config.codebook_weights
        return {f"codebook{number}": weight / len(weights) for number, weight in enumerate(weights, 1)}

    def generate_samples(
        self, model: CodecTransformer, items: Sequence[BatchItem], corpus: Corpus
    ) -> Iterable[tuple[str, Audio]]:
        """Regenerate one span of each recording, with the same words."""
        network, sampling = (
            load_codec_transformer(model.state_dict(), self.config.heads, self.hardware),
            TokenSampling(),
        )
        decoder = SpanDecoder(network, self._tokens, sampling, self._runtime)
        for item in items:
            text, codes, [(start, stop)] = self._draw_row(item, 1)
            limit, noise = (
                partial(_get_step_limit, stop - start),
                partial(_draw_noise, model.config, item.random),
            )
            [gap] = decoder.fill(text, codes, [(start, stop)], sampling.repetition_penalty, limit, noise)
            waveform = self._codec.decode(replace_spans(codes, [(start, stop)], [gap.codes]))
            yield item.example.id, Audio(waveform[:, None].numpy(), CodecEditor.SAMPLE_RATE)


def _get_step_limit(frame_count: int, *_: int) -> int:
    return 2 * frame_count + CodecEditor.FRAME_RATE // 2


def _draw_noise(
    config: CodecTransformerConfig, random: np.random.Generator, _: int, step_count: int
) -> Tensor:
    shape = step_count, config.codebook_count, config.class_count
    return torch.from_numpy(random.standard_exponential(shape)).float()
