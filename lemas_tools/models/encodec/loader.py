"""Load EnCodec from an audiocraft training checkpoint, or from the run of an editor that uses it."""

from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_checkpoint, translate_load_errors
from lemas_tools.models.encodec.network import Encodec, EncodecConfig, SeanetOptions
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.restricted_unpickler import Placeholder
from lemas_tools.models.run_directory import read_run
from lemas_tools.networks.loading import StateDict, load_network, select_prefix

CODEC_PREFIX = "codec."
"""The prefix of the codec's tensors. Codes are specific to one codec, so a run stores its codec."""

_DESCRIPTION = "a 16 kHz EnCodec"
_REQUIRED_SETTINGS = {
    "sample_rate": SPEECH_SAMPLE_RATE,
    "channels": 1,
    "encodec.renormalize": False,
    "seanet.activation": "ELU",
    "seanet.activation_params.alpha": 1,
    "seanet.norm": "weight_norm",
    "seanet.disable_norm_outer_blocks": 0,
    "seanet.encoder": {},
    "seanet.decoder": {"trim_right_ratio": 1, "final_activation": None, "final_activation_params": None},
}


class StoredCodec(NamedTuple):
    tensors: dict[str, Tensor]
    options: SeanetOptions
    codebook_count: int


def load_encodec(file: Path, device: torch.device) -> Encodec:
    stored = read_encodec(file)
    with translate_load_errors(str(file), _DESCRIPTION):
        tensors = _merge_weight_norm(stored.tensors)
        config = EncodecConfig.from_tensors(tensors, *stored[1:])
        return load_network(partial(Encodec, config), tensors, Hardware(torch.device(device), "float32"))


def read_encodec(file: Path) -> StoredCodec:
    with translate_load_errors(str(file), _DESCRIPTION):
        if run := read_run(fetch_model(str(file)), "edit"):
            tensors, statistics = select_prefix(run.tensors, CODEC_PREFIX), run.card.statistics
            return StoredCodec(tensors, SeanetOptions(**statistics["codec"]), statistics["codebooks"])
        content = read_checkpoint(file)
        config = _unwrap_config(content["xp.cfg"])
        for path, required in _REQUIRED_SETTINGS.items():
            if (actual := _get_setting(config, path)) != required:
                raise ValueError(f"its {path} is {actual}, and only {required} is supported")
        options = SeanetOptions(*(_get_setting(config, f"seanet.{name}") for name in SeanetOptions._fields))
        # The top-level `model` has the same names, but is the last training state and not the average.
        return StoredCodec(content["best_state"]["model"], options, _get_setting(config, "rvq.n_q"))


def _merge_weight_norm(tensors: StateDict) -> dict[str, Tensor]:
    """Add a `weight` for each pair of `weight_g` and `weight_v`."""
    folded = dict(tensors)
    for name in (name.removesuffix("_v") for name in tensors if name.endswith(".weight_v")):
        magnitude, direction = tensors[f"{name}_g"].float(), tensors[f"{name}_v"].float()
        folded[name] = direction * (magnitude / direction.norm(dim=(1, 2), keepdim=True))
    return folded


def _unwrap_config(node: Any) -> Any:
    """Return the dictionaries, lists and values inside OmegaConf's nodes."""
    if isinstance(node, Placeholder):
        node = vars(node).get("_content", vars(node).get("_val"))
    if isinstance(node, dict):
        return {key: _unwrap_config(child) for key, child in node.items()}
    return [_unwrap_config(child) for child in node] if isinstance(node, list) else node


def _get_setting(config: dict[str, Any], path: str) -> Any:
    value: Any = reduce(getitem, path.split("."), config)
    is_reference = isinstance(value, str) and value.startswith("${")
    return _get_setting(config, value[2:-1]) if is_reference else value
