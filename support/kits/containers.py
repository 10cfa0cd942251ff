"""Save stand-in tensors as each model's trainer does: its container, wrapper keys and pickled objects."""

import json
import sys
import typing
from collections import OrderedDict, defaultdict
from types import ModuleType
from unittest.mock import patch

import numpy as np
import torch

from support.kits import standin


def save_from_gpu(content, file, legacy=False):
    """`torch.save`, with every storage tagged `cuda:0` as in a file written during training."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with patch("torch.serialization.location_tag", return_value="cuda:0"):
        torch.save(content, file, _use_new_zipfile_serialization=not legacy)


def as_state_dict(tensors):
    """`Module.state_dict()` is an OrderedDict with a `_metadata` attribute."""
    state_dict = OrderedDict(tensors)
    state_dict._metadata = OrderedDict({"": {"version": 1}})
    return state_dict


def create_optimizer_state():
    moments = {"step": torch.tensor(1.0), "exp_avg": torch.ones(2), "exp_avg_sq": torch.ones(2)}
    return {"state": {0: moments}, "param_groups": [{"lr": 1e-4, "betas": (0.9, 0.98), "params": [0]}]}


def write_checkpoint(layout_path, file, legacy=False, **entries):
    """A layout's torch file. `entries` are added to its top level, or replace what is there."""
    layout = json.loads(layout_path.read_text())
    content = as_state_dict(standin.state_dict(layout_path))
    for key in reversed(layout["nest"]):
        content = {key: content}
    content |= {key: standin._as_stored(value) for key, value in layout.get("extra", {}).items()} | entries
    save_from_gpu(content, file, legacy)


def write_rosvot(layout_path, file):
    """ROSVOT's `utils/commons/trainer.py` writes the legacy container."""
    training_state = {
        "checkpoint_callback_best": np.float64(0.5),
        "optimizer_states": [create_optimizer_state()],
    }
    write_checkpoint(layout_path, file, legacy=True, **training_state)


def write_voicecraft(layout_path, file):
    """VoiceCraft's `steps/trainer.py`. The layout makes `config` an `argparse.Namespace`."""
    write_checkpoint(
        layout_path, file, optimizer=create_optimizer_state(), scheduler={"batch": 1, "epoch": 0}
    )


def write_audiocraft(layout_path, file):
    """audiocraft's solver: `xp.cfg` is an OmegaConf tree, and the top-level `model` is not the one to use."""
    layout = json.loads(layout_path.read_text())
    last_state = {name: torch.zeros(()) for name in layout["tensors"]}
    modules = {name: ModuleType(name) for name in ("omegaconf", *_OMEGACONF_MODULES.values())}
    for class_name, module in _OMEGACONF_MODULES.items():
        setattr(modules[module], class_name, type(class_name, (), {"__module__": module}))

    def create_object(class_name, **attributes):
        instance = getattr(modules[_OMEGACONF_MODULES[class_name]], class_name)()
        vars(instance).update(attributes)
        return instance

    def create_node(value, parent):
        cache = defaultdict(dict, now={("%H",): "12"})
        metadata = create_object("Metadata", ref_type=typing.Any, object_type=dict, resolver_cache=cache)
        class_name = {dict: "DictConfig", list: "ListConfig"}.get(type(value), "AnyNode")
        node = create_object(class_name, _metadata=metadata, _parent=parent)
        if isinstance(value, dict):
            node._content = {key: create_node(child, node) for key, child in value.items()}
        elif isinstance(value, list):
            node._content = [create_node(child, node) for child in value]
        else:
            node._val = value
        return node

    entries = {"xp.cfg": create_node(layout["extra"]["xp.cfg"], None), "xp.sig": "0123abcd"}
    with patch.dict(sys.modules, modules):
        write_checkpoint(layout_path, file, model=last_state, optimizer=create_optimizer_state(), **entries)


# The pickle names OmegaConf's classes; the package itself is not a dependency.
_OMEGACONF_MODULES = {
    "DictConfig": "omegaconf.dictconfig",
    "ListConfig": "omegaconf.listconfig",
    "AnyNode": "omegaconf.nodes",
    "Metadata": "omegaconf.base",
}
