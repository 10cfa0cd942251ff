"""Build tunes from files and records. No model is loaded."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import UsageError
from lemas_tools.music.notes import Note, serialize_notes
from lemas_tools.singing.request import TuneOptions
from lemas_tools.singing.songs import merge_phrase_records, read_songs
from lemas_tools.singing.timeline import BLOCK_SAMPLES, assemble_chunks
from lemas_tools.singing.tune import Tune
from lemas_tools.stages.sing_notes import SingNotes
from support.shared_data import get_shared_path
from tests.conftest import parse_jsonl, run_lemas
from tests.music.conftest import (
    TICKS_PER_BEAT,
    create_beat_lyrics,
    create_melody,
    create_scale,
    create_track,
    draw_scores,
    format_lyric_marks,
    save_midi,
)
from tests.transcription.synthetic_singing import write_song

SEGMENT = {"duration": "0.5 0.5", "text": "春 天", "note_pitch": "60 62", "note_type": "2 2"}


def run_dry_run(records, **options):
    return list(SingNotes(TuneOptions(**options))(records))


def get_sung_note_fields(record, *fields):
    return [tuple(note[name] for name in fields) for note in record["notes"] if note["type"] != "rest"]


def create_phrase_record(number, offset, *lyrics, **fields):
    span = {"offset": offset, "duration": len(lyrics) / 2}
    return {
        "id": f"song-{number:04d}",
        "audio": "/a.wav",
        "notes": serialize_notes(create_melody(*lyrics)),
        **span,
        **fields,
    }


def test_pitfall_32_a_dry_run_follows_the_tempo_map_from_time_zero(tmp_path):
    notes = create_scale(4, start_tick=8 * TICKS_PER_BEAT)
    save_midi(tmp_path / "tune.mid", create_track(notes, tempos=[(0, 120), (10 * TICKS_PER_BEAT, 60)]))
    (tmp_path / "words.txt").write_bytes("\ufeff[Verse]\r\nRiver runs\r\n-\r\n".encode())
    arguments = "sing", "tune.mid", "--lyrics", "words.txt", "--transpose", -2, "--dry-run", "-o", "vocal.wav"
    (record,) = parse_jsonl(run_lemas(*arguments, cwd=tmp_path).stdout)
    assert get_sung_note_fields(record, "start", "pitch", "lyric") == [
        (4, 58, "River"),
        (4.5, 59, "River"),
        (5, 60, "runs"),
        (6, 61, "runs"),
    ]
    assert (record["lang"], record["shift"]) == ("en", -2) and not (tmp_path / "vocal.wav").exists()


def test_published_scores_are_parsed_or_require_encoding_option():
    records = run_dry_run(read_songs(*get_shared_path("data/scores").glob("*.[mk][ia]*")))
    failed = {record["id"]: record["error"]["message"] for record in records if "error" in record}
    assert len(records) == 12 and failed.keys() == {"zh-gbk", "ko-euckr"}
    assert all("--encoding" in message for message in failed.values())
    rows = parse_jsonl(get_shared_path("data/scores/manifest.jsonl").read_text())
    guessed = {record["id"]: record.get("lang") for record in records}
    assert all(guessed[row["id"]] in (row["lang"], None) for row in rows)
    for row, record in zip(
        rows, run_dry_run(read_songs(get_shared_path("data/scores/manifest.jsonl"))), strict=True
    ):
        assert [*filter(str.isalpha, record["text"])] == [*filter(str.isalpha, "".join(row["lyric_events"]))]


def test_pitfall_34_mismatched_lyrics_fail_the_record(tmp_path):
    path = save_midi(
        tmp_path / "tune.mid", create_track(create_scale(3), create_beat_lyrics("一", "二", "三"))
    )
    assert "0:01.00" in run_dry_run(read_songs(path), lyrics="so far")[0]["error"]["message"]
    (record,) = run_dry_run(read_songs(path), lyrics="far away")
    assert (record["text"], record["lang"]) == ("far away", "en")


def test_new_words_in_han_characters_keep_a_song_cantonese():
    record = {"lang": "yue", "notes": serialize_notes(create_melody("风", "雨"))}
    assert run_dry_run([record], lyrics="海阔")[0]["lang"] == "yue"
    assert run_dry_run([record | {"new_text": "天空"}], lyrics="海阔")[0]["text"] == "天空"


def test_the_phrases_of_a_recording_are_one_song_of_its_length(tmp_path):
    audio = write_song(tmp_path / "song.wav", 20, {})
    records = [
        create_phrase_record(1, 2, "one", audio=audio, speaker="x"),
        {"id": "broken", "error": {"code": "bad_json"}},
        create_phrase_record(3, 10, "two", "three", audio=audio, speaker="x"),
        create_phrase_record(1, 1, "other"),
    ]
    broken, song, other = run_dry_run(merge_phrase_records(records))
    assert broken == records[1] and other["text"] == "other"
    assert (song["id"], song["duration"], song["speaker"]) == ("song", 20, "x") and "offset" not in song
    assert get_sung_note_fields(song, "start", "lyric") == [(2, "one"), (10, "two"), (10.5, "three")]


@pytest.mark.parametrize("change", [{"prompt": "/b.wav"}, {"offset": 0}, {"ref": {}}, {"audio": "/b.wav"}])
def test_alternative_versions_and_labelled_clips_are_not_merged(change):
    assert (
        len(
            list(
                merge_phrase_records(
                    [create_phrase_record(1, 0, "one", "two"), create_phrase_record(2, 5, "three") | change]
                )
            )
        )
        == 2
    )


def test_soulx_json_is_one_song_and_keeps_its_phonemes(tmp_path):
    rows = [SEGMENT | {"time": [n, n + 1000], "phoneme": "zh_chun1 zh_tian2"} for n in (3000, 500)]
    (tmp_path / "song.JSON").write_text(json.dumps(rows), "utf-8-sig")
    (record,) = read_songs(tmp_path / "song.JSON")
    tune = TuneOptions().build_tune(record)
    assert [item.start for item in tune.segments] == [0.5, 3] and tune.seconds == 4
    assert tune.segments[0].phonemes[1] == "zh_tian2"
    assert not TuneOptions(lyrics="风吹雨打").build_tune(record).segments


@pytest.mark.parametrize(
    ("record", "code"),
    [
        ({"audio": "/song.wav"}, "no_notes"),
        ({"notes": "C D E"}, "bad_notes"),
        ({"soulx": [{"time": 3}]}, "bad_field"),
        ({"phrases": [1]}, "bad_field"),
        ({"midi": "/missing.mid"}, "missing_midi"),
        ({"notes": serialize_notes(create_melody("la")), "duration": 1e12}, "bad_field"),
        ({"notes": serialize_notes(create_melody("", "")), "text": "zwei Wörter"}, "no_language"),
    ],
)
def test_invalid_record_has_a_specific_error_code(record, code):
    assert run_dry_run([record])[0]["error"]["code"] == code


@pytest.mark.parametrize(
    "options",
    [{"vowel": "lala"}, {"vowel": ""}, {"lyrics": " "}, {"transpose": 99}, {"lyrics": "a", "vowel": "a"}],
)
def test_bad_options(options):
    with pytest.raises(UsageError):
        TuneOptions(**options)


def test_a_pitched_rest_keeps_its_pitch_is_unvoiced_and_truncates_no_note():
    notes = [Note(0, 1, 60, "la"), Note(0.5, 0.6, 70, "", "rest"), Note(1, 2, 62, "", "rest")]
    tune = TuneOptions().build_tune({"notes": serialize_notes(notes)})
    assert tune.notes == [notes[0], notes[2]]
    assert [note["pitch"] for note in tune.to_record_fields(2)["notes"]] == [62, 64]
    (segment,) = tune.split_into_chunks(15)
    assert not tune.compute_f0_hz()[100:].any() and not segment.compute_target_f0(2).hz[100:].any()
    assert run_dry_run([{"notes": serialize_notes(notes[1:])}])[0]["error"]["code"] == "no_notes"


def test_vowel_replaces_every_lyric():
    tune = TuneOptions(vowel="ooh").build_tune(
        {"lang": "ko", "notes": serialize_notes(create_melody("빛", "-", None, "날"))}
    )
    assert format_lyric_marks(tune.notes) == 3 * ["ooh"]


@given(draw_scores(), st.sampled_from([2, 15, 60]))
def test_chunks_cover_all_sung_notes_within_max_seconds(notes, max_seconds):
    def measure_sung_seconds(notes):
        return sum(note.end - note.start for note in notes if note.type != "rest")

    chunks = Tune(notes).split_into_chunks(max_seconds)
    assert sum(measure_sung_seconds(chunk.notes) for chunk in chunks) == pytest.approx(
        measure_sung_seconds(notes)
    )
    assert all(
        0 <= item.start < item.end <= min(item.start + max_seconds + 0.01, notes[-1].end) for item in chunks
    )
    assert [item.start for item in chunks] == sorted(item.start for item in chunks)


@given(
    st.lists(st.tuples(st.integers(0, 3 * BLOCK_SAMPLES), st.integers(0, 2 * BLOCK_SAMPLES))),
    st.integers(1, 4 * BLOCK_SAMPLES),
)
def test_chunks_are_mixed_at_their_start_samples(spans, length):
    expected = np.zeros(5 * BLOCK_SAMPLES, np.float32)
    chunks = [(start, np.arange(count, dtype=np.float32) % 7) for start, count in sorted(spans)]
    for start, samples in chunks:
        expected[start : start + len(samples)] += samples
    assert np.array_equal(np.concatenate(list(assemble_chunks(chunks, length))), expected[:length])
