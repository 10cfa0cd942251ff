"""Load UniSpeech's `wavlm_large_finetune.pth`. It has no registry entry, since only Google Drive hosts it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from lemas_tools.audio.decoders import Samples
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_checkpoint
from lemas_tools.models.fairseq_backbone import load_backbone
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.wavlm_ecapa.network import EcapaHead
from lemas_tools.networks.loading import load_network, select_prefix

_WEIGHTS_FILE = "wavlm_large_finetune.pth"


def find_wavlm_ecapa(files: ModelFiles) -> Path | None:
    """Return the checkpoint if `files` are this model. No other speaker encoder has its suffix."""
    path = files.named_paths[0] if files.named_paths else files.directory / _WEIGHTS_FILE
    return path if path.suffix == ".pth" and path.is_file() else None


def load_wavlm_ecapa(path: Path, device: torch.device) -> Callable[[Samples], Tensor]:
    """Return a function from a waveform at 16 kHz to its speaker embedding."""
    tensors, hardware = read_checkpoint(path)["model"], Hardware(device, "float32")
    head = load_network(partial(EcapaHead, tensors), tensors, hardware)
    backbone = load_backbone(select_prefix(tensors, "feature_extract.model."), hardware)
    if (weight_count := len(head.feature_weight)) != (state_count := backbone.config.block_count + 1):
        raise ValueError(f"feature_weight has {weight_count} values, expected {state_count}")
    return lambda waveform: head(backbone.iterate_hidden_states(waveform))
