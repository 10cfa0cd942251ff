#!/usr/bin/env python3
"""Build a stand-in for a released checkpoint: its layout, with reproducible weights.

    support/kits/standin.py LAYOUT.json OUT_FILE

A layout lists every tensor of a checkpoint and says how the file wraps them:

    {"container": "safetensors" | "torch",
     "nest": ["state_dict"],            keys above the tensors in a torch file; [] for none
     "extra": {"config": {...}},        other top-level entries of a torch file
     "tensors": {NAME: {"shape": [...], "dtype": "float32", "mean": 0.0, "std": 0.03}},
     "fixed": "FILE.safetensors"}       optional, beside the layout: buffers stored as they are

A mapping in "extra" that holds "__namespace__": true is stored as an argparse.Namespace.
"""

import argparse
import json
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file


def tensor(name: str, shape: list[int], dtype: str, mean: float, std: float) -> torch.Tensor:
    """Uniform values of the given mean and deviation, seeded by the tensor's name."""
    unit = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, size=shape)
    values = torch.from_numpy(np.asarray(mean + std * 3**0.5 * unit))
    # The cases were recorded when torch rounded float64 to float16 through float32; 2.16 rounds directly.
    return (values.float() if dtype == "float16" else values).to(getattr(torch, dtype))


def state_dict(layout_path: Path) -> dict[str, torch.Tensor]:
    layout = json.loads(layout_path.read_text())
    tensors = {name: tensor(name, **spec) for name, spec in layout["tensors"].items()}
    if "fixed" in layout:
        tensors |= load_file(layout_path.parent / layout["fixed"])
    return tensors


def _as_stored(value: Any) -> Any:
    if isinstance(value, dict) and value.pop("__namespace__", False):
        return argparse.Namespace(**value)
    return value


def write(layout_path: Path, out: Path) -> None:
    layout = json.loads(layout_path.read_text())
    content: Any = state_dict(layout_path)
    out.parent.mkdir(parents=True, exist_ok=True)
    if layout["container"] == "safetensors":
        save_file(content, out)
        return
    for key in reversed(layout.get("nest", [])):
        content = {key: content}
    torch.save(content | {k: _as_stored(v) for k, v in layout.get("extra", {}).items()}, out)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write(Path(sys.argv[1]), Path(sys.argv[2]))
