import json
import random
from contextlib import suppress

import mido
import pretty_midi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.music.midi_read import read_score
from lemas_tools.music.midi_write import encode_midi, write_midi
from support.shared_data import get_shared_path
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


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("midi") / "tune.mid"


def get_sung_notes(score):
    return [note for note in score.notes if note.type != "rest"]


@given(draw_scores(), st.sampled_from([75, 97.3, 120, 208]))
def test_written_midi_round_trips(path, notes, tempo):
    write_midi(path, notes, tempo)
    actual = read_score(path).notes
    assert [note[2:] for note in actual] == [note[2:] for note in notes]
    assert [note.end for note in actual] == pytest.approx(
        [note.end for note in notes], abs=60 / tempo / 1000 + 1e-6
    )


def test_pitfall_20_the_tempo_is_kept_and_notes_keep_their_seconds(path):
    notes = create_melody(None, "月", "-", "光", None, "照")
    write_midi(path, notes, 75)
    midi = pretty_midi.PrettyMIDI(str(path))
    assert midi.get_tempo_changes()[1] == pytest.approx([75])
    assert [note.start for note in midi.instruments[0].notes] == pytest.approx([0.5, 1, 1.5, 2.5], abs=0.0016)
    first_track = mido.MidiFile(path, charset="utf-8").tracks[0]
    assert [event.text for event in first_track if event.type == "lyrics"] == ["月", "-", "光", "照"]
    assert read_score(path)[1:] == ("月光照", "zh", 75)


def test_pitfall_32_times_follow_the_tempo_map_without_drift(path):
    notes = [(8 * TICKS_PER_BEAT + n * 160, 160, 60 + n % 5) for n in range(1000)]
    score = read_score(
        save_midi(path, create_track(tempos=[(0, 120), (notes[500][0], 60)]), create_track(notes))
    )
    assert score.notes[0][:2] == (0, 4) and score.notes[0].type == "rest"
    expected = [4 + min(n, 500) / 6 + max(n - 500, 0) / 3 for n in range(1000)]
    assert [note.start for note in get_sung_notes(score)] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("gbk", "春 天"), ("shift_jis", "ソ ら"), ("latin-1", "été où"), ("iso2022_jp", "さ く")],
)
def test_pitfall_33_an_encoding_is_named_and_never_guessed(path, encoding, words):
    backing = create_track(create_scale(8, pitch=40), channel=1)
    save_midi(
        path, backing, create_track(create_scale(2), create_beat_lyrics(*words.split()), encoding=encoding)
    )
    with pytest.raises(RecordError, match="--encoding"):
        read_score(path)
    assert [note[2:4] for note in read_score(path, encoding=encoding).notes] == [
        *zip((60, 61), words.split(), strict=True)
    ]
    save_midi(path, backing, create_track(create_scale(2), create_beat_lyrics(*words.split())))
    assert (
        format_lyric_marks(read_score(path, encoding=encoding).notes)
        == format_lyric_marks(read_score(path).notes)
        == words.split()
    )


def test_an_unknown_encoding_is_a_usage_error(path):
    for name in ("klingon", "hex"):
        with pytest.raises(UsageError, match="--encoding"):
            read_score(path, encoding=name)


def test_pitfall_33_ambiguous_tracks_are_listed(path):
    words = create_track(lyrics=create_beat_lyrics("one", "two", "three"))
    save_midi(
        path,
        words,
        create_track(create_scale(3), name="Upper"),
        create_track(create_scale(3, pitch=50), name="Lower"),
    )
    with pytest.raises(RecordError, match=r"--track: 1 \('Upper', 3 notes\), 2 \('Lower'"):
        read_score(path)
    assert read_score(path, 2) == read_score(path, "lower")
    assert read_score(path, "2").notes[0][2:4] == (50, "one")
    with pytest.raises(RecordError, match="no notes in track '0'"):
        read_score(path, 0)


def test_lyrics_select_the_channel_in_a_single_track_file(path):
    voice = [(0, 200, 72), (240, 700, 74), (960, 200, 76), (1200, 700, 77)]
    words = [(tick, word) for (tick, _, _), word in zip(voice, ["one", "two", "three", "four"], strict=True)]
    parts = [
        create_track(create_scale(8, pitch=40)),
        create_track(voice, words, channel=3),
        create_track(voice, channel=9),
    ]
    save_midi(path, mido.merge_tracks(parts))
    assert [note.pitch for note in get_sung_notes(read_score(path))] == [72, 74, 76, 77]
    assert len(get_sung_notes(read_score(path, "0:1"))) == 8


def test_each_voice_of_a_duet_has_separate_lyrics(path):
    save_midi(
        path,
        create_track(create_scale(2), create_beat_lyrics("high", "up")),
        create_track(create_scale(2, pitch=48), create_beat_lyrics("low", "down")),
    )
    with pytest.raises(RecordError, match="--track"):
        read_score(path)
    assert [read_score(path, number).text for number in (0, 1)] == ["high up", "low down"]


def test_unquantized_lyrics_are_assigned_to_their_notes(path):
    jitter = random.Random(0)
    words = [f"w{n} " for n in range(50)]
    lyrics = [
        (tick - 90 + jitter.randint(-25, 25), word)
        for tick, word in create_beat_lyrics(*words, start_tick=TICKS_PER_BEAT)
    ]
    save_midi(path, create_track(lyrics=lyrics), create_track(create_scale(50, TICKS_PER_BEAT)))
    assert format_lyric_marks(read_score(path).notes) == [word.strip() for word in words]


@given(st.integers(0, 3), st.integers(-200, 230))
def test_a_single_misaligned_lyric_is_assigned_to_its_note(path, index, ticks):
    words = ["one ", "two ", "three ", "four "]
    lyrics = [
        (tick + ticks * (word == words[index]), word)
        for tick, word in create_beat_lyrics(*words, start_tick=TICKS_PER_BEAT)
    ]
    assert format_lyric_marks(
        read_score(save_midi(path, create_track(create_scale(4, TICKS_PER_BEAT), lyrics))).notes
    ) == [x.strip() for x in words]


def test_a_lyric_with_no_free_note_is_reported(path, caplog):
    save_midi(
        path,
        create_track(create_scale(2), [*create_beat_lyrics("one ", "two "), (TICKS_PER_BEAT - 60, "extra ")]),
    )
    assert format_lyric_marks(read_score(path).notes) == ["one", "two"]
    assert caplog.messages == ["tune.mid: a lyric with no note, left out, at 0:00.44"]


@pytest.mark.parametrize(
    ("lyrics", "expected"),
    [
        (["river", "-", "+", "-"], ["river", "-", "+", "-"]),
        (["riv-", None, "er", None, "runs"], ["river", "-", "+", "-", "runs"]),
        (["riv", "-er", "_", "runs"], ["river", "+", "-", "runs"]),
        (["\\Riv", "er", " runs", "/a", "way"], ["River", "+", "runs", "away", "+"]),
        (["Fluss ", "läuft ", "wei", "ter\r", "so"], ["Fluss", "läuft", "weiter", "+", "so"]),
        (["lin", "da a", "mi", "ga ", "que "], ["linda amiga", "-", "-", "-", "que"]),
        (["up", "a", "bove", "the", "riv", "er"], ["up", "above", "+", "the", "river", "+"]),
        (["sun", "light", "may", "be"], ["sun", "light", "may", "be"]),
        (["月 ", "光", None, "照"], ["月", "光", "-", "照"]),
        (["one", "-", None, "two"], ["one", "-", "", "two"]),
    ],
)
def test_pitfall_34_holds_and_syllables_in_each_convention(path, lyrics, expected):
    save_midi(path, create_track(create_scale(len(lyrics)), create_beat_lyrics(*lyrics)))
    assert format_lyric_marks(read_score(path).notes) == expected


def test_pitfall_34_overlaps_are_trimmed_and_chords_reported(path, caplog):
    notes = [(0, 500, 60), (480, 490, 62), (960, 480, 64), (962, 478, 67), (1440, 480, 65), (1920, 480, 65)]
    score = read_score(
        save_midi(path, create_track(notes, create_beat_lyrics("one", "two", "three", "four")))
    )
    assert [note[:4] for note in score.notes[:4]] == [
        (0, 0.5, 60, "one"),
        (0.5, 1, 62, "two"),
        (1, 1.5, 67, "three"),
        (1.5, 2, 65, "four"),
    ]
    assert caplog.messages == [
        "tune.mid: a chord, of which one note is sung, at 0:01.00",
        "tune.mid: a note with no lyric at 0:02.00",
    ]


@given(st.lists(st.tuples(st.integers(0, 130), st.integers(0, 255)), max_size=4), st.integers(0, 400))
def test_a_corrupt_file_is_read_or_rejected(path, changes, length):
    content = bytearray(encode_midi(create_melody("river", "+", None, "月", "-", "far", "away")))
    for offset, value in changes:
        content[offset] = value
    path.write_bytes(content[:length])
    with suppress(RecordError):
        assert all(note.end > note.start for note in read_score(path).notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda good: b"RIFF" + good, "not a MIDI file"),
        (lambda good: good[:-9], "ends too soon"),
        (lambda good: good[:22] + b"\xff" * 1_000_000, "damaged"),
        (lambda good: good + bytes(5 << 20), "limit of 4 MB"),
    ],
)
def test_an_invalid_file_raises_a_specific_error(path, change, message):
    path.write_bytes(change(encode_midi(create_melody("la"))))
    with pytest.raises(RecordError, match=message):
        read_score(path)


@pytest.mark.parametrize(
    ("name", "number", "count", "text"),
    [
        ("schubert-staendchen.mid", 1, 196, "Leise flehen meine Lieder Durch die Nacht zu dir"),
        ("linda-amiga.mid", 1, 139, "Ay, linda amiga que no vuelvo a verte, cuerpo garrido"),
        ("handel-hallelujah.mid", 6, 311, "for the Lord God omnipotent reigneth, Hallelujah,"),
        ("mozart-der-hoelle-rache.mid", 12, 370, "Der Hölle Rache kocht in meinem Herzen, Tod"),
        ("negra-sombra.kar", 3, 199, "Cando penso que te fuches, negra sombra que me asombras,"),
        ("twinkle-mma.kar", 5, 84, "what you are. When the blazing sun is gone,"),
        ("auld-lang-syne.midi", 1, 58, "Should old acquaintance be forgot and never brought to mind?"),
        ("london-bridge.midi", 1, 24, "London bridge is falling down, My fair lady."),
        ("twinkle-lilypond.midi", 1, 42, "little star How I wonder what you are Up above the world"),
        ("zh-utf8.mid", 1, 34, "明山涌水郁郁葱葱钟灵毓秀"),
        ("zh-gbk.mid", 1, 34, "明山涌水郁郁葱葱钟灵毓秀"),
        ("ko-euckr.mid", 1, 34, "빛 날 세 라 영 웅 열 사"),
    ],
)
def test_published_scores(name, number, count, text):
    rows = map(json.loads, get_shared_path("data/scores/manifest.jsonl").read_text().splitlines())
    row, file, encoding = (
        next(row for row in rows if row["midi"] == name),
        get_shared_path(f"data/scores/{name}"),
        None,
    )
    if row["encoding"] not in ("ascii", "utf-8"):
        encoding = row["encoding"]
        with pytest.raises(RecordError, match=f"--encoding: .*{encoding} gives"):
            read_score(file)
    score = read_score(file, encoding=encoding)
    assert len(get_sung_notes(score)) == count and text in score.text.replace("\n", " ")
    assert [*filter(str.isalpha, score.text)] == [*filter(str.isalpha, "".join(row["lyric_events"]))]
    # Reference times from mido's playback of the tempo changes and the sung track's notes.
    midi, time, pitch_by_onset = mido.MidiFile(file), 0.0, {}
    midi.tracks = [
        [
            event if n == number or event.is_meta else mido.MetaMessage("marker", time=event.time)
            for event in events
        ]
        for n, events in enumerate(midi.tracks)
    ]
    for event in midi:
        time += event.time
        if event.type == "note_on" and event.velocity:
            pitch_by_onset[time] = max(event.note, pitch_by_onset.get(time, 0))
    assert [note.start for note in get_sung_notes(score)] == pytest.approx(list(pitch_by_onset), abs=1e-6)
    assert [note.pitch for note in get_sung_notes(score)] == list(pitch_by_onset.values())


@pytest.mark.parametrize(("name", "kind"), [("tune.mid", "lyrics"), ("tune.kar", "text")])
def test_a_lyric_event_repeated_at_one_tick_is_sung_once(tmp_path, name, kind):
    lyrics = create_beat_lyrics("la ", "la ", "gol-", "den ")
    score = read_score(save_midi(tmp_path / name, create_track(create_scale(4), lyrics * 2, kind=kind)))
    assert [note.lyric for note in get_sung_notes(score)] == ["la", "la", "golden", "golden"]
