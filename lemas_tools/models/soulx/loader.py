"""Read a SoulX-Singer checkpoint, for synthesis or for conversion, and its companion files."""

import json
import logging
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from lemas_tools.errors import UnavailableError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_checkpoint, read_tensors, read_yaml, translate_load_errors
from lemas_tools.models.fetch import ModelFiles, fetch_model
from lemas_tools.models.registry import get_default_spec
from lemas_tools.models.run_directory import read_run
from lemas_tools.models.soulx import audio
from lemas_tools.models.soulx.content import NoteEncoder, NoteEncoderConfig
from lemas_tools.models.soulx.network import SoulxVelocity, SoulxVelocityConfig
from lemas_tools.models.whisper.network import WhisperEncoder
from lemas_tools.models.whisper.recognizer import read_whisper_config
from lemas_tools.networks.loading import load_network, select_prefix

log = logging.getLogger(__name__)

SPECIAL_TOKENS = ("<PAD>", "<SP>", "<BOW>", "<EOW>", "<SEP>")

_DESCRIPTIONS = {"sing": "SoulX-Singer's synthesis model", "convert": "SoulX-Singer's conversion model"}
_HEAD_SIZE = 64
_RELEASED_SYMBOL_COUNT = 3000
_REQUIRED_AUDIO_SETTINGS = {
    "sample_rate": audio.SAMPLE_RATE,
    "hop_size": audio.HOP,
    "n_fft": audio.FFT_SIZE,
    "num_mels": audio.BAND_COUNT,
    "mel_mean": audio.MEL_MEAN,
    "mel_var": audio.MEL_VARIANCE,
}


def read_phone_table(file: Path, symbol_count: int = _RELEASED_SYMBOL_COUNT) -> dict[str, int]:
    """Return the id of each phone in a `phone_set.json`."""
    with translate_load_errors(str(file), "a phone table"):
        phones = json.loads(file.read_bytes())
        if not (
            isinstance(phones, list) and set(SPECIAL_TOKENS) <= set(phones) and len(phones) <= symbol_count
        ):
            raise ValueError(
                f"it must list at most {symbol_count} phones, among them {', '.join(SPECIAL_TOKENS)}"
            )
        return {phone: index for index, phone in enumerate(phones)}


class SoulxCheckpoint:
    """Memory-mapped on opening; the `load_` methods build the networks. `job` is sing or convert."""

    def __init__(self, files: ModelFiles, job: str, hardware: Hardware) -> None:
        # A copy of the authors' repository holds both checkpoints.
        released_path = files.directory / get_default_spec(job, "full").files[0]
        self._files = (
            replace(files, named_paths=(released_path,))
            if not files.named_paths and released_path.is_file()
            else files
        )
        self._description, self._hardware = _DESCRIPTIONS[job], hardware
        with self._wrap_load_errors():
            self._run = run = read_run(self._files, "sing")
            stored: dict[str, Any] = run.tensors if run else read_checkpoint(self._files.get_weights_path())
            self.tensors: dict[str, Tensor] = stored.get("state_dict", stored)
            self.pitch_table = self.tensors["f0_encoder.weight"].float().to(hardware.device)
            self.mel = audio.SoulxMel(select_prefix(self.tensors, "mel.model."))
            if ("note_text_encoder.weight" in self.tensors) != (job == "sing"):
                if run:
                    raise ValueError(
                        "`lemas train sing` makes models that sing notes and words, not conversion models"
                    )
                actual_kind = "voice-conversion" if job == "sing" else "synthesis"
                raise ValueError(f"it is a {actual_kind} checkpoint; expected {released_path.name}")
            settings: dict[str, Any] = run.card.config if run else {"heads": self._read_head_count()}
        self.head_count: int = settings["heads"]
        self.predicts_mel: bool = settings.get("predicts_mel", False)
        self.guidance: float | None = settings.get("guidance")
        """The guidance weight of a run of `lemas train`, which replaces the default."""
        if run:
            log.info("%s holds %s", files.name, run)

    def load_velocity(self) -> SoulxVelocity:
        with self._wrap_load_errors():
            tensors = select_prefix(self.tensors, "cfm_decoder.model.")
            config = SoulxVelocityConfig.from_tensors(tensors, self.head_count, self.predicts_mel)
            return load_network(partial(SoulxVelocity, config), tensors, self._hardware)

    def load_vocoder(self) -> audio.SoulxVocoder:
        """Load it in float32: int8 degrades its phases, and at 32 steps it is 1/40 of the work."""
        with self._wrap_load_errors():
            return audio.load_soulx_vocoder(self.tensors, self._hardware.device)

    def load_note_encoder(self) -> NoteEncoder:
        with self._wrap_load_errors():
            build = partial(NoteEncoder, NoteEncoderConfig.from_tensors(self.tensors))
            return load_network(build, self.tensors, self._hardware.with_float32())

    def load_phone_table(self, symbol_count: int) -> dict[str, int]:
        """Return the phone ids of the run, of a `phone_set.json` near the weights, or of the release."""
        if self._run:
            return {phone: index for index, phone in enumerate(self._run.card.vocabulary)}
        file = self._files.find_companion("phone_set.json") or fetch_model("soulx-phones").get_weights_path()
        return read_phone_table(file, symbol_count)

    def load_whisper_encoder(self) -> WhisperEncoder:
        """Load from a `whisper-base` directory next to the weights, or else from the hub."""
        local_directory = self._files.get_weights_path().with_name("whisper-base")
        files = fetch_model(str(local_directory) if local_directory.is_dir() else "whisper-base")
        with translate_load_errors(files.name, "a Whisper model"):
            config = read_whisper_config(files.directory)
            if config.d_model != self.pitch_table.shape[1]:
                raise UnavailableError(
                    f"{files.name} has d_model {config.d_model}, "
                    f"and {self._files.name} expects {self.pitch_table.shape[1]}"
                )
            tensors = select_prefix(read_tensors(files.directory), "model.encoder.")
            return load_network(partial(WhisperEncoder, config), tensors, self._hardware.with_float32())

    def _read_head_count(self) -> int:
        """Tensor shapes do not determine the head count. Without a config, the head size is 64."""
        if not (file := self._files.find_companion("*.yaml")):
            return max(1, len(self.tensors["cfm_decoder.model.cond_emb.weight"]) // _HEAD_SIZE)
        config = read_yaml(file)
        for key, expected in _REQUIRED_AUDIO_SETTINGS.items():
            if (actual := config.get("audio", {}).get(key, expected)) != expected:
                raise ValueError(f"its {key} is {actual}, and only {expected} is supported")
        return config["model"]["flow_matching"]["num_heads"]

    def _wrap_load_errors(self) -> AbstractContextManager[None]:
        return translate_load_errors(self._files.name, self._description)
