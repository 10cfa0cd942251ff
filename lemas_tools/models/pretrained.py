"""Load a model directory through transformers, with no log output, missing weights or remote code."""

import logging
from pathlib import Path
from typing import Any

import torch

from lemas_tools.models.checkpoint import read_tensors


def import_transformers() -> Any:
    """Return the transformers module, with its warnings and progress bars disabled."""
    import transformers

    transformers.logging.set_verbosity(logging.ERROR)
    transformers.logging.disable_progress_bar()
    return transformers


def load_pretrained(
    auto_class: str, directory: Path, device: torch.device, dtype: torch.dtype
) -> tuple[Any, Any]:
    """Return the model and its feature extractor. Raises KeyError for a missing weight."""
    transformers = import_transformers()
    config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
    with torch.device("meta"):
        model_class = type(getattr(transformers, auto_class).from_config(config, trust_remote_code=False))
    # transformers would read the file with torch.load, which refuses the legacy format.
    model, loading_info = model_class.from_pretrained(
        None, config=config, state_dict=read_tensors(directory), dtype=dtype, output_loading_info=True
    )
    if missing := [name for name in loading_info["missing_keys"] if "masked_spec_embed" not in name]:
        raise KeyError(min(missing))
    feature_extractor = transformers.AutoFeatureExtractor.from_pretrained(directory, trust_remote_code=False)
    return model.to(device).eval(), feature_extractor
