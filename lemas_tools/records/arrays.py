"""Audio that a record holds in memory, as `{"array", "sampling_rate"}`.

Stages read audio by path. An `AudioArray` is path-like: it writes a temporary file when a stage first asks
for its path, and the file is deleted with the last `AudioArray` of the same content.
"""

import os
import re
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from threading import RLock
from typing import Any

from lemas_tools.errors import RecordError

AUDIO_FIELDS = frozenset(
    {"audio", "mixture", "accompaniment", "vocals", "original", "source_audio", "prompt"}
)

AudioSource = str | Path | Mapping[str, Any]
"""A path, or `{"array", "sampling_rate"}`."""

_TEMPORARY_PATH = re.compile(r"\S*lemas-array-[\w-]+\.w64")
_PROCESS_TOKEN = os.urandom(8).hex()
_reference_counts: Counter[Path] = Counter()
_lock = RLock()  # reentrant, since garbage collection may run a finalizer at any point


class AudioArray(dict[str, Any]):
    _path: Path | None = None
    _finalizer: Callable[[], object] | None = None

    @cached_property
    def digest(self) -> str:
        """Identifies the content. Equal arrays get equal paths, so caches of prompts work across records."""
        from lemas_tools.audio.array import parse_audio_array

        try:
            samples, sample_rate = parse_audio_array(self)
        except RecordError as error:
            return str(error)  # raised when a stage reads the audio
        digest = blake2b(f"{sample_rate} {samples.shape}".encode(), digest_size=12)
        digest.update(samples.data)
        return digest.hexdigest()

    def __str__(self) -> str:
        return f"<array {self.digest}>"

    def __fspath__(self) -> str:
        with _lock:
            self._path = self._path or self._write_file()
        return str(self._path)

    def __reduce__(self) -> tuple[Any, ...]:
        return AudioArray, (dict(self),)  # a worker, possibly on another node, writes its own file

    def release_file(self) -> None:
        """Give up the file now, since a reference cycle may keep this object alive."""
        with _lock:
            if self._finalizer:
                self._finalizer()
            self._path = None

    def _write_file(self) -> Path:
        from tempfile import gettempdir

        import soundfile

        from lemas_tools.audio.array import parse_audio_array

        samples, sample_rate = parse_audio_array(self)
        path = Path(gettempdir(), f"lemas-array-{_PROCESS_TOKEN}-{os.getpid()}-{self.digest}.w64")
        _reference_counts[path] += 1
        self._finalizer = weakref.finalize(self, _release_file, path)
        if _reference_counts[path] == 1:
            path.touch(0o600, exist_ok=False)
            soundfile.write(path, samples, sample_rate, "FLOAT")  # unlike WAV, Wave64 has no timestamp
        return path


def _release_file(path: Path) -> None:
    with _lock:
        _reference_counts[path] -= 1
        if not _reference_counts[path]:
            del _reference_counts[path]
            path.unlink(missing_ok=True)


def wrap_array(value: Any) -> Any:
    """Return a new `AudioArray` if `value` has an `array`, and otherwise `value`."""
    if isinstance(value, Mapping):
        return AudioArray(value) if "array" in value else value
    with suppress(TypeError, LookupError):  # the decoder objects of datasets 4 can only be indexed
        return AudioArray(array=value["array"], sampling_rate=value["sampling_rate"])
    return value


def has_arrays(record: dict[str, Any]) -> bool:
    ref = record.get("ref")
    return AudioArray in map(type, record.values()) or (isinstance(ref, dict) and has_arrays(ref))


def unwrap_arrays(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` with plain dicts for its arrays, and release their temporary files."""
    changes: dict[str, Any] = {}
    for name, value in record.items():
        if type(value) is AudioArray:
            value.release_file()
            changes[name] = dict(value)
    if isinstance(ref := record.get("ref"), dict):
        changes["ref"] = unwrap_arrays(ref)
    if isinstance(error := record.get("error"), dict) and isinstance(error.get("message"), str):
        changes["error"] = error | {"message": _TEMPORARY_PATH.sub("the array", error["message"])}
    return record | changes


def replace_paths_with_arrays(
    result: dict[str, Any], record: dict[str, Any], output_directory: Path | None
) -> dict[str, Any]:
    """Return `result` with arrays for the files of `record`'s arrays and those in `output_directory`."""
    if not (output_directory or has_arrays(record) or has_arrays(result)):
        return result
    from lemas_tools.audio.array import read_audio_array

    inputs = {str(value._path): value for value in record.values() if type(value) is AudioArray}
    changes: dict[str, Any] = {}
    for name in AUDIO_FIELDS & result.keys():
        if type(path := result[name]) is not str:
            continue
        if path in inputs:
            changes[name] = inputs[path]
        elif output_directory and Path(path).is_relative_to(output_directory):
            changes[name] = read_audio_array(path)
    return unwrap_arrays(result | changes)
