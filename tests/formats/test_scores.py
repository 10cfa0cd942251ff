"""Exporting songs as scores, karaoke files and DiffSinger data sets, and importing them again."""

import csv
import json

import pytest
import soundfile
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.formats.inputs import ReadOptions
from lemas_tools.music.notes import Note, make_contiguous, parse_notes, resolve_slurs, serialize_notes
from lemas_tools.stages.export import export_records
from lemas_tools.stages.import_ import import_records
from tests.formats.conftest import MARKUP_LIKE_WORDS, write_noise
from tests.music.conftest import create_melody, format_lyric_marks

WORDS = [
    ["no"],
    ["null,"],
    ["月"],
    ["光，", "-"],
    [""],
    ["on the"],
    ["naïve", "+"],
    ["<b>"],
    ["river", "-", "+", "-"],
]


@st.composite
def draw_songs(draw):
    notes, milliseconds = [], 0
    for lyric in (
        lyric for word in draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=8)) for lyric in word
    ):
        start = milliseconds + draw(st.sampled_from([0, 0, 0, 90, 1500]))
        milliseconds = start + draw(st.integers(90, 2500))
        notes.append(Note(start / 1000, milliseconds / 1000, draw(st.integers(24, 100)), lyric))
    return make_contiguous(resolve_slurs(notes))


def create_record(notes, **fields):
    return {"id": "song", "lang": "en", "notes": serialize_notes(notes)} | fields


def create_words(*texts):
    return [{"word": text, "start": index / 2, "end": index / 2 + 0.5} for index, text in enumerate(texts)]


def list_sung_values(notes):
    return [value for note in notes if note.type != "rest" for value in note[:3]]


def export_text(path, format_name, *records):
    results = export_records(records, format_name, path, force=True)
    assert not any("error" in result for result in results), results
    return path.read_text("utf-8")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.mark.parametrize(
    ("format_name", "tolerance"), [("musicxml", 0.0101), ("ustx", 0.001), ("ultrastar", 0.0051), ("ds", 1e-5)]
)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(notes=draw_songs())
def test_a_score_round_trips(directory, format_name, tolerance, notes):
    path = directory / f"song.{format_name.replace('ultrastar', 'txt')}"
    export_text(path, format_name, create_record(notes))
    (record,) = import_records([path])
    assert list_sung_values(parse_notes(record)) == pytest.approx(list_sung_values(notes), abs=tolerance)
    expected = [mark or "la" * (format_name == "ustx") for mark in format_lyric_marks(notes)]
    assert format_lyric_marks(parse_notes(record)) == expected


@pytest.mark.parametrize("name", ["song.musicxml", "song.txt"])
def test_a_score_keeps_line_breaks_and_divides_words(tmp_path, name):
    record = create_record(
        create_melody("hello", "-", "darkness", "-", "-", "friend"), text="hello darkness\nfriend"
    )
    content = export_text(tmp_path / name, "ultrastar" if "txt" in name else None, record)
    assert next(import_records([tmp_path / name]))["text"] == record["text"]
    assert ("hel\n: 50 50 1 lo \n" if "txt" in name else "<syllabic>begin</syllabic>") in content


def test_ustx_has_what_openutau_requires(tmp_path):
    content = export_text(tmp_path / "a.ustx", None, create_record(create_melody("no", "-"), tempo=60))
    notes = yaml.safe_load(content)["voice_parts"][0]["notes"]
    assert content.startswith("ustx_version:")
    assert [(note["position"], note["lyric"]) for note in notes] == [(0, "no"), (240, "+~")]
    assert all(note["pitch"]["data"] and "vibrato" in note for note in notes)


def test_ultrastar_names_its_recording(tmp_path):
    audio = write_noise(tmp_path / "stems" / "song.wav")
    assert "#MP3:stems/song.wav" in export_text(
        tmp_path / "a.txt", "ultrastar", create_record(create_melody("a"), audio=str(audio))
    )
    assert next(import_records([tmp_path / "a.txt"]))["audio"] == str(audio)


@pytest.mark.parametrize(
    ("lang", "lyrics", "phonemes", "sizes"),
    [
        ("zh", ["是", "-", "雨", "go"], "SP sh ir y v en/g en/ow SP", "2 2 2 1 1"),
        ("en", ["river", "+", None, "-", "sand"], "SP r ih v er SP er s ae n d SP", "2 2 1 1 2 3 1"),
    ],
)
def test_a_ds_group_starts_at_a_vowel(tmp_path, lang, lyrics, phonemes, sizes):
    record = create_record(create_melody(None, *lyrics), lang=lang)
    (phrase,) = json.loads(export_text(tmp_path / "a.ds", None, record))
    assert (phrase["ph_seq"], phrase["ph_num"]) == (phonemes, sizes)
    assert phrase["note_slur"].count("0") == len(sizes.split()) and phrase["ph_dur"].startswith("0.42 0.08 ")
    assert sum(map(float, phrase["ph_dur"].split())) == pytest.approx(
        sum(map(float, phrase["note_dur"].split()))
    )


@pytest.mark.parametrize(
    ("note_spans", "durations"),
    [
        ([(0.4, 0.9), (1.05, 1.5)], "0.25 0.15 0.5 0.15 0.45 0.5"),
        ([(0.25, 0.9), (0.9, 1.5)], "0.25 0.08 0.57 0.08 0.52 0.5"),
    ],
    ids=["notes at vowels", "notes at consonants"],
)
def test_a_data_set_has_consonants_at_word_starts_and_round_trips(tmp_path, note_spans, durations):
    notes = [Note(*span, 60.25, lyric) for span, lyric in zip(note_spans, "山水", strict=True)]
    words = [{"word": "山", "start": 0.25, "end": 0.9}, {"word": "水", "start": 0.9, "end": 1.5}]
    record = create_record(notes, lang="zh", words=words, audio=str(write_noise(tmp_path / "a.wav", 2)))
    export_records([record], "diffsinger", folder=tmp_path / "first")
    table = (tmp_path / "first" / "transcriptions.csv").read_text("utf-8")
    (row,) = csv.DictReader(table.splitlines())
    assert (row["ph_seq"], row["ph_dur"], row["note_seq"]) == (
        "SP sh an sh ui SP",
        durations,
        "rest C4+25 C4+25 rest",
    )
    assert (tmp_path / "first" / "dictionary.txt").read_text() == "shan\tsh an\nshui\tsh ui\n"
    assert soundfile.info(tmp_path / "first" / "wavs" / "song.wav").frames == 2 * 44100
    export_records(import_records([tmp_path / "first"]), "diffsinger", folder=tmp_path / "second")
    assert (tmp_path / "second" / "transcriptions.csv").read_text("utf-8") == table


def test_a_long_recording_is_cut_at_rests(tmp_path):
    notes = [Note(start, start + 2, 60, "la") for start in (5, 30)]
    export_records(
        [create_record(notes, audio=str(write_noise(tmp_path / "a.wav", 40)))],
        "diffsinger",
        folder=tmp_path / "set",
    )
    records = list(import_records([tmp_path / "set"]))
    assert [(record["id"], record["duration"]) for record in records] == [
        ("song-0001", 3.08),
        ("song-0002", 3.08),
    ]
    assert soundfile.info(records[1]["audio"]).duration == pytest.approx(3.08)


@pytest.mark.parametrize("format_name", ["lrc-words", "ass"])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(
        st.lists(st.sampled_from(MARKUP_LIKE_WORDS[:-1]), min_size=1, max_size=20), min_size=2, max_size=4
    )
)
def test_karaoke_lines_round_trip(directory, format_name, lines):
    words, audio = create_words(*(word for line in lines for word in line)), write_noise(directory / "a.wav")
    record = {
        "id": "a",
        "audio": str(audio),
        "duration": 40,
        "words": words,
        "text": "\n".join(map(" ".join, lines)),
    }
    export_text(path := directory / f"a.{format_name[:3]}", format_name, record)
    records = list(import_records([path], None, ReadOptions(audio=audio)))
    assert [record["text"].split() for record in records] == lines
    assert [
        {name: value if name == "word" else value + record["offset"] for name, value in word.items()}
        for record in records
        for word in record["words"]
    ] == words


def test_a_line_that_spans_two_phrases_stays_whole(tmp_path):
    phrases = [
        {
            "id": text,
            "audio": "a.wav",
            "offset": offset,
            "duration": 1,
            "text": text,
            "line": line,
            "words": create_words(*text.split()),
        }
        for offset, line, text in [(0, 1, "one\ntwo"), (3, 2, "three\nfour"), (4, 4, "five")]
    ]
    assert export_text(tmp_path / "a.lrc", None, *phrases) == (
        "[00:00.00]one\n[00:00.50]two three\n[00:03.50]four\n[00:04.00]five\n[00:04.50]\n"
    )


def test_ass_sweeps_syllables_without_drift(tmp_path):
    content = export_text(
        tmp_path / "a.ass", None, create_record(create_melody(None, "river", "-", "+", None, "boat"))
    )
    assert content.endswith(
        r"0,0:00:00.00,0:00:03.00,Default,,0,0,0,,{\k50}{\kf100}ri{\kf50}ver {\k50}{\kf50}boat" "\n"
    )
