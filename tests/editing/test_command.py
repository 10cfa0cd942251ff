import pytest

from lemas_cli.main import run_command
from tests.conftest import parse_jsonl, run_lemas
from tests.editing.conftest import TEXT, assert_untouched_outside_edits, write_tone_record


@pytest.mark.parametrize("editor", ["codec", "infill"])
def test_both_full_editors_run_from_the_command(editor, models, tiny_mms, tmp_path):
    audio = write_tone_record(tmp_path / "talk.wav")["audio"]
    options = [
        "--model",
        models[editor],
        "--align-model",
        tiny_mms,
        "--tier",
        "full",
        "--steps",
        2,
        "--tries",
        2,
    ]
    request = ["--text", TEXT, "--replace", "fox", "happy boy", "--replace", "dog", "", "--lang", "en"]
    [result] = parse_jsonl(run_lemas("edit", audio, *request, *options, "-o", tmp_path / "fixed.wav").stdout)
    assert result["text"] == "The quick brown happy boy jumps over the lazy."
    assert result["models"]["edit"]["editor"] == editor and {"align", "check"} < set(result["models"])
    assert_untouched_outside_edits(result)


def test_a_dry_run_needs_no_model_and_its_records_can_be_edited(tmp_path):
    records = [
        write_tone_record(tmp_path / f"{name}.wav") | {"new_text": TEXT.replace(name, "")}
        for name in ("fox", "lazy")
    ]
    offline = {"HF_HOME": str(tmp_path / "none"), "HF_HUB_OFFLINE": "1"}
    plan = run_lemas("edit", "--dry-run", "--tier", "full", stdin=records, env=offline).stdout
    assert parse_jsonl(plan)[0]["edits"] == [{"old": "fox", "new": "", "start": 1.435, "end": 2.265}]
    for result in parse_jsonl(
        run_lemas("edit", "-d", tmp_path / "out", "--tier", "light", stdin=plan, env=offline).stdout
    ):
        assert [edit["old"] for edit in result["edits"]] == [result["id"]]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-o", "b.wav"],
        ["--new-text", "dog", "-o", "a.wav"],
        ["--new-text", "dog"],
        ["--cut", "2-1", "-o", "b.wav"],
        ["--max-pause", "0", "-o", "b.wav"],
        ["--replace", "fox", "-o", "b.wav"],
        ["--new-text", "dog", "--replace", "fox", "boy", "-o", "b.wav"],
        ["a.wav", "--new-text", "dog", "-d", "out"],
    ],
)
def test_bad_usage(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tone_record(tmp_path / "a.wav")
    assert run_command(["edit", "a.wav", *arguments]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]
