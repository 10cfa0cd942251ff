"""Runs that lemas 0.2.0 wrote resume with their optimizer state."""

import shutil
from pathlib import Path

import pytest
import torch

from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.run_directory import read_run
from lemas_tools.records.read import read_records
from lemas_tools.stages.synth import Synth
from lemas_tools.stages.train import train
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.takes.selector import TakeOptions
from support.shared_data import get_shared_path
from tests.training.stored_runs import RUNS, STORED_STEP, train_stored_run, write_inputs
from tests.training.support import read_log

STORED = Path(__file__).with_name("stored-0.2.0")


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_continues_as_it_did_in_its_release(name, tmp_path, monkeypatch):
    """The stored `log.jsonl` also has the steps that 0.2.0 took after resuming the checkpoint."""
    monkeypatch.chdir(tmp_path)
    (path,) = shutil.copytree(STORED / name, tmp_path / name).glob("checkpoints/*")
    state, expected = torch.load(path), read_log(STORED / name)
    for key in ("corpus", "base model"):  # digests of generated files, which depend on the CPU and on torch
        del state["identity"][key]
    torch.save(state, path)

    train_stored_run(name, write_inputs(tmp_path), len(expected))

    actual = read_log(tmp_path / name)
    assert actual[:STORED_STEP] == expected[:STORED_STEP] and len(expected) > STORED_STEP + 1
    for key in ("loss", "gradient_norm"):
        assert [line[key] for line in actual] == pytest.approx([line[key] for line in expected], rel=1e-4)
    assert read_run(fetch_model(str(tmp_path / name)), RUNS[name][0]).card.step == len(expected)
    resumed = torch.load(max(path.parent.iterdir()))
    assert resumed.keys() == state.keys()
    assert {key: x.keys() for key, x in resumed["moments"].items()} == {
        key: x.keys() for key, x in state["moments"].items()
    }


def test_the_stored_speech_run_synthesizes_and_resumes(tmp_path):
    directory = shutil.copytree(
        get_shared_path("stored/0.2.0"), tmp_path / "copy", copy_function=shutil.copyfile
    )
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o700)
    prompt = next(iter(read_records(directory / "aligned.jsonl")))
    voice = {"prompt": prompt["audio"], "prompt_text": prompt["text"], "prompt_lang": "en"}
    synth = Synth(
        tmp_path / "out",
        model=str(directory / "run"),
        full=FullOptions(FlowSampling(steps=2)),
        takes=TakeOptions(check=False),
        **voice,
    )
    [record] = synth([{"id": "a", "text": "Dark water.", "lang": "en"}])
    assert record["duration"] > 0.3

    options = {"steps": 8, "device": "cpu", "precision": "float32"}
    assert (
        train("tts", directory / "aligned.jsonl", directory / "run", directory / "micro.yaml", **options).step
        == 8
    )
    assert [line["step"] for line in read_log(directory / "run")] == list(range(1, 9))
    assert torch.load(directory / "run/checkpoints/000000008.pt")["updates"] == 8
