import dataclasses
import logging
from pathlib import Path

import msgspec
import pytest
import soundfile
import torch
from safetensors.torch import save_file
from typer.testing import CliRunner

from lemas_cli.main import app
from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.run_directory import read_run, write_run
from lemas_tools.training.config import resolve_config
from lemas_tools.training.muon import apply_muon_update
from lemas_tools.training.optimizer import compute_learning_rate
from tests.training import toy
from tests.training.conftest import write_toy_corpus
from tests.training.support import read_log, read_saved_run

FORMAT_1 = Path(__file__).with_name("format-1")


def read_last_checkpoint(run):
    return torch.load(max((run / "checkpoints").iterdir()))


@pytest.mark.parametrize(
    "options", [{}, {"optimizer": "muon"}, {"precision": "bfloat16"}, {"precision": "float16"}], ids=str
)
def test_it_learns(train_toy, options):
    run = train_toy(steps=60, save_every=60, learning_rate=0.03, **options)
    before, after = (line["parts"]["error"] for line in read_log(run, "validation"))
    assert after < 0.1 * before
    assert read_saved_run(run).tensors["floor"] == 0.1 and "critic.weight" not in read_saved_run(run).tensors
    assert b"validation/error" in next((run / "tensorboard").iterdir()).read_bytes()


def test_the_command_lists_bad_records_first_and_trains_on_the_rest(train_toy, tmp_path, monkeypatch, caplog):
    manifest = write_toy_corpus(tmp_path, 12)
    with manifest.open("a") as file:
        file.write('{"id": "lost", "audio": "lost.wav"}\nnot JSON\n{"id": "old", "error": {"code": "x"}}\n')
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    line = f"train tts {manifest} -d {tmp_path / 'run'} --config tiny --steps 4 --save-every 2".split()
    result = CliRunner().invoke(app, line)
    assert result.exit_code == 1 and not result.stdout and read_saved_run(tmp_path / "run").card.step == 4
    assert (
        caplog.text.index("lost.wav")
        < caplog.text.index("corpus.jsonl:14")
        < caplog.text.index("held-out loss")
    )
    assert "15 records, 2 failed, 1 arrived with an error" in caplog.text
    assert CliRunner().invoke(app, [*line, "--max-errors", "2"]).exit_code == 0


def test_pitfall_21_unseen_symbols_are_listed_and_old_ones_kept(train_toy, tmp_path, caplog):
    run = train_toy(records=write_toy_corpus(tmp_path, 20, "ßa"), model=FORMAT_1, steps=3)
    old, new = read_saved_run(FORMAT_1), read_saved_run(run)
    assert caplog.text.index("'ß' (10)") < caplog.text.index("held-out loss")
    assert new.card.vocabulary == [*old.card.vocabulary, "ß"]
    assert (new.card.base, new.card.local_base) == (None, FORMAT_1.name)
    assert torch.equal(new.tensors["embed.weight"][1:3], old.tensors["embed.weight"][1:3])


@pytest.mark.parametrize(("ema", "name"), [(0.9999, "averaged"), (0, "latest")])
def test_pitfall_22_a_short_fine_tune_is_not_undone_and_samples_use_its_weights(train_toy, ema, name):
    run = train_toy(model=FORMAT_1, ema=ema)
    base, tuned = (read_saved_run(directory).tensors["down.weight"] for directory in (FORMAT_1, run))
    latest = read_last_checkpoint(run)["weights"]["down.weight"]
    assert (tuned - latest).norm() < 0.1 * (base - latest).norm() and torch.equal(tuned, latest) == (not ema)
    (sample,) = (run / "samples" / f"000000020-{name}").iterdir()
    assert soundfile.read(sample)[0] == pytest.approx(tuned.flatten().numpy() / 4, abs=1e-4)
    assert str(read_saved_run(run)) == f"the {name} weights of step 20"


def test_lora_changes_matrices_by_a_low_rank_and_saves_a_whole_model(train_toy):
    run = train_toy(model=FORMAT_1, lora_rank=2, second_stage=99)
    base, tuned = read_saved_run(FORMAT_1).tensors, read_saved_run(run).tensors
    assert base.keys() == tuned.keys() and torch.equal(base["up.bias"], tuned["up.bias"])
    for name in ("up.weight", "down.weight"):
        assert torch.linalg.matrix_rank((tuned[name] - base[name]).flatten(1), atol=1e-5) == 2
    losses = [line["loss"] for line in read_log(run, "validation")]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon")
def test_muon_moves_a_convolution_as_torch_moves_its_matrix():
    torch.manual_seed(0)
    actual, momentum, expected = torch.zeros(24, 5, 3), torch.zeros(24, 5, 3), torch.zeros(24, 15)
    reference = torch.optim.Muon([expected], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, 24, 15):
        apply_muon_update(actual, momentum, gradient.view_as(actual), torch.tensor(0.1), 0.1)
        expected.grad = gradient.clone()
        reference.step()
    assert (actual.flatten(1) - expected).norm() < 0.03 * expected.norm()  # torch rounds to bfloat16


def test_a_short_run_still_reaches_its_learning_rate():
    config = toy.Config(steps=10, warmup_steps=2000, learning_rate=6)
    assert [compute_learning_rate(config, step) for step in range(10)] == pytest.approx([3, *[6] * 7, 4, 2])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "\ufeffpreset: Tiny\r\n\r\nlearning_rate: 1e-4\r\nwidth: 4\r\nsteps: 5\r\n"),
        ("a.TOML", '\ufeffpreset = "tiny"\r\nlearning_rate = 1e-4\r\nwidth = 4\r\n'),
    ],
)
def test_a_config_file_lies_between_its_preset_and_the_options(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    config = resolve_config(toy.Toy, tmp_path / name, True, {"steps": 7})
    assert (config.learning_rate, config.width, config.steps, config.batch_frames) == (1e-4, 4, 7, 400)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learningrate: 1", "did you mean `learning_rate`"),
        ("steps: 0", "`steps`"),
        ("learning_rate: .nan", "`learning_rate`"),
        ("betas: [0.9, 1]", "`betas"),
        ("optimizer: sgd", "`optimizer`"),
        ("preset: huge", "unknown preset"),
        ("lora_rank: 4", "--model"),
        ("steps = 4", "key: value"),
        ("steps: [", "cannot be read"),
    ],
)
def test_a_bad_config_is_explained(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        resolve_config(toy.Toy, tmp_path / "config.yaml", False, {})


def test_a_run_of_format_1_opens():
    run = read_saved_run(FORMAT_1)
    assert (run.card.format, run.card.vocabulary, run.card.config["width"]) == (1, ["a", "b", "c"], 16)
    assert run.tensors["up.weight"].shape == (16, 8, 1) and str(run) == "the averaged weights of step 2"


def test_other_files_are_told_from_a_run(tmp_path):
    with pytest.raises(UnavailableError, match=r"`lemas train sing`.*`lemas train tts`"):
        read_run(fetch_model(str(FORMAT_1)), "sing")
    run = read_saved_run(FORMAT_1)
    write_run(tmp_path, dataclasses.replace(run, card=msgspec.structs.replace(run.card, format=2)))
    with pytest.raises(UnavailableError, match=r"has format 2.*upgrade"):
        read_saved_run(tmp_path)
    save_file(run.tensors, tmp_path / "model.safetensors")
    assert read_saved_run(tmp_path) is None
