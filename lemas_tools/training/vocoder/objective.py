"""The objective of `train vocoder`: a mel reconstruction loss and, after a warm-up, adversarial losses."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.read import Audio, stream_mono
from lemas_tools.models.checkpoint import read_checkpoint
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.run_directory import read_run
from lemas_tools.models.vocos.loader import load_vocoder
from lemas_tools.models.vocos.network import Vocos, VocosConfig
from lemas_tools.networks.tts_mel import BAND_COUNT, FFT_SIZE, HOP, SAMPLE_RATE, compute_log_mel
from lemas_tools.records.schema import Record, get_audio_span
from lemas_tools.training.initialization import load_trainable
from lemas_tools.training.objective import (
    DISCRIMINATOR_PREFIX,
    Batch,
    BatchItem,
    Config,
    Corpus,
    Features,
    InitialModel,
    Integers,
    NonNegativeFloat,
    Objective,
    PositiveInt,
    Proportion,
)
from lemas_tools.training.vocoder.discriminators import Discriminators, compute_gan_losses

_MAX_CHUNK_FRAMES = 1000  # long recordings are split, so that every second is drawn about equally often
_MIN_FRAMES = 8  # the largest discriminator window
_MIN_GAIN_DB, _MAX_GAIN_DB = -12, -1
_DISCRIMINATORS_NAME = DISCRIMINATOR_PREFIX.removesuffix(".")


class VocoderConfig(Config, frozen=True, kw_only=True):
    width: PositiveInt = 512
    layers: PositiveInt = 8
    crop_frames: Annotated[int, msgspec.Meta(ge=_MIN_FRAMES, le=_MAX_CHUNK_FRAMES)] = 64
    mel_only_share: Proportion = 0.02
    """The initial fraction of the steps, which has no discriminators and is many times faster."""
    critic_width: PositiveInt = 32
    mel_weight: NonNegativeFloat = 45


class VocoderInputs(NamedTuple):
    waveform: Tensor
    is_adversarial: bool


_BASE = VocoderConfig(steps=1_000_000, batch_frames=1024, learning_rate=2e-4, betas=(0.8, 0.9), clip_norm=100)
_MUON = msgspec.structs.replace(_BASE, optimizer="muon", learning_rate=2e-3)


class VocoderObjective(Objective[VocoderConfig, Vocos, VocoderInputs]):
    job = "vocoder"
    presets: ClassVar[Mapping[str, VocoderConfig]] = {
        "tiny": msgspec.structs.replace(
            _MUON,
            width=128,
            layers=3,
            critic_width=4,
            steps=2000,
            batch_frames=512,
            crop_frames=32,
            mel_only_share=1,
        ),
        "small": msgspec.structs.replace(
            _BASE, width=256, layers=6, critic_width=16, steps=200_000, learning_rate=5e-4, mel_only_share=0.1
        ),
        "base": _BASE,
    }
    fine_tuning: ClassVar[Mapping[str, Any]] = {**Objective.fine_tuning, "mel_only_share": 0}

    def get_feature_key(self) -> object:
        return 1

    def compute_features(self, record: Record) -> list[Features]:
        """Cache the peak-normalized waveform in float32. 16-bit noise would fill a mel's empty bands."""
        path, offset, duration = get_audio_span(record)
        waveform = np.concatenate(list(stream_mono(path, SAMPLE_RATE, offset, duration)))
        require_sound(waveform, _MIN_FRAMES * HOP)
        waveform /= max(waveform.max(), -waveform.min())
        chunks = np.array_split(waveform, -(-len(waveform) // (_MAX_CHUNK_FRAMES * HOP)))
        return [Features(len(chunk) // HOP, {"wave": chunk}) for chunk in chunks]

    def create_model(self, corpus: Corpus) -> InitialModel:
        config = self.config
        if self.base:
            model = self._load_base_model(self.base)
            sizes = model.config
            self.config = msgspec.structs.replace(config, width=sizes.hidden_size, layers=sizes.block_count)
        else:
            model = Vocos(
                VocosConfig(
                    BAND_COUNT, config.width, 3 * config.width, config.layers, FFT_SIZE, HOP, centred=True
                )
            )
        if config.mel_only_share < 1:
            model.add_module(_DISCRIMINATORS_NAME, Discriminators(config.critic_width))
        return InitialModel(model, list(model.backbone.convnext))

    def _load_base_model(self, base: ModelFiles) -> Vocos:
        load_vocoder(base, self.hardware)  # rejects a vocoder of another mel
        run = read_run(base, "vocoder")
        tensors = run.tensors if run else read_checkpoint(base.get_weights_path())
        return load_trainable(partial(Vocos, VocosConfig.from_tensors(tensors, HOP, centred=True)), tensors)

    def is_matrix(self, name: str, tensor: Tensor) -> bool:
        return ".pwconv" in name and tensor.ndim == 2

    def get_stage(self, step: int) -> int:
        return int(step >= self.config.mel_only_share * self.config.steps)

    def get_lengths(self, corpus: Corpus, stage: int) -> Integers:
        return np.full(len(corpus), self.config.crop_frames)

    def collate(self, items: Sequence[BatchItem], corpus: Corpus, stage: int) -> Batch[VocoderInputs]:
        waveforms = np.zeros((len(items), self.config.crop_frames * HOP), np.float32)
        for row, (example, _, random) in zip(waveforms, items, strict=True):
            samples = example.arrays["wave"]
            crop = samples[random.integers(max(len(samples) - len(row), 0) + 1) :][: len(row)]
            row[: len(crop)] = crop * 10 ** (random.uniform(_MIN_GAIN_DB, _MAX_GAIN_DB) / 20)
        parts = ("mel", "critic", "adversarial", "features") if stage else ("mel",)
        inputs = VocoderInputs(torch.from_numpy(waveforms), bool(stage))
        return Batch(inputs, dict.fromkeys(parts, len(items)), [item.frame_count for item in items])

    def compute_losses(self, model: Vocos, inputs: VocoderInputs) -> Mapping[str, Tensor]:
        # Phases are too large for half precision. The discriminators, which are most of the work, do use it.
        with torch.autocast(inputs.waveform.device.type, enabled=False):
            mel = compute_log_mel(inputs.waveform)
            generated = model(mel)
            losses = {"mel": (compute_log_mel(generated) - mel).abs().mean((1, 2)).sum()}
        if inputs.is_adversarial:
            losses |= compute_gan_losses(
                model.get_submodule(_DISCRIMINATORS_NAME), inputs.waveform, generated
            )
        return losses

    def get_loss_weights(self) -> Mapping[str, float]:
        return {"mel": self.config.mel_weight}

    def generate_samples(
        self, model: Vocos, items: Sequence[BatchItem], corpus: Corpus
    ) -> Iterable[tuple[str, Audio]]:
        for example, _, _ in items:
            waveform = torch.tensor(example.arrays["wave"]) / 2
            yield example.id, Audio(model(compute_log_mel(waveform)[None]).T.cpu().numpy(), SAMPLE_RATE)
