import pytest

from tests.conftest import as_jsonl, parse_jsonl, run_lemas
from tests.formats.conftest import create_aligned_record, get_texts_or_error_codes, write_file

FAILED_RECORD = {"id": "x", "error": {"stage": "align", "code": "too_long", "message": "no"}}


def test_import_reports_a_bad_row_and_writes_relative_paths(tmp_path, talk):
    write_file(tmp_path / "list.csv", "Clip Name,text\ntalk.wav,hi\ntalk.wav,a,b\ntalk.wav,again\n")
    arguments = ("import", "list.csv", "--column", "audio=Clip Name", "--speaker", "Ann", "-o", "out/c.jsonl")
    assert (
        "list.csv:3: the row has more than 2 cells"
        in run_lemas(*arguments, cwd=tmp_path, expected_status=1).stderr
    )
    first, bad, last = parse_jsonl((tmp_path / "out/c.jsonl").read_text())
    assert first == {"id": "talk", "audio": "../talk.wav", "text": "hi", "speaker": "Ann"}
    assert (bad["error"]["stage"], last["id"]) == ("import", "talk-2")


def test_a_pipe_from_segments_through_clips_to_lemas_and_back(tmp_path, segments):
    clips = run_lemas(
        "export", "--to", "clips", "-d", "clips", stdin=[*segments, FAILED_RECORD], cwd=tmp_path
    ).stdout
    assert parse_jsonl(clips)[2] == FAILED_RECORD
    dataset = run_lemas("export", "--to", "lemas", stdin=clips)
    assert "carry an `error`: 1" in dataset.stderr
    records = parse_jsonl(run_lemas("import", stdin=dataset.stdout).stdout)
    assert [record["words"] for record in records] == [segment["words"] for segment in segments]
    assert records[1]["audio"] == str(tmp_path / "clips" / "s2.wav")


def test_a_failed_record_is_not_exported(segments):
    result = run_lemas(
        "export", "--to", "ctm", stdin=[create_aligned_record("x", words=7), segments[1]], expected_status=1
    )
    assert result.stdout.splitlines()[0] == "talk 1 5.100 0.250 He 0.900"
    assert "one: `words` must hold" in result.stderr


def test_files_stay_in_the_output_directory_and_preserve_the_input(tmp_path, segments):
    whole_file_records = [create_aligned_record("hi", id=name) for name in ("../x", "same", "SAME", "in")]
    records = [segments[1], *whole_file_records, segments[0]]
    manifest = write_file(tmp_path / "out" / "in.json", as_jsonl(records))
    result = run_lemas("export", manifest, "--to", "cfa", "-d", manifest.parent)
    assert get_texts_or_error_codes(parse_jsonl(result.stdout)) == get_texts_or_error_codes(records)
    assert manifest.read_text() == as_jsonl(records)
    names = {path.stem for path in manifest.parent.glob("[!.]*")}
    assert len(names) == 6
    assert names > {"in", "in-2", "same", "SAME-2", "talk"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export in.jsonl", "name a format"),
        ("export in.jsonl -o out.json", "name a format"),
        ("export in.jsonl --to sibelius", "unknown format"),
        ("export in.jsonl --to nemo -o in.jsonl", "already an input"),
        ("export in.jsonl --to srt -o talk.wav", "text file"),
        ("export in.jsonl -o out.srt", "use -d DIR"),
        ("export in.jsonl --to clips", "add -d DIR"),
        ("export in.jsonl --to nemo -d out", "one stream"),
        ("export in.jsonl --to srt -d out --shard 0/2", "--shard"),
        ("import in.jsonl -o in.jsonl", "already an input"),
        ("import in.jsonl --lang elvish", "unknown language"),
        ("import in.jsonl --column text", "FIELD=COLUMN"),
        ("import gone.csv", "does not exist"),
    ],
)
def test_a_usage_error_gives_a_hint_and_writes_nothing(tmp_path, arguments, message):
    manifest = write_file(
        tmp_path / "in.jsonl",
        as_jsonl([create_aligned_record("a", "a.wav"), create_aligned_record("b", "b.wav")]),
    )
    assert message in run_lemas(*arguments.split(), cwd=tmp_path, expected_status=2).stderr
    assert list(tmp_path.iterdir()) == [manifest]
