"""Decode frame features to audio: the part of SoulX-Singer that synthesis and conversion share."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.audio import BAND_COUNT, HOP, SAMPLE_RATE
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.networks.flow import FlowInput, FlowSampler, FlowSchedule, create_seeded_noise

MAX_PROMPT_SECONDS = 30

_MIN_PROMPT_FRAMES = 5
_MAX_BATCH_FRAMES = 16_384


class DecoderInput(NamedTuple):
    prompt_mel: Tensor
    content: Tensor
    """[frames, hidden]: the prompt's frames, followed by the target's."""
    pitch_bins: Tensor
    """[frames]"""
    seed: int


class SoulxDecoder:
    def __init__(self, checkpoint: SoulxCheckpoint, schedule: FlowSchedule, runtime: Runtime) -> None:
        self._mel, self._pitch_table = checkpoint.mel, checkpoint.pitch_table
        self.velocity, self.vocoder = checkpoint.load_velocity(), checkpoint.load_vocoder()
        self._null_condition = self.velocity.compute_condition(
            self._pitch_table.new_zeros(1, 1, self.velocity.config.hidden_size)
        )
        modulations = self.velocity.compute_modulations(torch.tensor(schedule.times))
        self.sampler = FlowSampler(self.velocity, schedule, modulations, runtime.hardware)
        self._batcher = runtime.create_batcher(
            self._decode_batch,
            lambda decoder_input: len(decoder_input.content),
            _MAX_BATCH_FRAMES,
            self.velocity.diff_estimator.layers,
        )

    def compute_prompt_mel(self, samples: Samples) -> Tensor:
        """Return the mel spectrogram [frames, bands] of mono `samples` at 24 kHz."""
        if not _MIN_PROMPT_FRAMES * HOP <= len(samples) <= MAX_PROMPT_SECONDS * SAMPLE_RATE:
            limits = f"{_MIN_PROMPT_FRAMES * HOP / SAMPLE_RATE} to {MAX_PROMPT_SECONDS} s"
            raise RecordError(
                "bad_prompt", f"a prompt must last {limits}, not {len(samples) / SAMPLE_RATE:.2f} s"
            )
        return self._mel(torch.tensor(samples, dtype=torch.float32)).to(self._pitch_table.device)

    def decode(self, decoder_input: DecoderInput, sample_count: int) -> Samples:
        """Return the audio of the frames after the prompt, cropped or padded to `sample_count`."""
        waveform = next(self._batcher.map([decoder_input]))
        if not waveform.isfinite().all():
            raise RecordError(
                "bad_output", "the model produced NaN or infinite samples; try --precision float32"
            )
        return functional.pad(waveform, (0, sample_count - len(waveform))).numpy()

    def build_flow(self, decoder_input: DecoderInput) -> FlowInput:
        """Return the initial noise and the conditioning for the flow sampler."""
        frame_count = len(decoder_input.content) - len(decoder_input.prompt_mel)
        features = (
            decoder_input.content + self._pitch_table[decoder_input.pitch_bins.to(self._pitch_table.device)]
        )
        condition = self.velocity.compute_condition(
            self.velocity.cond_emb(features[None]), decoder_input.prompt_mel[None]
        )
        return FlowInput(
            create_seeded_noise(frame_count, BAND_COUNT, decoder_input.seed),
            condition[0],
            self._null_condition[0].expand(frame_count, -1),
        )

    def _decode_batch(self, decoder_inputs: Sequence[DecoderInput]) -> list[Tensor]:
        mels = self.sampler([self.build_flow(decoder_input) for decoder_input in decoder_inputs])
        return [self.vocoder(mel[None])[0].cpu() for mel in mels]
