"""A run's checkpoints, and the checks that keep different runs out of one directory."""

import fcntl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from lemas_tools.errors import UsageError
from lemas_tools.files import open_atomic_file
from lemas_tools.models.checkpoint import read_checkpoint, translate_load_errors
from lemas_tools.models.run_directory import FORMAT_VERSION, MODEL_FILE

MUTABLE_KEYS = frozenset({"steps", "save_every", "keep", "samples", "accumulate", "checkpointing"})
"""The config keys that may change when a run is resumed."""


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"{directory} is a file; -d expects the run's directory")
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is training in {directory}") from None
        yield


class Checkpoints:
    def __init__(self, directory: Path) -> None:
        self._run_directory, self._directory = directory, directory / "checkpoints"
        self._identity: dict[str, Any] = {}
        self._latest: dict[str, Any] = {}
        if files := self._list_files():
            with translate_load_errors(str(files[-1]), "a checkpoint (delete it to use the one before)"):
                self._latest = read_checkpoint(files[-1])
                if self._latest["format"] > FORMAT_VERSION:
                    raise UsageError(f"{directory} was trained by a later lemas; upgrade to resume it")
        elif (directory / MODEL_FILE).exists():
            raise UsageError(f"{directory} holds a model but no checkpoint; {self._hint}")

    @property
    def step(self) -> int:
        return self._latest["cursor"][0] if self._latest else 0

    def pop_latest(self) -> dict[str, Any]:
        """Return the latest state, or {} for a new run. It maps its file, so it is not kept here."""
        latest, self._latest = self._latest, {}
        return latest

    def require(self, identity: Mapping[str, Any]) -> None:
        """Record the run's inputs and settings, and reject a checkpoint that had others."""
        self._identity |= identity
        previous = self._latest.get("identity", {})
        changes = [
            f"another {key}" if key in ("corpus", "base model") else f"{key} {previous[key]}, not {value}"
            for key, value in identity.items()
            if previous.get(key, value) != value
        ]
        if changes:
            raise UsageError(
                f"{self._run_directory} was started with {'; '.join(changes)}. "
                f"Repeat its command, or {self._hint}"
            )

    def save(self, step: int, state: Mapping[str, Any], keep: int) -> None:
        with open_atomic_file(self._directory / f"{step:09}.pt") as file:
            try:
                torch.save({"format": FORMAT_VERSION, "identity": self._identity, **state}, file)
            except RuntimeError as error:  # torch hides a full disk behind its own failure to close the file
                raise (error.__context__ or error) from None
        for path in (*self._list_files()[:-keep], *self._directory.glob("*.pt.partial")):
            path.unlink()

    @property
    def _hint(self) -> str:
        return f"train in another directory (--model {self._run_directory} starts from its weights)"

    def _list_files(self) -> list[Path]:
        return sorted(self._directory.glob("[0-9]" * 9 + ".pt"))
