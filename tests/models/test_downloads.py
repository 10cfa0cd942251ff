"""Downloads through the real hub client, against a loopback server."""

import socket
import time
from dataclasses import replace
from email.utils import formatdate
from itertools import repeat
from threading import Thread
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import UnavailableError
from lemas_tools.models import download_errors, registry
from lemas_tools.models.download_errors import MAX_RETRIES, parse_retry_after
from lemas_tools.models.fetch import fetch_model, find_cached_directory
from tests.conftest import run_lemas
from tests.models.mock_hub import TRUNCATED, MockHub

ECAPA = registry.find_spec("ecapa")
FIRST = replace(ECAPA, name="first", repo="owner/model", revision=None, files=("a/first.pt", "vocab.txt"))
SECOND = replace(FIRST, name="second", files=("second.pt",))
INVALID_TOKEN_HEADERS = {"X-Error-Message": "Invalid credentials in Authorization header"}


def set_endpoint(monkeypatch, url):
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)


@pytest.fixture
def delays(monkeypatch):
    """The seconds that each retry would have waited."""
    delays = []
    monkeypatch.setattr(download_errors, "time", SimpleNamespace(sleep=delays.append, time=time.time))
    return delays


@pytest.fixture
def hub(tmp_path, monkeypatch, delays):
    for name, value in {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(registry, "MODELS", (FIRST, SECOND))
    with MockHub() as server:
        set_endpoint(monkeypatch, server.url)
        server.add_commit([*FIRST.files, *SECOND.files])
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def get_error_message(name, job=None):
    with pytest.raises(UnavailableError) as caught:
        fetch_model(name, job)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("method", "failure"),
    [("HEAD", (503,)), ("HEAD", (429,)), ("GET", (503,)), ("GET", (500,)), ("GET", TRUNCATED)],
)
def test_transient_failures_are_retried_with_exponential_backoff(hub, delays, method, failure):
    hub.failures[method, "vocab.txt"] = repeat(failure, 3)
    assert fetch_model("first").named_paths[1].read_text() == "content of vocab.txt"
    assert len(delays) == 3 and all(1 <= delay / 2**index <= 1.25 for index, delay in enumerate(delays))
    assert hub.requests.count(("GET", "a/first.pt")) == 1


@pytest.mark.parametrize("header", ["seconds", "date", "ratelimit"])
def test_the_delay_that_the_server_requests_is_respected(hub, delays, header):
    headers = {
        "seconds": {"Retry-After": "100"},
        "date": {"Retry-After": formatdate(time.time() + 100, usegmt=True)},
        "ratelimit": {"RateLimit": '"resolvers";r=0;t=100'},
    }[header]
    hub.failures["HEAD", "second.pt"] = iter([(429, headers)])
    fetch_model("second")
    assert delays == [pytest.approx(100, abs=30 if header == "date" else 0)]


@given(st.text() | st.from_regex(r"\w{3}, \d{1,3} Jan \d{1,12} \d\d:\d\d:\d\d (GMT|[+-]\d{1,12})"))
def test_any_retry_after_value_gives_a_delay(value):
    assert parse_retry_after({"retry-after": value}) >= 0


@pytest.mark.parametrize(
    ("status", "headers", "cause", "hint", "retry_count"),
    [
        (401, {"X-Error-Code": "GatedRepo"}, "gated", "Accept its terms", 0),
        (403, {"X-Error-Code": "GatedRepo"}, "gated", "hf auth login", 0),
        (404, {"X-Error-Code": "RepoNotFound"}, "does not exist or is private", "spelling", 0),
        (404, {"X-Error-Code": "RevisionNotFound"}, "revision does not exist", "@REVISION", 0),
        (404, {"X-Error-Code": "EntryNotFound"}, "no such file", "current path", 0),
        (401, INVALID_TOKEN_HEADERS, "token is invalid", "HF_TOKEN", 0),
        (403, {}, "refused", "proxy or mirror", 0),
        (429, {"Retry-After": "3600"}, "rate limit", "again in 3600 s", 0),
        (503, {}, "HTTP 503", "again later", MAX_RETRIES),
    ],
)
def test_a_failure_names_its_file_cause_and_hint(hub, delays, status, headers, cause, hint, retry_count):
    hub.failures["HEAD", "vocab.txt"] = repeat((status, headers))
    message = get_error_message("first")
    assert message.startswith("cannot get vocab.txt of owner/model: ")
    assert cause in message and hint in message and len(delays) == retry_count
    assert ("GET", "a/first.pt") not in hub.requests


def test_a_refused_connection_gives_the_offline_hint(hub, delays, monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        set_endpoint(monkeypatch, f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        message = get_error_message("first")
    assert "no connection" in message and "lemas models pull first" in message and len(delays) == 2


def test_an_unwritable_cache_is_not_reported_as_a_network_error(hub, delays, tmp_path):
    (tmp_path / "hub").touch()
    assert "Set HF_HOME to a writable directory" in get_error_message("first") and not delays


def test_a_server_that_is_not_a_hub_is_reported(hub):
    hub.failures["HEAD", "second.pt"] = repeat((200,))
    assert "Check HF_ENDPOINT" in get_error_message("second")


def test_a_model_stays_cached_after_another_is_pulled_from_a_later_commit(hub, monkeypatch):
    first = fetch_model("first")
    checkpoint = fetch_model("owner/model/a/first.pt", "synth")
    later_commit = hub.add_commit([*FIRST.files, *SECOND.files, "README.md"])
    assert fetch_model("second").revision == later_commit != first.revision
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch_model("first") == first
    assert fetch_model("owner/model/a/first.pt", "synth") == checkpoint
    assert find_cached_directory(replace(FIRST, revision=later_commit)) is None


def test_a_branch_resolves_offline_and_is_not_replaced_by_another(hub, monkeypatch):
    commit = hub.add_commit(["config.json", "model.safetensors"], branch="v2")
    assert fetch_model("other/model@v2").revision == commit
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch_model("other/model@v2").revision == commit
    assert "HF_HUB_OFFLINE" in get_error_message("other/model@v3")


@pytest.mark.parametrize("interrupted_file", ["config.json", "model-00002-of-00002.safetensors"])
def test_an_interrupted_download_of_a_hub_id_is_completed(hub, interrupted_file):
    expected = ["config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
    hub.add_commit([*expected, "pytorch_model.bin", "flax_model.msgpack"])
    hub.failures["GET", interrupted_file] = iter([(403,)])
    assert interrupted_file in get_error_message("other/model")
    assert sorted(path.name for path in fetch_model("other/model").directory.iterdir()) == expected


def test_a_hub_id_without_the_requested_weights_is_reported(hub):
    assert "has none of model.safetensors" in get_error_message("other/model", "align")
    assert "typo.pt of other/model: the repository has no such file" in get_error_message(
        "other/model/typo.pt"
    )


def test_pull_writes_only_log_lines_to_a_stderr_that_is_not_a_terminal(hub):
    hub.add_commit(ECAPA.files, ECAPA.revision)
    hub.failures["HEAD", "hyperparams.yaml"] = iter([(503, {"X-HF-Warning": "unauthenticated; Log in"})])
    result = run_lemas("models", "pull", "ecapa", env={"TQDM_POSITION": "-1"})
    assert result.stdout.strip().endswith(ECAPA.revision)
    assert result.stderr.splitlines() == [
        "lemas models: downloading ecapa",
        f"lemas models: hyperparams.yaml of {ECAPA.repo}: the server failed (HTTP 503); retrying in 1 s",
    ]
