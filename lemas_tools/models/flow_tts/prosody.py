"""The prosody encoder of `multilingual_prosody`: an ECAPA-TDNN with layer norms, on Kaldi's filter bank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.compliance import kaldi

from lemas_tools.networks.layers import Linear, create_sequential
from lemas_tools.networks.loading import StateDict, count_modules

_BAND_COUNT, _WINDOW_SIZE = 80, 400
_EPS = 1e-12


@dataclass(frozen=True)
class ProsodyConfig:
    hidden_size: int
    kernel_sizes: tuple[int, ...]
    dilations: tuple[int, ...]
    """Like `kernel_sizes`, one for each block."""
    res2net_scale: int
    squeeze_size: int
    pooled_size: int
    attention_size: int
    embedding_size: int

    @classmethod
    def from_tensors(cls, tensors: StateDict, dilations: Sequence[int]) -> Self:
        block_count = count_modules(tensors, "blocks")
        names = ["blocks.0", *(f"blocks.{index}.res2net_block.blocks.0" for index in range(1, block_count))]
        return cls(
            hidden_size=len(tensors["blocks.0.conv.weight"]),
            kernel_sizes=tuple(tensors[f"{name}.conv.weight"].shape[2] for name in names),
            dilations=tuple(dilations[:block_count]),
            res2net_scale=count_modules(tensors, "blocks.1.res2net_block.blocks") + 1,
            squeeze_size=len(tensors["blocks.1.se_block.conv1.weight"]),
            pooled_size=len(tensors["mfa.conv.weight"]),
            attention_size=len(tensors["asp.tdnn.conv.weight"]),
            embedding_size=len(tensors["fc.weight"]),
        )


class ProsodyEncoder(nn.Module):
    """Its submodules take and return [1, frames, channels]."""

    keeps_float32 = True

    def __init__(self, config: ProsodyConfig) -> None:
        super().__init__()
        first, *others = zip(config.kernel_sizes, config.dilations, strict=True)
        self.blocks = nn.ModuleList([_TdnnLayer(_BAND_COUNT, config.hidden_size, *first)])
        self.blocks.extend(_SeRes2NetBlock(config, *kernel) for kernel in others)
        self.mfa = _TdnnLayer(len(others) * config.hidden_size, config.pooled_size)
        self.asp = _AttentiveStatisticsPooling(config.pooled_size, config.attention_size)
        self.asp_norm = nn.LayerNorm(2 * config.pooled_size, _EPS)
        self.fc = Linear(2 * config.pooled_size, config.embedding_size, 1)

    def forward(self, waveform: Tensor) -> Tensor:
        """Turn [samples] at 16 kHz into a unit vector [embedding_size]."""
        x, outputs = compute_filter_bank(waveform).to(self.fc.weight), []
        for block in self.blocks:
            outputs.append(x := block(x))
        pooled = self.asp_norm(self.asp(self.mfa(torch.cat(outputs[1:], 2))))
        return functional.normalize(self.fc(pooled)[0, 0], dim=0)


def compute_filter_bank(waveform: Tensor) -> Tensor:
    """Turn [samples] at 16 kHz into [1, frames, 80]. The range is [-1, 1], not Kaldi's 16-bit range."""
    if len(waveform) < _WINDOW_SIZE:
        waveform = waveform.repeat(_WINDOW_SIZE // len(waveform) + 1)
    return kaldi.fbank(waveform[None], num_mel_bins=_BAND_COUNT)[None]


class _TdnnLayer(nn.Module):
    def __init__(self, input_size: int, output_size: int, kernel_size: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(input_size, output_size, kernel_size, padding="same", dilation=dilation)
        self.norm = nn.LayerNorm(output_size, _EPS)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x.mT).mT.relu())


class _SeRes2NetBlock(nn.Module):
    def __init__(self, config: ProsodyConfig, kernel_size: int, dilation: int) -> None:
        super().__init__()
        size = config.hidden_size
        self.tdnn1, self.tdnn2 = _TdnnLayer(size, size), _TdnnLayer(size, size)
        self.res2net_block = _Res2Net(
            size // config.res2net_scale, config.res2net_scale, kernel_size, dilation
        )
        squeeze, excite = Linear(size, config.squeeze_size, 1), Linear(config.squeeze_size, size, 1)
        self.se_block = create_sequential({"conv1": squeeze, "relu": nn.ReLU(), "conv2": excite})

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.tdnn2(self.res2net_block(self.tdnn1(x)))
        return x + hidden * self.se_block(hidden.mean(1, keepdim=True)).sigmoid()


class _Res2Net(nn.Module):
    def __init__(self, group_size: int, group_count: int, kernel_size: int, dilation: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            _TdnnLayer(group_size, group_size, kernel_size, dilation) for _ in range(group_count - 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        groups = list(x.chunk(len(self.blocks) + 1, dim=2))
        for index, block in enumerate(self.blocks, 1):
            groups[index] = block(groups[index] + groups[index - 1] if index > 1 else groups[index])
        return torch.cat(groups, 2)


class _AttentiveStatisticsPooling(nn.Module):
    def __init__(self, size: int, attention_size: int) -> None:
        super().__init__()
        self.tdnn, self.conv = _TdnnLayer(3 * size, attention_size), Linear(attention_size, size, 1)

    def forward(self, x: Tensor) -> Tensor:
        context = _compute_statistics(x, torch.full_like(x, 1 / x.shape[1])).expand(-1, x.shape[1], -1)
        return _compute_statistics(x, self.conv(self.tdnn(torch.cat([x, context], 2)).tanh()).softmax(1))


def _compute_statistics(x: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean and standard deviation over the frames, concatenated."""
    mean = (weights * x).sum(1, keepdim=True)
    variance = (weights * (x - mean).square()).sum(1, keepdim=True)
    return torch.cat([mean, variance.clamp(min=_EPS).sqrt()], 2)
