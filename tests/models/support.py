"""Synthetic signals, and speaker models with random weights in the released layouts."""

from pathlib import Path

import numpy as np
import torch

from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.speaker.ecapa import import_speechbrain

RUNTIME = Runtime.choose("light", "cpu")

ECAPA_HYPERPARAMS = """
bands: 24
width: 16
compute_features: !new:speechbrain.lobes.features.Fbank
    n_mels: !ref <bands>
mean_var_norm: !new:speechbrain.processing.features.InputNormalization
    norm_type: sentence
    std_norm: False
embedding_model: !new:speechbrain.lobes.models.ECAPA_TDNN.ECAPA_TDNN
    input_size: !ref <bands>
    channels: [!ref <width>, 16, 16, 16, 48]
    dilations: [1, 3, 2, 4, 1]
    attention_channels: 8
    lin_neurons: 12
modules:
    compute_features: !ref <compute_features>
    mean_var_norm: !ref <mean_var_norm>
    embedding_model: !ref <embedding_model>
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        embedding_model: !ref <embedding_model>
"""


def create_harmonic_tone(hz, seconds=None, tilt=1.0):
    """Ten harmonics. `hz` is one pitch, or a pitch for each sample."""
    hz = np.full(round(seconds * SPEECH_SAMPLE_RATE), hz) if seconds else hz
    phase = 2 * np.pi * np.cumsum(hz, dtype=float) / SPEECH_SAMPLE_RATE
    return (0.1 * sum(np.sin(n * phase) / n**tilt for n in range(1, 11))).astype(np.float32)


def create_noise(seconds, level=0.05):
    return level * np.random.default_rng(0).standard_normal(round(seconds * SPEECH_SAMPLE_RATE), np.float32)


def create_silence(seconds):
    return np.zeros(round(seconds * SPEECH_SAMPLE_RATE), np.float32)


def read_mono(path):
    return np.concatenate(list(stream_mono(path, SPEECH_SAMPLE_RATE)))


def write_ecapa(directory):
    from hyperpyyaml import load_hyperpyyaml

    import_speechbrain()
    torch.manual_seed(0)
    network = load_hyperpyyaml(ECAPA_HYPERPARAMS)["embedding_model"]
    (directory / "hyperparams.yaml").write_text(ECAPA_HYPERPARAMS)
    torch.save(network.state_dict(), directory / "embedding_model.ckpt")
    return directory


def write_wavlm(directory):
    """With the weights in a pickle and under the older names of the weight norm, as they were released."""
    from transformers import Wav2Vec2FeatureExtractor, WavLMConfig, WavLMForXVector

    config = WavLMConfig(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[8] * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        tdnn_dim=[16] * 5,
        xvector_output_dim=12,
        use_weighted_layer_sum=True,
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    network = WavLMForXVector(config).eval()
    norm = "parametrizations.weight.original"
    tensors = {
        name.replace(f"{norm}0", "weight_g").replace(f"{norm}1", "weight_v"): tensor
        for name, tensor in network.state_dict().items()
    }
    torch.save(tensors, directory / "pytorch_model.bin")
    config.save_pretrained(directory)
    Wav2Vec2FeatureExtractor(do_normalize=False, return_attention_mask=True).save_pretrained(directory)
    return network


class FileCreatingPickle:
    """Unpickling this creates `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)
