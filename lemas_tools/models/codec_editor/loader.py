"""Read a LEMAS-Edit or VoiceCraft checkpoint, or a run of `lemas train edit`, with all its settings."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from lemas_tools.models.checkpoint import read_checkpoint, read_json, translate_load_errors
from lemas_tools.models.encodec.loader import CODEC_PREFIX
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.run_directory import TrainedModel, read_run
from lemas_tools.models.runtime import Runtime

log = logging.getLogger(__name__)

CODEC_EDITOR_DESCRIPTION = "a LEMAS-Edit or VoiceCraft model"


@dataclass(frozen=True)
class CodecCheckpoint:
    tensors: dict[str, Tensor]
    vocabulary: dict[str, int]
    head_count: int
    codebook_size: int
    """The ids of the special tokens start at this value."""
    has_eos: bool
    reduced_eog: bool
    codebook_weights: list[float]
    """The weight of each codebook in the training loss."""


def read_codec_checkpoint(files: ModelFiles) -> CodecCheckpoint:
    """Read a `torch.save` file, or safetensors with a `config.json` that holds the vocabulary."""
    file = files.get_weights_path()
    with translate_load_errors(files.name, CODEC_EDITOR_DESCRIPTION):
        if run := read_run(files, "edit"):
            log.info("%s holds %s", files.name, run)
            return _convert_run(run)
        if file.suffix == ".safetensors":
            tensors, config = read_checkpoint(file), read_json(file.parent, "config.json")
            vocabulary = config["phn2num"]
        else:
            content = read_checkpoint(file)
            tensors, config, vocabulary = content["model"], vars(content["config"]), content["phn2num"]
        if any(name.startswith(("text_layer_norm.", "audio_layer_norm.")) for name in tensors):
            log.warning("%s has norms for its embeddings, which the released code never applies", files.name)
        loss_weights = config.get("codebook_weight") or [1] * config["n_codebooks"]
        checkpoint = CodecCheckpoint(
            tensors={name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()},
            vocabulary=dict(vocabulary),
            head_count=config["nhead"],
            codebook_size=int(config["audio_vocab_size"]),
            has_eos=config.get("eos", -1) > 0,
            reduced_eog=bool(config.get("reduced_eog")),
            codebook_weights=json.loads(loss_weights) if isinstance(loss_weights, str) else loss_weights,
        )
        _validate_checkpoint(checkpoint, config)
        return checkpoint


def find_codec_file(files: ModelFiles, runtime: Runtime) -> Path:
    """Return the codec's file: the run itself, one in the checkpoint's directory, or the released one."""
    if read_run(files, "edit"):
        return files.get_weights_path()
    return files.find_companion("encodec*.th") or runtime.fetch("codec", "encodec-16k").get_weights_path()


def _convert_run(run: TrainedModel) -> CodecCheckpoint:
    card = run.card
    return CodecCheckpoint(
        tensors={name: tensor for name, tensor in run.tensors.items() if not name.startswith(CODEC_PREFIX)},
        vocabulary={symbol: index for index, symbol in enumerate(card.vocabulary)},
        head_count=card.config["heads"],
        codebook_size=card.statistics["codes"],
        has_eos=card.statistics["has_eos"],
        reduced_eog=card.statistics["reduced_eog"],
        codebook_weights=card.config["codebook_weights"],
    )


def _validate_checkpoint(checkpoint: CodecCheckpoint, config: dict[str, Any]) -> None:
    codebook_size, tensors = checkpoint.codebook_size, checkpoint.tensors
    required = {
        "special_first": 0,
        "empty_token": codebook_size,
        "eog": codebook_size + 1,
        "audio_pad_token": codebook_size + 2,
    }
    if checkpoint.has_eos:
        required |= {"eos": codebook_size + 3, "reduced_eog": 1}
    for key, expected in required.items():
        if config.get(key, 0) != expected:
            raise ValueError(f"its {key} is {config.get(key)}, and only {expected} is supported")
    class_count, hidden_size = tensors["audio_embedding.0.word_embeddings.weight"].shape
    if class_count < codebook_size + 3 + checkpoint.has_eos or hidden_size % checkpoint.head_count:
        raise ValueError(
            f"its audio_vocab_size ({codebook_size}) or nhead ({checkpoint.head_count}) does not fit "
            f"its audio embedding of shape {[class_count, hidden_size]}"
        )
    if max(checkpoint.vocabulary.values()) >= len(tensors["text_embedding.word_embeddings.weight"]):
        raise ValueError("phn2num has more symbols than the text embedding has rows")
