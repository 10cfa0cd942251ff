"""Muon (Jordan et al., 2024): momentum whose update of each matrix is made nearly orthogonal.

`torch.optim.Muon` rejects convolutions, and always iterates in bfloat16, which takes 30 times as long as
float32 on a CPU without instructions for it.
"""

from torch import Tensor

from lemas_tools.training.distributed import distribute_like, gather_full_tensor, get_local_shard

_MOMENTUM = 0.95
_QUINTIC_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_ITERATION_COUNT = 5
_ADAM_UPDATE_RMS = 0.2


def apply_muon_update(
    matrix: Tensor, momentum: Tensor, gradient: Tensor, learning_rate: Tensor, weight_decay: float
) -> None:
    """Update `matrix` and `momentum` in place. All three have one shape and one sharding."""
    nesterov_gradient = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
    update = _orthogonalize_matrix(gather_full_tensor(nesterov_gradient).flatten(1))
    scale = _ADAM_UPDATE_RMS * max(update.shape) ** 0.5
    update = get_local_shard(distribute_like(update.reshape(matrix.shape), matrix))
    get_local_shard(matrix).mul_(1 - learning_rate * weight_decay).addcmul_(
        update, learning_rate, value=-scale
    )


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration, which moves the singular values close to 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    x, (a, b, c) = matrix / matrix.norm().clamp(min=1e-7), _QUINTIC_COEFFICIENTS
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(_ITERATION_COUNT):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()
