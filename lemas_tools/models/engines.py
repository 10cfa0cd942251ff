"""Determine which engine runs a `--model` value."""

from pathlib import Path

from lemas_tools.models.checkpoint import read_checkpoint, translate_load_errors
from lemas_tools.models.fetch import ModelFiles, fetch_model
from lemas_tools.models.kokoro.spec import KOKORO
from lemas_tools.models.registry import find_spec, get_default_spec
from lemas_tools.models.spec import EngineName

_GRAPH_SUFFIX = ".onnx"


def detect_engine(model: str | ModelFiles, job: str) -> EngineName:
    """Return the engine of a registry name, hub id, file or directory, or of files that were fetched.

    A registry entry names its engine, and is not downloaded. Any other model is identified by its weights.
    """
    name = model if isinstance(model, str) else model.name
    if spec := find_spec(name, job):
        return spec.engine
    if job in ("sing", "convert"):
        # A copy of SoulX-Singer's repository holds two checkpoints, so only the paths are examined.
        is_kokoro = name.endswith(_GRAPH_SUFFIX) or Path(name, KOKORO.files[0]).is_file()
        return "kokoro" if is_kokoro else "soulx"
    weights = (fetch_model(model, job) if isinstance(model, str) else model).get_weights_path()
    if weights.suffix == _GRAPH_SUFFIX:
        return "kokoro"
    if job == "edit":
        with translate_load_errors(name, "an editor or a speech model"):
            return "codec_editor" if _is_codec_editor(weights) else "flow_tts"
    return get_default_spec(job, "full").engine


def _is_codec_editor(weights: Path) -> bool:
    content = read_checkpoint(weights)
    return "phn2num" in content or "text_embedding.word_embeddings.weight" in content
