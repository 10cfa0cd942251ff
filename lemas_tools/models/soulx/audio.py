"""The mel spectrogram that SoulX-Singer generates, and its vocoder."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.thread_pool import map_frame_chunks
from lemas_tools.models.vocos.network import load_vocos
from lemas_tools.networks.griffin_lim import GriffinLim
from lemas_tools.networks.loading import StateDict, select_prefix

SAMPLE_RATE = 24_000
HOP = 480
BAND_COUNT = 128
FFT_SIZE = 1920
MEL_MEAN, MEL_VARIANCE = -4.92, 8.14

SoulxVocoder = Callable[[Tensor], Tensor]
"""Maps the normalized mel [batch, frames, bands] to [batch, samples]."""


class SoulxMel:
    """`tensors` are those under `mel.model.`."""

    def __init__(self, tensors: StateDict) -> None:
        self._filters, self._window = (tensors[name].float() for name in ("mel_basis", "hann_window"))

    def __call__(self, waveform: Tensor) -> Tensor:
        """Turn [samples], at least two frames long, into the normalized [samples // HOP, BAND_COUNT]."""
        padded = functional.pad(waveform[None], 2 * [(FFT_SIZE - HOP) // 2], "reflect")[0]
        spectrum = torch.stft(padded, FFT_SIZE, HOP, window=self._window, center=False, return_complex=True)
        magnitudes = (torch.view_as_real(spectrum).square().sum(2) + 1e-9).sqrt()
        return ((self._filters @ magnitudes).T.clamp(min=1e-5).log() - MEL_MEAN) / MEL_VARIANCE**0.5


def load_soulx_vocoder(tensors: StateDict, device: torch.device) -> SoulxVocoder:
    """Load the float32 vocoder of a whole checkpoint. A model trained from scratch gets Griffin-Lim."""
    if not (vocoder_tensors := select_prefix(tensors, "vocoder.model.")):
        invert = GriffinLim(tensors["mel.model.mel_basis"].T.to(device, torch.float32), HOP, centred=False)
        return lambda mel: invert(mel * MEL_VARIANCE**0.5 + MEL_MEAN)
    if not torch.allclose(
        vocoder_tensors["head.istft.window"].float(), torch.hann_window(FFT_SIZE), atol=1e-3
    ):
        raise ValueError("its vocoder's head.istft.window is not a Hann window")
    vocoder = load_vocos(vocoder_tensors, HOP, centred=False, device=device)
    # This Vocos has twenty times the weights of the speech one, so its linear layers run in parallel.
    for block in vocoder.backbone.convnext if device.type == "cpu" else ():
        block.pwconv1, block.pwconv2 = (_Threaded(layer) for layer in (block.pwconv1, block.pwconv2))
    return vocoder


class _Threaded(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return map_frame_chunks(self.layer, x)
