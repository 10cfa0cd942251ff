"""Loading the published checkpoint formats of the editors, and rejecting invalid files."""

import json
import shutil

import pytest
import torch
from safetensors.torch import save_file

from lemas_tools.errors import UnavailableError
from lemas_tools.models import runtime
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.registry import get_default_spec
from support.kits import standin
from support.standins.editing import get_kit_path
from tests.editing.codec.support import load_editor

CODEC_FILE_NAME = "encodec_4cb2048_giga.th"


@pytest.fixture
def model_directory(stand_in, tmp_path):
    """A model directory whose codec config is plain dictionaries, which a test can modify."""
    directory = shutil.copytree(stand_in("tiny"), tmp_path / "model")
    standin.write(get_kit_path("encodec-16k/tiny.layout.json"), directory / CODEC_FILE_NAME)
    return directory


def rewrite_checkpoint(file, change):
    content = torch.load(file, "cpu", weights_only=False)
    change(content)
    torch.save(content, file)


def test_a_voicecraft_directory_with_the_codec_from_the_registry(stand_in, tmp_path, monkeypatch):
    source = stand_in("voicecraft-tiny")
    content = torch.load(source / "editor.pth", "cpu", weights_only=False)
    save_file(content["model"], tmp_path / "model.safetensors")
    config = vars(content["config"]) | {"phn2num": content["phn2num"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    local = {get_default_spec("codec", "full").name: str(source / CODEC_FILE_NAME)}
    monkeypatch.setattr(runtime, "fetch_model", lambda name, job: fetch_model(local.get(name, name), job))
    editor = load_editor(tmp_path)
    assert editor.vocabulary == content["phn2num"]


def test_a_checkpoint_file_uses_the_codec_in_its_directory(model_directory):
    assert "(en)" in load_editor(model_directory / "editor.pth").vocabulary


def test_unused_norms_are_ignored_with_a_warning(model_directory, caplog):
    rewrite_checkpoint(
        model_directory / "editor.pth",
        lambda content: content["model"].update({"text_layer_norm.weight": torch.ones(32)}),
    )
    load_editor(model_directory)
    assert "never applies" in caplog.text


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("editor.pth", lambda content: setattr(content["config"], "special_first", 1), "special_first is 1"),
        (
            "editor.pth",
            lambda content: setattr(content["config"], "audio_vocab_size", "8*8"),
            "cannot be loaded",
        ),
        ("editor.pth", lambda content: content.pop("phn2num"), "lacks 'phn2num'"),
        ("editor.pth", lambda content: content["phn2num"].update(q=500), "more symbols"),
        ("editor.pth", lambda content: content["model"].pop("decoder.layers.1.linear2.weight"), "lacks"),
        (
            CODEC_FILE_NAME,
            lambda content: content["xp.cfg"].update(sample_rate=24000),
            "sample_rate is 24000",
        ),
        (
            CODEC_FILE_NAME,
            lambda content: content["xp.cfg"]["seanet"].update(activation="ReLU"),
            "activation is ReLU",
        ),
        (CODEC_FILE_NAME, lambda content: content["xp.cfg"]["rvq"].update(n_q=2), "needs a codec of 4 x 64"),
    ],
)
def test_an_incompatible_model_is_rejected_with_the_cause(model_directory, file, change, message):
    rewrite_checkpoint(model_directory / file, change)
    with pytest.raises(UnavailableError, match=message):
        load_editor(model_directory)


def test_a_truncated_checkpoint_is_rejected(model_directory):
    (model_directory / "editor.pth").write_bytes((model_directory / "editor.pth").read_bytes()[:9000])
    with pytest.raises(UnavailableError, match="truncated"):
        load_editor(model_directory)
