"""Outputs that the command line names: what they may replace, and when they are left alone."""

import subprocess
from pathlib import Path

import pytest

from lemas_tools import Filter, read_records, write_records
from lemas_tools.errors import LemasError, UsageError
from lemas_tools.records.read import DerivedSource, Source
from lemas_tools.runner.run import Shard, run
from tests.conftest import LEMAS, as_jsonl, run_lemas
from tests.foundation.test_overwrite import TextWriter

RECORDS = [{"id": "a", "duration": 1}, {"id": "b", "duration": 99}]


@pytest.fixture
def manifest(tmp_path):
    (path := tmp_path / "in.jsonl").write_text(as_jsonl(RECORDS))
    return path


@pytest.mark.parametrize("redirection", ["-o in.jsonl < in.jsonl", "in.jsonl >> in.jsonl"])
def test_a_redirected_input_is_no_output_even_with_force(manifest, redirection):
    command = f"ulimit -f 100; {' '.join(LEMAS)} filter --force {redirection}"
    result = subprocess.run(["bash", "-c", command], cwd=manifest.parent, capture_output=True, text=True)
    assert (result.returncode, manifest.read_text()) == (2, as_jsonl(RECORDS))
    assert "input" in result.stderr


@pytest.mark.parametrize(("field", "name"), [("f0", "pitch.txt"), ("prompt_notes", "labels.jsonl")])
def test_a_file_that_a_record_names_is_no_output(tmp_path, field, name):
    (output := tmp_path / name).write_text("labels")
    (link := tmp_path / "link").symlink_to(output)
    records = [{"id": "a", field: str(link)}]
    with pytest.raises(UsageError, match="input of record 'a'"):
        run(Filter(), [records], tmp_path / "other.jsonl", other_outputs=[output])
    with pytest.raises(UsageError, match="input of record 'a'"):
        write_records(records, output)
    assert output.read_text() == "labels"


@pytest.mark.parametrize("name", ["x.parquet", "x.CSV", "x.tsv.gz", "x.jsonl.xz", "x.m4v"])
def test_records_never_get_the_suffix_of_another_format(tmp_path, name):
    for write in (write_records, lambda records, path: run(Filter(), [records], path)):
        with pytest.raises(UsageError, match="would get records"):
            write(RECORDS, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
@pytest.mark.parametrize("is_resumable", [False, True])
def test_an_empty_pipe_leaves_the_output_as_it_was(tmp_path, name, is_resumable):
    stage = TextWriter(tmp_path) if is_resumable else Filter()
    write_records(RECORDS, output := tmp_path / name)
    output.chmod(0o600)
    empty_pipe = DerivedSource([], [Path("-")])
    with pytest.raises(LemasError, match="no records"):
        run(stage, empty_pipe, output)
    assert (list(read_records(output)), list(tmp_path.iterdir())) == (RECORDS, [output])
    run(stage, empty_pipe, output, force=True)
    assert (list(read_records(output)), output.stat().st_mode & 0o777) == ([], 0o600)
    run(stage, empty_pipe, output)  # an empty output needs no `force`


def test_an_empty_manifest_or_shard_is_a_result(manifest, tmp_path):
    (tmp_path / "empty.jsonl").touch()
    for source, shard in (
        (Source([tmp_path / "empty.jsonl"]), None),
        (DerivedSource([RECORDS], [Path("-")]), Shard(2, 3)),
    ):
        write_records(RECORDS, output := tmp_path / "out.jsonl")
        run(Filter(), source, output, shard)
        assert output.read_text() == ""


def test_an_empty_pipe_leaves_the_other_outputs_too(tmp_path):
    (rejects := tmp_path / "dropped.jsonl").write_text(as_jsonl(RECORDS))
    assert "dropped.jsonl was left" in run_lemas("filter", "--rejects", rejects, expected_status=1).stderr
    assert rejects.read_text() == as_jsonl(RECORDS)


@pytest.mark.parametrize(
    "arguments", [("filter", "--rejects", "unwritten"), ("export", "--to", "vtt", "-d", "unwritten")]
)
def test_a_closed_pipe_names_the_files_that_were_not_written(tmp_path, arguments):
    records = [{"id": n, "audio": "a.wav", "offset": n, "duration": 1, "text": "Hello."} for n in range(9)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*LEMAS, *arguments, "-q"], cwd=tmp_path, text=True, **pipes) as process:
        process.stdout.close()
        process.stdin.write(as_jsonl(records))
        process.stdin.close()
        assert "unwritten" in process.stderr.read()
    assert process.returncode == 1


def test_path_objects_are_accepted_in_records(tmp_path):
    record = {"id": "a", "audio": tmp_path / "a.wav", "ref": {"f0": tmp_path / "a.csv"}}
    expected = {"id": "a", "audio": str(tmp_path / "a.wav"), "ref": {"f0": str(tmp_path / "a.csv")}}
    write_records([record], tmp_path / "out.jsonl")
    assert list(read_records(tmp_path / "out.jsonl")) == list(Filter()([record])) == [expected]
    assert isinstance(record["audio"], Path)
