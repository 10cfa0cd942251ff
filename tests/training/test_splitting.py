"""A step's result does not depend on its split into micro-batches and processes."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch

from lemas_tools.stages.train import train
from lemas_tools.training import batches
from tests.conftest import as_jsonl
from tests.training.stored_runs import write_inputs
from tests.training.support import read_log, read_saved_run, run_toy_command

# torchrun listens on every interface, so it runs in a loopback-only network namespace.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


@pytest.fixture
def launch():
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("this system cannot make a network namespace")
    return {"launcher": [*ISOLATED, *TORCHRUN], "env": {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}}


def assert_runs_match(first, second):
    torch.testing.assert_close(
        read_saved_run(first).tensors, read_saved_run(second).tensors, rtol=0, atol=1e-5
    )
    for actual, expected in zip(read_log(first), read_log(second), strict=True):
        assert actual["frames"] == expected["frames"]
        assert actual["parts"] == pytest.approx(expected["parts"], rel=1e-4)
        assert actual["gradient_norm"] == pytest.approx(expected["gradient_norm"], rel=1e-4)


def test_accumulation_and_checkpointing_match_one_pass(train_toy, monkeypatch):
    split = train_toy("split", accumulate=3, checkpointing=True)
    monkeypatch.setattr(batches, "_MAX_PADDING", 1)
    assert_runs_match(split, train_toy())
    assert any("critic" in line["parts"] for line in read_log(split))


@pytest.mark.parametrize("options", [[], ["--fsdp"]], ids=["ddp", "fsdp"])
def test_two_processes_match_one(train_toy, toy_corpus, tmp_path, options, launch):
    """The run resumes from and to a single process, and some steps have a row for only one process."""
    config = tmp_path / "level.yaml"
    config.write_text("{preset: tiny, optimizer: muon, warmup_steps: 0, decay_share: 0, batch_frames: 115}")
    run = train_toy(config=config, steps=3)
    shutil.rmtree(run / "features")
    result = run_toy_command(toy_corpus, run, "--config", config, "--steps", 27, *options, **launch)
    assert result.returncode == 0 and result.stderr.count("on cpu x 2") == 1, result.stderr
    assert len(list(run.glob("features/*/*.data"))) == 2
    assert_runs_match(train_toy(config=config, steps=30), train_toy("alone", config=config, steps=30))
    assert min(line["frames"] for line in read_log(run)[3:27]) <= 60


def test_fsdp_shards_the_blocks_of_a_speech_model_with_lora_and_checkpointing(tmp_path, launch):
    manifest, config = tmp_path / "corpus.jsonl", tmp_path / "config.yaml"
    manifest.write_text(as_jsonl(write_inputs(tmp_path)))
    keys = {"preset": "tiny", "width": 64, "depth": 2, "text_width": 16, "text_depth": 1, "samples": 0}
    config.write_text(json.dumps(keys | {"batch_frames": 300, "accumulate": 2, "checkpointing": True}))
    options = {"steps": 3, "device": "cpu", "precision": "float32"}
    train("tts", manifest, tmp_path / "base", config, **options)
    train("tts", manifest, tmp_path / "single", config, model=tmp_path / "base", lora_rank=2, **options)

    program = [
        *launch["launcher"],
        "--no-python",
        sys.executable,
        "-c",
        "from lemas_cli.main import main; main()",
    ]
    arguments = ["train", "tts", manifest, "-d", tmp_path / "sharded", "--config", config, "--fsdp"]
    arguments += ["--model", tmp_path / "base", "--lora=2", *(f"--{key}={x}" for key, x in options.items())]
    result = subprocess.run(
        [*program, *arguments], env=os.environ | launch["env"], capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    assert_runs_match(tmp_path / "sharded", tmp_path / "single")
