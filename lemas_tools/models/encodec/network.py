"""EnCodec: a SEANet autoencoder over [batch, channels, samples], with a residual vector quantizer."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.networks.layers import create_sequential
from lemas_tools.networks.loading import StateDict, select_prefix


class SeanetOptions(NamedTuple):
    """The options that tensor shapes do not determine. Runs store them under these names, audiocraft's."""

    ratios: Sequence[int]
    n_residual_layers: int
    dilation_base: int
    lstm: int
    true_skip: bool
    causal: bool
    pad_mode: str


@dataclass(frozen=True)
class SeanetSizes:
    """The sizes of an encoder or a decoder."""

    channel_counts: tuple[int, ...]
    """The input, then the output of each convolution outside the residual blocks."""
    first_kernel_size: int
    last_kernel_size: int
    residual_kernel_size: int
    compression: int
    """The factor by which a residual block narrows its channels."""

    @classmethod
    def from_tensors(cls, tensors: StateDict, prefix: str) -> Self:
        first_weight, layers = tensors[f"{prefix}0.conv.conv.weight"], select_prefix(tensors, prefix)
        matches = (re.fullmatch(r"(\d+)\.conv\w*\.conv\w*\.bias", name) for name in layers)
        biases = sorted((int(match[1]), match[0]) for match in matches if match)
        channel_counts = (first_weight.shape[1], *(len(layers[name]) for _, name in biases))
        last_kernel_size = tensors[f"{prefix}{biases[-1][0]}.conv.conv.weight"].shape[2]
        residual_shapes = (x.shape for name, x in layers.items() if name.endswith("block.1.conv.conv.weight"))
        inner_size, size, kernel_size = next(residual_shapes, (1, 1, 1))
        return cls(channel_counts, first_weight.shape[2], last_kernel_size, kernel_size, size // inner_size)


@dataclass(frozen=True)
class EncodecConfig:
    options: SeanetOptions
    encoder: SeanetSizes
    decoder: SeanetSizes
    codebook_count: int
    codebook_size: int

    @classmethod
    def from_tensors(cls, tensors: StateDict, options: SeanetOptions, codebook_count: int) -> Self:
        encoder, decoder = (SeanetSizes.from_tensors(tensors, f"{x}.model.") for x in ("encoder", "decoder"))
        codebook_size = len(tensors["quantizer.vq.layers.0._codebook.embed"])
        return cls(options, encoder, decoder, codebook_count, codebook_size)


class Encodec(nn.Module):
    keeps_float32 = True  # rounding errors would change which codebook vector is nearest

    def __init__(self, config: EncodecConfig) -> None:
        super().__init__()
        self.hop = math.prod(config.options.ratios)
        self.encoder = create_sequential({"model": _create_encoder(config.encoder, config.options)})
        self.decoder = create_sequential({"model": _create_decoder(config.decoder, config.options)})
        shape = config.codebook_size, config.encoder.channel_counts[-1]
        self.quantizer = create_sequential(
            {
                f"vq.layers.{index}._codebook": nn.ParameterDict({"embed": nn.Parameter(torch.empty(shape))})
                for index in range(config.codebook_count)
            }
        )

    @property
    def vectors(self) -> Tensor:
        """[codebooks, codebook_size, latent_size]."""
        return torch.stack(list(self.quantizer.parameters()))

    def encode(self, waveform: Tensor) -> Tensor:
        """Turn [samples] into codes [codebooks, frames] on the CPU. A partial last frame counts."""
        codebooks, codes = list(self.quantizer.parameters()), []
        residual = self.encoder(waveform.to(codebooks[0].device)[None, None])[0].T
        for codebook in codebooks:
            codes.append((codebook.square().sum(1) - 2 * residual @ codebook.T).argmin(1))
            residual = residual - codebook[codes[-1]]
        return torch.stack(codes).cpu()

    def embed_codes(self, codes: Tensor) -> Tensor:
        """Turn codes [codebooks, frames] into [1, latent_size, frames]."""
        rows = zip(self.quantizer.parameters(), codes, strict=True)
        return torch.stack([codebook[row.to(codebook.device)] for codebook, row in rows]).sum(0).T[None]

    def decode(self, codes: Tensor) -> Tensor:
        """Turn codes [codebooks, frames] into [frames * hop] on the CPU."""
        return self.decoder(self.embed_codes(codes))[0, 0].cpu()


def _create_encoder(sizes: SeanetSizes, options: SeanetOptions) -> nn.Sequential:
    first, *stages, last = pairwise(sizes.channel_counts)
    layers: list[nn.Module] = [_PaddedConvolution(*first, sizes.first_kernel_size, options)]
    for channel_counts, ratio in zip(stages, reversed(options.ratios), strict=True):
        layers += _create_residual_blocks(channel_counts[0], sizes, options)
        layers += [nn.ELU(), _PaddedConvolution(*channel_counts, 2 * ratio, options, stride=ratio)]
    if options.lstm:
        layers.append(_ResidualLstm(last[0], options.lstm))
    return nn.Sequential(*layers, nn.ELU(), _PaddedConvolution(*last, sizes.last_kernel_size, options))


def _create_decoder(sizes: SeanetSizes, options: SeanetOptions) -> nn.Sequential:
    first, *stages, last = pairwise(sizes.channel_counts)
    layers: list[nn.Module] = [_PaddedConvolution(*first, sizes.first_kernel_size, options)]
    if options.lstm:
        layers.append(_ResidualLstm(first[1], options.lstm))
    for channel_counts, ratio in zip(stages, options.ratios, strict=True):
        layers += [nn.ELU(), _TransposedConvolution(*channel_counts, ratio, options.causal)]
        layers += _create_residual_blocks(channel_counts[1], sizes, options)
    return nn.Sequential(*layers, nn.ELU(), _PaddedConvolution(*last, sizes.last_kernel_size, options))


def _create_residual_blocks(size: int, sizes: SeanetSizes, options: SeanetOptions) -> list[nn.Module]:
    dilations = (options.dilation_base**depth for depth in range(options.n_residual_layers))
    return [_SeanetResidualBlock(size, dilation, sizes, options) for dilation in dilations]


class _SeanetResidualBlock(nn.Module):
    def __init__(self, size: int, dilation: int, sizes: SeanetSizes, options: SeanetOptions) -> None:
        super().__init__()
        inner_size = size // sizes.compression
        compress = _PaddedConvolution(
            size, inner_size, sizes.residual_kernel_size, options, dilation=dilation
        )
        self.block = nn.Sequential(
            nn.ELU(), compress, nn.ELU(), _PaddedConvolution(inner_size, size, 1, options)
        )
        self.shortcut = nn.Identity() if options.true_skip else _PaddedConvolution(size, size, 1, options)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.block(x)


class _PaddedConvolution(nn.Module):
    """Padded to give one frame for every `stride` frames, including a partial last one."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        kernel_size: int,
        options: SeanetOptions,
        stride: int = 1,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        convolution = nn.Conv1d(input_size, output_size, kernel_size, stride, dilation=dilation)
        self.conv = create_sequential({"conv": convolution})
        padding = (kernel_size - 1) * dilation + 1 - stride
        self.right_padding = 0 if options.causal else padding // 2
        self.left_padding, self.stride, self.pad_mode = padding - self.right_padding, stride, options.pad_mode

    def forward(self, x: Tensor) -> Tensor:
        right_padding = self.right_padding + -x.shape[2] % self.stride
        return self.conv(_pad_frames(x, self.left_padding, right_padding, self.pad_mode))


class _TransposedConvolution(nn.Module):
    """Trimmed to give `stride` frames for every frame."""

    def __init__(self, input_size: int, output_size: int, stride: int, causal: bool) -> None:
        super().__init__()
        convolution = nn.ConvTranspose1d(input_size, output_size, 2 * stride, stride)
        self.convtr = create_sequential({"convtr": convolution})
        self.stride, self.offset = stride, 0 if causal else stride - stride // 2

    def forward(self, x: Tensor) -> Tensor:
        return self.convtr(x).narrow(2, self.offset, x.shape[2] * self.stride)


class _ResidualLstm(nn.Module):
    def __init__(self, size: int, layer_count: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(size, size, layer_count)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.lstm(x.permute(2, 0, 1))[0].permute(1, 2, 0)


def _pad_frames(x: Tensor, left: int, right: int, mode: str) -> Tensor:
    """An input that is too short to reflect is first extended with zeros, which are then removed."""
    if mode == "reflect" and (missing_count := max(left, right) + 1 - x.shape[2]) > 0:
        return _pad_frames(functional.pad(x, (0, missing_count)), left, right, mode)[..., :-missing_count]
    return functional.pad(x, (left, right), mode) if left or right else x
