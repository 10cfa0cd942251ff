"""LEMAS-Dataset and NeMo."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.formats.names import UniqueNames
from lemas_tools.formats.words import WordInterval, respell_words
from lemas_tools.stages.export import export_records
from lemas_tools.text.tokens import tokenize
from tests.conftest import as_jsonl, parse_jsonl
from tests.formats.conftest import (
    create_aligned_record,
    get_texts_or_error_codes,
    import_files,
    texts,
    write_file,
    write_noise,
)


@pytest.mark.parametrize(("audio_field", "number"), [("audio", float), ("file_name", str)])
def test_both_lemas_layouts(tmp_path, audio_field, number):
    timed = [("guten", 0.12, 0.4, 0.97), ("morgen", 0.46, 1.1, 0.93)]
    words = [{"word": w, "start": number(s), "end": number(e), "score": number(p)} for w, s, e, p in timed]
    row = {"key": "de_x-1", audio_field: "de/x.mp3", "dur": number(1.4), "txt": "Guten Morgen!"}
    good = row | {"align": {"txt": "guten morgen", "words": words}}
    bad = [row | {"dur": "long"}, row | {"align": {"words": [{"word": "x"}]}}, row | {"align": 3}, {"dur": 1}]
    first, *rest = import_files(write_file(tmp_path / "de000.jsonl", as_jsonl([good, *bad]) + "{torn"))
    assert first == {
        "id": "de_x-1",
        "audio": str(tmp_path / "de/x.mp3"),
        "duration": 1.4,
        "text": "Guten Morgen!",
        "lang": "de",
        "normalized_text": "guten morgen",
        "words": [
            {"word": "Guten", "start": 0.12, "end": 0.4, "score": 0.97},
            {"word": "Morgen!", "start": 0.46, "end": 1.1, "score": 0.93},
        ],
        "confidence": 0.95,
    }
    assert get_texts_or_error_codes(rest) == ["bad_field"] * 4 + ["bad_json"]


@pytest.mark.parametrize(
    ("text", "spoken", "expected"),
    [
        ("In 1998 — yes.", "in nineteen ninety eight yes", "In:0-1 1998:1-4 —:4-4 yes.:4-5"),
        ("A well-known Anglo-Saxon", "a well known anglo saxon", "A:0-1 well-known:1-3 Anglo-Saxon:3-5"),
        ("你好，iPhone", "ni hao iphone", "你:0-1 好，:1-2 iPhone:2-3"),
        ("Кто-то там", "kto to tam", "Кто-то:0-2 там:2-3"),
        ("Tom & Jo", "tom and jo", "Tom:0-1 &:1-2 Jo:2-3"),
        ("Pay 21 €5", "pay twenty one five", "Pay:0-1 twenty:1-2 one:2-3 five:3-4"),
    ],
)
def test_words_take_the_transcript_spelling_where_unambiguous(text, spoken, expected):
    words = [WordInterval(word, n, n + 1) for n, word in enumerate(spoken.split())]
    assert " ".join(f"{word.word}:{word.start}-{word.end}" for word in respell_words(text, words)) == expected


def test_lemas_export_has_the_published_fields(tmp_path):
    audio = write_noise(tmp_path / "en" / "a.wav", 0.8)
    records = [
        create_aligned_record("Good morning!", audio, id=name, speaker="Ann") for name in ("a", "en_a")
    ]
    export_records(records, "lemas", tmp_path / "out.jsonl")
    first, second = parse_jsonl((tmp_path / "out.jsonl").read_text())
    words = [
        {"word": "good", "start": 0.1, "end": 0.35, "score": 0.9},
        {"word": "morning", "start": 0.4, "end": 0.65, "score": 0.9},
    ]
    row = {"key": "en_a", "audio": "en/a.wav", "dur": 0.8, "txt": "Good morning!"}
    assert first == row | {"align": {"txt": "good morning", "words": words}}
    assert second["key"] == "en_a-2"


def test_lemas_export_never_writes_a_wrong_span_or_key(tmp_path, talk, segments):
    records = [
        *segments,
        create_aligned_record("the start", talk),
        create_aligned_record("好", lang="yue"),
        create_aligned_record("hi", words=[]),
    ]
    results = export_records(records, "lemas", tmp_path / "out.jsonl")
    assert get_texts_or_error_codes(results) == ["needs_clip"] * 3 + ["bad_language", "no_words"]
    assert (tmp_path / "out.jsonl").read_text() == ""


@given(texts)
def test_lemas_round_trip_keeps_spelling(scratch, text):
    export_records([create_aligned_record("So " + text)], "lemas", scratch / "lemas.jsonl")
    (record,) = import_files(scratch / "lemas.jsonl")
    assert [word["word"] for word in record["words"]] == [token.text for token in tokenize("So " + text)]
    assert (record["audio"], record["confidence"]) == ("/corpus/talk.wav", 0.9)


def test_nemo_import(tmp_path, talk):
    write_file(tmp_path / "words.txt", "from a file\n")
    rows = [
        {
            "audio_filepath": "talk.wav",
            "offset": 2,
            "duration": "1.5",
            "text": "hi",
            "speaker": 0,
            "wer": 0.1,
        },
        {"audio_filename": str(talk), "recording_id": "r", "text_filepath": "words.txt"},
        {"audio_filepath": ["left.wav", "right.wav"], "duration": 1},
        {"audio_filepath": "s3://bucket/a.wav", "duration": 1},
    ]
    first, *rest = import_files(write_file(tmp_path / "train.json", as_jsonl(rows)))
    span = {"id": "talk@2.0", "audio": str(talk), "offset": 2, "duration": 1.5}
    assert first == span | {"text": "hi", "speaker": "0", "wer": 0.1}
    assert get_texts_or_error_codes(rest) == ["from a file", "bad_field", "bad_field"]


def test_nemo_round_trip_loses_nothing(tmp_path, talk, segments):
    export_records([*segments, {"id": "all", "audio": str(talk)}], "nemo", tmp_path / "train.json")
    rows = parse_jsonl((tmp_path / "train.json").read_text())
    assert rows[2] == {"audio_filepath": str(talk), "duration": 10, "text": "", "id": "all"}
    assert import_files(tmp_path / "train.json")[:2] == segments


values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text("a1./:\0", max_size=4), st.lists
)
names = (
    "id key audio audio_filepath dur duration offset end txt text lang align recording supervisions ref error"
)


@given(st.dictionaries(st.sampled_from(names.split()), values), st.sampled_from(["lemas", "nemo", "lhotse"]))
def test_any_object_becomes_a_record_or_a_failure(scratch, row, format_name):
    records = import_files(write_file(scratch / "junk.jsonl", as_jsonl([row])), format_name=format_name)
    assert records
    assert all("error" in record or record["audio"].startswith("/") for record in records)


@given(st.lists(st.sampled_from(["a", "A", "a-2", "a-3", "a-2-2"])))
def test_claimed_names_never_collide(requested_names):
    unique = UniqueNames(str.casefold)
    assert len({unique.claim(name).casefold() for name in requested_names}) == len(requested_names)
