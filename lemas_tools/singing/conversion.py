"""SoulX-Singer's voice conversion: re-synthesize singing in the voice of a prompt."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import Series
from lemas_tools.errors import RecordError
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.audio import HOP, SAMPLE_RATE
from lemas_tools.models.soulx.content import compute_pitch_bins, compute_whisper_features
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.singing.conversion_windows import MAX_WINDOW_FRAMES
from lemas_tools.singing.full_decoder import DecoderInput, SoulxDecoder
from lemas_tools.synthesis.schedules import FlowSampling

_F0_LENGTH_TOLERANCE_FRAMES = 5  # pitch trackers pad the edges differently


class ConversionPrompt(NamedTuple):
    """The prompt's features, each with one row per 20 ms frame."""

    mel: Tensor
    content: Tensor
    pitch_bins: Tensor


class VoiceConverter:
    """Audio is mono at 24 kHz, and `f0` is in Hz with a 20 ms hop. Thread-safe."""

    def __init__(self, files: ModelFiles, runtime: Runtime, sampling: FlowSampling) -> None:
        schedule, checkpoint = (
            sampling.create_schedule("soulx"),
            SoulxCheckpoint(files, "convert", runtime.hardware),
        )
        self.whisper = checkpoint.load_whisper_encoder()
        self.decoder = SoulxDecoder(checkpoint, schedule, runtime)
        self._encoder_batcher = runtime.create_batcher(self._encode_waveforms, lambda _: 1, 0)

    def encode_prompt(self, samples: Samples, f0: Series) -> ConversionPrompt:
        """Return the mel spectrogram, Whisper features and pitch bins of the prompt audio."""
        mel = self.decoder.compute_prompt_mel(samples)
        content, bins = self._extract_features(samples, f0, 0)
        return ConversionPrompt(mel, content[: len(mel)], bins[: len(mel)])

    def convert(
        self, prompt: ConversionPrompt, samples: Samples, f0: Series, shift: int, seed: int
    ) -> Samples:
        """Return `samples` in the voice of `prompt`, `shift` semitones higher and of equal length.

        The input may last up to `MAX_WINDOW_FRAMES`; `plan_conversion_windows` splits a song to fit.
        """
        if len(samples) > MAX_WINDOW_FRAMES * HOP:
            seconds, max_seconds = len(samples) / SAMPLE_RATE, MAX_WINDOW_FRAMES * HOP // SAMPLE_RATE
            raise RecordError(
                "too_long", f"the audio lasts {seconds:.2f} s, expected at most {max_seconds} s; cut it"
            )
        content, bins = self._extract_features(samples, f0, shift)
        decoder_input = DecoderInput(
            prompt.mel, torch.cat([prompt.content, content]), torch.cat([prompt.pitch_bins, bins]), seed
        )
        return self.decoder.decode(decoder_input, len(samples))

    def _extract_features(self, samples: Samples, f0: Series, shift: int) -> tuple[Tensor, Tensor]:
        """Return the Whisper features [frames, hidden] and the pitch bins [frames]."""
        waveform = functional.pad(torch.tensor(samples, dtype=torch.float32), (0, max(0, HOP - len(samples))))
        frame_count = math.ceil(len(waveform) / HOP)
        if abs(len(f0) - frame_count) > _F0_LENGTH_TOLERANCE_FRAMES:
            raise RecordError("bad_f0", f"f0 has {len(f0)} values, expected {frame_count} (one per 20 ms)")
        bins = functional.pad(compute_pitch_bins(torch.tensor(f0), shift), (0, frame_count - len(f0)))
        return next(self._encoder_batcher.map([waveform])), bins

    def _encode_waveforms(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        return [compute_whisper_features(self.whisper, waveform) for waveform in waveforms]
