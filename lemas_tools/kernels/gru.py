"""A GRU for a CPU, in float32, without torch's overhead at each frame."""

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

Floats = NDArray[np.float32]


class BidirectionalGru(nn.Module):
    """Runs the one bidirectional layer of `gru`: [frames, input_size] to [frames, 2 * hidden_size]."""

    def __init__(self, gru: nn.GRU) -> None:
        super().__init__()
        self.gru = gru

    def forward(self, x: Tensor) -> Tensor:
        outputs = []
        for parameters, step in zip(self.gru.all_weights, (1, -1), strict=True):
            input_weight, weight, input_bias, bias = parameters
            inputs = np.ascontiguousarray(functional.linear(x, input_weight, input_bias).numpy()[::step])
            outputs.append(_compute_states(inputs, weight.numpy(), bias.numpy())[::step])
        return torch.from_numpy(np.concatenate(outputs, 1))


@njit(cache=True, nogil=True, fastmath=True)
def _compute_states(inputs: Floats, weight: Floats, bias: Floats) -> Floats:
    """`inputs` [frames, 3 * size] is the input's term of the reset, update and new gates."""
    size = weight.shape[1]
    states, recurrent = np.zeros((len(inputs) + 1, size), np.float32), np.empty_like(bias)
    for frame in range(len(inputs)):
        for step in range(size):
            i = step if frame % 2 else size - 1 - step  # alternating, so that the last rows are still cached
            reset = update = new = np.float32(0)
            for j in range(size):
                reset += weight[i, j] * states[frame, j]
                update += weight[size + i, j] * states[frame, j]
                new += weight[2 * size + i, j] * states[frame, j]
            recurrent[i], recurrent[size + i], recurrent[2 * size + i] = reset, update, new
        recurrent += bias
        for i in range(size):
            reset_gate = _compute_sigmoid(inputs[frame, i] + recurrent[i])
            update_gate = _compute_sigmoid(inputs[frame, size + i] + recurrent[size + i])
            activation = inputs[frame, 2 * size + i] + reset_gate * recurrent[2 * size + i]
            candidate = 2 * _compute_sigmoid(np.float32(2) * activation) - 1  # tanh
            states[frame + 1, i] = candidate + update_gate * (states[frame, i] - candidate)
    return states[1:]


@njit(inline="always", fastmath=True)
def _compute_sigmoid(x: np.float32) -> np.float32:
    return np.float32(1) / (np.float32(1) + np.exp(min(-x, np.float32(80))))
