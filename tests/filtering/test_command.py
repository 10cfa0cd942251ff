import json
import subprocess

import pytest

from tests.conftest import LEMAS, as_jsonl, parse_jsonl, run_lemas
from tests.filtering.samples import TEXT, get_ids, make_even_words, make_record


def test_pitfall_17_one_threshold_for_any_length_and_every_record_accounted_for(tmp_path):
    short = {"text": "Good morning to you.", "duration": 2, "words": make_even_words(4)}
    long = {"text": " ".join([TEXT] * 10), "duration": 30, "words": make_even_words(70)}
    records = [
        make_record(id=f"{kind}{size['duration']}", confidence=confidence, extra={"é": [1, None]}, **size)
        for kind, confidence in (("good", 0.9), ("bad", 0.1))
        for size in (short, long)
    ]
    rejects, output = tmp_path / "rejects.jsonl", tmp_path / "kept.jsonl"

    kept = parse_jsonl(
        run_lemas("filter", "--min-confidence", 0.5, "--rejects", rejects, stdin=records).stdout
    )
    reason = {"rejected": {"rule": "confidence", "value": 0.1, "limit": 0.5}}
    assert kept == records[:2]
    assert parse_jsonl(rejects.read_text()) == [record | reason for record in records[2:]]
    assert parse_jsonl(run_lemas("filter", rejects, "--min-confidence", "off").stdout) == records[2:]

    run_lemas("filter", "--min-confidence", 1, "-o", output, stdin=records)
    assert output.read_bytes() == b""


def test_table_and_summary_count_hours_by_language_and_rule(tmp_path):
    records = [{"lang": "en", "duration": 18}, {"lang": "en-US", "duration": 1800}, {"duration": 3600}]
    result = run_lemas("filter", "--summary", tmp_path / "s.json", "--lang", "German", stdin=records)
    summary = json.loads((tmp_path / "s.json").read_text())
    assert summary["dropped"] == {"records": 2, "hours": 1.5}
    assert summary["languages"]["en"]["kept"] == {"records": 1, "hours": 0.005}
    assert summary["languages"]["de"]["rules"] == {"duration": {"records": 1, "hours": 1}}
    assert "all kept 1 33.3% 0.005 dropped: duration 2 66.7% 1.500" in " ".join(result.stderr.split())
    assert "no record was aligned" in result.stderr


def test_errors_are_rejected_but_only_unreadable_lines_fail(tmp_path):
    records = as_jsonl([make_record(), make_record(error={"code": "no_audio"}), make_record(duration="long")])
    assert "wrong type" in run_lemas("filter", stdin=records).stderr
    result = run_lemas(
        "filter", "--rejects", tmp_path / "r.jsonl", stdin=records + "{torn\n", expected_status=1
    )
    assert parse_jsonl(result.stdout) == [make_record()]
    rejects = parse_jsonl((tmp_path / "r.jsonl").read_text())
    assert [record["rejected"]["rule"] for record in rejects] == ["error", "bad_field", "error"]


def test_likely_typos_are_reported_even_when_quiet():
    where = ["--where", "lang=de or duraton > 1", "--where", "match > 0"]
    result = run_lemas(
        "filter", "-q", *where, "--min-match", "yodsa=0.7", stdin=[make_record(source="yodas")]
    )
    assert [line.split("`")[1] for line in result.stderr.splitlines()] == ["duraton", "yodsa"]


def test_where_rejects_show_the_fields_it_read(tmp_path):
    options = ["--where", "metrics.wer<=0.05", "-o", tmp_path / "kept.jsonl", "--rejects", "-"]
    [record] = parse_jsonl(run_lemas("filter", *options, stdin=[make_record(metrics={"wer": 0.2})]).stdout)
    assert record["rejected"] == {
        "rule": "where",
        "value": {"metrics.wer": 0.2},
        "limit": "metrics.wer<=0.05",
    }


def test_paths_are_relative_to_each_output(tmp_path):
    (tmp_path / "in.jsonl").write_text(as_jsonl([make_record(audio="a.wav"), make_record(audio="b.wav")]))
    options = ["--preset", "eval", "--per-language", 1, "-o", "out/kept.jsonl", "--rejects", "r.jsonl"]
    run_lemas("filter", "in.jsonl", *options, cwd=tmp_path)
    assert json.loads((tmp_path / "out/kept.jsonl").read_text())["audio"] == "../a.wav"
    assert json.loads((tmp_path / "r.jsonl").read_text())["audio"] == "b.wav"


def test_shards():
    records = [make_record(id=number) for number in range(5)]
    assert get_ids(parse_jsonl(run_lemas("filter", "--shard", "1/2", stdin=records).stdout)) == [1, 3]


@pytest.mark.parametrize(
    "options", [["--rejects", "in.jsonl"], ["--rejects", "-"], ["--per-language", "5"], ["--where", "a >"]]
)
def test_bad_usage_writes_no_file(tmp_path, options):
    (tmp_path / "in.jsonl").write_text(as_jsonl([make_record()]))
    run_lemas("filter", "in.jsonl", "--summary", "s.json", *options, cwd=tmp_path, expected_status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]
    assert parse_jsonl((tmp_path / "in.jsonl").read_text()) == [make_record()]


def test_records_stream_and_a_closed_pipe_ends_the_run_quietly():
    line = as_jsonl([make_record()]).encode()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*LEMAS, "filter"], bufsize=0, **pipes) as process:
        process.stdin.write(line)
        assert json.loads(process.stdout.readline()) == make_record()
        process.stdout.close()
        process.stdin.write(line)
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_torch_and_numpy_are_not_imported():
    log = run_lemas("filter", stdin=[make_record()], env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"torch", "numpy"}
