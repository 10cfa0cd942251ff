"""Mel-Band RoFormer (Wang, Lu and Won, 2023): attention along time and across bands gives a complex mask."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.attention import Attention
from lemas_tools.networks.layers import Linear, ModuleList, create_sequential
from lemas_tools.networks.loading import StateDict, count_modules, create_parameter, keep_float32
from lemas_tools.networks.rotary import apply_rotary_embedding, compute_rotary_embedding

# A CPU takes a few sequences through a whole layer, so that no activation leaves its cache.
_CPU_CHUNK_TOKENS = 600
_INT8_BLOCK_SIZE = 128  # half the quantization noise of the default


@dataclass(frozen=True)
class BandConfig:
    """The STFT and its mel bands, which the tensors do not show."""

    sample_rate: int
    channel_count: int
    fft_size: int
    window_size: int
    hop: int
    band_count: int

    def compute_band_bins(self) -> list[slice]:
        """Return the supports of Slaney's mel triangles, extended to the lowest and highest bin."""
        hz = np.linspace(0, self.sample_rate / 2, self.fft_size // 2 + 1)
        mels = np.where(hz < 1000, hz * 0.015, 15 + np.log(np.maximum(hz, 1) / 1000) * 27 / np.log(6.4))
        corners = np.linspace(0, mels[-1], self.band_count + 2)
        starts = [0, *np.searchsorted(mels, corners[1:-2], "right").tolist()]
        stops = [*np.searchsorted(mels, corners[2:-1], "left").tolist(), len(hz)]
        return list(map(slice, starts, stops))


@dataclass(frozen=True)
class RoformerConfig:
    bands: BandConfig
    stem_index: int
    """The one stem to compute. The mask layers of the others, nearly half of a file, are never read."""
    hidden_size: int
    inner_size: int
    head_count: int
    head_size: int
    layer_count: int
    block_counts: tuple[int, ...]
    """In a layer's transformer along time, and in the one across bands."""
    mask_sizes: tuple[int, ...]
    """The hidden sizes of a band's mask estimator."""

    @classmethod
    def from_tensors(cls, tensors: StateDict, bands: BandConfig, stem_index: int) -> Self:
        block, mask = "layers.0.0.layers.0", f"mask_estimators.{stem_index}.to_freqs.0.0"
        inner_size, hidden_size = tensors[f"{block}.1.net.1.weight"].shape
        head_count = len(tensors[f"{block}.0.to_gates.weight"])
        mask_indices = range(count_modules(tensors, mask) - 1)
        return cls(
            *(bands, stem_index, hidden_size, inner_size, head_count),
            head_size=len(tensors[f"{block}.0.to_qkv.weight"]) // (3 * head_count),
            layer_count=count_modules(tensors, "layers"),
            block_counts=tuple(count_modules(tensors, f"layers.0.{axis}.layers") for axis in (0, 1)),
            mask_sizes=tuple(len(tensors[f"{mask}.{2 * index}.weight"]) for index in mask_indices),
        )


class MelRoformer(nn.Module):
    def __init__(self, config: RoformerConfig) -> None:
        super().__init__()
        self.config, self.band_bins = config, config.bands.compute_band_bins()
        self.max_chunk_tokens = 1 << 30
        band_sizes = [2 * config.bands.channel_count * (bins.stop - bins.start) for bins in self.band_bins]
        embeddings = nn.ModuleList(_BandEmbedding(size, config.hidden_size) for size in band_sizes)
        self.band_split: Any = nn.ModuleDict({"to_features": embeddings})
        self.layers = ModuleList[ModuleList[RoformerTransformer]](
            ModuleList(RoformerTransformer(config, block_count) for block_count in config.block_counts)
            for _ in range(config.layer_count)
        )
        estimators = nn.ModuleList(_create_mask_estimator(config, size) for size in band_sizes)
        self.mask_estimators: Any = create_sequential({f"{config.stem_index}.to_freqs": estimators})
        self.window = nn.Buffer(torch.hann_window(config.bands.window_size, device="cpu"), persistent=False)
        coverage = torch.zeros(config.bands.fft_size // 2 + 1, 1, device="cpu")
        for bins in self.band_bins:
            coverage[bins] += 1
        self.band_coverage = nn.Buffer(coverage, persistent=False)

    def forward(self, waveforms: Tensor) -> Tensor:
        """Return the stem of [batch, channels, samples], a whole number of hops, in the same shape."""
        bands, spectrum = self.config.bands, self.compute_spectrum(waveforms)
        x = self.embed_bands(spectrum)
        for time_transformer, band_transformer in self.layers:
            self.apply_transformer(time_transformer, x.flatten(0, 1))
            self.apply_transformer(band_transformer, x.flatten(1, 2).transpose(0, 1))
        mask = torch.zeros_like(spectrum)
        for bins, band_mask in zip(self.band_bins, self.iterate_band_masks(x), strict=True):
            mask[:, :, bins] += torch.view_as_complex(band_mask.unflatten(2, (-1, bands.channel_count, 2)))
        stem = (spectrum * mask / self.band_coverage).transpose(1, 3).flatten(0, 1)
        return torch.istft(stem, bands.fft_size, bands.hop, bands.window_size, self.window).view_as(waveforms)

    def compute_spectrum(self, waveforms: Tensor) -> Tensor:
        """Return complex [batch, frames, bins, channels]."""
        bands = self.config.bands
        sizes = bands.fft_size, bands.hop, bands.window_size
        spectrum = torch.stft(waveforms.flatten(0, 1), *sizes, self.window, return_complex=True)
        return spectrum.unflatten(0, waveforms.shape[:2]).transpose(1, 3).contiguous()

    def embed_bands(self, spectrum: Tensor) -> Tensor:
        """Return [bands, batch, frames, hidden_size], which stays in float32 at any precision."""
        bands = (torch.view_as_real(spectrum[:, :, bins]).flatten(2) for bins in self.band_bins)
        pairs = zip(self.band_split["to_features"], bands, strict=True)
        return torch.stack([embedding(band) for embedding, band in pairs]).float()

    def apply_transformer(self, transformer: "RoformerTransformer", sequences: Tensor) -> None:
        """Apply `transformer` to a view [sequences, length, hidden_size] of the embedded bands."""
        frequencies = transformer.get_buffer("layers.0.0.rotary_embed.freqs").float()
        positions = torch.arange(sequences.shape[1], device=sequences.device)
        rotary_embedding = compute_rotary_embedding(positions[:, None, None] * frequencies)
        for chunk in sequences.split(max(1, self.max_chunk_tokens // sequences.shape[1])):
            chunk.copy_(transformer(chunk, rotary_embedding))

    def iterate_band_masks(self, x: Tensor) -> Iterator[Tensor]:
        dtype = self.band_split["to_features"][0][1].weight.dtype
        for band, estimator in zip(x, self.mask_estimators[0].to_freqs, strict=True):
            yield functional.glu(estimator(band.to(dtype)).float())

    def optimize(self, hardware: Hardware) -> nn.Module:
        if hardware.is_cpu:
            self.max_chunk_tokens = _CPU_CHUNK_TOKENS
        return self


class RoformerTransformer(nn.Module):
    def __init__(self, config: RoformerConfig, block_count: int) -> None:
        super().__init__()
        self.layers = ModuleList[Any](
            nn.ModuleList([_GatedAttention(config), _FeedForward(config)]) for _ in range(block_count)
        )
        self.norm = keep_float32(_RmsNorm(config.hidden_size))

    def forward(self, x: Tensor, rotary_embedding: Tensor) -> Tensor:
        x = x.contiguous()
        for attention, feed_forward in self.layers:
            x = x + attention(x, rotary_embedding)
            x = x + feed_forward(x)
        return self.norm(x)


class _GatedAttention(nn.Module):
    def __init__(self, config: RoformerConfig) -> None:
        super().__init__()
        size, inner_size = config.hidden_size, config.head_count * config.head_size
        self.norm: nn.Module = _RmsNorm(size)
        self.to_qkv = Linear(size, 3 * inner_size, bias=False, block_size=_INT8_BLOCK_SIZE)
        self.to_gates = Linear(size, config.head_count, quantize=False)
        self.rotary_embed = nn.Module()
        self.rotary_embed.freqs = nn.Buffer(torch.empty(config.head_size // 2))
        self.attention = Attention(config.head_count, config.head_size, quantize=True)
        self.to_out = nn.Sequential(Linear(inner_size, size, bias=False, block_size=_INT8_BLOCK_SIZE))

    def forward(self, x: Tensor, rotary_embedding: Tensor) -> Tensor:
        x = self.norm(x)
        query, key, value = self.to_qkv(x).chunk(3, 2)
        query, key = (apply_rotary_embedding(part, rotary_embedding) for part in (query, key))
        heads = self.attention(query, key, value).unflatten(2, (self.attention.head_count, -1))
        return self.to_out(heads.mul_(self.to_gates(x).sigmoid_()[..., None]).flatten(2))

    def optimize(self, hardware: Hardware) -> nn.Module:
        self.norm = _merge_norm(self.norm, [self.to_qkv, self.to_gates], hardware)
        return self


class _FeedForward(nn.Module):
    def __init__(self, config: RoformerConfig) -> None:
        super().__init__()
        size, inner_size = config.hidden_size, config.inner_size
        expand = Linear(size, inner_size, block_size=_INT8_BLOCK_SIZE)
        contract = Linear(inner_size, size, input_activation="gelu", block_size=_INT8_BLOCK_SIZE)
        self.net: Any = create_sequential({"0": _RmsNorm(size), "1": expand, "4": contract})

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)

    def optimize(self, hardware: Hardware) -> nn.Module:
        self.net[0] = _merge_norm(self.net[0], [self.net[1]], hardware)
        return self


class _BandEmbedding(nn.Sequential):
    def __init__(self, band_size: int, hidden_size: int) -> None:
        super().__init__(_RmsNorm(band_size), Linear(band_size, hidden_size, quantize=False))

    def optimize(self, hardware: Hardware) -> nn.Module:
        self[0] = _merge_norm(self[0], [self[1]], hardware)
        return self


class _UnitNorm(nn.Module):
    def __init__(self, output_dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.output_dtype = output_dtype

    def forward(self, x: Tensor) -> Tensor:
        scale = torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp(min=1e-12).reciprocal()
        return (x * scale).to(self.output_dtype)


class _RmsNorm(_UnitNorm):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).mul_(self.gamma * len(self.gamma) ** 0.5)


def _merge_norm(norm: nn.Module, layers: list[nn.Module], hardware: Hardware) -> nn.Module:
    """Move the gains of an `_RmsNorm` into the `layers` that it feeds, and return what remains of it."""
    gamma = norm.get_parameter("gamma").float()
    for layer in layers:
        layer.weight = create_parameter(layer.get_parameter("weight").float() * (gamma * len(gamma) ** 0.5))
    return _UnitNorm(hardware.dtype)


def _create_mask_estimator(config: RoformerConfig, band_size: int) -> nn.Module:
    layers: list[nn.Module] = []
    for input_size, output_size in pairwise([config.hidden_size, *config.mask_sizes, 2 * band_size]):
        layers += [Linear(input_size, output_size, block_size=_INT8_BLOCK_SIZE), nn.Tanh()]
    return nn.Sequential(nn.Sequential(*layers[:-1]))
