"""Linear layers and convolutions over [batch, frames, channels], which inference fuses and quantizes."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.loading import create_parameter

type Activation = Literal["gelu", "gelu_tanh"]

SMALL_DEVIATION = 0.02
"""The usual standard deviation of a transformer's or ConvNeXt's initial weights."""


class Linear(nn.Module):
    """A linear layer or, with `kernel_size`, an unpadded convolution along the frames.

    The parameters are those of `nn.Linear` or `nn.Conv1d`.

    Args:
        input_activation: Applied to the input. It is part of the layer, since int8 quantization fuses it.
        input_norm: The norm that feeds the layer. Its gains are the default `input_scale`.
        quantize: False keeps the layer out of int8.
        block_size: The input channels that share an int8 scale. Smaller is slower and more precise.
        deviation: The standard deviation of the initial weights. The default is that of torch's layers.
    """

    def __init__(
        self,
        input_size: int,
        output_size: int,
        kernel_size: int | None = None,
        stride: int = 1,
        *,
        bias: bool = True,
        input_activation: Activation | None = None,
        input_norm: nn.Module | None = None,
        quantize: bool = True,
        block_size: int | None = None,
        deviation: float | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.input_activation = kernel_size or 1, stride, input_activation
        self.quantize, self.block_size = quantize, block_size
        self.input_scale: Tensor | None = None
        """[input_size]: the typical magnitude of each channel, by which int8 balances them."""
        self._input_norms = [input_norm] if input_norm else []  # in a list, or it would become a child
        kernel_shape = [kernel_size] if kernel_size else []
        self.weight = nn.Parameter(torch.empty(output_size, input_size, *kernel_shape))
        self.bias = nn.Parameter(torch.empty(output_size)) if bias else None
        default_deviation = (3 * input_size * self.kernel_size) ** -0.5
        nn.init.normal_(self.weight, std=default_deviation if deviation is None else deviation)
        if self.bias is not None:
            nn.init.constant_(self.bias, 0)

    def forward(self, x: Tensor) -> Tensor:
        if self.input_activation:
            x = functional.gelu(x, approximate="tanh" if self.input_activation == "gelu_tanh" else "none")
        if self.kernel_size > 1:
            x = x.unfold(1, self.kernel_size, self.stride).transpose(2, 3).flatten(2).contiguous()
        return functional.linear(x, self.get_matrix(), self.bias)

    def get_matrix(self) -> Tensor:
        """Return the weight as [output_size, kernel_size * input_size]."""
        weight = self.weight
        return weight if weight.ndim == 2 else weight.transpose(1, 2).flatten(1)

    def optimize(self, hardware: Hardware) -> nn.Module:
        input_size = self.weight.shape[1]
        if hardware.precision == "int8" and self.quantize:
            from lemas_tools.kernels import int8

            if int8.supports_input_size(input_size):
                return int8.Int8Linear(
                    self.get_matrix(),
                    self.bias,
                    self._compute_balance(),
                    self.kernel_size,
                    self.stride,
                    self.input_activation is not None,  # int8 is too coarse to tell the GELUs apart
                    self.block_size,
                )
        self.weight = create_parameter(self.get_matrix())
        return self

    def _compute_balance(self) -> Tensor:
        scale = self.input_scale
        if scale is None and self._input_norms:
            scale = self._input_norms[0].get_parameter("weight")
        scale = torch.ones(self.weight.shape[1]) if scale is None else scale.float().abs()
        return (scale + 0.01 * scale.mean() + 1e-6) ** 0.75


class LinearGroup(nn.Module):
    """Base of a module in which several layers read one input, such as query, key and value.

    They keep their checkpoint names, and inference fuses them into the first.
    """

    def __init__(self, layers: Mapping[str, Linear]) -> None:
        super().__init__()
        self.layer_names = tuple(layers)
        for name, layer in layers.items():
            self.add_module(name, layer)

    def compute_projections(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return the output of each layer. They all have one size."""
        if len(self.layer_names) > 1 and not hasattr(self, self.layer_names[1]):
            return getattr(self, self.layer_names[0])(x).chunk(len(self.layer_names), -1)
        return tuple(getattr(self, name)(x) for name in self.layer_names)

    def optimize(self, hardware: Hardware) -> nn.Module:
        concatenate_layers([getattr(self, name) for name in self.layer_names])
        for name in self.layer_names[1:]:
            delattr(self, name)
        return self


class ModuleList[Item: nn.Module](nn.ModuleList):
    """An `nn.ModuleList` whose items have a static type."""

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[Item]: ...

        def __getitem__(self, index: Any) -> Item: ...  # type: ignore[override]


def set_input_scale(parent: nn.Module, layer_name: str, scale: Tensor) -> None:
    """Set `Linear.input_scale` of the layer called `layer_name` in `parent`."""
    parent.get_submodule(layer_name).input_scale = scale


def concatenate_layers(layers: list[Linear]) -> Linear:
    """Extend the first of `layers` by the outputs of the others, and return it."""
    biases = [
        layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias for layer in layers
    ]
    if any(layer.bias is not None for layer in layers):
        layers[0].bias = create_parameter(torch.cat(biases))
    layers[0].weight = create_parameter(torch.cat([layer.weight for layer in layers]))
    return layers[0]


def create_sequential(modules: Mapping[str, nn.Module]) -> nn.Sequential:
    """Chain `modules` under their checkpoint names. A dotted name nests containers."""
    children: OrderedDict[str, nn.Module] = OrderedDict()
    for name, paths in groupby(modules, lambda path: path.partition(".")[0]):
        nested = {path.partition(".")[2]: modules[path] for path in paths}
        children[name] = nested[""] if "" in nested else create_sequential(nested)
    return nn.Sequential(children)
