"""Resolve a model's name to local files. Cached files are used without a network request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.models import assets, hub, wheels
from lemas_tools.models.registry import MODELS, ModelSpec, find_spec

WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".onnx")
BUNDLED_DIRECTORY = Path(__file__).with_name("bundled")

_HUB_ID = re.compile(r"(\w[\w.\-]*/\w[\w.\-]*)(?:/((?:\w[\w.\-]*/)*\w[\w.\-]*))?(?:@(\S+))?")
_TRANSFORMERS_JOBS = (None, "align", "asr", "speaker")  # the others' repositories have no fixed layout
_PREFERRED_WEIGHTS = ("model.safetensors", "model-*.safetensors", "embedding_model.ckpt")
_TORCH_WEIGHTS = ("pytorch_model.bin", "pytorch_model-*.bin")
_SETTINGS_PATTERNS = ("*.json", "*.txt", "*.model", "*.yaml")
_MODEL_SUFFIXES = (".json", ".yaml", ".txt", *WEIGHT_SUFFIXES)


@dataclass(frozen=True)
class ModelFiles:
    name: str
    revision: str | None
    directory: Path
    named_paths: tuple[Path, ...] = ()
    """The files that the registry or the user named, the weights first."""

    def get_weights_path(self) -> Path:
        """Return the named checkpoint, or the only one in the directory."""
        if self.named_paths:
            return self.named_paths[0]
        checkpoints = _list_checkpoints(self.directory)
        return self.directory / _select_checkpoint(
            self.name, [file for file in checkpoints if "/" not in file] or checkpoints
        )

    def find_companion(self, pattern: str) -> Path | None:
        """Return the file that matches `pattern`: a named one, or else the nearest to the weights."""
        weights = self.get_weights_path()
        directories = [directory for directory in weights.parents if directory.is_relative_to(self.directory)]
        matches = [file for file in self.named_paths if file.match(pattern)]
        for directory in directories:
            matches = matches or sorted(directory.glob(pattern))
        if len(matches) > 1 and not (matches := [file for file in matches if file.stem == weights.stem]):
            raise UnavailableError(
                f"{self.name} has several {pattern}; give the correct one the stem of {weights.name}"
            )
        return matches[0] if matches else None


def compute_model_fingerprint(name: str | Path | None) -> list[object]:
    """Return the part of a resume key for a model: its name, and the sizes and times of local files."""
    files = sorted(Path(name).iterdir()) if name and Path(name).is_dir() else []
    files = [file for file in files if file.suffix in _MODEL_SUFFIXES]
    stats = [file.stat() for file in ([Path(name)] if name and Path(name).is_file() else files)]
    return [name and str(name), [(stat.st_size, stat.st_mtime_ns) for stat in stats]]


def check_model_name(name: str, job: str | None = None) -> None:
    """Raise an error if `name` cannot be a model for `job`. Nothing is downloaded."""
    if spec := find_spec(name, job):
        if job and spec.job != job:
            raise UsageError(f"{spec.name} is a model for {spec.job}, not for {job}")
    elif not Path(name).exists() and not _HUB_ID.fullmatch(name):
        model_names = ", ".join(spec.name for spec in MODELS if job in (None, spec.job))
        raise UnavailableError(
            f"{name} is not a directory, a checkpoint, a hub id (owner/name) or one of {model_names}"
        )


def fetch_model(name: str, job: str | None = None) -> ModelFiles:
    """Return the local files of a model, and download them if necessary.

    Args:
        name: A registry name, a directory, a checkpoint, or `owner/name[/checkpoint][@revision]`.
        job: What the model is for, as in `ModelSpec.job`.
    """
    check_model_name(name, job)
    if spec := find_spec(name, job):
        directory = find_cached_directory(spec) or _download_model(spec)
        for dependency in spec.needs:
            fetch_model(dependency)
        return ModelFiles(spec.name, _get_revision(spec, directory), directory, _get_paths(spec, directory))
    if Path(name).is_dir():
        return ModelFiles(str(Path(name).resolve()), None, Path(name))
    if Path(name).is_file():
        file = Path(name).absolute()
        return ModelFiles(str(file), None, file.parent, (file,))
    repo, checkpoint, revision = _HUB_ID.findall(name)[0]
    if job in _TRANSFORMERS_JOBS and not checkpoint:
        directory = _fetch_pretrained(name, repo, revision or None)
        return ModelFiles(repo, directory.name, directory)
    return _fetch_checkpoint(name, repo, checkpoint, revision or None)


def _fetch_checkpoint(name: str, repo: str, checkpoint: str, revision: str | None) -> ModelFiles:
    """Fetch one checkpoint and the settings files. Such repositories often hold many large checkpoints."""
    snapshots = hub.list_snapshots(repo, revision)
    if not checkpoint and (cached_names := next(filter(None, map(_list_checkpoints, snapshots)), None)):
        checkpoint = _select_checkpoint(repo, cached_names)
    snapshot = next((path for path in snapshots if (path / checkpoint).is_file()), None)
    if not snapshot:
        filenames = hub.list_files(name, repo, revision, checkpoint)
        checkpoint = checkpoint or _select_checkpoint(
            repo, [filename for filename in filenames if filename.endswith(WEIGHT_SUFFIXES)]
        )
        snapshot = _download_with_settings(name, repo, revision, filenames, [checkpoint])
    return ModelFiles(f"{repo}/{checkpoint}", snapshot.name, snapshot, (snapshot / checkpoint,))


def _fetch_pretrained(name: str, repo: str, revision: str | None) -> Path:
    """Return the snapshot of a repository in the layout of transformers or SpeechBrain."""
    if snapshot := next(filter(_has_weights, hub.list_snapshots(repo, revision)), None):
        return snapshot
    filenames = hub.list_files(name, repo, revision)
    weights = _match_files(filenames, _PREFERRED_WEIGHTS) or _match_files(filenames, _TORCH_WEIGHTS)
    if not weights:
        expected = ", ".join(_PREFERRED_WEIGHTS + _TORCH_WEIGHTS)
        raise UnavailableError(f"{repo} has none of {expected}; name its checkpoint, as in {repo}/FILE")
    return _download_with_settings(name, repo, revision, filenames, weights)


def _download_with_settings(
    name: str, repo: str, revision: str | None, filenames: list[str], weights: list[str]
) -> Path:
    # The weights come last, so a snapshot that has them is complete.
    return hub.download_files(name, repo, revision, [*_match_files(filenames, _SETTINGS_PATTERNS), *weights])


def _match_files(filenames: list[str], patterns: tuple[str, ...]) -> list[str]:
    return sorted(name for name in filenames if any(fnmatchcase(name, pattern) for pattern in patterns))


def _has_weights(snapshot: Path) -> bool:
    """Sharded weights, such as `model-00001-of-00003.safetensors`, require every shard."""
    filenames = [path.name for path in snapshot.iterdir() if path.exists()]
    weights = _match_files(filenames, _PREFERRED_WEIGHTS) or _match_files(filenames, _TORCH_WEIGHTS)
    shard_counts = [int(count) for name in weights for count in re.findall(r"-of-(\d+)\.", name)]
    return len(weights) >= max(shard_counts, default=1)


def _list_checkpoints(directory: Path) -> list[str]:
    paths = directory.rglob("*")
    return [str(path.relative_to(directory)) for path in paths if path.suffix in WEIGHT_SUFFIXES]


def _select_checkpoint(location: str, checkpoints: list[str]) -> str:
    checkpoints = sorted([file for file in checkpoints if file.endswith(".safetensors")] or checkpoints)
    if not checkpoints:
        raise UnavailableError(f"{location} has no checkpoint ({', '.join(WEIGHT_SUFFIXES)})")
    if len(checkpoints) > 1:
        raise UnavailableError(
            f"{location} has {len(checkpoints)} checkpoints; name one, as in {location}/{checkpoints[-1]}"
        )
    return checkpoints[0]


def find_cached_directory(spec: ModelSpec) -> Path | None:
    """Return a local directory that holds all of the model's files, or None."""
    candidates: Sequence[Path | None]
    if spec.origin == "hub":
        candidates = hub.list_snapshots(spec.repo, spec.revision)
    elif spec.origin == "bundled":
        candidates = [BUNDLED_DIRECTORY]
    elif spec.origin == "installed":
        candidates = [wheels.find_installed_directory(spec)]
    else:
        candidates = [assets.get_asset_directory(spec)]
    return next((path for path in candidates if path and all(map(Path.exists, _get_paths(spec, path)))), None)


def _get_paths(spec: ModelSpec, directory: Path) -> tuple[Path, ...]:
    return tuple(directory / (file if spec.origin == "hub" else Path(file).name) for file in spec.files)


def _get_revision(spec: ModelSpec, directory: Path) -> str:
    is_packaged = spec.origin in ("installed", "bundled")
    return wheels.get_installed_version(spec) if is_packaged else directory.name


def _download_model(spec: ModelSpec) -> Path:
    if spec.origin in ("installed", "bundled"):
        raise UnavailableError(
            f"{spec.files[0]} is missing. Run `pip install --force-reinstall --no-deps "
            f"{spec.repo}=={spec.revision}`"
        )
    if spec.origin == "hub":
        return hub.download_files(spec.name, spec.repo, spec.revision, spec.files)
    return assets.download_assets(spec)
