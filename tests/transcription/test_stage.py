from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pretty_midi
import pytest

from lemas_tools.audio.f0 import read_f0
from lemas_tools.files.provenance import INDEX_NAME
from lemas_tools.models.lyrics import loader as lyrics_loader
from lemas_tools.models.wav2vec2 import loader
from lemas_tools.music.midi_write import write_midi
from lemas_tools.music.notes import parse_notes
from lemas_tools.records.read import read_records
from lemas_tools.runner.run import run
from lemas_tools.singing.songs import merge_phrase_records
from lemas_tools.stages.filter import Filter
from lemas_tools.stages.sing_notes import SingNotes
from lemas_tools.stages.transcribe_notes import TranscribeNotes
from lemas_tools.transcription import lyrics_transcriber
from lemas_tools.transcription.transcriber import Transcriber
from support.shared_data import get_shared_path
from tests.conftest import load_or_skip, parse_jsonl, run_lemas
from tests.transcription.synthetic_singing import synthesize_voice, write_song

WORDS = [
    {"word": "<moon>", "start": 0.9, "end": 2.5, "singer": "A"},
    {"word": "light", "start": 2.8, "end": 5.0},
    {"word": "again", "start": 10.0, "end": 12.0},
]


@pytest.fixture(scope="module")
def song(tmp_path_factory):
    voices = {
        1: synthesize_voice([60, 62, 64], 1.5),
        2.8: synthesize_voice([67], 2.2, vibrato=0.5),
        10: synthesize_voice([57, 55], 2),
    }
    return {"id": "song", "audio": write_song(tmp_path_factory.mktemp("song") / "song.wav", 14, voices)}


@pytest.fixture
def no_speech_models(monkeypatch):
    monkeypatch.setattr(loader, "load_ctc", None)
    monkeypatch.setattr(lyrics_loader, "load_recognizer", None)


def transcribe_records(directory, *records, tier="light", **options):
    return list(TranscribeNotes(folder=directory, tier=tier, device="cpu", **options)(records))


def get_sung_notes(record):
    return [note for note in record["notes"] if note["type"] != "rest"]


def assert_notes_cover_record(record):
    notes = record["notes"]
    assert (notes[0]["start"], notes[-1]["end"]) == (0, record["duration"])
    assert all(
        earlier["start"] < earlier["end"] == shifted_words["start"]
        for earlier, shifted_words in pairwise(notes)
    )
    assert len(read_f0(record["f0"]).hz) / 100 == pytest.approx(record["duration"], abs=0.0101)
    midi_notes = pretty_midi.PrettyMIDI(record["midi"]).instruments[0].notes
    assert [note.start for note in midi_notes] == pytest.approx(
        [note["start"] for note in get_sung_notes(record)], abs=0.002
    )


def test_pitfall_18_ten_minutes_do_not_drift(tmp_path, no_speech_models):
    onsets = np.arange(1, 600, 5)
    audio = write_song(tmp_path / "take.wav", 600, dict.fromkeys(onsets, synthesize_voice([69], 1.5)))
    (record,) = transcribe_records(tmp_path, {"id": "take", "audio": audio}, no_lyrics=True, whole=True)
    assert_notes_cover_record(record)
    assert [note["start"] for note in get_sung_notes(record)] == pytest.approx(onsets, abs=0.021)
    assert {round(note["pitch"], 1) for note in get_sung_notes(record)} == {69}
    times, hz = read_f0(record["f0"])
    assert times[1:][np.diff(np.sign(hz)) > 0] == pytest.approx(onsets, abs=0.031)


def test_pitfall_19_melisma_and_vibrato_with_supplied_words(song, tmp_path, no_speech_models):
    (record,) = transcribe_records(tmp_path, song | {"words": WORDS}, whole=True, picture=True)
    assert record["words"] == WORDS
    assert [(round(note["pitch"]), note["lyric"], note["type"]) for note in get_sung_notes(record)[:5]] == [
        *[(60, "<moon>", "lyric"), (62, "<moon>", "slur"), (64, "<moon>", "slur")],
        *[(67, "light", "lyric"), (57, "again", "lyric")],
    ]
    assert [
        get_sung_notes(record)[0]["start"],
        get_sung_notes(record)[2]["end"],
        get_sung_notes(record)[3]["end"],
    ] == [0.9, 2.5, 5]
    assert_notes_cover_record(record)
    assert "<moon>" in ElementTree.parse(tmp_path / "song.svg").getroot().itertext()


@pytest.mark.parametrize("tier", ["light", "full"])
def test_song_is_split_into_phrases_with_source_offsets(song, tier, release, tmp_path):
    models = (
        {"model": str(release), "pitch_model": "swift-f0", "precision": "float32"} if tier == "full" else {}
    )
    shifted_words = [word | {"start": word["start"] - 0.5, "end": word["end"] - 0.5} for word in WORDS]
    records = transcribe_records(
        tmp_path, song | {"offset": 0.5, "words": shifted_words, "speaker": "A"}, tier=tier, **models
    )
    assert [(phrase["id"], phrase["text"], phrase["speaker"]) for phrase in records] == [
        ("song-0001", "<moon> light", "A"),
        ("song-0002", "again", "A"),
    ]
    starts = [phrase["offset"] + word["start"] for phrase in records for word in phrase["words"]]
    lyric_onsets = [
        phrase["offset"] + note["start"]
        for phrase in records
        for note in phrase["notes"]
        if note["type"] == "lyric"
    ]
    assert starts == pytest.approx([0.9, 2.8, 10]) == lyric_onsets
    assert records[0]["words"][0]["singer"] == "A" and (tmp_path / "song.mid").exists()
    for record in records:
        assert_notes_cover_record(record)


def test_the_full_tier_runs_on_humming(song, release, tmp_path, no_speech_models):
    models = {"model": str(release), "pitch_model": str(release / "rmvpe/rmvpe.pt")}
    (record,) = transcribe_records(tmp_path, song | {"duration": 5.5}, tier="full", no_lyrics=True, **models)
    assert_notes_cover_record(record)
    assert {(note["lyric"], note["type"], type(note["pitch"])) for note in get_sung_notes(record)} == {
        ("", "lyric", int)
    }


def test_merge_and_ref_prevent_splitting(song, tmp_path):
    assert len(transcribe_records(tmp_path, song, no_lyrics=True)) == 2
    assert len(transcribe_records(tmp_path, song, no_lyrics=True, merge=30)) == 1
    (record,) = transcribe_records(tmp_path, song | {"ref": {"notes": []}}, no_lyrics=True)
    assert (record["id"], record["duration"], record["ref"]) == ("song", 14, {"notes": []})
    assert transcribe_records(tmp_path, record, no_lyrics=True) == [record]


def test_filter_drops_phrases_with_reference_mismatch(song, tiny_mms, tmp_path, monkeypatch):
    class FakeRecognizer:
        def get_model_files(self, lang):
            return lyrics_transcriber.ModelFiles("fake", None, tmp_path)

        def transcribe_lyrics(self, samples, lang):
            return "noon light" if len(samples) > 64_000 else "once more again"

    monkeypatch.setattr(lyrics_loader, "load_recognizer", lambda *_: FakeRecognizer())
    record = song | {"text": "Moon light\nonce again", "lang": "en"}
    first, second = transcribe_records(tmp_path, record, reference_lyrics=True, align_model=str(tiny_mms))
    assert (first["text"], second["mismatch"]) == ("Moon light", {"insertions": 1, "deletions": 0})
    assert list(Filter(skip="match,untranscribed")([first, second])) == [first]


def test_recognized_mandarin_is_in_one_script(song, tiny_mms, tmp_path, monkeypatch):
    recognizer = SimpleNamespace(
        get_model_files=lambda lang: lyrics_transcriber.ModelFiles("fake", None, tmp_path),
        transcribe_lyrics=lambda samples, lang: "看著什么愛" if len(samples) > 64_000 else "这么爱",
    )
    monkeypatch.setattr(lyrics_loader, "load_recognizer", lambda *_: recognizer)
    records = transcribe_records(tmp_path, song | {"lang": "zh"}, align_model=str(tiny_mms))
    assert [record["text"] for record in records] == ["看着什么爱", "这么爱"]


def test_phrases_keep_the_lines_of_the_lyrics(song, tmp_path, no_speech_models):
    records = transcribe_records(tmp_path, song | {"words": WORDS, "text": "<moon>\n\nlight again"})
    assert [(record["line"], record["text"]) for record in records] == [(1, "<moon>\nlight"), (2, "again")]


def test_filter_drops_wordless_phrase_of_song_with_lyrics(song, tiny_mms, tmp_path):
    record = song | {"text": "[00:01.00]moon light\n[00:05.00]", "lang": "en"}
    _, interlude = transcribe_records(tmp_path, record, align_model=str(tiny_mms))
    assert (interlude["text"], len(get_sung_notes(interlude))) == ("", 2)
    assert not list(Filter(skip="untranscribed")([interlude]))


@pytest.mark.parametrize(
    ("detected", "text", "expected"),
    [("fr", None, "fr"), ("zh", "moon light", "en"), ("de", "Mondlicht", "de"), ("ja", "月光", "zh")],
)
def test_detected_language_is_constrained_by_script(detected, text, expected, monkeypatch):
    recognizer = SimpleNamespace(
        detect_language=lambda _, candidates: candidates[0] if candidates else detected
    )
    monkeypatch.setattr(lyrics_loader, "load_recognizer", lambda *_: recognizer)
    assert lyrics_transcriber.LyricsTranscriber(None).identify_language(None, [], text) == expected


def test_invalid_records_fail_independently(song, tmp_path):
    (tmp_path / "score.mid").write_bytes(b"MThd of the user's")
    records = [
        {"id": "quiet", "audio": write_song(tmp_path / "quiet.wav", 2, {})},
        song | {"id": "blip", "duration": 0.05},
        song | {"id": "late", "words": [{"word": "a", "start": 20, "end": 21}]},
        song | {"id": "lrc", "text": "[00:01.00]one\n[00:0x.00]two"},
        song | {"id": "other", "text": "[05:00.00]of a longer song"},
        song | {"id": "score", "words": WORDS},
    ]
    codes = [record["error"]["code"] for record in transcribe_records(tmp_path, *records)]
    assert codes == ["no_singing", "short_audio", "bad_field", "bad_lrc", "no_words", "would_overwrite"]
    assert (tmp_path / "score.mid").read_bytes() == b"MThd of the user's"


def edit_midi(path, record):
    write_midi(
        path, [note if note.type == "rest" else note._replace(pitch=50) for note in parse_notes(record)]
    )
    return Path(path).read_bytes()


def test_edited_midi_is_used_and_never_overwritten(song, tmp_path, monkeypatch):
    phrases = transcribe_records(tmp_path, song | {"words": WORDS})
    corrected = edit_midi(phrases[1]["midi"], phrases[1])
    (tune,) = SingNotes()(merge_phrase_records(phrases))
    assert [round(note["pitch"]) for note in get_sung_notes(tune)] == [60, 62, 64, 67, 50, 50]

    monkeypatch.setattr(Transcriber, "listen", pytest.fail)
    assert transcribe_records(tmp_path, song | {"words": WORDS})[0]["error"]["code"] == "would_overwrite"
    assert Path(phrases[1]["midi"]).read_bytes() == corrected
    edit_midi(tmp_path / "song.mid", phrases[0])
    assert next(SingNotes()(merge_phrase_records(phrases)))["error"]["code"] == "stale_notes"


@pytest.mark.parametrize("is_corrected", [False, True])
def test_unindexed_outputs_are_recognized_from_previous_manifest(song, tmp_path, is_corrected):
    def count_failures(**options):
        stage = TranscribeNotes(folder=tmp_path, tier="light", picture=True, **options)
        return run(stage, [[song | {"words": WORDS}]], tmp_path / "phrases.jsonl").failed

    assert count_failures() == 0
    (tmp_path / INDEX_NAME).unlink()
    if is_corrected:
        edit_midi(tmp_path / "song.mid", next(read_records(tmp_path / "phrases.jsonl")))
        (tmp_path / "phrases.jsonl").touch()  # simulates a copy that resets mtime
    assert count_failures(tempo=90) == is_corrected


def test_command_accepts_lrc_for_piped_record(song, tiny_mms, tmp_path):
    (tmp_path / "song.lrc").write_text("[00:01.00]moon light\r\n[00:10.00]again\r\n", "utf-8-sig")
    options = ("--text-file", "song.lrc", "--lang", "en", "--tier", "light", "--align-model", tiny_mms)
    records = parse_jsonl(
        run_lemas("transcribe-notes", "-d", "notes", *options, stdin=[song], cwd=tmp_path).stdout
    )
    assert [word["word"] for record in records for word in record["words"]] == ["moon", "light", "again"]
    assert Path(records[0]["midi"]).parent == tmp_path / "notes"
    assert "-d DIR" in run_lemas("transcribe-notes", song["audio"], expected_status=2).stderr


def test_real_singing_is_recognised_and_humming_is_not(song, tmp_path):
    clips = {record["id"]: record for record in read_records(get_shared_path("data/singing/manifest.jsonl"))}
    clip = {"id": "real", "audio": clips["gtsinger-en-alto-2-yesterday-once-more"]["audio"]}
    real, hummed = load_or_skip(transcribe_records, tmp_path, clip, song | {"duration": 5.5})
    assert real["lang"] == "en" and "when i was young" in real["text"].lower()
    assert (hummed["text"], len(get_sung_notes(hummed))) == ("", 4)
    assert list(Filter()([real, hummed])) == [real, hummed]


def test_phrases_do_not_inherit_the_spans_of_their_recording(tmp_path, song, no_speech_models):
    phrases = transcribe_records(tmp_path, song | {"overlaps": [{"start": 1, "end": 2}]}, no_lyrics=True)
    assert len(phrases) > 1 and not any("overlaps" in phrase for phrase in phrases)
