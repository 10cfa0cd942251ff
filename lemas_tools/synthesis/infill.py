"""Mel spectrogram infilling. Synthesis generates frames after a prompt; editing generates inner frames."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchaudio.functional import resample

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.flow_tts.loader import TtsCheckpoint
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.flow import FlowInput, FlowSampler, FlowSchedule
from lemas_tools.networks.tts_mel import HOP, SAMPLE_RATE, compute_log_mel

MAX_INFILL_FRAMES = 4096

_TARGET_RMS = 0.1
_MAX_BATCH_FRAMES = 16_384


class ReferenceFeatures(NamedTuple):
    """The model's input features for a recording."""

    mel: Tensor
    """[frames, bands]"""
    prosody: Tensor | None
    gain: float
    """The gain applied to a quiet recording. The output is divided by it."""


class InfillRequest(NamedTuple):
    reference: ReferenceFeatures
    ids: Sequence[int]
    """Token ids of the complete text, for both known and generated frames."""
    noise: Tensor
    """[frames, bands]. Frames after the end of the reference are generated."""
    infill_mask: Tensor | None = None
    """[reference frames]: True at frames that are also generated."""
    condition_noise: Tensor | None = None
    """Shaped like `noise`. If set, the model is conditioned only on the reference's mean spectrum."""
    aligned_text: Tensor | None = None
    """[frames, width]: a word-timed model's text embedding, used instead of `ids`."""


def prepare_model_waveform(
    samples: Samples, sample_rate: int, normalize: bool = True
) -> tuple[Tensor, float]:
    """Return `samples` at 24 kHz and the applied gain. `normalize` raises quiet audio to the training RMS."""
    wave = torch.from_numpy(samples)
    rms = max(float(wave.square().mean().sqrt()), 1e-6)
    gain = max(1.0, _TARGET_RMS / rms) if normalize else 1.0
    return resample(wave * gain, sample_rate, SAMPLE_RATE), gain


def compute_infill_length(requested_frames: int, token_count: int, reference_frames: int) -> int:
    """Return the total frame count: at least one more than the tokens and than the reference frames."""
    return max(requested_frames, token_count + 1, reference_frames + 1)


class Infiller:
    def __init__(
        self,
        checkpoint: TtsCheckpoint,
        vocoder: Callable[[Sequence[Tensor]], list[Tensor]],
        schedule: FlowSchedule,
        runtime: Runtime,
        plain_mel: bool = False,
    ) -> None:
        """With `plain_mel`, the prosody embedding is added to the text only, and not to the mel."""
        self._hardware, self._family, self._plain_mel = runtime.hardware, checkpoint.family, plain_mel
        self._vocoder = runtime.create_batcher(vocoder, len, _MAX_BATCH_FRAMES)
        self._is_word_timed = checkpoint.is_word_timed
        self.dit = checkpoint.load_dit(runtime.hardware)
        self._prosody_encoder = checkpoint.load_prosody_encoder(runtime.hardware)
        if self._prosody_encoder:
            self._prosody_to_mel = checkpoint.load_prosody_projection(runtime.hardware)
        modulations = self.dit.compute_modulations(torch.tensor(schedule.times))
        self._sampler = FlowSampler(self.dit, schedule, modulations, runtime.hardware)
        self._batcher = runtime.create_batcher(
            self._fill_batch,
            lambda request: len(request.noise),
            _MAX_BATCH_FRAMES,
            self.dit.transformer_blocks,
        )

    def extract_features(
        self, samples: Samples, sample_rate: int, normalize: bool = True
    ) -> ReferenceFeatures:
        """Return the features of mono `samples`. `normalize` raises quiet audio to the training RMS."""
        wave, gain = prepare_model_waveform(samples, sample_rate, normalize)
        prosody = (
            self._prosody_encoder(resample(wave, SAMPLE_RATE, SPEECH_SAMPLE_RATE))
            if self._prosody_encoder
            else None
        )
        return ReferenceFeatures(compute_log_mel(wave).to(self._hardware.device), prosody, gain)

    def fill(self, request: InfillRequest) -> Tensor:
        """Return the complete mel [frames, bands], with the known frames unchanged."""
        if self._is_word_timed and request.aligned_text is None:
            raise UsageError("a word-timed model cannot edit; train one with `word_timed: false`")
        if len(request.noise) > MAX_INFILL_FRAMES:
            seconds, max_seconds = (
                frame_count * HOP / SAMPLE_RATE for frame_count in (len(request.noise), MAX_INFILL_FRAMES)
            )
            raise RecordError(
                "too_long", f"the input lasts {seconds:.0f} s; the model's maximum is {max_seconds:.0f} s"
            )
        return next(self._batcher.map([request]))

    def vocode(self, mel: Tensor, reference: ReferenceFeatures) -> Samples:
        """Return 24 kHz samples for `mel` [frames, bands], at the reference's original level."""
        wave = next(self._vocoder.map([mel])) / reference.gain
        if not wave.isfinite().all():
            raise RecordError("bad_output", "the output has NaN or infinite samples; try --precision float32")
        return wave.numpy()

    def build_flow(self, request: InfillRequest) -> FlowInput:
        """Return the initial noise and both conditions for classifier-free guidance."""
        frame_count, token_count, device = len(request.noise), len(request.ids), self._hardware.device
        mel = functional.pad(request.reference.mel, (0, 0, 0, frame_count - len(request.reference.mel)))
        if request.aligned_text is None:
            texts = [
                self.dit.text_embed(torch.tensor([request.ids]), frame_count, dropped)
                for dropped in (False, True)
            ]
        else:
            texts = [request.aligned_text[None], 0 * request.aligned_text[None]]
        if (prosody := request.reference.prosody) is not None:
            for text in texts:  # the null branch keeps the prosody, as in training
                text[:, :token_count] += self.dit.prosody_text_proj(prosody[None, None])
        if request.condition_noise is not None:
            mean = request.reference.mel.mean(0)
            blurred = 0.1 * request.condition_noise.to(device) + mean
            mel = blurred * mean / blurred.mean(0) if self._family == "lemas" else torch.zeros_like(mel)
        elif prosody is not None and not self._plain_mel:
            mel = mel + self._prosody_to_mel(prosody[None, None])[0]
        masked_mel = (mel * self._compute_known_mask(request))[None]
        return FlowInput(
            request.noise,
            self.dit.compute_condition(masked_mel, texts[0])[0],
            self.dit.compute_condition(0 * masked_mel, texts[1])[0],
        )

    def _fill_batch(self, requests: Sequence[InfillRequest]) -> list[Tensor]:
        mels = []
        for request, mel in zip(
            requests, self._sampler([self.build_flow(request) for request in requests]), strict=True
        ):
            reference_mel = request.reference.mel
            if request.condition_noise is not None and self._family == "lemas":
                mel[len(reference_mel) :] += reference_mel.mean(0) - mel[len(reference_mel) :].mean(0)
            mels.append(
                torch.where(
                    self._compute_known_mask(request),
                    functional.pad(reference_mel, (0, 0, 0, len(mel) - len(reference_mel))),
                    mel,
                )
            )
        return mels

    def _compute_known_mask(self, request: InfillRequest) -> Tensor:
        """Return a mask [frames, 1] that is True at frames taken from the reference."""
        known = torch.arange(len(request.noise)) < len(request.reference.mel)
        if request.infill_mask is not None:
            known[: len(request.infill_mask)] &= ~request.infill_mask
        return known[:, None].to(self._hardware.device)
