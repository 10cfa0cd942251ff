"""LoRA as a parametrization: a frozen weight plus the product of two trained low-rank factors."""

import re

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from lemas_tools.networks.loading import StateDict

_DOWN_SUFFIX, _UP_SUFFIX = ":lora_down", ":lora_up"
_PARAMETRIZED_NAME = re.compile(r"parametrizations\.(\w+)\.(?:original|0\.(lora_down|lora_up))$")
_SHARED_CLASSES: dict[tuple[type, str], type[nn.Module]] = {}


class _LowRankUpdate(nn.Module):
    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        output_size, input_size = weight.flatten(1).shape
        rank = min(rank, output_size, input_size)
        self.lora_down = nn.Parameter(torch.randn(rank, input_size) / input_size**0.5)
        self.lora_up = nn.Parameter(torch.zeros(output_size, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return _add_low_rank_update(weight, self.lora_down, self.lora_up)


def add_lora(model: nn.Module, name: str, rank: int) -> None:
    """Add trainable factors to the parameter called `name` in `model`."""
    module_name, _, attribute = name.rpartition(".")
    module = model.get_submodule(module_name)
    class_key = type(module), attribute
    parametrize.register_parametrization(module, attribute, _LowRankUpdate(getattr(module, attribute), rank))
    # torch creates a class for each parametrized module, which would make every block compile separately.
    module.__class__ = _SHARED_CLASSES.setdefault(class_key, type(module))


def get_checkpoint_name(name: str) -> str:
    """Map a parametrized model's tensor name to `NAME`, `NAME:lora_down` or `NAME:lora_up`."""
    return _PARAMETRIZED_NAME.sub(lambda match: ":".join(filter(None, match.groups())), name)


def merge_lora_weights(tensors: StateDict) -> dict[str, Tensor]:
    """Add each pair of factors in `tensors` to its weight, and drop the factors."""
    merged = {name: x for name, x in tensors.items() if not name.endswith((_DOWN_SUFFIX, _UP_SUFFIX))}
    for name, weight in merged.items():
        if (down := tensors.get(name + _DOWN_SUFFIX)) is not None:
            merged[name] = _add_low_rank_update(weight, down, tensors[name + _UP_SUFFIX])
    return merged


def _add_low_rank_update(weight: Tensor, down: Tensor, up: Tensor) -> Tensor:
    # With this gain, a step changes the weight about as much as in full training, at any rank.
    gain = (down.shape[1] / len(down)) ** 0.5
    # Not addmm, which under autocast would round the weight first and lose small updates.
    return weight + gain * (up @ down).view_as(weight)
