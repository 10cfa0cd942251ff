"""A model prepared for training: LoRA, activation checkpointing, autocast and the weighted loss."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lemas_tools.errors import UsageError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.networks.loading import StateDict
from lemas_tools.training.attention import replace_attention
from lemas_tools.training.lora import add_lora, get_checkpoint_name
from lemas_tools.training.objective import DISCRIMINATOR_PREFIX, AnyObjective, InitialModel


class TrainingModule(nn.Module):
    """The root module for DDP and FSDP. It modifies `initial.model` in place."""

    def __init__(self, objective: AnyObjective, initial: InitialModel, hardware: Hardware) -> None:
        super().__init__()
        self._objective, self._hardware, self.model = objective, hardware, initial.model
        if hardware.device.type == "cuda" and hardware.dtype != torch.float32:
            replace_attention(self.model, torch.cuda.get_device_capability(hardware.device) >= (8, 0))
        self._copy_model = partial(deepcopy, _copy_without_weights(self.model))
        parameters = dict(self.model.named_parameters())
        self.matrix_names = {name for name, x in parameters.items() if objective.is_matrix(name, x)}
        if rank := objective.config.lora_rank:
            for name, parameter in parameters.items():
                if name not in initial.new_tensor_names and not name.startswith(DISCRIMINATOR_PREFIX):
                    parameter.requires_grad_(False)
                    if name in self.matrix_names:
                        add_lora(self.model, name, rank)
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise UsageError("this model has no matrices for LoRA to adapt; omit --lora")
        for block in initial.blocks if objective.config.checkpointing else ():
            block.forward = partial(_call_checkpointed, block.forward)
        block_modules = {module for block in initial.blocks for module in block.modules()}
        self._root_modules = [module for module in self.model.modules() if module not in block_modules]
        self.model.to(hardware.device).train()

    def get_tensors(self) -> dict[str, Tensor]:
        """Return the model's tensors and any LoRA factors, by their names in a checkpoint."""
        return {get_checkpoint_name(name): x for name, x in self.model.state_dict(keep_vars=True).items()}

    def create_evaluation_model(self, tensors: StateDict) -> nn.Module:
        """Return an unsharded, uncompiled model that shares the memory of `tensors`."""
        model = self._copy_model()
        model.load_state_dict(tensors, assign=True)
        return model.to(self._hardware.device).requires_grad_(False).eval()

    def compute_loss_sums(self, model: nn.Module, inputs: Any) -> dict[str, Tensor]:
        """Return the objective's float32 sums, computed in mixed precision."""
        device, dtype = self._hardware.device, self._hardware.dtype
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            sums = self._objective.compute_losses(model, inputs)
        return {name: total.float() for name, total in sums.items()}

    def forward(
        self, inputs: Any, factors: Mapping[str, float], is_distributed: bool
    ) -> tuple[Tensor, Tensor]:
        """Return one micro-batch's loss, and its detached sums in the order of `factors`.

        Args:
            factors: The coefficient of each sum in the loss.
            is_distributed: Gives a zero gradient to unused parameters, which DDP and FSDP would wait for.
        """
        sums = self.compute_loss_sums(self.model, inputs)
        zero = torch.zeros((), device=self._hardware.device)
        terms = [total * factors[name] for name, total in sums.items() if factors[name]]
        for module in self._root_modules if is_distributed else ():
            terms += [x[:0].sum() for x in module.parameters(recurse=False) if x.requires_grad]
        ordered_sums = torch.stack([sums.get(name, zero) for name in factors]).detach()
        return torch.stack([zero, *terms]).sum(), ordered_sums


def _call_checkpointed(forward: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """torch.compile starts tracing here. It would skip a block whose `forward` is `checkpoint` itself."""
    return checkpoint(forward, *arguments, use_reentrant=False)


def _copy_without_weights(model: nn.Module) -> nn.Module:
    return deepcopy(model, {id(x): nn.Parameter(x.detach().to("meta")) for x in model.parameters()})
