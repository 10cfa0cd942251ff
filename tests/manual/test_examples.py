"""Run the Python examples of the 0.2.0 manual and of the current one, unchanged, in the light tier.

examples-0.2.0/PAGE.txt is a verbatim copy of the code block in that release's docs/PAGE.md. If one fails,
the public API has changed: fix the library and do not edit the copy.
"""

import re
import shutil
from pathlib import Path

import msgspec
import pytest
import soundfile

from lemas_tools import read_records
from lemas_tools.training.tts.config import PRESETS
from tests.conftest import load_or_skip, parse_jsonl

ROOT = Path(__file__).parents[2]
RELEASED_EXAMPLES = {
    path.stem: path.read_text("utf-8") for path in Path(__file__).with_name("examples-0.2.0").glob("*.txt")
}
CHANGED_EXAMPLES = [
    pytest.param(source, id=f"{page.stem}-{index}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for index, source in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    if source not in RELEASED_EXAMPLES.values()
]


@pytest.fixture(autouse=True)
def example_environment(input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEMAS_TIER", "light")
    # The example of `train` runs 200 steps, which take a minute at the real size of the preset.
    sizes = {"width": 64, "depth": 1, "text_width": 16, "text_depth": 1, "batch_frames": 200}
    monkeypatch.setitem(PRESETS, "tiny", msgspec.structs.replace(PRESETS["tiny"], **sizes))


def run_example(source):
    """Execute `source` and return its globals. Two examples use variables that they do not define."""
    variables = {"__name__": "__main__", "records": list(read_records("clean.jsonl")), "summary": None}
    variables["samples"] = soundfile.read("me.wav", dtype="float32")[0]
    load_or_skip(exec, source, variables)
    return variables


def run_released_example(page):
    return run_example(RELEASED_EXAMPLES[page])


def read_ids(path):
    return [record["id"] for record in read_records(path)]


def assert_has_audio(record):
    assert "error" not in record, record["error"]
    samples, sample_rate = soundfile.read(record["audio"])
    assert len(samples) / sample_rate == pytest.approx(record["duration"], abs=0.001)
    assert abs(samples).max() > 0.01


def test_every_released_example_has_a_test():
    assert len(RELEASED_EXAMPLES) == 17
    assert all(f"test_{page.replace('-', '_')}_example" in globals() for page in RELEASED_EXAMPLES)


def test_edit_example():
    record = run_released_example("edit")["record"]
    assert_has_audio(record)
    assert record["text"] == "See you on Friday." and len(record["edits"]) == 1


def test_eval_example():
    assert run_released_example("eval")["stage"].summary()["wer"] == 0.0


def test_filter_example():
    variables = run_released_example("filter")
    assert [record["id"] for record in variables["clean"]] == ["kept"]
    assert [record["id"] for record in variables["dropped"]] == ["low-confidence", "german"]


def test_formats_example():
    run_released_example("formats")
    rows = parse_jsonl(Path("train.json").read_text())
    assert [Path(row["audio_filepath"]).name for row in rows] == ["talk.wav", "me.wav"]


def test_light_voices_example():
    variables = run_released_example("light-voices")
    assert 0.5 < len(variables["samples"]) / 24_000 < 3
    assert len(variables["words"]) == 2 and len(variables["phones"]) > 2


def test_pronunciation_example():
    assert run_released_example("pronunciation")["words"][2].spoken == "sequel"


def test_records_example():
    Path("clean.jsonl").write_text("")
    run_released_example("records")
    assert read_ids("clean.jsonl") == ["talk", "me"]


def test_report_example():
    run_released_example("report")
    assert "Nightly run" in Path("report.html").read_text("utf-8")


def test_scale_example():
    run_released_example("scale")
    records = list(read_records("aligned.jsonl.zst"))
    assert [record["match"] > 0.8 for record in records] == [True, True, False]


def test_scores_example():
    notes = run_released_example("scores")["read_score"]("new.mid").notes
    assert [note.lyric for note in notes] == ["Paper", "Paper", "boats", "drift", "drift", "by"]


def test_separate_example():
    variables = run_released_example("separate")
    stems, mixture = variables["stems"], variables["read_audio"]("song.mp3").samples
    assert abs(stems.vocals + stems.accompaniment - mixture).max() < 1e-5


def test_sing_example(capsys):
    cover = run_released_example("sing")["record"]
    assert_has_audio(cover)
    assert cover["pieces"] and Path(cover["audio"]).name == "cover.wav"
    vocal_path, shift = capsys.readouterr().out.rsplit(maxsplit=1)
    assert soundfile.info(vocal_path).duration > 2 and float(shift) % 12 == 0


def test_synth_example():
    assert_has_audio(run_released_example("synth")["record"])


def test_takes_example():
    verdict = run_released_example("takes")["verdict"]
    [fault] = verdict.faults  # `samples` holds a different sentence
    assert (fault.kind, fault.word) == ("garbled", None) and fault.start < fault.end
    assert len(verdict.times) == len(verdict.scores) == 4 and verdict.intelligibility < 0.5


def test_text_example():
    variables = run_released_example("text")
    assert variables["words"] == ["涨", "了", "7.5%"]
    assert variables["romanize"](variables["said"], "zh") == ["zhang", "le", "baifenzhiqidianwu"]


def test_train_example():
    assert run_released_example("train")["trained"].step == 200
    assert Path("run/model.safetensors").exists()


def test_transcribe_notes_example():
    variables = run_released_example("transcribe-notes")
    assert len(variables["spans"]) == 1 and variables["f0"].hz.max() > 50
    assert len(variables["transcript"].words) == 3 and variables["transcript"].notes


@pytest.mark.parametrize("source", CHANGED_EXAMPLES)
def test_current_example_runs(source):
    run_example(source)
