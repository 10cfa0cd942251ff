"""python -m scripts.interference.train DATA_DIRECTORY STEPS WEIGHTS

DATA_DIRECTORY is the output of `scripts.interference.material`. Training starts from the light separator.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.functional import binary_cross_entropy_with_logits

from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.interference.network import InterferenceNetwork
from lemas_tools.models.pitch_mask.network import (
    BIN_COUNT,
    MIN_PITCH_HZ,
    PITCH_COUNT,
    STEPS_PER_OCTAVE,
    compute_stft,
)
from scripts.interference.mixtures import FRAME_COUNT, HOP, MixtureSampler
from scripts.muon import train_network

_BATCH_SIZE = 6
_LEARNING_RATE = 0.015
_LOSS_WEIGHTS = (1.0, 0.5, 10.0)


def create_network():
    network, tensors = InterferenceNetwork(), load_file(fetch_model("pitch-mask").get_weights_path())
    network.load_state_dict(tensors, strict=False)
    network.to_salience.weight.data[0] = tensors["salience.weight"][0]
    network.to_salience.bias.data[0] = tensors["salience.bias"][0] - 3
    return network.to(memory_format=torch.channels_last)


def compute_losses(network, waveforms, labels, hz):
    """Return the losses of overlap, music and pitch."""
    logits, salience = network(compute_stft(waveforms, HOP)[:, :FRAME_COUNT, :BIN_COUNT])
    pitch_bins = STEPS_PER_OCTAVE * torch.log2(hz.clamp(min=1) / MIN_PITCH_HZ)
    target = torch.exp(-(((torch.arange(PITCH_COUNT) - pitch_bins[..., None]) / 2) ** 2)).amax(1)
    label_losses = binary_cross_entropy_with_logits(logits, labels, reduction="none").mean((0, 1))
    return torch.cat([label_losses, binary_cross_entropy_with_logits(salience, target)[None]])


def main(data_directory, step_count, weights_path):
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    sampler, network = MixtureSampler(data_directory, np.random.default_rng(0)), create_network()

    def compute_batch_losses():
        batch = zip(*(sampler.sample_mixture() for _ in range(_BATCH_SIZE)), strict=True)
        return compute_losses(network, *(torch.tensor(np.stack(part)).float() for part in batch))

    train_network(network, compute_batch_losses, _LOSS_WEIGHTS, step_count, weights_path, _LEARNING_RATE)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
