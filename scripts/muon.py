"""The training loop of the bundled networks: Muon for weight matrices, and Adam for the rest."""

import numpy as np
import torch
from safetensors.torch import save_file


def train_network(network, compute_losses, loss_weights, step_count, weights_path, learning_rate=0.02):
    """Minimize the weighted sum of the tensor that `compute_losses()` returns. Saves every 100 steps."""
    momenta = {
        parameter: torch.zeros_like(parameter)
        for name, parameter in network.named_parameters()
        if "weight" in name and parameter.ndim > 1 and min(parameter.shape[:2]) > 4
    }
    others = [parameter for parameter in network.parameters() if parameter not in momenta]
    adam, loss_history = torch.optim.Adam(others, betas=(0.9, 0.98)), []
    for step in range(1, step_count + 1):
        step_size = learning_rate * min(step / 30, 1, (step_count - step) / (0.7 * step_count) + 0.02)
        losses = compute_losses()
        network.zero_grad()
        (losses @ torch.tensor(loss_weights)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 3)
        adam.param_groups[0]["lr"] = 0.3 * step_size
        adam.step()
        for parameter, momentum in momenta.items():
            update = parameter.grad.lerp(momentum.lerp_(parameter.grad, 0.07), 0.93)
            parameter.data.mul_(1 - 0.02 * step_size).sub_(
                _compute_orthogonal_update(update), alpha=step_size
            )
        loss_history.append(losses.tolist())
        if step % 100 == 0 or step == step_count:
            print(step, np.mean(loss_history[-100:], 0).round(3), flush=True)
            save_file({name: x.half().contiguous() for name, x in network.state_dict().items()}, weights_path)


def _compute_orthogonal_update(update):
    """Bring all singular values near 1 by Newton-Schulz iteration, as in the Muon optimizer."""
    x = update.flatten(1) / (update.norm() + 1e-9)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.reshape(update.shape)
