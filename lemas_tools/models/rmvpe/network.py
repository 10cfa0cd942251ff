"""RMVPE: a U-Net over the mel spectrogram, a GRU, and a salience for each pitch.

Images are [bands, frames, channels]. The checkpoints' kernels are for [frames, bands], hence their `.mT`.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.batch_norm import FrozenBatchNorm
from lemas_tools.networks.layers import Linear, create_sequential
from lemas_tools.networks.loading import (
    StateDict,
    count_modules,
    create_parameter,
    keep_float32,
    load_weights,
)
from lemas_tools.networks.mel import create_mel_filters
from lemas_tools.networks.packing import UNPACKED, PackedModule, Packing, apply_layers

HOP = 160

_FFT_SIZE, _BAND_COUNT, _MIN_HZ = 1024, 128, 30
_LEVEL_COUNT, _OUTPUT_CHANNEL_COUNT = 5, 3
TOTAL_STRIDE = 2**_LEVEL_COUNT
_PITCH_BIN_COUNT, _FIRST_BIN_CENTS, _CENTS_PER_BIN, _AVERAGING_RADIUS = 360, 1997.3794084376191, 20, 4
_MIN_VOICED_SALIENCE = 0.03
_MAX_WINOGRAD_CHANNELS = 128  # above it, reading the fourfold kernel costs more than Winograd saves


@dataclass(frozen=True)
class RmvpeConfig:
    channel_count: int
    """At the first level. Each further level doubles it."""
    block_count: int
    """Residual blocks in each layer."""
    intermediate_layer_count: int
    gru_size: int

    @classmethod
    def from_tensors(cls, tensors: StateDict) -> Self:
        return cls(
            channel_count=len(tensors["unet.encoder.layers.0.conv.0.conv.0.weight"]),
            block_count=count_modules(tensors, "unet.encoder.layers.0.conv"),
            intermediate_layer_count=max(1, count_modules(tensors, "unet.intermediate.layers")),
            gru_size=tensors["fc.0.gru.weight_hh_l0"].shape[1],
        )


class Rmvpe(nn.Module):
    def __init__(self, config: RmvpeConfig) -> None:
        super().__init__()
        self.unet = _UNet2d(config)
        self.cnn = _Convolution2d(config.channel_count, _OUTPUT_CHANNEL_COUNT, bias=True)
        # The head is small, and resolves the pitch to a fraction of a bin.
        head = _Gru(config.gru_size), nn.Linear(2 * config.gru_size, _PITCH_BIN_COUNT), nn.Sigmoid()
        self.fc = keep_float32(nn.Sequential(*head))
        filters = create_mel_filters(_BAND_COUNT, _FFT_SIZE, SPEECH_SAMPLE_RATE, _MIN_HZ, htk=True)
        self.filters = nn.Buffer(torch.from_numpy(filters), persistent=False)

    def forward(self, mel: Tensor, packing: Packing = UNPACKED) -> Tensor:
        """Turn [frames, bands] into the float32 salience [frames, 360]."""
        image = self.unet.decode(*self.unet.encode(mel, self.cnn.weight.dtype, packing), packing)
        features = self.cnn(packing.clear_gaps(image)).permute(1, 2, 0).flatten(1).float()
        return apply_layers(self.fc, features, packing)[: len(mel)]

    def compute_mel(self, waveform: Tensor, reflect: bool) -> Tensor:
        """Turn [samples] at 16 kHz into [frames, bands]. The edges are reflected or padded with zeros."""
        pad_mode = "reflect" if reflect and len(waveform) > _FFT_SIZE // 2 else "constant"
        waveform = waveform.to(self.filters.device)
        window = torch.hann_window(_FFT_SIZE, device=waveform.device)
        spectrum = torch.stft(waveform, _FFT_SIZE, HOP, window=window, pad_mode=pad_mode, return_complex=True)
        return (spectrum.abs().T @ self.filters).clamp(min=1e-5).log()


def decode_pitch(salience: Tensor) -> Tensor:
    """Return Hz for each frame, from the weighted mean of the bins around the peak, or 0 where unvoiced."""
    (peak, peak_bin), radius = salience.max(1), _AVERAGING_RADIUS
    bins = peak_bin[:, None] + torch.arange(-radius, radius + 1, device=peak_bin.device)
    weights = functional.pad(salience, (radius, radius)).gather(1, bins + radius)
    cents = _FIRST_BIN_CENTS + _CENTS_PER_BIN * (weights * bins).sum(1) / weights.sum(1)
    return torch.where(peak > _MIN_VOICED_SALIENCE, 10 * 2 ** (cents / 1200), 0)


class _UNet2d(nn.Module):
    def __init__(self, config: RmvpeConfig) -> None:
        super().__init__()
        sizes, block_count = (
            [config.channel_count << level for level in range(_LEVEL_COUNT + 1)],
            config.block_count,
        )

        def create_layers(sizes: list[int]) -> nn.Sequential:
            layers = (create_sequential({"conv": _create_blocks(*x, block_count)}) for x in pairwise(sizes))
            return nn.Sequential(*layers)

        self.encoder = nn.ModuleDict({"bn": FrozenBatchNorm(1), "layers": create_layers([1, *sizes[:-1]])})
        intermediate_sizes = [sizes[-2], *[sizes[-1]] * config.intermediate_layer_count]
        self.intermediate = create_sequential({"layers": create_layers(intermediate_sizes)})
        decoder_layers = nn.ModuleList(_DecoderLayer(size, block_count) for size in reversed(sizes[:-1]))
        self.decoder = nn.ModuleDict({"layers": decoder_layers})

    def encode(
        self, mel: Tensor, dtype: torch.dtype, packing: Packing = UNPACKED
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the bottleneck, and the skip connection of each level."""
        x = functional.pad(mel.T, (0, -len(mel) % TOTAL_STRIDE))[:, :, None]
        x, skips = self.encoder["bn"](x).to(dtype).contiguous(), []
        for layer in self.encoder["layers"].children():
            skips.append(skip := apply_layers(layer, x, packing))
            x = _from_nchw(functional.avg_pool2d(_to_nchw(skip), 2))
        return apply_layers(self.intermediate, x, packing), skips

    def decode(self, x: Tensor, skips: list[Tensor], packing: Packing = UNPACKED) -> Tensor:
        """Consumes `skips`, to release their memory."""
        for layer in self.decoder["layers"].children():
            x = layer(x, skips.pop(), packing)
        return x


class _DecoderLayer(nn.Module):
    def __init__(self, size: int, block_count: int) -> None:
        super().__init__()
        self.conv1 = nn.Sequential(_Upsampling2d(2 * size, size), FrozenBatchNorm(size))
        self.conv2 = _create_blocks(2 * size, size, block_count)

    def forward(self, x: Tensor, skip: Tensor, packing: Packing) -> Tensor:
        return apply_layers(
            self.conv2, torch.cat([self.conv1(packing.clear_gaps(x)).relu_(), skip], 2), packing
        )

    def optimize(self, hardware: Hardware) -> nn.Module:
        _merge_norm(self.conv1[0], self.conv1[1], output_axis=1)
        del self.conv1[1]
        return self


def _create_blocks(input_size: int, output_size: int, block_count: int) -> nn.Sequential:
    sizes = [input_size, *[output_size] * block_count]
    return nn.Sequential(*(_ResidualBlock2d(*pair) for pair in pairwise(sizes)))


class _ResidualBlock2d(PackedModule):
    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.conv = nn.Sequential()
        for size in (input_size, output_size):
            self.conv.extend([_Convolution2d(size, output_size), FrozenBatchNorm(output_size), nn.ReLU()])
        self.shortcut = _Projection(input_size, output_size, 1) if input_size != output_size else None

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        output = x
        for layer in self.conv:
            output = layer(packing.clear_gaps(output))
        return output.add_(self.shortcut(x) if self.shortcut else x)

    def optimize(self, hardware: Hardware) -> nn.Module:
        layers = list(self.conv)
        self.conv = nn.Sequential(*(_create_fused_layer(layers[i], layers[i + 1], hardware) for i in (0, 3)))
        return self


def _create_fused_layer(convolution: Any, norm: Any, hardware: Hardware) -> nn.Module:
    """Return the fastest equivalent of a convolution, a batch norm and a ReLU."""
    _merge_norm(convolution, norm, output_axis=0)
    weight, bias = convolution.weight.mT, convolution.bias
    output_size, input_size = weight.shape[:2]
    if output_size > _MAX_WINOGRAD_CHANNELS:
        if hardware.precision == "int8" and input_size % 256 == 0:
            return _UnfoldedConvolution(weight, bias)
    elif hardware.is_cpu and hardware.dtype == torch.float32:
        from lemas_tools.kernels.winograd import LANE_COUNT, WinogradConvolution

        if input_size % LANE_COUNT == output_size % LANE_COUNT == 0:
            return WinogradConvolution(weight, bias)
    return nn.Sequential(convolution, nn.ReLU(inplace=True))


def _merge_norm(convolution: Any, norm: Any, output_axis: int) -> None:
    gain, shift = norm.compute_affine()
    # Channels last is the layout of `_UnfoldedConvolution`, which then needs no further copy.
    weight = convolution.weight.to(torch.float32, copy=True, memory_format=torch.channels_last)
    convolution.weight = create_parameter(weight.mul_(gain[:, None, None].unsqueeze(1 - output_axis)))
    convolution.bias = create_parameter(shift)


class _ChannelsLastWeight(nn.Module):
    weight: Tensor

    def optimize(self, hardware: Hardware) -> nn.Module:
        self.weight = create_parameter(self.weight.mT.contiguous(memory_format=torch.channels_last).mT)
        return self


class _Convolution2d(nn.Conv2d, _ChannelsLastWeight):
    def __init__(self, input_size: int, output_size: int, bias: bool = False) -> None:
        super().__init__(input_size, output_size, 3, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        return _from_nchw(functional.conv2d(_to_nchw(input), self.weight.mT, self.bias, padding=1))


class _Upsampling2d(nn.ConvTranspose2d, _ChannelsLastWeight):
    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__(input_size, output_size, 3, bias=False)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return _from_nchw(functional.conv_transpose2d(_to_nchw(input), self.weight.mT, self.bias, 2, 1, 1))


class _Projection(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight.flatten(1), self.bias)


class _UnfoldedConvolution(nn.Module):
    """A 3x3 convolution and a ReLU as a `Linear` along the frames, with three adjacent bands as channels."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        weight = weight.transpose(1, 2).flatten(1, 2)
        build = partial(Linear, weight.shape[1], len(weight), 3)
        self.linear = load_weights(build, {"weight": weight, "bias": bias})

    def forward(self, x: Tensor) -> Tensor:
        band_count, frame_count, channel_count = x.shape
        rows = x.new_zeros(band_count * (frame_count + 2) + 2, 3, channel_count)
        grid = rows[:-2].unflatten(0, (band_count, -1))[:, 1:-1]
        grid[1:, :, 0], grid[:, :, 1], grid[:-1, :, 2] = x[:-1], x, x[1:]
        return self.linear(rows.flatten(1)[None])[0].unflatten(0, (band_count, -1))[:, :frame_count].relu()


class _Gru(PackedModule):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.gru = nn.GRU(_OUTPUT_CHANNEL_COUNT * _BAND_COUNT, size, bidirectional=True)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        sequences = pack_sequence(packing.split(x), enforce_sorted=False)
        rows, lengths = pad_packed_sequence(self.gru(sequences)[0], batch_first=True)
        return packing.pack([row[:length] for row, length in zip(rows, lengths.tolist(), strict=True)])

    def optimize(self, hardware: Hardware) -> nn.Module:
        if hardware.is_cpu:
            from lemas_tools.kernels.gru import BidirectionalGru

            return BidirectionalGru(self.gru)
        return self


def _to_nchw(image: Tensor) -> Tensor:
    return image[None].permute(0, 3, 1, 2)


def _from_nchw(batch: Tensor) -> Tensor:
    return batch[0].permute(1, 2, 0)
