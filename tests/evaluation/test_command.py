import json
import subprocess
from xml.etree import ElementTree

import pytest

from lemas_tools.formats.inputs import ReadOptions
from lemas_tools.records.read import read_records
from lemas_tools.stages.import_ import import_records
from support.shared_data import get_shared_path
from tests.conftest import LEMAS, as_jsonl, load_or_skip, parse_jsonl, run_lemas
from tests.evaluation.conftest import create_utterance, create_words, evaluate_records, generate_tone

RECORDS = [create_utterance("short", 2, error_count=1), create_utterance("long", 98)]


def test_a_given_hyp_is_scored_without_torch(tmp_path):
    options = "--metrics", "wer", "-o", "out.jsonl", "--summary", "-", "--require", "wer<=0.01"
    records = [record | {"audio": "unread.wav"} for record in RECORDS]
    result = run_lemas("eval", *options, stdin=records, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(result.stdout)["wer"] == 0.01
    assert "wer_mean  0.2500" in result.stderr
    assert " jiwer" in result.stderr and " torch" not in result.stderr


def test_a_missed_gate_exits_1_and_still_writes_everything(tmp_path):
    (tmp_path / "old.jsonl").write_text(as_jsonl(evaluate_records(RECORDS)[0]))
    options = "--junit", "j.xml", "--markdown", "m.md", "--baseline", "old.jsonl", "-q"
    result = run_lemas(
        "eval", *options, "--require", "wer<=5%,wer_mean<=5%", stdin=RECORDS, cwd=tmp_path, expected_status=1
    )
    assert len(parse_jsonl(result.stdout)) == 2
    assert result.stderr == "lemas eval: wer_mean<=5% is missed: wer_mean is 0.25\n"
    assert [case.get("name") for case in ElementTree.parse(tmp_path / "j.xml").findall(".//failure/..")] == [
        "wer_mean<=5%"
    ]
    assert "within noise" in (tmp_path / "m.md").read_text()


def test_a_closed_pipe_does_not_pass_a_gate(tmp_path):
    (tmp_path / "in.jsonl").write_text(as_jsonl(RECORDS * 500))
    command = [*LEMAS, "eval", tmp_path / "in.jsonl", "--require", "wer<=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
    assert process.returncode == 1


@pytest.mark.parametrize(
    "options", [("--require", "wer"), ("--summary", "in.jsonl"), ("--junit", "-"), ("meta.lst",)], ids=str
)
def test_bad_usage_does_no_work(tmp_path, options):
    for name in ("in.jsonl", "meta.lst"):
        (tmp_path / name).write_text(as_jsonl(RECORDS))
    assert run_lemas("eval", "in.jsonl", *options, cwd=tmp_path, expected_status=2).stdout == ""


def test_a_page_for_aligned_records_needs_no_metric(tmp_path, wav):
    record = {
        "id": "clip-7",
        "audio": wav("a", generate_tone(200)),
        "text": "hi",
        "lang": "en",
        "duration": 0.5,
    }
    record |= {"words": create_words(("hi", 0.1, 0.4)), "confidence": 0.4, "match": 0.3}
    result = run_lemas("eval", "--metrics", "none", "--html", tmp_path / "r.html", stdin=[record])
    assert parse_jsonl(result.stdout) == [record]
    assert "clip-7" in (tmp_path / "r.html").read_text()


def test_seed_tts_lists_in_every_layout(tmp_path, wav):
    prompt, reference, generated = (wav(name, generate_tone(200)) for name in ("set/p", "set/t", "out/a"))
    lines = 'a|Hi.|p.wav|"One," he said.\r\n\r\nb|Hi.|p.wav|Two|t.wav\nc.wav|Three|p.wav\nd|Four\n'
    bad = b"e|Hi.|p.wav|Five|six\nalone\nf|caf\xe9\n"
    (tmp_path / "set/meta.lst").write_bytes(lines.encode("utf-8-sig") + bad)
    a, b, c, d, *rest = import_records(
        [tmp_path / "set/meta.lst"], options=ReadOptions(root=tmp_path / "out")
    )
    assert a == {
        "id": "a",
        "audio": generated,
        "text": '"One," he said.',
        "prompt": prompt,
        "prompt_text": "Hi.",
    }
    assert b["ref"] == {"audio": reference}
    assert c == {"id": "c", "audio": str(tmp_path / "out/c.wav"), "text": "Three", "prompt": prompt}
    assert d == {"id": "d", "audio": str(tmp_path / "out/d.wav"), "text": "Four"}
    assert [record["error"]["code"] for record in rest] == ["bad_row"] * 3


def test_a_seed_tts_list_counts_what_was_not_generated(tmp_path, wav):
    wav("out/a", generate_tone(200)), wav("p", generate_tone(200))
    (tmp_path / "meta.lst").write_text("a|Hi.|p.wav|One|p.wav\nb|Hi.|p.wav|Two|p.wav\n")
    options = "--generated", "out", "--metrics", "mcd", "--summary", "-", "-o", "o.jsonl"
    summary = json.loads(run_lemas("eval", "meta.lst", *options, cwd=tmp_path, expected_status=1).stdout)
    assert (summary["mcd"], summary["counts"]["mcd_scored"], summary["counts"]["mcd_missing"]) == (0, 1, 1)


def test_released_models_on_real_speech():
    clips = list(read_records(get_shared_path("data/timing/manifest.jsonl")))
    same_speaker = [clip for clip in clips if clip["speaker"] == clips[0]["speaker"]]
    other_speaker = next(clip for clip in clips if clip["speaker"].startswith("timit-m"))
    records = [
        same_speaker[0] | {"prompt": same_speaker[1]["audio"]},
        same_speaker[1] | {"prompt": other_speaker["audio"], "text": "Good day."},
    ]
    (matching, mismatched), summary = load_or_skip(
        evaluate_records, records, "wer,sim", preset="seed-tts", tier="light", asr_model="whisper-tiny"
    )
    assert matching["metrics"]["wer"] < 0.3 < 1 <= mismatched["metrics"]["wer"]
    assert matching["metrics"]["sim"] > mismatched["metrics"]["sim"] + 0.15
    assert any("whisper-tiny" in warning and "large-v3" in warning for warning in summary["warnings"])
