import shutil
import signal

import pytest
import soundfile
import torch

from lemas_tools.errors import LemasError, UsageError
from lemas_tools.training.checkpoints import lock_run_directory
from tests.training import toy
from tests.training.conftest import write_toy_corpus
from tests.training.support import read_log, read_saved_run, read_step_history, run_toy_command


def assert_same_run(actual, expected):
    assert (actual / "model.safetensors").read_bytes() == (expected / "model.safetensors").read_bytes()
    assert read_step_history(actual) == read_step_history(expected)


def test_pitfall_23_a_killed_run_ends_like_an_unbroken_one(train_toy, toy_corpus, tmp_path):
    killed = run_toy_command(toy_corpus, tmp_path / "run", env={"TOY_SIGNAL": "SIGKILL"})
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert 0 < read_saved_run(tmp_path / "run").card.step < read_log(tmp_path / "run")[-1]["step"] < 20
    with (tmp_path / "run" / "log.jsonl").open("a") as log:
        log.write('{"event":"tra')
    (tmp_path / "run" / "checkpoints" / "000000019.pt.partial").write_bytes(b"half")

    assert_same_run(train_toy(), train_toy("unbroken"))
    assert [line["step"] for line in read_log(tmp_path / "run", "validation")] == [0, 5, 10, 15, 20]
    assert {file.name for file in tmp_path.glob("run/checkpoints/*")} == {"000000015.pt", "000000020.pt"}


def test_sigterm_saves_the_step_under_way(train_toy, toy_corpus, tmp_path):
    stopped = run_toy_command(
        toy_corpus, tmp_path / "run", "--save-every", 100, env={"TOY_SIGNAL": "SIGTERM"}
    )
    assert stopped.returncode == 128 + signal.SIGTERM, stopped.stderr
    assert "run the same command to resume" in stopped.stderr and not stopped.stdout
    assert read_saved_run(tmp_path / "run").card.step == read_log(tmp_path / "run")[-1]["step"] < 20
    assert_same_run(train_toy(), train_toy("unbroken"))


@pytest.mark.parametrize(
    "options", [{"optimizer": "muon"}, {"precision": "float16", "ema": 0}, {"lora_rank": 2, "accumulate": 2}]
)
def test_ctrl_c_saves_every_kind_of_state(train_toy, monkeypatch, options):
    options = options | ({"model": train_toy("base", steps=1)} if "lora_rank" in options else {})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("TOY_SIGNAL", "SIGINT")
        train_toy(**options)
    assert_same_run(train_toy(**options), train_toy("unbroken", **options))


def test_more_steps_train_on(train_toy):
    level = {"warmup_steps": 0, "decay_share": 0}
    train_toy(steps=7, **level)
    assert_same_run(train_toy(steps=20, **level), train_toy("unbroken", **level))


def test_a_finished_run_writes_a_lost_model_again(train_toy):
    model = train_toy(steps=3) / "model.safetensors"
    content = model.read_bytes()
    model.unlink()
    assert len(read_log(train_toy(steps=3))) == 3 and model.read_bytes() == content


def test_other_options_are_refused(train_toy):
    run, base = train_toy(steps=3), train_toy("base", steps=1)
    content = (run / "model.safetensors").read_bytes()
    for options, message in [
        ({"seed": 1}, "seed 0, not 1"),
        ({"width": 8}, "width 16, not 8"),
        ({"precision": "bfloat16"}, "precision float32, not bfloat16"),
        ({"model": base}, "another base model"),
        ({"model": run}, "is the model to start from"),
        ({"steps": 2}, "is at step 3"),
    ]:
        with pytest.raises(UsageError, match=message):
            train_toy(**options)
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(UsageError, match="a model but no checkpoint"):
        train_toy()
    assert (run / "model.safetensors").read_bytes() == content


def test_a_corpus_may_move_but_not_change(train_toy, tmp_path):
    (tmp_path / "old").mkdir()
    train_toy(records=write_toy_corpus(tmp_path / "old", 12), steps=2)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert read_saved_run(train_toy(records=moved / "corpus.jsonl", steps=3)).card.step == 3
    soundfile.write(moved / "0.wav", -soundfile.read(moved / "0.wav")[0], 8000)
    with pytest.raises(UsageError, match="another corpus"):
        train_toy(records=moved / "corpus.jsonl", steps=4)


def test_two_runs_cannot_share_a_directory(train_toy, tmp_path):
    with lock_run_directory(tmp_path / "run"), pytest.raises(UsageError, match="another run is training"):
        train_toy()


def test_a_damaged_checkpoint_is_named(train_toy):
    (train_toy(steps=10) / "checkpoints" / "000000010.pt").write_bytes(b"PK\x03\x04")
    with pytest.raises(LemasError, match=r"000000010.pt.*delete it"):
        train_toy(steps=10)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_pitfall_23_a_step_that_is_not_finite_changes_nothing(train_toy, caplog, optimizer):
    run = train_toy(optimizer=optimizer, poison="clip07", held_out=0, save_every=1, keep=20)
    skipped = read_log(run, "skipped")
    assert skipped and all("clip07" in line["ids"] for line in skipped)
    assert len(skipped) + len(read_log(run)) == 20 and "was not finite and is skipped" in caplog.text
    step = next(line["step"] for line in skipped if line["step"] > 1)
    before, after = (torch.load(run / "checkpoints" / f"{at:09}.pt") for at in (step - 1, step))
    for part in ("weights", "averages", "moments", "updates"):
        torch.testing.assert_close(before[part], after[part], rtol=0, atol=0)
    assert all(tensor.isfinite().all() for tensor in read_saved_run(run).tensors.values())


def test_a_finite_loss_with_an_infinite_gradient_ends_the_run(train_toy, monkeypatch, tmp_path):
    monkeypatch.setattr(
        toy.Toy, "compute_losses", lambda _, model, x: {"error": (model.gain - 1).sqrt().sum()}
    )
    with pytest.raises(LemasError, match="25 steps in a row were not finite"):
        train_toy(steps=100, save_every=100)
    assert not (tmp_path / "run" / "model.safetensors").exists()
