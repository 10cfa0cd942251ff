"""The `.parts` directory beside a cover, which caches completed steps for a rerun."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import msgspec

from lemas_tools.files import open_atomic_file


@dataclass(frozen=True)
class StepCache:
    """Each file name contains a digest of the step's inputs, so different runs never collide."""

    directory: Path
    key: str = ""

    def with_dependencies(self, *dependencies: object) -> "StepCache":
        """Return the cache for a step that also depends on `dependencies`."""
        content = msgspec.json.encode([self.key, dependencies], enc_hook=str)
        return StepCache(self.directory, blake2b(content, digest_size=6).hexdigest())

    def get_path(self, name: str, suffix: str) -> Path:
        return self.directory / f"{name}.{self.key}{suffix}"

    def load[Value](self, name: str, value_type: type[Value]) -> Value | None:
        """Return the cached value, or None if it is missing or invalid."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self.get_path(name, ".json").read_bytes(), type=value_type)
        return None

    def save(self, name: str, value: object) -> None:
        with open_atomic_file(self.get_path(name, ".json")) as file:
            file.write(msgspec.json.encode(value, enc_hook=float))

    def load_or_compute[Value](
        self, name: str, value_type: type[Value], compute: Callable[[], Value]
    ) -> Value:
        """Return the cached value, computing it if needed.

        It is always deserialized, so a first run and a resumed one continue from identical values.
        """
        if (value := self.load(name, value_type)) is None:
            self.save(name, compute())
            value = self.load(name, value_type)
        assert value is not None
        return value
