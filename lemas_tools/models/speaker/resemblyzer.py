"""Load Resemblyzer's voice encoder, and prepare audio as it was prepared for training."""

from pathlib import Path

import numpy as np
import torch

from lemas_tools.audio.activity import compute_frame_power, detect_active_frames
from lemas_tools.audio.decoders import Samples
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_checkpoint
from lemas_tools.models.speaker.ge2e import Ge2e
from lemas_tools.models.speaker.interface import SpeakerModel
from lemas_tools.networks.loading import load_network

WEIGHTS_FILE = "pretrained.pt"

_MIN_RMS = 10 ** (-30 / 20)
_HOP = 480
_SPEECH_RANGE_DB = 30
_MARGIN_HOPS = 3


def load_resemblyzer(directory: Path, device: torch.device) -> SpeakerModel:
    tensors = read_checkpoint(directory / WEIGHTS_FILE)["model_state"]
    network = load_network(Ge2e, tensors, Hardware(device, "float32"))
    return SpeakerModel(
        lambda clips: network([torch.from_numpy(_prepare_waveform(clip)).to(device) for clip in clips]),
        lambda waveforms: network.embed_segments(network.compute_mel(torch.from_numpy(waveforms).to(device))),
        window_variance=0.2,
    )


def _prepare_waveform(waveform: Samples) -> Samples:
    """Amplify quiet audio and shorten pauses to 180 ms. Pauses are detected by level, not by webrtcvad."""
    power = compute_frame_power(waveform, _HOP)
    gain = max(1.0, _MIN_RMS / max(float(power.mean()) ** 0.5, 1e-9))
    speech_mask = (
        np.convolve(detect_active_frames(power, _SPEECH_RANGE_DB), np.ones(2 * _MARGIN_HOPS + 1), "same") > 0
    )
    return gain * waveform[: len(speech_mask) * _HOP][speech_mask.repeat(_HOP)]
