"""Resolve a kind's name to its objective, and `--config` to its settings."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import yaml

from lemas_tools.errors import UsageError
from lemas_tools.files import read_text
from lemas_tools.training.objective import AnyObjective, Config

KINDS = ("tts", "edit", "sing", "vocoder")
DEFAULT_PRESET = "small"

type ObjectiveClass = type[AnyObjective]


def get_objective_class(kind: str) -> ObjectiveClass:
    if kind not in KINDS:
        raise UsageError(f"unknown kind {kind!r}; use {', '.join(KINDS)}")
    return import_module(f"lemas_tools.training.{kind}").OBJECTIVE


def resolve_config(
    objective: ObjectiveClass, source: str | Path, fine_tunes: bool, overrides: Mapping[str, Any]
) -> Config:
    """Merge, in rising precedence: a preset, its fine-tuning overrides, a file's keys and `overrides`."""
    is_preset = str(source).lower() in objective.presets
    explicit = {"preset": str(source)} if is_preset else _read_config_file(Path(source), objective)
    name = str(explicit.pop("preset", DEFAULT_PRESET)).lower()
    if name not in objective.presets:
        raise UsageError(f"{source}: unknown preset {name!r}; use {', '.join(objective.presets)}")
    keys = msgspec.to_builtins(objective.presets[name])
    explicit.update(overrides)
    for key in explicit:
        if key not in keys:
            matches = get_close_matches(str(key).lower(), keys, 1)
            hint = f"did you mean `{matches[0]}`?" if matches else f"the keys are {', '.join(keys)}"
            raise UsageError(f"{source}: unknown key `{key}`; {hint}")
    try:
        # Not strict, since YAML reads 1e-4 as text.
        merged = {**keys, **(objective.fine_tuning if fine_tunes else {}), **explicit}
        config = msgspec.convert(merged, type(objective.presets[name]), strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: {str(error).replace('$.', '')}") from None
    if config.lora_rank and not fine_tunes:
        raise UsageError("LoRA adapts a trained model; name one with --model")
    return config


def _read_config_file(file: Path, objective: ObjectiveClass) -> dict[str, Any]:
    if not file.exists():
        raise UsageError(
            f"--config takes {', '.join(objective.presets)} or a file, and {file} does not exist"
        )
    try:
        keys = (tomllib.loads if file.suffix.lower() == ".toml" else yaml.safe_load)(read_text(file))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{file} cannot be read: {' '.join(str(error).split())}") from None
    if not keys or not isinstance(keys, dict):
        raise UsageError(f"{file} must hold `key: value` lines, or be named .toml and hold `key = value`")
    return keys
