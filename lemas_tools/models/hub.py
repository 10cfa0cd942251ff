"""The Hugging Face hub and its cache. The client is imported only to download, since that takes 0.3 s."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lemas_tools.models.download_errors import Download

log = logging.getLogger(__name__)


def list_snapshots(repo: str, revision: str | None) -> list[Path]:
    """Return the cached snapshots of `revision`. Without one: that of `main`, then the newest first."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repo_directory = Path(HF_HUB_CACHE, "models--" + repo.replace("/", "--"))
    ref = repo_directory / "refs" / (revision or "main")
    commit = ref.read_text().strip() if ref.is_file() else revision
    snapshots = [path for path in repo_directory.glob("snapshots/*") if path.is_dir()]
    if revision:
        return [path for path in snapshots if path.name == commit]
    return sorted(snapshots, key=lambda path: (path.name == commit, path.stat().st_mtime_ns), reverse=True)


def list_files(model_name: str, repo: str, revision: str | None, required_file: str = "") -> list[str]:
    """Return the repository's filenames. An error names `required_file`, if it is given."""

    def fetch_filenames() -> list[str]:
        from huggingface_hub import constants, model_info

        info = model_info(repo, revision=revision, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
        return [file.rfilename for file in info.siblings or ()]

    return Download(model_name, repo, required_file or "the file list").run(fetch_filenames)


def download_files(model_name: str, repo: str, revision: str | None, filenames: Sequence[str]) -> Path:
    """Download `filenames` in order, all from one commit, and return the directory of its snapshot."""
    log.info("downloading %s", model_name)
    snapshots = list_snapshots(repo, revision)
    # Checking every file first reports a missing one before gigabytes of the others are transferred.
    # Uncached files go first, so that an error without a network names one of them.
    for filename in sorted(filenames, key=lambda name: any((path / name).exists() for path in snapshots)):
        Download(model_name, repo, filename).run(partial(_check_file, repo, revision, filename))
    for filename in filenames:
        path = Download(model_name, repo, filename).run(partial(_download_file, repo, revision, filename))
        snapshot = path.parents[filename.count("/")]
        revision = snapshot.name
    return snapshot


def _check_file(repo: str, revision: str | None, filename: str) -> None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    get_hf_file_metadata(hf_hub_url(repo, filename, revision=revision))


def _download_file(repo: str, revision: str | None, filename: str) -> Path:
    from huggingface_hub import hf_hub_download

    from lemas_tools.runner.progress import ProgressBar

    return Path(hf_hub_download(repo, filename, revision=revision, tqdm_class=ProgressBar))
