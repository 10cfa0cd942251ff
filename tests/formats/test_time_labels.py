"""Speaker turns and phones in RTTM, CTM and TextGrid."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from praatio import textgrid

from lemas_tools.errors import UsageError
from lemas_tools.records.read import read_records
from lemas_tools.stages.export import export_records
from tests.formats.conftest import create_aligned_record, get_texts_or_error_codes, import_files, write_file

PHONES = [{"phone": "n", "start": 0.1, "end": 0.2}, {"phone": "oʊ", "start": 0.2, "end": 0.35}]
TURNS = [{"speaker": "A", "start": 0.5, "end": 2.25}, {"speaker": "B", "start": 2.0, "end": 3.0}]


def write_textgrid(path, tiers, form="long_textgrid", encoding="utf-8"):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.PointTier("tones", [(0.5, "H*")], 0, 10))
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, 10))
    grid.save(str(path), form, includeBlankSpaces=True)
    return write_file(path, path.read_text().encode(encoding))


def test_rttm_has_turns_and_segments_on_the_timeline_of_the_recording(tmp_path, talk, segments):
    records = [
        {"audio": str(talk), "offset": 1, "duration": 3, "turns": TURNS},
        segments[1] | {"speaker": "Ann Lee"},
    ]
    results = export_records([*records, {"audio": str(talk)}], output=tmp_path / "all.rttm")
    assert results[2]["error"]["code"] == "no_speaker"
    assert (tmp_path / "all.rttm").read_text().splitlines() == [
        "SPEAKER talk 1 1.500 1.750 <NA> <NA> A <NA> <NA>",
        "SPEAKER talk 1 3.000 1.000 <NA> <NA> B <NA> <NA>",
        "SPEAKER talk 1 5.000 1.400 <NA> <NA> Ann_Lee <NA> <NA>",
    ]
    export_records(records, "rttm", folder=tmp_path / "each")
    assert (tmp_path / "each/talk.rttm").read_text() == (tmp_path / "all.rttm").read_text()


def test_an_imported_rttm_gives_turns_and_reference_turns(tmp_path, talk):
    lines = [
        ";; a comment",
        "SPKR-INFO talk 1 <NA> <NA> <NA> unknown A <NA> <NA>",
        "SPEAKER talk 1 2 1 <NA> <NA> B <NA> <NA>",
        "SPEAKER\ttalk\t1\t0.50\t1.75\t<NA>\t<NA>\tA\t<NA>",
        "SPEAKER talk 1 4 -1 <NA> <NA> B <NA> <NA>",
    ]
    failure, record = import_files(write_file(tmp_path / "labels.txt", "\r\n".join(lines)))
    assert (failure["id"], failure["error"]["code"]) == (f"{tmp_path}/labels.txt:5", "bad_row")
    assert record == {"id": "talk", "audio": str(talk), "turns": TURNS, "ref": {"turns": TURNS}}


@pytest.mark.parametrize(
    ("format_name", "indices"), [("ctm", [0, 1, 2]), ("ctm-words", [0]), ("ctm-phones", [1, 2])]
)
def test_ctm_has_phone_lines(tmp_path, talk, format_name, indices):
    export_records(
        [create_aligned_record("No", talk, offset=2, phones=PHONES)], format_name, tmp_path / "a.ctm"
    )
    label = " NA phone" * (format_name == "ctm")
    lines = ["talk 1 2.100 0.250 No 0.900", f"talk 1 2.100 0.100 n{label}", f"talk 1 2.200 0.150 oʊ{label}"]
    assert (tmp_path / "a.ctm").read_text().splitlines() == [lines[index] for index in indices]


@pytest.mark.parametrize(("format_name", "name"), [("textgrid", "talk.TextGrid"), ("lhotse", "cuts.jsonl")])
def test_phones_and_words_are_read_back_relative_to_their_records(tmp_path, segments, format_name, name):
    def describe_record(record):
        words = [(word["word"], word["start"], word["end"]) for word in record["words"]]
        return (
            words,
            record.get("offset", 0),
            [record[field] for field in ("duration", "text", "speaker", "phones")],
        )

    records = [record | {"phones": PHONES} for record in (segments[0], segments[1] | {"speaker": "Bo - B"})]
    export_records(records, format_name, tmp_path / name)
    assert list(map(describe_record, import_files(tmp_path / name))) == list(map(describe_record, records))


def test_praatio_reads_the_phone_tier(tmp_path, talk):
    records = [
        create_aligned_record("No", talk, offset=2, phones=phones) for phones in (PHONES, [{"phone": 1}])
    ]
    assert get_texts_or_error_codes(export_records(records, output=tmp_path / "a.TextGrid")) == [
        "No",
        "bad_field",
    ]
    grid = textgrid.openTextgrid(str(tmp_path / "a.TextGrid"), False)
    assert grid.tierNames == ("words", "phones", "utterances")
    assert list(map(tuple, grid.getTier("phones").entries)) == [(2.1, 2.2, "n"), (2.2, 2.35, "oʊ")]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_a_textgrid_of_words_is_one_record(tmp_path, talk, form, encoding):
    tiers = {
        "words": [(0.1, 0.35, '"nö!"'), (0.35, 4, "<eps>"), (4, 5, "[1]")],
        "phones": [(0.1, 0.2, "n"), (0.2, 0.35, "oʊ"), (0.35, 4, "sil")],
    }
    (record,) = import_files(write_textgrid(tmp_path / "talk.TextGrid", tiers, form, encoding))
    words = [{"word": '"nö!"', "start": 0.1, "end": 0.35}, {"word": "[1]", "start": 4, "end": 5}]
    assert record == {
        "id": "talk",
        "audio": str(talk),
        "duration": 10,
        "text": '"nö!" [1]',
        "words": words,
        "phones": PHONES,
    }


@pytest.mark.parametrize(
    "tiers",
    [
        {
            "Ann - words": [(1, 2, "a"), (2.5, 3, "b"), (6, 7, "d")],
            "Bo - words": [(2, 4, "c")],
            "Bo - phones": [],
        },
        {"Ann": [(1, 3, "a b"), (6, 7, "d")], "Bo": [(2, 4, "c")]},
    ],
)
def test_speaker_tiers_give_segments(tmp_path, talk, tiers):
    (tmp_path / "aligned").mkdir()
    write_textgrid(tmp_path / "aligned/talk.TextGrid", tiers)
    records = import_files(tmp_path / "aligned", root=tmp_path)
    assert [[record[name] for name in ("speaker", "offset", "duration", "text")] for record in records] == [
        ["Ann", 1, 2, "a b"],
        ["Bo", 2, 2, "c"],
        ["Ann", 6, 1, "d"],
    ]
    assert {record["audio"] for record in records} == {str(talk)}


@given(st.integers(0, 700), st.integers(0, 9), st.sampled_from(["", '"', "-1", "9e99", "0,5", "\n"]))
@settings(max_examples=100, deadline=None, derandomize=True)
def test_a_damaged_textgrid_gives_records_or_a_usage_error(scratch, index, length, replacement):
    path = write_textgrid(
        scratch / "talk.TextGrid", {"words": [(1, 2, "a")], "text": [(1, 3, "A.")]}, "short_textgrid"
    )
    content = path.read_text()
    index %= len(content)
    with suppress(UsageError):
        records = import_files(write_file(path, content[:index] + replacement + content[index + length :]))
        assert all("error" in record or record["duration"] > 0 for record in records)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("page.html", "<html>\n" + "<td>a|b</td>\n" * 3000),
        ("paper.pdf", b"%PDF-1.4\n" + bytes(range(256)) * 50),
        ("notes.md", "| id | what |\n" + "| a | b | c |\n" * 300),
        ("tune.ini", "[#VERSION2]\nkey=1\n"),
    ],
    ids=lambda value: value[:9],
)
def test_an_unknown_file_gives_one_error(tmp_path, name, content):
    path = write_file(tmp_path / name, content)
    with pytest.raises(UsageError, match="cannot detect the format"):
        import_files(path)
    with pytest.raises(UsageError, match="is not a manifest"):
        list(read_records(path))


def test_a_manifest_may_start_with_an_invalid_line(tmp_path):
    for content, expected in (
        ('Warning: x\n{"text": "a"}\n', ["bad_json", "a"]),
        ('{"text": \n', ["bad_json"]),
    ):
        assert get_texts_or_error_codes(read_records(write_file(tmp_path / "a.jsonl", content))) == expected
