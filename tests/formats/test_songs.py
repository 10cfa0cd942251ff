import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from lemas_tools.audio.f0 import read_f0
from lemas_tools.errors import UsageError
from lemas_tools.music.notes import join_lyrics, parse_notes, serialize_notes
from lemas_tools.music.soulx import parse_segments
from lemas_tools.stages.export import export_records
from tests.conftest import parse_jsonl, run_lemas
from tests.formats.conftest import (
    create_aligned_record,
    get_texts_or_error_codes,
    import_files,
    write_file,
    write_noise,
)
from tests.music.conftest import (
    create_beat_lyrics,
    create_melody,
    create_scale,
    create_track,
    draw_scores,
    format_lyric_marks,
    save_midi,
)

SEGMENT = {
    "index": "one",
    "language": "English",
    "time": [1000, 2000],
    "duration": "0.2 0.5 0.3",
    "text": "<SP> river river",
    "phoneme": "<SP> en_R-IH1-V-ER0 en_R-IH1-V-ER0",
    "note_pitch": "0 60 62",
    "note_type": "1 2 3",
    "f0": " ".join(["0.0"] * 10 + ["261.6"] * 25 + ["293.7"] * 15),
}


def create_phrase(audio, offset, *lyrics):
    notes = create_melody(*lyrics)
    base_fields = {"id": f"at{offset}", "audio": str(audio), "offset": offset, "duration": notes[-1].end}
    return base_fields | {"lang": "en", "text": join_lyrics(notes), "notes": serialize_notes(notes)}


def export_soulx(records, path):
    assert all("error" not in record for record in export_records(records, "soulx", path))
    return json.loads(path.read_text())


def test_phrases_round_trip_through_one_midi_file(tmp_path, talk):
    phrases = [create_phrase(talk, 6.0, "月", "-"), create_phrase(talk, 1.0, None, "river", "+")]
    run_lemas("export", "--to", "midi", "--tempo", 75, "-d", tmp_path / "out", stdin=phrases)
    (song,) = parse_jsonl(run_lemas("import", tmp_path / "out/talk.mid", "--audio", talk).stdout)
    notes = [note for note in parse_notes(song) if note.type != "rest"]
    assert format_lyric_marks(notes) == ["river", "+", "月", "-"] and song["audio"] == str(talk)
    assert [note.start for note in notes] == pytest.approx([1.5, 2, 6, 6.5], abs=0.001)


def test_a_file_that_needs_an_option_fails_alone(tmp_path):
    good = save_midi(tmp_path / "good.MID", create_track(create_scale(2), create_beat_lyrics("one", "two")))
    gbk = save_midi(
        tmp_path / "gbk.kar", create_track(create_scale(2), create_beat_lyrics("春", "天"), encoding="gbk")
    )
    result = run_lemas("import", gbk, good, expected_status=1)
    assert get_texts_or_error_codes(parse_jsonl(result.stdout)) == ["bad_encoding", "one two"]
    assert "--encoding" in result.stderr
    assert get_texts_or_error_codes(import_files(gbk, good, encoding="gbk", track="0")) == ["春天", "one two"]
    assert get_texts_or_error_codes(import_files(good.rename(tmp_path / "nameless"))) == ["one two"]


def test_options_of_other_formats_are_rejected(tmp_path):
    with pytest.raises(UsageError, match="--track is only for"):
        import_files(write_file(tmp_path / "a.csv", "audio\na.wav\n"), track="1")
    for name, tempo in (("a.lrc", 90), ("a.mid", 0)):
        with pytest.raises(UsageError, match="--tempo"):
            export_records([], output=tmp_path / name, tempo=tempo)


def test_metadata_round_trips_with_f0(tmp_path):
    path = write_file(
        tmp_path / "song.json", "\ufeff" + json.dumps([SEGMENT], indent=2).replace("\n", "\r\n")
    )
    audio = write_noise(tmp_path / "song.wav", 3)
    run_lemas("import", path, "-o", tmp_path / "song.jsonl")
    (record,) = parse_jsonl((tmp_path / "song.jsonl").read_text())
    assert (record["audio"], record["offset"], record["duration"], record["text"]) == (
        audio.name,
        1,
        1,
        "river",
    )
    assert list(read_f0(tmp_path / record["f0"]).sample_at(np.array([0.1, 0.4, 0.9]))) == [0, 261.6, 293.7]
    reexported = run_lemas("export", tmp_path / "song.jsonl", "--to", "soulx").stdout
    assert json.loads(reexported) == [SEGMENT | {"index": "song_0"}]


@pytest.mark.parametrize(
    "change",
    [{"text": "<SP> a b c"}, {"note_type": "1 2 0"}, {"duration": "1 nan 1"}, {"time": [2, 1]}, {"f0": [1]}],
)
def test_a_bad_segment_fails_alone(tmp_path, change):
    path = write_file(tmp_path / "song.json", json.dumps([SEGMENT | change, SEGMENT]))
    assert get_texts_or_error_codes(import_files(path, folder=tmp_path)) == ["bad_field", "river"]


def test_a_rest_keeps_its_pitch_for_the_model():
    (segment,) = parse_segments(json.dumps([SEGMENT | {"note_pitch": "59 60 62"}]))
    assert segment.notes[0][2:5] == (59, "", "rest")


def test_phrases_merge_into_segments_and_gaps_count(tmp_path):
    phrases = [create_phrase("/a/song.wav", offset, "la", "la") for offset in [*range(2, 70, 9), 90]]
    segments = export_soulx(phrases, tmp_path / "song.json")
    assert [segment["time"] for segment in segments] == [[2000, 57000], [65000, 66000], [90000, 91000]]
    assert segments[0]["duration"].startswith("0.5 0.5 8.0 0.5")


def test_unsupported_input_fails_only_its_record(tmp_path, talk):
    good = create_phrase(talk, 0, "la")
    records = [good | {"lang": "es"}, good | {"notes": []}, good | {"f0": "/gone.csv"}, good]
    results = export_records(records, "soulx", tmp_path / "song.json")
    assert get_texts_or_error_codes(results) == ["bad_language", "no_notes", "missing_f0", "la"]


@given(draw_scores())
def test_metadata_is_well_formed_and_does_not_drift(scratch, notes):
    export_soulx([{"id": "song", "notes": serialize_notes(notes)}], scratch / "song.json")
    segments = parse_segments((scratch / "song.json").read_text())
    starts = np.array([x.start + note.start for x in segments for note in x.notes if note.type != "rest"])
    assert all(np.abs(starts - note.start).min() <= 0.0201 for note in notes if note.type != "rest")
    for segment in segments:
        assert segment.notes[-1].end == pytest.approx(segment.end - segment.start, abs=0.0201)
        assert [phoneme == "<SP>" for phoneme in segment.phonemes] == [
            x.type == "rest" for x in segment.notes
        ]


def test_lrc_lines_point_into_the_recording(tmp_path, talk):
    path = write_file(
        tmp_path / "talk.zh.lrc", "[ar:某人]\n[00:01.00]春天\n[00:03.00]\n[00:05.50]来了\n".encode("gbk")
    )
    with pytest.raises(UsageError, match="--encoding"):
        import_files(path)
    fields = [
        (x["offset"], x.get("duration"), x["text"], x["lang"]) for x in import_files(path, encoding="gbk")
    ]
    assert fields == [(1, 2, "春天", "zh"), (5.5, None, "来了", "zh")]


def test_lrc_with_and_without_word_times(tmp_path, talk):
    records = [
        create_aligned_record("Paper boats", talk, offset=1.0),
        create_aligned_record("小船", talk, offset=5.0),
    ]
    export_records(records, output=tmp_path / "talk.lrc")
    assert (
        tmp_path / "talk.lrc"
    ).read_text() == "[00:01.10]Paper boats\n[00:01.65]\n[00:05.10]小船\n[00:05.65]\n"
    hummed = {"audio": str(talk), "offset": 3, "duration": 1, "notes": [{"start": 0, "end": 1, "pitch": 60}]}
    export_records([*records, hummed], "lrc-words", tmp_path / "talk.lrc")
    for before, after in zip(records, import_files(tmp_path / "talk.lrc"), strict=True):
        assert (after["text"], Path(after["audio"])) == (before["text"], talk)
        for edge in ("start", "end"):
            times = [[x["offset"] + word[edge] for word in x["words"]] for x in (before, after)]
            assert times[1] == pytest.approx(times[0])


def test_the_lyrics_of_a_score_go_to_lrc(tmp_path):
    path = save_midi(
        tmp_path / "tune.mid",
        create_track(create_scale(3, 960), create_beat_lyrics("riv-", "er", "runs", start_tick=960)),
    )
    export_records(import_files(path), output=tmp_path / "tune.lrc")
    assert (tmp_path / "tune.lrc").read_text() == "[00:01.00]river runs\n[00:02.50]\n"


def test_metadata_keeps_rest_pitches_and_phonemes_through_import_and_export(tmp_path):
    segment = SEGMENT | {
        "duration": "0.1 0.1 0.2 0.2 0.2 0.2",
        "text": "<SP> <SP> wind wind blow <SP>",
        "phoneme": "<SP> <SP> en_W-IH1-N-D en_W-IH1-N-D en_B-L-OW2 <SP>",
        "note_pitch": "0 59 60 62 64 57",
        "note_type": "1 1 2 3 2 1",
    }
    (record,) = import_files(write_file(tmp_path / "song.json", json.dumps([segment])), folder=tmp_path)
    assert export_soulx([record], tmp_path / "same.json") == [segment | {"index": "song_0"}]
    record["notes"][4]["lyric"] = "go"
    (edited,) = export_soulx([record], tmp_path / "edited.json")
    assert edited["phoneme"] == segment["phoneme"].replace("B-L-OW2", "G-OW1")
    export_records([record], output=tmp_path / "song.mid")
    assert [note["pitch"] for note in import_files(tmp_path / "song.mid")[0]["notes"]] == [0, 60, 62, 64, 0]
