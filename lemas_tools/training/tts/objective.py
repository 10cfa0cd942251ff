"""The objective of `train tts`: flow matching on a masked span of the mel."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor

from lemas_tools.audio.read import Audio
from lemas_tools.errors import UsageError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.fetch import ModelFiles, compute_model_fingerprint, fetch_model
from lemas_tools.models.flow_tts.coarse_mel import COARSE_MEL_PREFIX, CoarseMelConfig
from lemas_tools.models.flow_tts.loader import PROSODY_PREFIX, Family, TtsCheckpoint, open_tts
from lemas_tools.models.flow_tts.network import HEAD_SIZE, DitConfig
from lemas_tools.models.vocos.loader import create_griffin_lim
from lemas_tools.networks.flow import FlowInput, FlowSampler
from lemas_tools.networks.loading import select_prefix
from lemas_tools.networks.tts_mel import BAND_COUNT, SAMPLE_RATE
from lemas_tools.records.schema import Record
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.synthesis.word_timed import NOISE_SCALE, apply_word_timed_defaults
from lemas_tools.training.batches import map_tensors
from lemas_tools.training.initialization import find_unseen_symbols, insert_rows, load_trainable
from lemas_tools.training.objective import Batch, BatchItem, Corpus, Features, InitialModel, Objective
from lemas_tools.training.tts.config import PRESETS, TtsConfig
from lemas_tools.training.tts.default_prompt import DefaultPromptSelector
from lemas_tools.training.tts.features import FeatureExtractor
from lemas_tools.training.tts.losses import compute_conditioning, compute_tts_losses
from lemas_tools.training.tts.model import SYMBOL_TABLE, TtsModel, TtsModelConfig
from lemas_tools.training.tts.rows import TtsInputs, count_loss_terms, draw_row, stack_rows

_FEATURES_VERSION = 1
_KIND = "a LEMAS-TTS or F5-TTS model"
_OPTIONAL_PREFIXES = ("ctc.", "accent.", "prosody_to_mel.", "transformer.prosody_text_proj.")
_COARSE_MEL_LOSS_WEIGHTS = {"sketch": 1.0, "layout": 0.2, "duration": 0.1}
_SAMPLE_PROMPT_FRACTION = 0.3


class TtsObjective(Objective[TtsConfig, TtsModel, TtsInputs]):
    job = "synth"
    presets = PRESETS

    def __init__(self, config: TtsConfig, base: ModelFiles | None, hardware: Hardware) -> None:
        self._base = open_tts(base) if base else None
        super().__init__(_copy_sizes(self._base, config) if self._base else config, base, hardware)
        self._family: Family = self._base.family if self._base else "lemas"
        self._prosody_source = (
            open_tts(fetch_model(config.prosody, "synth")) if config.prosody else self._base
        )
        encoder = self._prosody_source.load_prosody_encoder(hardware) if self._prosody_source else None
        if config.prosody and not encoder:
            raise UsageError(f"prosody: {config.prosody} has no prosody encoder; lemas-tts-prosody has one")
        if encoder and self.config.word_timed:
            raise UsageError("a word-timed model cannot have a prosody encoder; set word_timed: false")
        if not encoder:
            self._prosody_source = None
        vocabulary = frozenset(self._base.vocabulary if self._base else ())
        self._extractor = FeatureExtractor(self._family, vocabulary, self.config.word_timed, encoder)
        self._prompt_selector = DefaultPromptSelector()

    def get_feature_key(self) -> object:
        encoder = self._prosody_source and compute_model_fingerprint(self._prosody_source.files.name)
        return [
            _FEATURES_VERSION,
            self._family,
            sorted(self._extractor.vocabulary),
            self.config.word_timed,
            encoder,
        ]

    def compute_features(self, record: Record) -> list[Features]:
        return [self._extractor(record)]

    def observe_record(self, record: Record) -> None:
        self._prompt_selector.add_record(record)

    def write_extra_files(self, directory: Path) -> None:
        self._prompt_selector.write_prompt(directory)

    def create_model(self, corpus: Corpus) -> InitialModel:
        base_symbols = self._base.symbols if self._base else []
        vocabulary = [*base_symbols, *(unseen := find_unseen_symbols(corpus, base_symbols))]
        self._ids = {symbol: id_ for id_, symbol in enumerate(vocabulary)}
        self._languages = list(corpus.languages)
        config = read_model_config(self._base) if self._base else _create_model_config(self.config)
        statistics: dict[str, Any] = {"family": self._family, "variant": asdict(config.dit.variant)}
        encoder: Mapping[str, Tensor] = {}
        if self._prosody_source:
            encoder, statistics["prosody_dilations"] = self._prosody_source.read_prosody_weights()
        prosody_size = len(encoder["fc.weight"]) if encoder else config.dit.prosody_size
        dit_config = replace(config.dit, symbol_count=len(vocabulary), prosody_size=prosody_size)
        config = replace(config, dit=dit_config, language_count=len(self._languages))
        model, new_names = _extend_base_model(self._base, config) if self._base else (TtsModel(config), [])
        blocks = list(model.transformer.transformer_blocks)
        return InitialModel(
            model,
            blocks,
            modulation_layers=[block.attn_norm for block in blocks],
            frozen_tensors={
                PROSODY_PREFIX + name: x.to(torch.float32, copy=True) for name, x in encoder.items()
            },
            vocabulary=vocabulary,
            statistics=statistics,
            unseen_symbols=unseen if self._base else (),
            new_tensor_names=new_names,
        )

    def is_matrix(self, name: str, tensor: Tensor) -> bool:
        return tensor.ndim == 2 and any(part in name for part in (".attn.", ".ff.", ".pwconv"))

    def collate(self, items: Sequence[BatchItem], corpus: Corpus, stage: int) -> Batch[TtsInputs]:
        inputs = stack_rows([draw_row(item, self.config, self._ids, self._languages) for item in items])
        counts = count_loss_terms(inputs.rows)
        return Batch(
            inputs, {part: counts[part] for part in self.get_loss_weights()}, inputs.frame_counts.tolist()
        )

    def compute_losses(self, model: TtsModel, inputs: TtsInputs) -> Mapping[str, Tensor]:
        return compute_tts_losses(model, inputs)

    def get_loss_weights(self) -> Mapping[str, float]:
        accent = {"accent": self.config.accent_weight} if len(self._languages) > 1 else {}
        coarse_mel = _COARSE_MEL_LOSS_WEIGHTS if self.config.word_timed else {}
        return {"flow": 1.0, "ctc": self.config.ctc_weight} | accent | coarse_mel

    def generate_samples(
        self, model: TtsModel, items: Sequence[BatchItem], corpus: Corpus
    ) -> Iterator[tuple[str, Audio]]:
        """Continue each example from its beginning, with its original duration."""
        dit, device, draft = model.transformer, self.hardware.device, FlowSampling("draft")
        sampling, scale = (
            (apply_word_timed_defaults(draft), NOISE_SCALE) if self.config.word_timed else (draft, 1.0)
        )
        schedule = sampling.create_schedule(self._family)
        sampler = FlowSampler(
            dit, schedule, dit.compute_modulations(torch.tensor(schedule.times)), self.hardware
        )
        for item in items:
            inputs = map_tensors(self.hardware.copy_to_device, self.collate([item], corpus, 0).inputs)
            rows, frames = inputs.rows, torch.arange(item.frame_count, device=device)
            prompt_mask = frames[None] < _SAMPLE_PROMPT_FRACTION * item.frame_count
            conditional, unconditional = (
                compute_conditioning(
                    model,
                    inputs._replace(rows=rows._replace(prompt_mask=prompt_mask & ~drops, drops_text=drops)),
                )
                for drops in torch.tensor([[False], [True]], device=device)
            )
            conditions = (dit.compute_condition(x.prompt, x.text)[0] for x in (conditional, unconditional))
            [generated] = sampler([FlowInput(scale * rows.noise[0], *conditions)])
            mel = rows.mel.where(prompt_mask[:, :, None], conditional.coarse_mel + generated)
            yield item.example.id, Audio(create_griffin_lim(device)(mel).T.cpu().numpy(), SAMPLE_RATE)


def read_model_config(base: TtsCheckpoint) -> TtsModelConfig:
    with translate_load_errors(base.files.name, _KIND):
        dit = DitConfig.from_tensors(select_prefix(base.tensors, "transformer."), base.variant)
        ctc_weight, coarse_tensors = (
            base.tensors.get("ctc.proj.0.weight"),
            select_prefix(base.tensors, COARSE_MEL_PREFIX),
        )
        return TtsModelConfig(
            dit,
            ctc_size=dit.hidden_size if ctc_weight is None else len(ctc_weight),
            coarse_mel=CoarseMelConfig.from_tensors(coarse_tensors) if coarse_tensors else None,
        )


def _create_model_config(config: TtsConfig) -> TtsModelConfig:
    dit = DitConfig(
        band_count=BAND_COUNT,
        symbol_count=0,
        hidden_size=config.width,
        head_count=config.width // HEAD_SIZE,
        inner_size=2 * config.width,
        block_count=config.depth,
        text_size=config.text_width,
        text_block_count=0 if config.word_timed else config.text_depth,
    )
    coarse_mel = (
        CoarseMelConfig(BAND_COUNT, config.text_width, config.text_depth) if config.word_timed else None
    )
    return TtsModelConfig(dit, ctc_size=config.width, coarse_mel=coarse_mel)


def _copy_sizes(base: TtsCheckpoint, config: TtsConfig) -> TtsConfig:
    model = read_model_config(base)
    return msgspec.structs.replace(
        config,
        width=model.dit.hidden_size,
        depth=model.dit.block_count,
        text_width=model.dit.text_size,
        text_depth=model.coarse_mel.block_count if model.coarse_mel else model.dit.text_block_count,
        word_timed=base.is_word_timed,
    )


def _extend_base_model(base: TtsCheckpoint, config: TtsModelConfig) -> tuple[TtsModel, list[str]]:
    """Return the model of `config` with the weights of `base`, and the names of new or extended tensors."""
    # An accent head is specific to the languages of one corpus.
    tensors = {name: x for name, x in base.tensors.items() if not name.startswith("accent.")}
    heads = TtsModel(replace(config, dit=replace(config.dit, block_count=0))).state_dict()
    new = {
        name: x for name, x in heads.items() if name.startswith(_OPTIONAL_PREFIXES) and name not in tensors
    }
    if row_count := config.dit.symbol_count - len(base.symbols):
        new[SYMBOL_TABLE] = insert_rows(tensors[SYMBOL_TABLE], row_count)
        for name in ("ctc.ctc_proj.weight", "ctc.ctc_proj.bias"):
            if name in tensors:  # the CTC blank stays the last row
                new[name] = insert_rows(tensors[name], row_count, len(base.symbols))
    with translate_load_errors(base.files.name, _KIND):
        return load_trainable(partial(TtsModel, config), tensors | new), sorted(new)
