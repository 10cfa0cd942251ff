"""A baseline SoulX-Singer sampler: float32, masked eager attention, and one pass per guidance branch.

Like the authors' code, it recomputes the time and condition layers in every pass.
"""

import torch
from torch import Tensor
from torch.nn import functional

from lemas_tools.networks.loading import StateDict, count_modules, select_prefix

GUIDANCE, RESCALE = 3.0, 0.75


class BaselineSampler:
    """`checkpoint` is the state dict of the whole model."""

    def __init__(self, checkpoint: StateDict, head_count: int, device: str = "cpu") -> None:
        tensors = select_prefix(checkpoint, "cfm_decoder.model.").items()
        self.tensors = {
            name.removeprefix("diff_estimator."): x.to(device, torch.float32, copy=True)
            for name, x in tensors
        }
        self.layer_count, self.head_count = count_modules(self.tensors, "layers"), head_count

    def __call__(self, prompt_mel: Tensor, features: Tensor, x: Tensor, step_count: int) -> Tensor:
        condition = self.apply_linear("cond_emb", features)
        for step in range(step_count):
            time = (step + 0.5) / step_count
            conditional = self.predict_velocity(torch.cat([prompt_mel, x]), condition, time)[
                len(prompt_mel) :
            ]
            unconditional = self.predict_velocity(x, torch.zeros_like(condition[len(prompt_mel) :]), time)
            guided = conditional + GUIDANCE * (conditional - unconditional)
            x = x + guided * (1 - RESCALE + RESCALE * conditional.std() / guided.std()) / step_count
        return x

    def predict_velocity(self, x: Tensor, condition: Tensor, time: float) -> Tensor:
        frame_count, size = condition.shape
        angles = time * 10_000 ** (-torch.arange(size // 2, device=x.device) / (size // 2 - 1))
        time_embedding = self.apply_mlp("diff_step_mlp", torch.cat([angles.sin(), angles.cos()]))
        hidden, mask = (
            self.apply_mlp("mel_mlp", x) + self.apply_mlp("cond_mlp", condition),
            x.new_zeros(frame_count, frame_count),
        )
        for layer in (f"layers.{index}" for index in range(self.layer_count)):
            hidden = hidden + self.attend(
                f"{layer}.self_attn",
                self.apply_norm(f"{layer}.input_layernorm", hidden, time_embedding),
                mask,
            )
            y = self.apply_norm(f"{layer}.post_attention_layernorm", hidden, time_embedding)
            gate, up = (self.apply_linear(f"{layer}.mlp.{name}_proj", y) for name in ("gate", "up"))
            hidden = hidden + self.apply_linear(f"{layer}.mlp.down_proj", functional.silu(gate) * up)
        return self.apply_mlp("mel_out_mlp", self.apply_norm("norm", hidden, time_embedding))

    def attend(self, name: str, hidden: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            self.apply_linear(f"{name}.{part}_proj", hidden)
            .unflatten(1, (self.head_count, -1))
            .transpose(0, 1)
            for part in "qkv"
        )
        scores = _apply_rotary_embedding(query) @ _apply_rotary_embedding(key).mT / key.shape[2] ** 0.5 + mask
        return self.apply_linear(f"{name}.o_proj", (scores.softmax(2) @ value).transpose(0, 1).flatten(1))

    def apply_norm(self, name: str, hidden: Tensor, time_embedding: Tensor) -> Tensor:
        return self.apply_linear(f"{name}.to_weight", time_embedding) * (
            hidden * (hidden.square().mean(1, True) + 1e-6).rsqrt()
        )

    def apply_mlp(self, name: str, x: Tensor) -> Tensor:
        return self.apply_linear(f"{name}.2", functional.silu(self.apply_linear(f"{name}.0", x)))

    def apply_linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias"))


def _apply_rotary_embedding(x: Tensor) -> Tensor:
    _, frame_count, size = x.shape
    frequencies = 10_000 ** (-torch.arange(0, size, 2, device=x.device) / size)
    angles = torch.arange(frame_count, device=x.device)[:, None] * frequencies
    cos, sin, (first, second) = angles.cos(), angles.sin(), x.chunk(2, 2)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], 2)
