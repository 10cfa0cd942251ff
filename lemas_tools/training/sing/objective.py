"""The objective of `train sing`: short clips with a distant prompt, then long ones with an adjacent one."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lemas_tools.audio.read import Audio
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.soulx.audio import BAND_COUNT, SAMPLE_RATE, SoulxMel, load_soulx_vocoder
from lemas_tools.models.soulx.loader import SPECIAL_TOKENS, SoulxCheckpoint
from lemas_tools.networks.flow import FlowInput, FlowSampler
from lemas_tools.records.schema import Record
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.training.batches import map_tensors
from lemas_tools.training.initialization import find_unseen_symbols, insert_rows, list_symbols_by_row
from lemas_tools.training.objective import (
    Batch,
    BatchItem,
    Corpus,
    Features,
    InitialModel,
    Integers,
    Objective,
)
from lemas_tools.training.sing.config import PRESETS, SingConfig
from lemas_tools.training.sing.features import compute_sing_features
from lemas_tools.training.sing.loss import FlowInputs, compute_flow_loss
from lemas_tools.training.sing.model import (
    MEL_PREFIX,
    PHONE_TABLE,
    SingModel,
    create_mel_tensors,
    create_singer,
    load_singer,
)
from lemas_tools.training.sing.rows import (
    LONG_STAGE,
    SHORT_STAGE,
    Row,
    build_row,
    compute_row_lengths,
    select_long_excerpts,
    select_short_excerpts,
)

log = logging.getLogger(__name__)

_FALLBACK_PHONE = "zh_la1"  # `lemas sing` uses it for unknown words, so every model must have it
_MEAN_MEL_EXAMPLE_COUNT = 200


class SingInputs(NamedTuple):
    rows: list[Row]
    flow: FlowInputs


class SingObjective(Objective[SingConfig, SingModel, SingInputs]):
    job = "sing"
    presets = PRESETS
    fine_tuning: ClassVar[Mapping[str, Any]] = {**Objective.fine_tuning, "drop_all": 0.2}

    def __init__(self, config: SingConfig, base: ModelFiles | None, hardware: Hardware) -> None:
        super().__init__(config, base, hardware)
        self._mel = SoulxMel(create_mel_tensors())
        self._base = SoulxCheckpoint(base, "sing", hardware) if base else None
        tensors = (
            self._base.tensors
            if self._base
            else {MEL_PREFIX + name: x for name, x in create_mel_tensors().items()}
        )
        self._frozen_tensors = {
            name: x.to(torch.float32, copy=True)
            for name, x in tensors.items()
            if name.startswith((MEL_PREFIX, "vocoder."))
        }

    def get_feature_key(self) -> object:
        return 1

    def compute_features(self, record: Record) -> list[Features]:
        return compute_sing_features(record, self._mel)

    def create_model(self, corpus: Corpus) -> InitialModel:
        if self.config.long_share and not self.get_lengths(corpus, LONG_STAGE).any():
            log.warning(
                "no recording has %g s after a prompt, so there is no second stage",
                self.config.long_seconds[0],
            )
            self.config = msgspec.structs.replace(self.config, long_share=0)
        if self.base and self._base:
            with translate_load_errors(self.base.name, "a SoulX-Singer model"):
                model, phones, unseen = self._extend_base_model(self._base, corpus)
        else:
            phones, unseen = list(dict.fromkeys([*SPECIAL_TOKENS, _FALLBACK_PHONE, *corpus.symbols])), []
            means = [
                x.arrays["mel"].mean(0, np.float32) for x in corpus.sample_evenly(_MEAN_MEL_EXAMPLE_COUNT)
            ]
            model = create_singer(self.config, len(phones), torch.from_numpy(np.mean(means, 0)))
        self._ids = {phone: index for index, phone in enumerate(phones)}
        blocks = list(model.velocity.diff_estimator.layers)
        return InitialModel(
            model,
            blocks,
            modulation_layers=[
                x for block in blocks for x in (block.input_layernorm, block.post_attention_layernorm)
            ],
            frozen_tensors=self._frozen_tensors,
            vocabulary=phones,
            unseen_symbols=unseen,
            new_tensor_names=[PHONE_TABLE] if unseen else (),
        )

    def _extend_base_model(
        self, base: SoulxCheckpoint, corpus: Corpus
    ) -> tuple[SingModel, list[str], list[str]]:
        """Return the model, all phones and the new ones. New phones first take the table's unused rows."""
        table = base.tensors[PHONE_TABLE]
        ids = base.load_phone_table(len(table))
        phones = list_symbols_by_row(ids, max(ids.values()) + 1)
        unseen = find_unseen_symbols(corpus, phones)
        table = insert_rows(table, max(len(phones) + len(unseen) - len(table), 0))
        model = load_singer(base.tensors | {PHONE_TABLE: table}, base.head_count, base.predicts_mel)
        self.config = msgspec.structs.replace(
            self.config,
            width=model.velocity.config.hidden_size,
            layers=model.velocity.config.block_count,
            heads=base.head_count,
            note_width=table.shape[1],
            note_layers=len(model.preflow),
            predicts_mel=base.predicts_mel,
            guidance=base.guidance,
        )
        return model, phones + unseen, unseen

    def is_matrix(self, name: str, tensor: Tensor) -> bool:
        return tensor.ndim == 2 and "_encoder." not in name

    def get_stage(self, step: int) -> int:
        is_long = self.config.long_share and step >= (1 - self.config.long_share) * self.config.steps
        return LONG_STAGE if is_long else SHORT_STAGE

    def get_lengths(self, corpus: Corpus, stage: int) -> Integers:
        return compute_row_lengths(corpus, self.config, stage)

    def collate(self, items: Sequence[BatchItem], corpus: Corpus, stage: int) -> Batch[SingInputs]:
        rows = [self._draw_row(item, corpus, stage) for item in items]
        lengths, generators = [len(row.mel) for row in rows], [item.random for item in items]
        prompt_lengths = [
            row.prompt_length * (random.random() >= self.config.drop_all)
            for row, random in zip(rows, generators, strict=True)
        ]
        flow = FlowInputs(
            mel=pad_sequence([row.mel for row in rows], batch_first=True),
            noise=pad_sequence(list(map(_draw_noise, lengths, generators)), batch_first=True),
            valid_mask=torch.arange(max(lengths)) < torch.tensor(lengths)[:, None],
            prompt_mask=torch.arange(max(lengths)) < torch.tensor(prompt_lengths)[:, None],
            time_quantile=torch.tensor([random.random() for random in generators]),
        )
        return Batch(SingInputs(rows, flow), {"flow": sum(lengths) - sum(prompt_lengths)}, lengths)

    def _draw_row(self, item: BatchItem, corpus: Corpus, stage: int) -> Row:
        select_excerpts = select_long_excerpts if stage == LONG_STAGE else select_short_excerpts
        excerpts = select_excerpts(item, corpus, self.config)
        return build_row(*excerpts, self._ids, uses_melody=item.random.random() < self.config.drop_notes)

    def compute_losses(self, model: SingModel, inputs: SingInputs) -> Mapping[str, Tensor]:
        return {
            "flow": compute_flow_loss(model.velocity, inputs.flow, _encode_rows(model, inputs.rows)).total
        }

    def generate_samples(
        self, model: SingModel, items: Sequence[BatchItem], corpus: Corpus
    ) -> Iterable[tuple[str, Audio]]:
        network, device = model.velocity, self.hardware.device
        schedule = FlowSampling("fast", guidance=self.config.guidance).create_schedule("soulx")
        sampler = FlowSampler(
            network, schedule, network.compute_modulations(torch.tensor(schedule.times)), self.hardware
        )
        null_condition = network.compute_condition(
            torch.zeros(1, 1, network.config.hidden_size, device=device)
        )[0]
        vocoder = load_soulx_vocoder(self._frozen_tensors, device)
        for item in items:
            row = map_tensors(self.hardware.copy_to_device, self._draw_row(item, corpus, SHORT_STAGE))
            prompt, frame_count = row.mel[None, : row.prompt_length], len(row.mel) - row.prompt_length
            condition = network.compute_condition(network.cond_emb(_encode_rows(model, [row])), prompt)[0]
            [mel] = sampler(
                [
                    FlowInput(
                        _draw_noise(frame_count, item.random),
                        condition,
                        null_condition.expand(frame_count, -1),
                    )
                ]
            )
            yield item.example.id, Audio(vocoder(mel[None]).T.cpu().numpy(), SAMPLE_RATE)


def _encode_rows(model: SingModel, rows: Sequence[Row]) -> Tensor:
    """Return [batch, frames, feature_size]. Rows are encoded separately, as padding would change them."""
    features = [
        functional.embedding(row.token_indices, model(row.tokens)) + model.f0_encoder(row.pitch_bins)
        for row in rows
    ]
    return pad_sequence(features, batch_first=True)


def _draw_noise(frame_count: int, random: np.random.Generator) -> Tensor:
    return torch.from_numpy(random.standard_normal((frame_count, BAND_COUNT), np.float32))
