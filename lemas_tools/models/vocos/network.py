"""Vocos: a mel spectrogram to a waveform, through one inverse Fourier transform."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.convnext import ConvNextBlock
from lemas_tools.networks.layers import SMALL_DEVIATION, Linear, create_sequential
from lemas_tools.networks.loading import StateDict, count_modules, load_network
from lemas_tools.networks.overlap_add import compute_overlap_add
from lemas_tools.networks.packing import UNPACKED, Packing

_MAX_MAGNITUDE = 100.0
_KERNEL_SIZE = 7
_EPS = 1e-6


@dataclass(frozen=True)
class VocosConfig:
    band_count: int
    hidden_size: int
    inner_size: int
    block_count: int
    fft_size: int
    hop: int
    centred: bool
    """Centred frames give (frames - 1) * hop samples, and the others frames * hop."""

    @classmethod
    def from_tensors(cls, tensors: StateDict, hop: int, centred: bool) -> Self:
        inner_size, hidden_size = tensors["backbone.convnext.0.pwconv1.weight"].shape
        band_count, fft_size = tensors["backbone.embed.weight"].shape[1], len(tensors["head.out.weight"]) - 2
        block_count = count_modules(tensors, "backbone.convnext")
        return cls(band_count, hidden_size, inner_size, block_count, fft_size, hop, centred)


class Vocos(nn.Module):
    def __init__(self, config: VocosConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone = VocosBackbone(config)
        self.head = create_sequential(
            {
                "out": Linear(
                    config.hidden_size, config.fft_size + 2, quantize=False, deviation=SMALL_DEVIATION
                )
            }
        )
        self.window = nn.Buffer(torch.hann_window(config.fft_size, device="cpu"), persistent=False)

    def forward(self, mel: Tensor, packing: Packing = UNPACKED) -> Tensor:
        """Turn [batch, frames, bands], without padding, into float32 [batch, samples]."""
        fft_size, hop = self.config.fft_size, self.config.hop
        log_magnitude, phase = self.head(self.backbone(mel, packing)).float().chunk(2, dim=2)
        frames = torch.fft.irfft(torch.polar(log_magnitude.exp().clamp(max=_MAX_MAGNITUDE), phase))
        squared_windows = self.window.square().expand(1, mel.shape[1], -1)
        waveform, envelope = (
            compute_overlap_add(packing.clear_gaps(x), hop) for x in (frames * self.window, squared_windows)
        )
        margin = fft_size // 2 if self.config.centred else (fft_size - hop) // 2
        return waveform[:, margin:-margin] / envelope[:, margin:-margin]

    def decode_batch(self, mels: Sequence[Tensor]) -> list[Tensor]:
        """Turn each [frames, bands] into [samples] on the CPU, in one pass."""
        hop, gap_length = self.config.hop, max(_KERNEL_SIZE // 2, self.config.fft_size // self.config.hop)
        packing = Packing.from_lengths([len(mel) for mel in mels], gap_length, self.window.device)
        waveform = self(packing.pack(mels)[None], packing)[0].cpu()
        spans = packing.spans or [(0, len(mels[0]))]
        return [waveform[start * hop : (stop - self.config.centred) * hop] for start, stop in spans]


def load_vocos(tensors: StateDict, hop: int, centred: bool, device: torch.device) -> Vocos:
    """Load it in float32: it is a small part of the work, and its phases span many periods."""
    build = partial(Vocos, VocosConfig.from_tensors(tensors, hop, centred))
    return load_network(build, tensors, Hardware(device, "float32"))


class VocosBackbone(nn.Module):
    def __init__(self, config: VocosConfig) -> None:
        super().__init__()
        self.embed = Linear(config.band_count, config.hidden_size, _KERNEL_SIZE, deviation=SMALL_DEVIATION)
        self.norm = nn.LayerNorm(config.hidden_size, _EPS)
        self.convnext = nn.ModuleList(
            ConvNextBlock(config.hidden_size, config.inner_size, 1 / config.block_count)
            for _ in range(config.block_count)
        )
        self.final_layer_norm = nn.LayerNorm(config.hidden_size, _EPS)

    def forward(self, mel: Tensor, packing: Packing = UNPACKED) -> Tensor:
        padded = functional.pad(mel.to(self.norm.weight), (0, 0, _KERNEL_SIZE // 2, _KERNEL_SIZE // 2))
        x = self.norm(self.embed(padded))
        for block in self.convnext:
            x = block(x, packing)
        return self.final_layer_norm(x)
