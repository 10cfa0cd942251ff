"""Weights that are published inside a Python package."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

from lemas_tools.models.download_errors import Download, DownloadError
from lemas_tools.models.registry import ModelSpec


def find_installed_directory(spec: ModelSpec) -> Path | None:
    try:
        return Path(str(metadata.distribution(spec.repo).locate_file(spec.files[0]))).parent
    except metadata.PackageNotFoundError:
        return None


def get_installed_version(spec: ModelSpec) -> str:
    return metadata.version(spec.repo)


def download_wheel(spec: ModelSpec, download: Download, output_directory: Path) -> Path:
    """Return the wheel's path. pip applies the user's index, proxy and certificates, and retries."""
    options = ["--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check", "--retries=4"]
    options += ["--dest", str(output_directory)]
    command = [sys.executable, "-P", "-m", "pip", "download", *options, f"{spec.repo}=={spec.revision}"]
    pip = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise DownloadError(
            "pip: " + pip.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: "),
            f"Check the network and pip's index (`pip config list`), or {download.offline_hint}",
        )
    return next(output_directory.glob("*.whl"))
