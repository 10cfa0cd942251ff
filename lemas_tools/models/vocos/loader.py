"""Find and load the vocoder of a speech model."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from lemas_tools.errors import UnavailableError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_checkpoint, read_yaml, translate_load_errors
from lemas_tools.models.fetch import ModelFiles, fetch_model
from lemas_tools.models.flow_tts.loader import TtsCheckpoint
from lemas_tools.models.run_directory import read_run
from lemas_tools.models.vocos.network import Vocos, load_vocos
from lemas_tools.networks import tts_mel
from lemas_tools.networks.griffin_lim import GriffinLim

log = logging.getLogger(__name__)

_GRIFFIN_LIM = "griffin-lim"
_WEIGHTS_FILE = "pytorch_model.bin"
_REQUIRED_CLASSES = {
    "feature_extractor": "MelSpectrogramFeatures",
    "backbone": "VocosBackbone",
    "head": "ISTFTHead",
}
_REQUIRED_MEL_SETTINGS = {
    "sample_rate": tts_mel.SAMPLE_RATE,
    "n_fft": tts_mel.FFT_SIZE,
    "hop_length": tts_mel.HOP,
    "n_mels": tts_mel.BAND_COUNT,
}


class NamedVocoder(NamedTuple):
    name: str
    decode: Callable[[Sequence[Tensor]], list[Tensor]]
    """Maps each log-mel spectrogram [frames, bands] to [samples] on the CPU."""


def choose_vocoder(name: str | None, model: TtsCheckpoint, hardware: Hardware) -> NamedVocoder:
    """Load the vocoder `name`, or else one in or next to a local model's directory, or else the hub's.

    A run of `lemas train` that needed no download uses Griffin-Lim, so synthesis also works offline.
    """
    name = name or _find_local_vocoder(model.files)
    if not name and model.card and (not model.card.base or Path(model.card.base).is_absolute()):
        log.info("the model has no vocoder, so Griffin-Lim is used; --vocoder vocos sounds better")
        name = _GRIFFIN_LIM
    if name == _GRIFFIN_LIM:
        griffin_lim = create_griffin_lim(hardware.device)
        return NamedVocoder(name, lambda mels: [griffin_lim(mel[None])[0].cpu() for mel in mels])
    files = fetch_model(name or "vocos", "vocoder")
    return NamedVocoder(files.name, load_vocoder(files, hardware).decode_batch)


def create_griffin_lim(device: torch.device) -> GriffinLim:
    return GriffinLim(tts_mel.get_mel_filters().to(device), tts_mel.HOP, centred=True)


def load_vocoder(files: ModelFiles, hardware: Hardware) -> Vocos:
    with translate_load_errors(files.name, "a Vocos mel vocoder"):
        if run := read_run(files, "vocoder"):
            return load_vocos(run.tensors, tts_mel.HOP, True, hardware.device)
        weights = files.get_weights_path()
        if not _has_config(weights):
            raise UnavailableError(
                f"{files.name} has no config.yaml; copy it there from the model's repository"
            )
        config = read_yaml(weights.with_name("config.yaml"))
        for part, class_name in _REQUIRED_CLASSES.items():
            if not config[part]["class_path"].endswith(f".{class_name}"):
                raise ValueError(f"its {part} is not {class_name}")
        if not config["feature_extractor"]["init_args"].items() >= _REQUIRED_MEL_SETTINGS.items():
            raise ValueError(
                f"its feature_extractor has other init_args than the expected {_REQUIRED_MEL_SETTINGS}"
            )
        centred = config["head"]["init_args"].get("padding") == "center"
        return load_vocos(read_checkpoint(weights), tts_mel.HOP, centred, hardware.device)


def _find_local_vocoder(model: ModelFiles) -> str | None:
    if model.revision:
        return None
    weights_directory = model.get_weights_path().resolve().parent
    candidates = (
        file
        for directory in (weights_directory, weights_directory.parent)
        for file in sorted(directory.glob(f"voco*/{_WEIGHTS_FILE}"))
    )
    return next(
        (
            str(file)
            for file in (weights_directory / _WEIGHTS_FILE, *candidates)
            if file.is_file() and _has_config(file)
        ),
        None,
    )


def _has_config(weights: Path) -> bool:
    return weights.with_name("config.yaml").is_file()
