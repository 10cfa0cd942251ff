import pytest
import torch
from safetensors.torch import save_file

from lemas_tools.models.engines import detect_engine
from lemas_tools.models.fetch import fetch_model


@pytest.mark.parametrize(
    ("name", "job", "expected"),
    [
        ("kokoro", "sing", "kokoro"),
        ("onnx-community/Kokoro-82M-v1.0-ONNX", "synth", "kokoro"),
        ("f5-tts", "edit", "flow_tts"),
        ("pyp1/VoiceCraft", "edit", "codec_editor"),
        ("soulx-singer-svc", "convert", "soulx"),
    ],
)
def test_a_registry_model_has_the_engine_of_its_entry_without_a_download(name, job, expected, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert detect_engine(name, job) == expected


@pytest.mark.parametrize("job", ["synth", "edit", "sing"])
def test_a_local_onnx_file_or_directory_is_kokoro(tmp_path, job):
    (tmp_path / "onnx").mkdir()
    (file := tmp_path / "onnx" / "model.onnx").touch()
    assert {detect_engine(model, job) for model in (str(file), str(tmp_path), fetch_model(str(file)))} == {
        "kokoro"
    }


def test_local_weights_are_identified_by_their_content(tmp_path):
    torch.save({"phn2num": {}}, tmp_path / "editor.pth")
    save_file({"text_embedding.word_embeddings.weight": torch.ones(1)}, tmp_path / "editor.safetensors")
    save_file({"transformer.proj_out.weight": torch.ones(1)}, tmp_path / "tts.safetensors")
    names = ("editor.pth", "editor.safetensors", "tts.safetensors")
    engines = [detect_engine(str(tmp_path / name), "edit") for name in names]
    assert engines == ["codec_editor", "codec_editor", "flow_tts"]
    assert detect_engine(str(tmp_path / "tts.safetensors"), "synth") == "flow_tts"
    assert detect_engine(str(tmp_path), "sing") == "soulx"
