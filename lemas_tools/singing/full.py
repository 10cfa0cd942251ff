"""SoulX-Singer's synthesis: sing a score segment in the voice of a prompt."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import Series
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.audio import HOP, SAMPLE_RATE
from lemas_tools.models.soulx.content import compute_pitch_bins
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.music.soulx import SoulxSegment
from lemas_tools.singing.frames import Control, FrameTokens, tokenize_segment, tokenize_target_segment
from lemas_tools.singing.full_decoder import DecoderInput, SoulxDecoder
from lemas_tools.synthesis.schedules import FlowSampling

_MAX_NOTE_PITCH = 255


class SynthesisPrompt(NamedTuple):
    """The prompt's mel spectrogram, tokens and F0, cropped to the same 20 ms frames."""

    mel: Tensor
    frames: FrameTokens
    hz: Series


class SingerInputs(NamedTuple):
    """The prompt followed by the target. `tokens` is [tokens, 3], and the others are [frames]."""

    tokens: Tensor
    token_indices: Tensor
    pitch_bins: Tensor


class SoulxSinger:
    """Audio is mono at 24 kHz. Thread-safe."""

    def __init__(self, files: ModelFiles, runtime: Runtime, sampling: FlowSampling) -> None:
        checkpoint = SoulxCheckpoint(files, "sing", runtime.hardware)
        guidance = checkpoint.guidance if sampling.guidance is None else sampling.guidance
        schedule = replace(sampling, guidance=guidance).create_schedule("soulx")
        self.encoder = checkpoint.load_note_encoder()
        self.phone_table = checkpoint.load_phone_table(self.encoder.note_text_encoder.num_embeddings)
        self.decoder = SoulxDecoder(checkpoint, schedule, runtime)

    def encode_prompt(self, samples: Samples, segment: SoulxSegment) -> SynthesisPrompt:
        """Return the prompt's features. `samples` and `segment` start together; the longer is cropped."""
        tokens, token_indices = tokenize_segment(segment, self.phone_table)
        mel = self.decoder.compute_prompt_mel(samples[: len(token_indices) * HOP])
        return SynthesisPrompt(mel, FrameTokens(tokens, token_indices[: len(mel)]), segment.hz[: len(mel)])

    def sing(
        self, prompt: SynthesisPrompt, segment: SoulxSegment, control: Control, shift: int, seed: int
    ) -> Samples:
        """Return the audio from the start of `segment` to its end, `shift` semitones higher."""
        tokens, token_indices, bins = self.build_inputs(prompt, segment, control, shift)
        encoded = self.encoder(tokens)
        decoder_input = DecoderInput(prompt.mel, encoded[token_indices.to(encoded.device)], bins, seed)
        return self.decoder.decode(decoder_input, round((segment.end - segment.start) * SAMPLE_RATE))

    def build_inputs(
        self, prompt: SynthesisPrompt, segment: SoulxSegment, control: Control, shift: int
    ) -> SingerInputs:
        """Return the network inputs, with only the target shifted by `shift` semitones.

        The pitch input that `control` does not select is set to embedding row 0.
        """
        if control not in ("score", "melody"):
            raise UsageError(f"unknown control {control!r}; use score or melody")
        prompt_frames, target_frames = prompt.frames, tokenize_target_segment(segment, self.phone_table)
        tokens = torch.tensor(prompt_frames.tokens + target_frames.tokens)
        token_indices = torch.tensor(
            prompt_frames.token_indices
            + [len(prompt_frames.tokens) + index for index in target_frames.token_indices]
        )
        if control == "score":
            pitches = tokens[len(prompt_frames.tokens) :, 1]
            pitches.copy_((pitches + shift).clamp(0, _MAX_NOTE_PITCH) * (pitches > 0))
            return SingerInputs(tokens, token_indices, torch.zeros_like(token_indices))
        if not (len(prompt.hz) and len(segment.hz)):
            missing_input = "segment" if len(prompt.hz) else "prompt"
            raise RecordError("no_melody", f"the {missing_input} has no `f0` to follow; use --control score")
        tokens[:, 1] = 0
        target_bins = compute_pitch_bins(torch.tensor(segment.hz[: len(target_frames.token_indices)]), shift)
        return SingerInputs(
            tokens, token_indices, torch.cat([compute_pitch_bins(torch.tensor(prompt.hz)), target_bins])
        )
