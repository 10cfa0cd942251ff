"""Read a LEMAS-TTS or F5-TTS checkpoint, a fine-tune of either, or a run of `lemas train tts`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from torch import Tensor, nn

from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_checkpoint, read_json, read_yaml, translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.flow_tts.coarse_mel import COARSE_MEL_PREFIX, CoarseMelConfig, CoarseMelPredictor
from lemas_tools.models.flow_tts.network import Dit, DitConfig, DitVariant
from lemas_tools.models.flow_tts.prosody import ProsodyConfig, ProsodyEncoder
from lemas_tools.models.run_directory import ModelCard, read_run
from lemas_tools.networks import tts_mel
from lemas_tools.networks.layers import Linear
from lemas_tools.networks.loading import load_network, select_prefix

log = logging.getLogger(__name__)

Family = Literal["lemas", "f5"]

VARIANTS = {"v0": DitVariant(masks_text=False, rotated_heads=1), "v1": DitVariant()}
PROSODY_PREFIX = "prosody_encoder.encoder."

_DESCRIPTION = "a LEMAS-TTS or F5-TTS model"
_PROSODY_DILATIONS = (1, 2, 3, 4)
_REQUIRED_MEL_SETTINGS = {
    "target_sample_rate": tts_mel.SAMPLE_RATE,
    "hop_length": tts_mel.HOP,
    "n_fft": tts_mel.FFT_SIZE,
    "mel_spec_type": "vocos",
}


@dataclass(frozen=True)
class TtsCheckpoint:
    """Memory-mapped on opening; the `load_` methods build the networks."""

    files: ModelFiles
    tensors: dict[str, Tensor]
    symbols: list[str]
    family: Family
    variant: DitVariant
    card: ModelCard | None = None
    """Set if `lemas train` wrote the checkpoint."""

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return {symbol: id_ for id_, symbol in enumerate(self.symbols)}

    @property
    def is_word_timed(self) -> bool:
        return any(name.startswith(COARSE_MEL_PREFIX) for name in self.tensors)

    def load_coarse_mel_predictor(self, hardware: Hardware) -> CoarseMelPredictor:
        """In float32, as it runs once a sentence."""
        with translate_load_errors(self.files.name, _DESCRIPTION):
            tensors = select_prefix(self.tensors, COARSE_MEL_PREFIX)
            build = partial(CoarseMelPredictor, CoarseMelConfig.from_tensors(tensors))
            return load_network(build, tensors, hardware.with_float32())

    def load_text_embedding(self, hardware: Hardware) -> nn.Embedding:
        """The coarse mel predictor shares it with the DiT, and planning needs it without the DiT."""
        with translate_load_errors(self.files.name, _DESCRIPTION):
            table = self.tensors["transformer.text_embed.text_embed.weight"]
            return nn.Embedding.from_pretrained(table.float().to(hardware.device))

    def load_dit(self, hardware: Hardware) -> Dit:
        with translate_load_errors(self.files.name, _DESCRIPTION):
            tensors = select_prefix(self.tensors, "transformer.")
            return load_network(
                partial(Dit, DitConfig.from_tensors(tensors, self.variant)), tensors, hardware
            )

    def load_prosody_encoder(self, hardware: Hardware) -> ProsodyEncoder | None:
        if "prosody_to_mel.weight" not in self.tensors:
            return None
        with translate_load_errors(self.files.name, _DESCRIPTION):
            tensors, dilations = self.read_prosody_weights()
            build = partial(ProsodyEncoder, ProsodyConfig.from_tensors(tensors, dilations))
            return load_network(build, tensors, hardware.with_float32())

    def load_prosody_projection(self, hardware: Hardware) -> Linear:
        """Load the layer that adds a prosody vector to the mel."""
        with translate_load_errors(self.files.name, _DESCRIPTION):
            tensors = select_prefix(self.tensors, "prosody_to_mel.")
            return load_network(partial(Linear, *tensors["weight"].T.shape), tensors, hardware.with_float32())

    def read_prosody_weights(self) -> tuple[Mapping[str, Tensor], Sequence[int]]:
        """Return the prosody encoder's tensors and dilations."""
        tensors = {
            name.removeprefix(PROSODY_PREFIX): x
            for name, x in self.tensors.items()
            if name.startswith(PROSODY_PREFIX)
        }
        if self.card:
            return tensors, self.card.statistics["prosody_dilations"]
        if not tensors:  # a fine-tune may leave out the frozen encoder
            stored = read_checkpoint(
                _find_prosody_file(self.files, "prosody_encoder_UnitY2.pt", is_required=True)
            )
            tensors = {
                name.split(".", 1)[1] if name.startswith("prosody_") else name: x
                for name, x in stored.items()
            }
        file = _find_prosody_file(self.files, "pretssel_cfg*.json")
        config = read_json(file.parent, file.name, optional=True).get("model", {})
        return tensors, config.get("prosody_dilations", _PROSODY_DILATIONS)


def open_tts(files: ModelFiles, vocab: Path | str | None = None, variant: str | None = None) -> TtsCheckpoint:
    """Open a checkpoint. `vocab` and `variant` are the values of `--vocab` and `--variant`."""
    if variant not in (None, *VARIANTS):
        raise UsageError(f"unknown variant {variant!r}; use v0 or v1")
    with translate_load_errors(files.name, _DESCRIPTION):
        if run := read_run(files, "tts"):
            log.info("%s holds %s", files.name, run)
            statistics = run.card.statistics
            return TtsCheckpoint(
                files,
                run.tensors,
                run.card.vocabulary,
                statistics["family"],
                DitVariant(**statistics["variant"]),
                run.card,
            )
        stored = read_checkpoint(files.get_weights_path())
        stored = stored.get("ema_model_state_dict") or stored.get("model_state_dict") or stored
        tensors = {name.removeprefix("ema_model."): tensor for name, tensor in stored.items()}
        symbol_count = len(tensors["transformer.text_embed.text_embed.weight"]) - 1
        if any(".q_norm." in name or ".long_skip_connection." in name for name in tensors):
            raise ValueError("qk_norm and long_skip_connection are not supported")
        vocabulary = _read_vocabulary(Path(vocab or _find_vocabulary_file(files)), symbol_count)
        family: Family = "lemas" if any(token.startswith("(en)") for token in vocabulary) else "f5"
        configured_variant = VARIANTS[variant] if variant else _read_configured_variant(files)
        return TtsCheckpoint(
            files, tensors, vocabulary, family, configured_variant or _infer_variant(files, family, tensors)
        )


def _find_vocabulary_file(files: ModelFiles) -> Path:
    """Both upstream projects keep `ckpts/NAME/` and `data/NAME*/vocab.txt` side by side."""
    weights_directory = files.get_weights_path().parent
    if file := files.find_companion("vocab*.txt") or min(
        weights_directory.resolve().parent.parent.glob(f"data/{weights_directory.resolve().name}*/vocab.txt"),
        default=None,
    ):
        return file
    raise UnavailableError(
        f"{files.name} has no vocab.txt beside it; pass the model's vocabulary with --vocab"
    )


def _read_vocabulary(file: Path, symbol_count: int) -> list[str]:
    # A token may be a space, so only line endings are removed.
    tokens = file.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    if len(tokens) < symbol_count or any(tokens[symbol_count:]):
        raise UnavailableError(
            f"{file} has {len(tokens)} tokens and the model {symbol_count}; pass its vocabulary with --vocab"
        )
    return tokens[:symbol_count]


def _read_configured_variant(files: ModelFiles) -> DitVariant | None:
    configs = [read_yaml(file) for file in sorted(files.get_weights_path().parent.glob("*.yaml"))]
    models: list[dict[str, Any]] = [
        config["model"] for config in configs if isinstance(config, dict) and "model" in config
    ]
    if any(
        model.get("mel_spec", {}).get(key, value) != value
        for model in models
        for key, value in _REQUIRED_MEL_SETTINGS.items()
    ):
        raise ValueError(f"its YAML specifies another mel spectrogram; expected {_REQUIRED_MEL_SETTINGS}")
    archs = [model["arch"] for model in models if "arch" in model]
    variants = {DitVariant(arch.get("text_mask_padding", True), arch.get("pe_attn_head")) for arch in archs}
    return variants.pop() if len(variants) == 1 else None


def _infer_variant(files: ModelFiles, family: Family, tensors: dict[str, Tensor]) -> DitVariant:
    """There is no default, since the wrong variant loads without error and is unintelligible."""
    path_tail = "/".join(files.get_weights_path().parts[-2:])
    if family == "lemas" or "F5TTS_v1_" in path_tail:
        return VARIANTS["v1"]
    if "F5TTS_Base" in path_tail or any(name.startswith("mel_spec.") for name in tensors):
        return VARIANTS["v0"]
    raise UsageError(
        f"cannot detect the F5-TTS version of {files.name}; pass --variant v0 (F5TTS_Base, like most "
        "fine-tunes) or v1 (F5TTS_v1_Base), or put its YAML config in its directory"
    )


def _find_prosody_file(files: ModelFiles, pattern: str, is_required: bool = False) -> Path:
    weights_directory = files.get_weights_path().parent
    matches = [
        *sorted(weights_directory.glob(pattern)),
        *weights_directory.parent.glob(f"prosody_encoder/{pattern}"),
    ]
    if is_required and not matches:
        raise UnavailableError(f"{files.name} needs {pattern}; copy it there from LEMAS-Project/LEMAS-TTS")
    return matches[0] if matches else weights_directory / pattern
