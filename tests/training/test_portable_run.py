"""A run directory holds no absolute path."""

import pytest
import torch

from lemas_tools.errors import UsageError
from tests.training.conftest import write_toy_corpus
from tests.training.test_trainer import FORMAT_1


def test_no_file_of_a_run_names_a_directory(train_toy, tmp_path):
    # `poison` is the toy's only text setting, and stands for `codec` and `prosody`.
    run = train_toy(
        records=write_toy_corpus(tmp_path, 20), model=FORMAT_1, steps=2, poison=str(tmp_path / "codec.th")
    )
    files = [file for file in run.rglob("*") if file.is_file()]
    assert {".safetensors", ".pt", ".data", ".jsonl"} <= {file.suffix for file in files}
    for directory in (tmp_path, FORMAT_1.resolve().parent):
        assert [file.name for file in files if bytes(directory) in file.read_bytes()] == []


def test_a_checkpoint_that_stored_an_absolute_path_resumes(train_toy, tmp_path):
    path = str(tmp_path / "codec.th")
    [checkpoint] = (train_toy(steps=2, poison=path) / "checkpoints").iterdir()
    state = torch.load(checkpoint)
    state["identity"]["poison"] = path
    torch.save(state, checkpoint)
    with pytest.raises(UsageError, match="poison"):
        train_toy(steps=3, poison="other")
    assert (train_toy(steps=3, poison=path) / "checkpoints" / "000000003.pt").exists()
