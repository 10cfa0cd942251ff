import hashlib
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pytest
import torch
from huggingface_hub import constants

from lemas_tools.errors import UnavailableError
from lemas_tools.models import registry
from lemas_tools.models.checkpoint import read_tensors, translate_load_errors
from lemas_tools.models.fetch import fetch_model, find_cached_directory
from lemas_tools.models.registry import MODELS, find_spec, get_default_spec
from tests.conftest import parse_jsonl, run_lemas
from tests.models.support import FileCreatingPickle


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """For child processes: an empty cache and no network."""
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return tmp_path


def create_snapshot(hf_home, repo, revision, files):
    directory = hf_home / "hub" / f"models--{repo.replace('/', '--')}" / "snapshots" / revision
    directory.mkdir(parents=True)
    for file in files:
        (directory / file).touch()
    return directory


@pytest.fixture
def wheel_spec(tmp_path, monkeypatch):
    """A model in a local wheel, the only package that pip can find."""
    wheel = tmp_path / "lemas_test_voices-1.0-py3-none-any.whl"
    with ZipFile(wheel, "w") as archive:
        dist_info = "lemas_test_voices-1.0.dist-info"
        archive.writestr("voices/weights.pt", "weights")
        archive.writestr("voices/__init__.py", "")
        archive.writestr(
            f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(
            f"{dist_info}/METADATA",
            "Metadata-Version: 2.1\nName: lemas-test-voices\nVersion: 1.0\nRequires-Dist: needs-a-compiler\n",
        )
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    fields = {
        "name": "voices",
        "repo": "lemas-test-voices",
        "revision": "1.0",
        "files": ("voices/weights.pt",),
    }
    spec = replace(find_spec("resemblyzer"), sha256=hashlib.sha256(wheel.read_bytes()).hexdigest(), **fields)
    monkeypatch.setattr(registry, "MODELS", (spec,))
    return spec


def test_no_job_has_two_defaults_in_a_tier():
    defaults = [(spec.job, tier) for spec in MODELS for tier in ("full", "light") if spec.is_default(tier)]
    assert len(defaults) == len(set(defaults))
    assert [get_default_spec("speaker", tier).name for tier in ("full", "light")] == ["ecapa", "resemblyzer"]


def test_the_manual_gives_every_model_its_licence():
    rows = (Path(__file__).parents[2] / "docs" / "models.md").read_text().splitlines()
    for spec in MODELS:
        assert any(row.startswith(f"| `{spec.name}` ") and spec.licence in row for row in rows), spec.name


def test_the_list_reports_which_models_are_cached(offline):
    rows = parse_jsonl(run_lemas("models", "list", "--json").stdout)
    assert [row["name"] for row in rows] == [spec.name for spec in MODELS]
    assert {row["name"] for row in rows if row["cached"]} == {
        spec.name for spec in MODELS if spec.origin in ("installed", "bundled")
    }
    table = run_lemas("models").stdout
    assert all(spec.repo in table and spec.licence in table for spec in MODELS)


@pytest.mark.parametrize(
    ("name", "file"), [("ecapa", "embedding_model.ckpt"), ("resemblyzer", "pretrained.pt")]
)
def test_missing_weights_give_one_line_with_the_file_and_a_hint(offline, name, file):
    result = run_lemas("models", "pull", name, "--quiet", expected_status=3)
    [line] = result.stderr.splitlines()
    assert file in line and f"lemas models pull {name}" in line
    assert result.stdout == ""


def test_a_partial_download_is_not_used(offline):
    spec = find_spec("ecapa")
    create_snapshot(offline, spec.repo, spec.revision, spec.files[:1])
    assert "cannot get hyperparams.yaml" in run_lemas("models", "pull", "ecapa", expected_status=3).stderr


def test_a_speechbrain_hub_id_resolves_offline(offline):
    directory = create_snapshot(offline, "someone/voices", "a" * 40, find_spec("ecapa").files)
    assert run_lemas("models", "pull", "someone/voices@" + "a" * 40).stdout == f"{directory}\n"


def test_cached_models_resolve_without_the_hub_client_or_torch(offline):
    spec = find_spec("ecapa")
    create_snapshot(offline, spec.repo, spec.revision, spec.files)
    (unpacked := offline / "assets/lemas/resemblyzer/0.1.4").mkdir(parents=True)
    (unpacked / "pretrained.pt").touch()
    script = (
        "import sys; from lemas_tools.models.fetch import fetch_model;"
        "print(*(fetch_model(name).name for name in ('ecapa', 'resemblyzer', 'distill-mos')),"
        " *{'torch', 'huggingface_hub.hf_api', 'huggingface_hub.file_download'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script]).split()
        == b"ecapa resemblyzer distill-mos".split()
    )


def test_only_the_weights_are_taken_from_a_wheel(wheel_spec):
    files = fetch_model("voices")
    assert files.revision == "1.0"
    assert list(files.directory.parent.rglob("*")) == [files.directory, files.directory / "weights.pt"]
    assert (find_cached_directory(wheel_spec) / "weights.pt").read_text() == "weights"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sha256": "0" * 64}, "checksum"),
        ({"revision": "2.0"}, "pip: No matching distribution"),
        ({"origin": "installed"}, "pip install"),
    ],
)
def test_a_package_that_is_unavailable_leaves_no_files(wheel_spec, monkeypatch, change, message):
    spec = replace(wheel_spec, **change)
    monkeypatch.setattr(registry, "MODELS", (spec,))
    with pytest.raises(UnavailableError, match=message):
        fetch_model("voices")
    assert find_cached_directory(spec) is None


def test_a_checkpoint_with_pickled_code_is_rejected(tmp_path):
    torch.save({"weight": FileCreatingPickle(tmp_path / "ran")}, tmp_path / "pytorch_model.bin")
    with (
        pytest.raises(UnavailableError, match="could run code"),
        translate_load_errors("the directory", "a model"),
    ):
        read_tensors(fetch_model(str(tmp_path)).directory)
    assert not (tmp_path / "ran").exists()
