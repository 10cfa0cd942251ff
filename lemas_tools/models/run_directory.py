"""The output of `lemas train`: one self-describing `model.safetensors` in the run directory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
from safetensors.torch import save
from torch import Tensor

from lemas_tools.errors import UnavailableError
from lemas_tools.files import open_atomic_file
from lemas_tools.models.checkpoint import (
    read_checkpoint,
    read_json,
    read_safetensors_metadata,
    translate_load_errors,
)
from lemas_tools.models.fetch import ModelFiles

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"
PROMPT_FILE = "prompt.flac"
"""The default voice of a single-speaker run. It is a separate file, so that the weights hold no recording."""

_METADATA_KEY = "lemas"
_TRANSCRIPT_FILE = "prompt.json"


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    """Metadata, stored as JSON in the file's header so that it cannot be separated from the weights."""

    format: int = FORMAT_VERSION
    kind: str
    config: dict[str, Any]
    vocabulary: list[str]
    """A symbol's id is its index."""
    statistics: dict[str, Any]
    """Values that the objective derived from its corpus or its base model."""
    step: int
    weights: Literal["averaged", "latest"]
    base: str | None = None
    """The registry name or hub id of the model that was fine-tuned. 0.2.0 also stored absolute paths."""
    local_base: str | None = None
    """The file or directory name of a local one."""


@dataclass(frozen=True)
class TrainedModel:
    card: ModelCard
    tensors: dict[str, Tensor]
    """Unsharded and in float32, with any LoRA merged in."""

    def __str__(self) -> str:
        return f"the {self.card.weights} weights of step {self.card.step:,}"


def read_run(files: ModelFiles, kind: str) -> TrainedModel | None:
    """Return the model that `lemas train KIND` wrote, or None for any other checkpoint."""
    file = files.get_weights_path()
    if file.suffix != ".safetensors":
        return None
    with translate_load_errors(files.name, f"a run of `lemas train {kind}`"):
        metadata = read_safetensors_metadata(file).get(_METADATA_KEY)
        if metadata is None:
            return None
        if (version := msgspec.json.decode(metadata)["format"]) > FORMAT_VERSION:
            raise UnavailableError(
                f"{files.name} has format {version}, "
                f"and this lemas reads up to {FORMAT_VERSION}; upgrade lemas"
            )
        card = msgspec.json.decode(metadata, type=ModelCard)
        if card.kind != kind:
            raise ValueError(f"it was written by `lemas train {card.kind}`")
        return TrainedModel(card, read_checkpoint(file))


def read_default_prompt(files: ModelFiles) -> dict[str, Any]:
    """Return the record fields for the default voice of a run, or no fields if it has none."""
    directory = files.get_weights_path().absolute().parent
    if not (directory / PROMPT_FILE).is_file():
        return {}
    with translate_load_errors(files.name, "a run of `lemas train tts`"):
        transcript = read_json(directory, _TRANSCRIPT_FILE, optional=True)
        fields = {f"prompt_{name}": transcript.get(name) for name in ("text", "lang")}
    return {"prompt": str(directory / PROMPT_FILE)} | fields


def write_prompt_transcript(directory: Path, text: str, lang: str | None) -> None:
    with open_atomic_file(directory / _TRANSCRIPT_FILE) as file:
        file.write(msgspec.json.encode({"text": text, "lang": lang}) + b"\n")


def write_run(directory: Path, run: TrainedModel) -> None:
    tensors = {name: tensor.detach().contiguous() for name, tensor in run.tensors.items()}
    with open_atomic_file(directory / MODEL_FILE) as file:
        file.write(save(tensors, {_METADATA_KEY: msgspec.json.encode(run.card).decode()}))
