"""Build a network from a checkpoint's tensors, and specialize it for a device and a precision."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lemas_tools.kernels.hardware import Hardware, count_cpu_cores

type StateDict = Mapping[str, Tensor]


def load_network[Network: nn.Module](
    build: Callable[[], Network], tensors: StateDict, hardware: Hardware
) -> Network:
    """Return the network of `build`, with the weights in `tensors`, ready for inference on `hardware`."""
    return optimize_module(load_weights(build, tensors), hardware).requires_grad_(False).eval()


def load_weights[Network: nn.Module](build: Callable[[], Network], tensors: StateDict) -> Network:
    """Call `build` on the meta device and assign `tensors` without a copy, so mapped files stay mapped.

    Tensors that the network lacks are ignored. A non-persistent buffer must be created with `device="cpu"`.

    Raises:
        KeyError: A tensor is missing.
        ValueError: A tensor has another shape than the network expects.
    """
    with torch.device("meta"), _SkipInitialization():
        network = build()
    # `load_state_dict` filters all names for each module, which slows the start-up of a deep network.
    for name, expected in network.state_dict(keep_vars=True).items():
        tensor, (module_name, _, attribute) = tensors[name], name.rpartition(".")
        if tensor.shape != expected.shape:
            raise ValueError(f"{name} has shape {list(tensor.shape)}, expected {list(expected.shape)}")
        value = nn.Parameter(tensor, expected.requires_grad) if isinstance(expected, nn.Parameter) else tensor
        setattr(network.get_submodule(module_name), attribute, value)
    return network


@torch.no_grad()
def optimize_module(module: nn.Module, hardware: Hardware) -> Any:
    """Specialize `module` for inference, from the root down, and return it or its replacement.

    A module that defines `optimize(hardware)` returns its replacement from it, or changes itself and returns
    itself. Parameters then take the device and dtype of `hardware`, and buffers only the device.
    """
    if getattr(module, "keeps_float32", False):
        hardware = hardware.with_float32()
    if optimize := getattr(module, "optimize", None):
        module = optimize(hardware)
    children, optimize_child = dict(module.named_children()), partial(optimize_module, hardware=hardware)
    if isinstance(module, nn.ModuleList) and hardware.precision == "int8":
        # Quantizing the weights takes as long as a short job, and releases the GIL.
        with ThreadPoolExecutor(count_cpu_cores()) as pool:
            optimized = list(pool.map(optimize_child, children.values()))
    else:
        optimized = list(map(optimize_child, children.values()))
    for (name, child), replacement in zip(children.items(), optimized, strict=True):
        if replacement is not child:
            setattr(module, name, replacement)
    for name, parameter in module.named_parameters(recurse=False):
        if (converted := parameter.to(hardware.device, hardware.dtype)) is not parameter:
            setattr(module, name, create_parameter(converted))
    for name, buffer in module.named_buffers(recurse=False):
        setattr(module, name, buffer.to(hardware.device))
    return module


def keep_float32[Module: nn.Module](module: Module) -> Module:
    """Exempt `module` and its children from half precision and int8 in inference."""
    vars(module)["keeps_float32"] = True
    return module


def create_parameter(tensor: Tensor) -> nn.Parameter:
    """Wrap a weight that is derived for inference."""
    return nn.Parameter(tensor, requires_grad=False)


def select_prefix(tensors: StateDict, prefix: str) -> dict[str, Tensor]:
    """Return the tensors whose names start with `prefix`, named without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def count_modules(tensors: StateDict, list_name: str) -> int:
    """Return the length of the module list called `list_name`."""
    return len({name.partition(".")[0] for name in select_prefix(tensors, f"{list_name}.")})


class _SkipInitialization(TorchFunctionMode):
    """Random initialization on the meta device imports torch's decompositions, which takes a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})
