"""Corrected MIDI files, tempo and excerpts, as `TuneOptions` applies them. No model is loaded."""

import re

import numpy as np
import pytest

from lemas_tools.audio.f0 import hz_to_midi, midi_to_hz
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.music.midi_write import write_midi
from lemas_tools.music.notes import Note, join_lyrics, serialize_notes
from lemas_tools.singing import sections
from lemas_tools.singing.engines import choose_pitch_shift, find_out_of_range_spans
from lemas_tools.singing.request import TuneOptions
from lemas_tools.singing.tune import Tune
from tests.conftest import parse_jsonl, run_lemas
from tests.music.conftest import create_melody

NOTES = create_melody("oh", "my", "love", None, "so")
TIMES = np.arange(250) / 100
VIBRATO = 0.4 * np.sin(2 * np.pi * 6 * TIMES)
PITCH = np.repeat([60, 61, 62, 0, 64], 50) + VIBRATO


@pytest.fixture
def build_tune(tmp_path, monkeypatch):
    """Build the tune of a phrase at 10 s, after `notes` were saved over one of its MIDI files."""
    rows = np.stack([TIMES, midi_to_hz(PITCH) * (PITCH > 1)], 1)
    np.savetxt(tmp_path / "f0.csv", rows, "%.3f", ",", header="time,hz", comments="")
    phrase = {"id": "song-0001", "offset": 10, "duration": 2.5, "notes": serialize_notes(NOTES)}
    phrase |= {"midi": str(tmp_path / "song.0001.mid"), "f0": str(tmp_path / "f0.csv")}

    def build(name=None, notes=(), **options):
        if name:
            write_midi(tmp_path / name, notes)
        monkeypatch.setattr(sections, "is_modified", lambda path: bool(name) and str(path).endswith(name))
        return TuneOptions(control="melody", **options).build_tune(
            {"phrases": [phrase], "lang": "en"}, pytest.fail
        )

    return build


@pytest.mark.parametrize(("name", "offset"), [("song.0001.mid", 0), ("song.mid", 10)])
def test_the_contour_moves_to_a_corrected_note_and_keeps_its_vibrato(build_tune, name, offset):
    notes = [note._replace(start=note.start + offset, end=note.end + offset) for note in NOTES]
    notes[1] = notes[1]._replace(pitch=66)
    before, after = build_tune(), build_tune(name, notes)
    assert [note.pitch for note in after.notes if note.type != "rest"] == [60, 66, 62, 64]
    assert hz_to_midi(after.hz[1053:1097]) == pytest.approx(66 + VIBRATO[53:97], abs=0.03)
    assert np.array_equal(after.hz[:1047], before.hz[:1047]) and np.array_equal(
        after.hz[1103:], before.hz[1103:]
    )


def test_added_and_deleted_notes_change_the_voicing_and_lost_lyrics_are_restored(build_tune):
    tune = build_tune(
        "song.0001.mid", [Note(0, 0.5, 60), Note(1, 1.5, 62), Note(1.5, 1.7, 55), Note(2, 2.5, 64)]
    )
    assert not tune.hz[1051:1099].any() and hz_to_midi(tune.hz[1151:1169]) == pytest.approx(55)
    assert join_lyrics(tune.notes) == "oh love so"


def test_a_word_inserted_in_a_rest_is_voiced(build_tune):
    assert build_tune(lyrics="oh my love now so").hz[1151:1174].all()


def test_tempo_and_excerpt_retime_the_notes_and_the_contour(build_tune):
    tune = build_tune(tempo="50%", start="0:21", end=23.5)
    assert [note[:4] for note in tune.notes] == [(0, 1, 61, "my"), (1, 2, 62, "love"), (2, 2.5, 0, "")]
    assert hz_to_midi(tune.hz[:198:2]) == pytest.approx(PITCH[50:149], abs=0.01) and not tune.hz[202:].any()
    with pytest.raises(RecordError, match="percentage"):
        build_tune(tempo=90)
    with pytest.raises(RecordError, match=r"ends at 0:12\.50"):
        build_tune(start=13)


def test_the_command_replaces_words_at_a_new_tempo_without_heavy_imports(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    write_midi(tmp_path / "tune.mid", NOTES, tempo=90)
    arguments = "--replace", "my", "your", "--replace", "so", "", "--tempo", 180, "--dry-run"
    result = run_lemas("sing", tmp_path / "tune.mid", *arguments)
    (record,) = parse_jsonl(result.stdout)
    assert not re.search(r"\| +(torch|scipy)$", result.stderr, re.MULTILINE) and "| " in result.stderr
    assert record["text"] == "oh your love" and record["notes"][2]["start"] == pytest.approx(0.5, abs=0.002)


@pytest.mark.parametrize(
    "options",
    [
        {"tempo": "fast"},
        {"tempo": "0%"},
        {"tempo": "nan"},
        {"start": 5, "end": 5},
        {"start": -1},
        {"end": "x"},
        {"replace": ["ab"]},
        {"replace": [("", "a")]},
    ],
)
def test_bad_options(options):
    with pytest.raises(UsageError):
        TuneOptions(**options)


@pytest.mark.parametrize(("pitch", "shift"), [(30, 24), (45, 0), (79, 0), (84, -12)])
def test_a_melody_outside_the_stock_range_is_moved_or_reported(pitch, shift):
    tune = Tune([Note(0, 1, pitch), Note(1, 2, pitch), Note(2, 3, pitch + 2)])
    assert choose_pitch_shift(tune, None, None) == shift and not find_out_of_range_spans(tune, None, shift)
    assert bool(find_out_of_range_spans(tune, None, 0)) == bool(shift)


def test_labels_of_another_timeline_are_dropped():
    record = {"offset": 2, "overlaps": [{"start": 0, "end": 1}], "ref": {"vocals": "stem.wav"}}
    assert TuneOptions().drop_stale_fields(record) == {"ref": {"vocals": "stem.wav", "offset": 2}}
    assert (
        TuneOptions(tempo="50%").drop_stale_fields(record)
        == TuneOptions(start=1).drop_stale_fields(record)
        == {}
    )


def test_a_verse_for_imported_notes_is_reported(build_tune, caplog):
    build_tune(verse=2)
    assert "--verse does not apply" in caplog.text
