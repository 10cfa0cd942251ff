"""The singer's note encoder, pitch embedding and flow decoder, under the released checkpoint's names."""

from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.models.soulx.audio import BAND_COUNT, FFT_SIZE, SAMPLE_RATE
from lemas_tools.models.soulx.content import NoteEncoder, NoteEncoderConfig
from lemas_tools.models.soulx.network import SoulxVelocity, SoulxVelocityConfig
from lemas_tools.networks.loading import StateDict, select_prefix
from lemas_tools.networks.mel import create_mel_filters
from lemas_tools.training.initialization import load_trainable
from lemas_tools.training.sing.config import SingConfig

PHONE_TABLE = "note_text_encoder.weight"
MEL_PREFIX = "mel.model."

_NOTE_ROW_COUNT, _PITCH_BIN_COUNT = 256, 360
_FIRST_BIN_PITCH, _BINS_PER_SEMITONE = 24, 5  # the first bin is C1
_HARMONIC_WIDTH_HZ, _NOISE_FLOOR = 15, 0.03


class SingModel(NoteEncoder):
    """A subclass, since checkpoints store the note encoder at the top level. `forward` encodes notes."""

    def __init__(
        self, encoder: NoteEncoderConfig, decoder: SoulxVelocityConfig, pitch_row_count: int
    ) -> None:
        super().__init__(encoder)
        self.f0_encoder = nn.Embedding(pitch_row_count, encoder.hidden_size)
        self.cfm_decoder = nn.ModuleDict({"model": SoulxVelocity(decoder)})

    @property
    def velocity(self) -> SoulxVelocity:
        return cast(SoulxVelocity, self.cfm_decoder["model"])


def create_mel_tensors() -> dict[str, Tensor]:
    filters = torch.from_numpy(create_mel_filters(BAND_COUNT, FFT_SIZE, SAMPLE_RATE))
    return {"mel_basis": filters.T.contiguous(), "hann_window": torch.hann_window(FFT_SIZE)}


def load_singer(tensors: StateDict, head_count: int, predicts_mel: bool) -> SingModel:
    decoder = SoulxVelocityConfig.from_tensors(
        select_prefix(tensors, "cfm_decoder.model."), head_count, predicts_mel
    )
    build = partial(
        SingModel, NoteEncoderConfig.from_tensors(tensors), decoder, len(tensors["f0_encoder.weight"])
    )
    return load_trainable(build, tensors)


@torch.no_grad()
def create_singer(config: SingConfig, phone_count: int, mean_mel: Tensor) -> SingModel:
    """Return an untrained model whose output starts near `mean_mel` [bands]."""
    encoder = NoteEncoderConfig(
        phone_count, _NOTE_ROW_COUNT, _NOTE_ROW_COUNT, config.note_width, config.note_layers
    )
    decoder = SoulxVelocityConfig(
        band_count=BAND_COUNT,
        feature_size=config.note_width,
        hidden_size=config.width,
        inner_size=4 * config.width,
        head_count=config.heads,
        block_count=config.layers,
        predicts_mel=config.predicts_mel,
    )
    model = SingModel(encoder, decoder, _PITCH_BIN_COUNT + 1)
    model.velocity.diff_estimator.mel_out_mlp.get_parameter("2.bias").copy_(mean_mel)
    projection = nn.init.orthogonal_(torch.empty(BAND_COUNT, config.note_width))
    bin_pitches = _FIRST_BIN_PITCH + torch.arange(_PITCH_BIN_COUNT) / _BINS_PER_SEMITONE
    model.note_pitch_encoder.weight.copy_(_create_pitch_table(torch.arange(1, _NOTE_ROW_COUNT), projection))
    model.f0_encoder.weight.copy_(_create_pitch_table(bin_pitches, projection))
    return model


def _create_pitch_table(pitches: Tensor, projection: Tensor) -> Tensor:
    """Return a zero row for no pitch, and then the projected mel of each MIDI pitch's harmonics.

    Random rows would each have to learn this, and those of pitches that the corpus lacks never would.
    """
    hz, frequencies = 440 * 2 ** ((pitches[:, None] - 69) / 12), torch.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    harmonic_distance = frequencies - (frequencies / hz).round().clamp(min=1) * hz
    spectrum = (-(harmonic_distance / _HARMONIC_WIDTH_HZ).square()).exp() + _NOISE_FLOOR
    mel = (spectrum @ create_mel_tensors()["mel_basis"].T).log()
    rows = (mel - mel.mean(1, keepdim=True)) @ projection
    return functional.pad(functional.rms_norm(rows, rows.shape[1:], eps=1e-3), (0, 0, 1, 0))
