"""Kokoro's decoder: symbols, pitch and energy to a waveform, through iSTFTNet with a harmonic source."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.kernels.thread_pool import run_in_parallel
from lemas_tools.models.kokoro.blocks import (
    HIDDEN_SIZE,
    NEGATIVE_SLOPE,
    NORM_EPS,
    AdaptiveNorm,
    AdaptiveResidualBlock,
    BidirectionalLstm,
    Convolution,
    Upsampling,
    apply_instance_norm,
)
from lemas_tools.networks.layers import create_sequential

SAMPLE_RATE = 24_000
HOP = 600
"""Samples in a frame."""

_INNER_SIZE, _TEXT_RESIDUAL_SIZE = 1024, 64
_FFT_SIZE, _FFT_HOP = 20, 5
_DILATIONS, _BRANCH_KERNEL_SIZES = (1, 3, 5), (3, 7, 11)
_HARMONIC_COUNT, _MIN_VOICED_HZ = 9, 10
_SINE_AMPLITUDE, _VOICED_NOISE_STD, _UNVOICED_NOISE_STD = 0.1, 0.003, 0.1 / 3


class KokoroDecoder(nn.Module):
    def __init__(self, symbol_count: int) -> None:
        super().__init__()
        self.text_encoder = _create_text_encoder(symbol_count)
        self.F0_conv, self.N_conv = Convolution(1, 1, 3, stride=2), Convolution(1, 1, 3, stride=2)
        self.asr_res = nn.Sequential(Convolution(HIDDEN_SIZE, _TEXT_RESIDUAL_SIZE, 1))
        self.encode = AdaptiveResidualBlock(HIDDEN_SIZE + 2, _INNER_SIZE)
        input_size = _INNER_SIZE + _TEXT_RESIDUAL_SIZE + 2
        self.decode = nn.ModuleList(AdaptiveResidualBlock(input_size, _INNER_SIZE) for _ in range(3))
        self.decode.append(AdaptiveResidualBlock(input_size, HIDDEN_SIZE, upsample=True))
        self.generator = _Generator()

    def forward(
        self, ids: Tensor, symbol_indices: Tensor, curves: Tensor, style: Tensor, noise: Tensor
    ) -> Tensor:
        """Return a float32 waveform [frames * HOP].

        Args:
            ids: [symbols].
            symbol_indices: [frames]: the index in `ids` of each frame's symbol.
            curves: [2, 2 * frames]: the pitch in Hz, and the energy.
            style: [STYLE_SIZE].
            noise: [frames * HOP], standard normal.
        """
        text = self.text_encoder(ids)[symbol_indices]
        pitch, energy = curves[:, :, None].to(text)
        prosody = self.F0_conv(pitch), self.N_conv(energy)
        x, text_residual = self.encode(torch.cat([text, *prosody], 1), style), self.asr_res(text)
        for block in self.decode:
            x = block(torch.cat([x, text_residual, *prosody], 1), style)
        return self.generator(x, curves[0], style, noise)


def _create_text_encoder(symbol_count: int) -> nn.Sequential:
    layers: dict[str, nn.Module] = {"embedding": nn.Embedding(symbol_count, HIDDEN_SIZE)}
    for index in range(3):
        layers[f"cnn.{index}"] = nn.Sequential(
            Convolution(HIDDEN_SIZE, HIDDEN_SIZE, 5), nn.LayerNorm(HIDDEN_SIZE), nn.LeakyReLU(NEGATIVE_SLOPE)
        )
    return create_sequential(layers | {"lstm": BidirectionalLstm(HIDDEN_SIZE)})


class _Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes, spectrum_size = (HIDDEN_SIZE // 2, HIDDEN_SIZE // 4), _FFT_SIZE + 2
        self.m_source = _HarmonicSource()
        self.ups = nn.ModuleList([Upsampling(HIDDEN_SIZE, sizes[0], 10), Upsampling(*sizes, 6)])
        self.noise_convs = nn.ModuleList(
            [Convolution(spectrum_size, sizes[0], 12, stride=6), Convolution(spectrum_size, sizes[1], 1)]
        )
        self.noise_res = nn.ModuleList([_SnakeBlock(sizes[0], 7), _SnakeBlock(sizes[1], 11)])
        self.resblocks = nn.ModuleList(
            _SnakeBlock(size, kernel_size) for size in sizes for kernel_size in _BRANCH_KERNEL_SIZES
        )
        self.conv_post = Convolution(sizes[1], spectrum_size, 7)
        self.window = nn.Buffer(torch.hann_window(_FFT_SIZE, device="cpu"), persistent=False)
        self.run_branches: Callable[[Sequence[Callable[[], Tensor]]], list[Tensor]] = _run_serially

    def forward(self, x: Tensor, hz: Tensor, style: Tensor, noise: Tensor) -> Tensor:
        source = self.m_source(hz, noise)
        spectrum = torch.stft(source, _FFT_SIZE, _FFT_HOP, window=self.window, return_complex=True)
        source = torch.cat([spectrum.abs().T, spectrum.angle().T], 1).to(x)
        for index, upsampling in enumerate(self.ups):
            x = upsampling(functional.leaky_relu(x, 0.1))
            excitation = self.noise_res[index](self.noise_convs[index](source), style)
            if len(x) < len(excitation):  # a centered STFT has one more frame
                x = torch.cat([x[1:2], x])
            x = self._compute_branch_mean(index, x.add_(excitation), style)
        log_magnitude, phase = self.conv_post(functional.leaky_relu(x)).float().T.chunk(2)
        spectrum = torch.polar(log_magnitude.exp(), phase.sin())
        return torch.istft(spectrum, _FFT_SIZE, _FFT_HOP, window=self.window)

    def optimize(self, hardware: Hardware) -> nn.Module:
        if hardware.is_cpu:
            self.run_branches = run_in_parallel
        return self

    def _compute_branch_mean(self, stage_index: int, x: Tensor, style: Tensor) -> Tensor:
        # The third branch costs as much as the other two together, so it starts first.
        blocks = (self.resblocks[3 * stage_index + offset] for offset in (2, 1, 0))
        third, second, first = self.run_branches([partial(block, x, style) for block in blocks])
        return first.add_(second).add_(third).div_(3)


def _run_serially(tasks: Sequence[Callable[[], Tensor]]) -> list[Tensor]:
    return [task() for task in tasks]


class _HarmonicSource(nn.Module):
    keeps_float32 = True

    def __init__(self) -> None:
        super().__init__()
        self.l_linear = nn.Linear(_HARMONIC_COUNT, 1)
        self.harmonics = nn.Buffer(torch.arange(1, _HARMONIC_COUNT + 1, device="cpu"), persistent=False)

    def forward(self, hz: Tensor, noise: Tensor) -> Tensor:
        step, weights = HOP // 2, self.l_linear.weight[0]
        cycles = (hz * (step / SAMPLE_RATE)).cumsum(0)[None, None]
        cycles = functional.interpolate(cycles, scale_factor=step, mode="linear")
        sines = torch.sin(2 * torch.pi * cycles[0, 0, :, None].frac() * self.harmonics) @ weights
        is_voiced = (hz > _MIN_VOICED_HZ).repeat_interleave(step)
        noise = noise * weights.norm()  # equal to the weighted sum of independent noise in each harmonic
        voiced = _SINE_AMPLITUDE * sines + _VOICED_NOISE_STD * noise
        return torch.tanh(torch.where(is_voiced, voiced, _UNVOICED_NOISE_STD * noise) + self.l_linear.bias)


class _SnakeBlock(nn.Module):
    def __init__(self, size: int, kernel_size: int) -> None:
        super().__init__()
        create_convolution = partial(Convolution, size, size, kernel_size, quantize=True)
        self.convs1 = nn.ModuleList(create_convolution(dilation=dilation) for dilation in _DILATIONS)
        self.convs2 = nn.ModuleList(create_convolution() for _ in _DILATIONS)
        self.adain1, self.adain2 = (nn.ModuleList(_NormSnake(size) for _ in _DILATIONS) for _ in range(2))
        self.alpha1, self.alpha2 = (
            nn.ParameterList(torch.ones(1, size, 1) for _ in _DILATIONS) for _ in range(2)
        )

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        for index in range(len(_DILATIONS)):
            hidden = self.convs1[index](self.adain1[index](x, style, self.alpha1[index].flatten()))
            x = self.convs2[index](self.adain2[index](hidden, style, self.alpha2[index].flatten())).add_(x)
        return x


class _NormSnake(AdaptiveNorm):
    """An adaptive instance norm, then the Snake activation: x + sin(alpha x)^2 / alpha."""

    def forward(self, x: Tensor, style: Tensor, alpha: Tensor) -> Tensor:
        x = apply_instance_norm(x, *self.compute_affine(style))
        return torch.addcdiv(x, torch.sin(alpha * x).square(), alpha)

    def optimize(self, hardware: Hardware) -> nn.Module:
        return _FusedNormSnake(self.fc) if hardware.is_cpu and hardware.dtype == torch.float32 else self


class _FusedNormSnake(AdaptiveNorm):
    def __init__(self, fc: nn.Linear) -> None:
        nn.Module.__init__(self)
        self.fc = fc

    def forward(self, x: Tensor, style: Tensor, alpha: Tensor) -> Tensor:
        from lemas_tools.kernels.int8_convolution import apply_norm_and_snake

        gain, shift = (part.numpy() for part in self.compute_affine(style))
        return torch.from_numpy(
            apply_norm_and_snake(x.contiguous().numpy(), gain, shift, alpha.numpy(), NORM_EPS)
        )
