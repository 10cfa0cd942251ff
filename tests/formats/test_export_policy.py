"""What `export` refuses to replace or to write."""

import shutil

import pytest

from lemas_tools.errors import LemasError, UsageError
from lemas_tools.files.provenance import INDEX_NAME
from lemas_tools.runner.run import run
from lemas_tools.stages.export import choose_writer, export_records, open_export
from tests.formats.conftest import create_aligned_record, write_file, write_noise

NOTES = [{"start": 0, "end": 1, "pitch": 60, "lyric": "la", "type": "lyric"}]


def get_error_codes(records):
    return [record["error"]["code"] for record in records if "error" in record]


@pytest.mark.parametrize("is_segment", [False, True])
def test_a_document_replaces_only_its_previous_export(tmp_path, is_segment):
    def export(source, text, **options):
        fields = {"offset": 0.5} if is_segment else {"duration": 3}
        record = create_aligned_record(
            text, write_noise(tmp_path / source / "talk.wav", 3 + len(source) / 100), id="talk", **fields
        )
        return get_error_codes(export_records([record], "srt", folder=tmp_path / "out", **options))

    document = tmp_path / "out/talk.srt"
    assert export("a", "First.") == export("a", "Second.") == []
    assert export("other", "Third.") == ["would_overwrite"] and "Second." in document.read_text()
    (tmp_path / "out" / INDEX_NAME).unlink()
    assert export("a", "Third.") == ["would_overwrite"]
    assert export("a", "Second.") == export("a", "Third.") == []  # identical content is adopted
    document.write_text("corrected")
    assert export("a", "Third.") == ["would_overwrite"] and document.read_text() == "corrected"
    assert export("a", "Third.", force=True) == [] and "Third." in document.read_text()


def test_the_source_arrangement_is_never_replaced(tmp_path):
    midi = write_file(tmp_path / "song.mid", b"the arrangement")
    records = [{"id": "song", "midi": midi, "notes": NOTES}]
    assert get_error_codes(export_records(records, "midi", folder=tmp_path, force=True)) == [
        "would_overwrite"
    ]
    with pytest.raises(UsageError, match="input of record"):
        export_records(records, output=midi, force=True)
    assert midi.read_bytes() == b"the arrangement"


def test_a_failed_upstream_leaves_the_document_as_it_was(tmp_path):
    document = write_file(tmp_path / "talk.srt", "subtitles")
    for records in ([], [{"id": "a", "error": {"code": "missing_audio"}}]):
        with pytest.raises(LemasError, match="no record was exported"):
            export_records(records, output=document)
    assert document.read_text() == "subtitles"


@pytest.mark.parametrize(("format_name", "name"), [("nemo", "x.parquet"), ("srt", "x.vtt")])
def test_a_file_never_gets_the_suffix_of_another_format(tmp_path, segments, format_name, name):
    with pytest.raises(UsageError, match="another format"):
        export_records(segments, format_name, tmp_path / name)


def test_a_record_with_a_low_match_gets_no_subtitle(tmp_path, segments, caplog):
    records, document = [segments[0] | {"match": 0.05}, segments[1] | {"match": 0.3}], tmp_path / "talk.srt"
    assert get_error_codes(export_records(records, output=document)) == ["low_match"]
    assert "morning" not in document.read_text() and "twice" in document.read_text()
    assert "may be wrong: 1" in caplog.text
    assert get_error_codes(export_records(records, output=document, min_match=0)) == []
    assert get_error_codes(export_records(records, "nemo", tmp_path / "talk.jsonl")) == []


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_resumed_export_cuts_missing_clips_again(tmp_path, segments, is_deleted):
    def export(chunks):
        with open_export(choose_writer("clips", None), folder=tmp_path / "clips") as stage:
            return run(stage, chunks, tmp_path / "clips.jsonl")

    def raise_after_first_record():
        yield segments[:1]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(raise_after_first_record())
    if is_deleted:
        shutil.rmtree(tmp_path / "clips")
    assert export([segments]).resumed == (0 if is_deleted else 1)
    assert sorted(path.name for path in tmp_path.glob("clips/*.wav")) == ["s1.wav", "s2.wav"]
