"""The heads that map a backbone's features [frames, hidden_size] to an opinion score for each frame."""

import torch
from torch import Tensor, nn

from lemas_tools.networks.loading import StateDict


class OpinionHead(nn.Module):
    """Appends the constant `condition` to each frame, then applies an optional LSTM and two linear layers.

    `tensors` are the module's own, and give its sizes.
    """

    def __init__(self, tensors: StateDict) -> None:
        super().__init__()
        inner_size, input_size = tensors["hidden.weight"].shape
        self.condition = nn.Parameter(torch.empty_like(tensors["condition"], device="meta"))
        self.lstm = None
        if (weight := tensors.get("lstm.weight_ih_l0")) is not None:
            self.lstm = nn.LSTM(weight.shape[1], input_size // 2, bidirectional=True)
        self.hidden, self.output = nn.Linear(input_size, inner_size), nn.Linear(inner_size, 1)

    def forward(self, features: Tensor) -> Tensor:
        x = torch.cat([features, self.condition.expand(len(features), -1)], 1)
        if self.lstm is not None:
            x = self.lstm(x)[0]
        scores = self.output(self.hidden(x).relu())[:, 0]
        return 3 + 2 * (scores.tanh() if self.lstm is None else scores)  # UTMOS's score is unbounded
