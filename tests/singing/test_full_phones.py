"""Download the phone table from a local test server."""

import hashlib
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
from huggingface_hub import constants

from lemas_tools.errors import UnavailableError
from lemas_tools.models import registry
from lemas_tools.models.fetch import fetch_model, find_cached_directory
from lemas_tools.models.registry import find_spec
from lemas_tools.models.runtime import Runtime
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.synthesis.schedules import FlowSampling
from support.shared_data import get_shared_path
from support.standins.singing import write_tiny

RELEASED = find_spec("soulx-phones")


@pytest.fixture
def served_table(tmp_path, monkeypatch):
    """The table that the patched registry points to. The model in `tmp_path / "model"` has none."""
    table = tmp_path / "site" / RELEASED.revision / RELEASED.files[0]
    table.parent.mkdir(parents=True)
    (write_tiny(tmp_path / "model") / "phone_set.json").rename(table)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        checksum = hashlib.sha256(table.read_bytes()).hexdigest()
        spec = replace(RELEASED, repo=f"http://127.0.0.1:{server.server_port}", sha256=checksum)
        monkeypatch.setattr(registry, "MODELS", (spec, find_spec("soulx-singer")))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield table
        server.shutdown()


def test_checksum_matches_the_upstream_table():
    table = get_shared_path("conformance/soulx-singer/phone_set.json")
    assert hashlib.sha256(table.read_bytes()).hexdigest() == RELEASED.sha256


def test_a_model_without_a_table_downloads_it_once(served_table, tmp_path):
    for _ in range(2):
        singer = SoulxSinger(
            fetch_model(str(tmp_path / "model")), Runtime.choose("full", "cpu", "float32"), FlowSampling()
        )
        assert singer.phone_table["<SP>"] == 1
        served_table.unlink(missing_ok=True)


def test_pulling_the_model_pulls_its_table(served_table, tmp_path):
    spec = find_spec("soulx-singer")
    snapshot = tmp_path / "hub" / "models--Soul-AILab--SoulX-Singer" / "snapshots" / spec.revision
    snapshot.mkdir(parents=True)
    (snapshot / "model.pt").touch()
    fetch_model(spec.name)
    assert (find_cached_directory(RELEASED) / "phone_set.json").read_bytes() == served_table.read_bytes()


@pytest.mark.parametrize("cause", ["invalid hash", "404", "HF_HUB_OFFLINE"])
def test_failed_download_reports_cause_and_hint_and_leaves_no_files(
    served_table, tmp_path, monkeypatch, cause
):
    {
        "invalid hash": partial(served_table.write_text, "[]"),
        "404": served_table.unlink,
        "HF_HUB_OFFLINE": partial(monkeypatch.setattr, constants, "HF_HUB_OFFLINE", True),
    }[cause]()
    with pytest.raises(UnavailableError, match=f"phone_set.json.*{cause}.*lemas models pull soulx-phones"):
        fetch_model("soulx-phones")
    assert not any(path.is_file() for path in (tmp_path / "assets").rglob("*"))
