"""Helpers for the tests of each kind of model."""

import json

import torch

from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.run_directory import read_run
from lemas_tools.stages.train import train
from support.shared_data import get_shared_path


def train_and_read(kind, records, directory, **keys):
    """Train, and return the run as the other commands read it."""
    keys = {"steps": 2, "samples": 0, "device": "cpu", "precision": "float32"} | keys
    assert not train(kind, records, directory, "tiny", **keys).failed_count
    return read_run(fetch_model(str(directory)), kind)


def assert_released_layout(tensors, kit, ignored):
    """`ignored` holds the prefixes of tensors that are not compared."""
    released = json.loads(get_shared_path(f"conformance/{kit}/full.layout.json").read_text())["tensors"]
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items() if not name.startswith(ignored)}
    assert shapes == {name: spec["shape"] for name, spec in released.items() if not name.startswith(ignored)}


def assert_gradients_match_differences(loss, tensors, loss_change=3e-4):
    """Check each tensor's gradient of `loss()` against a central finite difference along it."""
    gradients = torch.autograd.grad(loss(), list(tensors.values()))
    with torch.no_grad():
        for (name, tensor), gradient in zip(tensors.items(), gradients, strict=True):
            assert gradient.any(), name
            step_size = min(loss_change / gradient.square().sum(), 0.03 / gradient.norm())
            tensor += step_size * gradient
            above = loss()
            tensor -= 2 * step_size * gradient
            below = loss()
            tensor += step_size * gradient
            expected = 2 * step_size * gradient.square().sum()
            assert abs(above - below - expected) < 0.05 * expected, (name, above - below, expected)
