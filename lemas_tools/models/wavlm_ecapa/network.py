"""UniSpeech's ECAPA-TDNN over a weighted sum of a backbone's hidden states.

It differs from SpeechBrain's: the last Res2Net group is the one that passes unchanged, the layer before
pooling has no norm, and pooling has no global context.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.networks.layers import create_sequential
from lemas_tools.networks.loading import StateDict

_GROUP_COUNT = 8
_DILATIONS = (2, 3, 4)
_MIN_VARIANCE = 1e-9


class EcapaHead(nn.Module):
    def __init__(self, tensors: StateDict) -> None:
        """`tensors` give the sizes."""
        super().__init__()
        channel_count, input_size, kernel_size = tensors["layer1.conv.weight"].shape
        attention_size, pooled_size, _ = tensors["pooling.linear1.weight"].shape
        squeeze_size = len(tensors["layer2.SE_Connect.linear1.weight"])
        self.feature_weight = nn.Parameter(torch.empty(len(tensors["feature_weight"])))
        self.layer1 = _create_unit(input_size, channel_count, kernel_size)
        self.layer2, self.layer3, self.layer4 = (
            _ResidualBlock(channel_count, squeeze_size, dilation) for dilation in _DILATIONS
        )
        self.conv = nn.Conv1d(len(_DILATIONS) * channel_count, pooled_size, 1)
        self.pooling = create_sequential(
            {
                "linear1": nn.Conv1d(pooled_size, attention_size, 1),
                "tanh": nn.Tanh(),
                "linear2": nn.Conv1d(attention_size, pooled_size, 1),
                "softmax": nn.Softmax(2),
            }
        )
        self.bn = nn.BatchNorm1d(2 * pooled_size)
        self.linear = nn.Linear(2 * pooled_size, len(tensors["linear.weight"]))

    def forward(self, states: Iterable[Tensor]) -> Tensor:
        """Return the embedding of hidden `states`, each [frames, hidden_size]."""
        weighted_states = map(torch.mul, self.feature_weight.softmax(0), states)
        features = sum(weighted_states, torch.tensor(1e-6))
        x = self.layer1(functional.instance_norm(features.T[None]))
        outputs = [x := block(x) for block in (self.layer2, self.layer3, self.layer4)]
        x = self.conv(torch.cat(outputs, 1)).relu()
        weights = self.pooling(x)
        mean = (weights * x).sum(2)
        variance = (weights * x.square()).sum(2) - mean.square()
        return self.linear(self.bn(torch.cat([mean, variance.clamp(min=_MIN_VARIANCE).sqrt()], 1)))[0]


class _ResidualBlock(nn.Module):
    def __init__(self, channel_count: int, squeeze_size: int, dilation: int) -> None:
        super().__init__()
        self.Conv1dReluBn1 = _create_unit(channel_count, channel_count, 1)
        self.Res2Conv1dReluBn = _Res2Convolution(channel_count // _GROUP_COUNT, dilation)
        self.Conv1dReluBn2 = _create_unit(channel_count, channel_count, 1)
        self.SE_Connect = create_sequential(
            {
                "linear1": nn.Linear(channel_count, squeeze_size),
                "relu": nn.ReLU(),
                "linear2": nn.Linear(squeeze_size, channel_count),
                "sigmoid": nn.Sigmoid(),
            }
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.Conv1dReluBn2(self.Res2Conv1dReluBn(self.Conv1dReluBn1(x)))
        return x + y * self.SE_Connect(y.mean(2))[:, :, None]


class _Res2Convolution(nn.Module):
    def __init__(self, group_size: int, dilation: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv1d(group_size, group_size, 3, padding="same", dilation=dilation)
            for _ in range(_GROUP_COUNT - 1)
        )
        self.bns = nn.ModuleList(nn.BatchNorm1d(group_size) for _ in self.convs)

    def forward(self, x: Tensor) -> Tensor:
        *groups, last_group = x.chunk(_GROUP_COUNT, 1)
        outputs: list[Tensor] = []
        for group, convolution, norm in zip(groups, self.convs, self.bns, strict=True):
            outputs.append(norm(convolution(group + outputs[-1] if outputs else group).relu()))
        return torch.cat([*outputs, last_group], 1)


def _create_unit(input_size: int, output_size: int, kernel_size: int) -> nn.Sequential:
    convolution = nn.Conv1d(input_size, output_size, kernel_size, padding="same")
    return create_sequential({"conv": convolution, "relu": nn.ReLU(), "bn": nn.BatchNorm1d(output_size)})
