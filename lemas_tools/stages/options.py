"""The options that all resumable stages have, and the resume key that is derived from them.

A stage's constructor takes the fields of its `options_class` as keyword arguments, and the CLI passes each
parameter to the field of the same name. Every field is in the resume key unless it is marked `NOT_IN_KEY`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemas_tools.models.fetch import compute_model_fingerprint
from lemas_tools.records.arrays import AudioArray, wrap_array

if TYPE_CHECKING:
    from lemas_tools.models.runtime import Runtime
    from lemas_tools.runner.destination import Destination

NOT_IN_KEY = {"affects_results": False}


@dataclass(frozen=True, kw_only=True)
class StageOptions:
    tier: str | None = None
    device: str = field(default="auto", metadata=NOT_IN_KEY)
    precision: str = "auto"
    seed: int = 0

    def create_runtime(self) -> Runtime:
        from lemas_tools.models.runtime import Runtime

        return Runtime.choose(self.tier, self.device, self.precision, self.seed)

    def build_resume_key(self, runtime: Runtime | None, models: object) -> dict[str, Any]:
        """Return everything besides a record that determines its result.

        `runtime` supplies the resolved tier and precision, and `models` identifies the resolved models.
        """
        resolved = {"tier": runtime.tier, "precision": runtime.hardware.precision} if runtime else {}
        return {"options": _serialize_option("", self) | resolved, "models": models}


def _serialize_option(name: str, value: Any) -> Any:
    """Paths become absolute, and an option that names a model or an input file becomes its fingerprint."""
    if is_dataclass(value):
        names = [option.name for option in fields(value) if option.metadata != NOT_IN_KEY]
        return {name: _serialize_option(name, getattr(value, name)) for name in names}
    if value is None:
        return None
    if name in ("folder", "file"):
        return str(Path(value).resolve())
    if name == "cast":
        return {speaker: _serialize_option("prompt", prompt) for speaker, prompt in value.items()}
    if name == "prompt" and isinstance(array := wrap_array(value), AudioArray):
        return array.digest
    if name in ("prompt", "prompt_notes", "backing"):
        return compute_model_fingerprint(value and Path(value).absolute())
    if name.endswith("model") or name in ("vocoder", "vocab"):
        return compute_model_fingerprint(value)
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value


@dataclass(frozen=True, kw_only=True)
class AudioOutputOptions(StageOptions):
    folder: str | Path | None = None
    """The output directory, for files named by record ID."""
    file: str | Path | None = None
    """The audio file for a single result."""
    audio_format: str = "wav"
    force: bool = field(default=False, metadata=NOT_IN_KEY)
    requires_files: bool = field(default=False, metadata=NOT_IN_KEY)
    """Otherwise, with neither `folder` nor `file`, results have arrays in place of paths."""

    def create_destination(self) -> Destination:
        from lemas_tools.runner.destination import Destination

        if self.folder is None and self.file is None and not self.requires_files:
            return Destination(returns_arrays=True)
        return Destination.from_options(self.folder, self.file, self.audio_format, self.force)
