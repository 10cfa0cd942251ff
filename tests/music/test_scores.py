"""Reading MusicXML, UST, USTX, DiffSinger and UltraStar files, and verses in MIDI files."""

import json
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.music.midi_read import read_score
from lemas_tools.singing.request import TuneOptions
from lemas_tools.singing.songs import read_songs
from tests.music.conftest import create_beat_lyrics, create_scale, create_track, format_lyric_marks, save_midi

FORWARD = '<barline location="left"><repeat direction="forward"/></barline>'
BACKWARD = '<barline><repeat direction="backward"/></barline>'
UST = """[#VERSION]\nUST Version1.2\n[#SETTING]\nTempo=120,00
[#0000]\nLength=480\nLyric=R\nNoteNum=60
[#0001]\nLength=480\nLyric=- さ\nNoteNum=62
[#0002]\nLength=480\nLyric=a く_C4\nNoteNum=64\nTempo=60
[#0003]\nLength=240\nLyric=+\nNoteNum=65
[#TRACKEND]"""
USTX = """name: song
ustx_version: "0.7"
tempos: [{position: 0, bpm: 120}, {position: 960, bpm: 60}]
tracks: [{track_name: Lead}, {track_name: Harmony}]
voice_parts:
- {track_no: 1, position: 0, notes: [{position: 0, duration: 480, tone: 55, lyric: on}]}
- track_no: 0
  position: 480
  notes:
  - {position: 0, duration: 480, tone: 60, lyric: no, vibrato: &off {length: 0}}
  - {position: 480, duration: 480, tone: 62, lyric: "river[r ih v er]", tuning: 25, vibrato: *off}
  - {position: 960, duration: 240, tone: 64, lyric: +~}
  - {position: 1200, duration: 240, tone: 65, lyric: +}
"""
DS = json.dumps(
    [
        {
            "offset": 1.0,
            "text": "AP 月 光 SP",
            "note_seq": "rest C#4/Db4 D4+12 Bb3 rest",
            "note_dur": "0.5 0.5 0.25 0.25 0.1",
            "note_slur": "0 0 1 0 0",
        }
    ]
)
ULTRASTAR = """#TITLE:Song\n#BPM:150,0\n#GAP:1000\n#P1:Ann\n#P2:Bob
P1\n: 0 4 0 Ri\n* 5 5 2 ver\n: 10 5 4 ~\n: 20 5 -1  boat\n- 26\nF 30 5 0 sails
P2\n: 0 5 -12 low\nE\ntrailing text"""


def create_note(step, *verses, duration=1, extra=""):
    """A verse that ends with a hyphen continues its word."""
    lyrics = "".join(
        f'<lyric number="part1verse{number}"><syllabic>{"begin" if text[-1] == "-" else "end"}</syllabic>'
        f"<text>{text.rstrip('-')}</text></lyric>"
        for number, text in enumerate(verses, 1)
        if text
    )
    pitch = f"<pitch><step>{step}</step><octave>4</octave></pitch>" if step else "<rest/>"
    return f"<note>{pitch}<duration>{duration}</duration>{extra}{lyrics}</note>"


def create_ending(number, content):
    return (
        f'<barline location="left"><ending number="{number}" type="start"/></barline>{content}'
        f'<barline><ending number="{number}" type="stop"/></barline>'
    )


def create_words(text):
    return f"<direction><direction-type><words>{text}</words></direction-type></direction>"


def create_musicxml(**parts):
    divisions = "<attributes><divisions>1</divisions></attributes>"
    names = "".join(f'<score-part id="{name}"><part-name>{name}</part-name></score-part>' for name in parts)
    bodies = "".join(
        f'<part id="{name}"><measure>{divisions}{"</measure><measure>".join(measures)}</measure></part>'
        for name, measures in parts.items()
    )
    return f"<score-partwise><part-list>{names}</part-list>{bodies}</score-partwise>"


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scores")

    def read(content, name="song", **options):
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_score(directory / name, **options)

    return read


def list_notes(score):
    sung_notes = [note for note in score.notes if note.type != "rest"]
    rows = zip(sung_notes, format_lyric_marks(sung_notes), strict=True)
    return [(round(note.start, 6), round(note.end, 6), note.pitch, mark) for note, mark in rows]


def test_musicxml_has_melismas_ties_and_the_tempos_of_another_part(read_text):
    metronome = "<metronome><beat-unit>half</beat-unit><per-minute>30</per-minute></metronome>"
    transpose = "<transpose><chromatic>0</chromatic><octave-change>-1</octave-change></transpose>"
    octave_down = f"<attributes>{transpose}</attributes>"
    score = read_text(
        create_musicxml(
            Piano=[
                '<sound tempo="240"/>' + create_note("C", duration=2),
                f"{create_note('C')}<direction><direction-type>{metronome}</direction-type></direction>"
                + create_note("C", duration=2),
            ],
            Tenor=[
                octave_down + create_note("C", "1. ri-") + create_note("D", extra='<tie type="start"/>'),
                create_note("D", extra='<tie type="stop"/>')
                + create_note("E", "ver")
                + create_note("F", "a", extra="<cue/>"),
            ],
        )
    )
    assert list_notes(score) == [(0, 0.25, 48, "river"), (0.25, 0.75, 50, "-"), (0.75, 1.75, 52, "+")]
    assert score.tempo == 240


def test_each_pass_takes_the_next_verse_unless_one_is_chosen(read_text):
    content = create_musicxml(
        Voice=[
            FORWARD + create_note("C", "one", "two") + create_note("D", "extra") + create_note("E", "a", "b"),
            create_ending(1, create_note("F", "first") + BACKWARD),
            create_ending(2, create_note("G", "last")),
        ]
    )
    assert format_lyric_marks(read_text(content).notes) == [
        "one",
        "extra",
        "a",
        "first",
        "two",
        "-",
        "b",
        "last",
    ]
    assert read_text(content, verse=2).text == "two b first two b last"
    with pytest.raises(RecordError, match="no verse 3; --verse takes 1 to 2"):
        read_text(content, verse=3)
    with pytest.raises(UsageError, match="--verse takes a number from 1, not 0"):
        read_text(content, verse=0)


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ([BACKWARD, "", BACKWARD, ""], "CCDEDEF"),
        (["", FORWARD, BACKWARD.replace("/>", ' times="3"/>'), ""], "CDEDEDEF"),
        (["", create_ending("1, 2", BACKWARD), create_ending(3, ""), BACKWARD], "CDCDCEFF"),
        ([BACKWARD, create_words("Fine"), "", create_words("D.C. al Fine")], "CCDEFCD"),
        (["", '<sound segno="a" tocoda="b"/>', '<sound dalsegno="a"/>', '<sound coda="b"/>'], "CDEDF"),
        (["", create_ending(1, BACKWARD), create_ending(2, ""), '<sound dacapo="yes"/>'], "CDCEFCEF"),
    ],
)
def test_repeats_and_jumps_are_unrolled(read_text, marks, expected):
    measures = [create_note(step, step) + mark for step, mark in zip("CDEF", marks, strict=True)]
    assert read_text(create_musicxml(Voice=measures)).text.split() == list(expected)


def test_a_part_of_a_compressed_score_is_chosen_by_name_or_index(tmp_path, caplog):
    with zipfile.ZipFile(path := tmp_path / "choir.mxl", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("META-INF/container.xml", '<container><rootfile full-path="a.xml"/></container>')
        archive.writestr(
            "a.xml", create_musicxml(Alto=[create_note("A", "high")], Bass=[create_note("C", "low")])
        )
    assert [read_score(path, track).text for track in (None, "bass", 1)] == ["high", "low", "low"]
    assert "--track: 0 ('Alto', 1 notes), 1 ('Bass', 1 notes)" in caplog.text
    with pytest.raises(RecordError, match="has no notes in track 'Tenor'"):
        read_score(path, "Tenor")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("META-INF/container.xml", bytes(33 << 20))
    with pytest.raises(RecordError, match="32 MB when decompressed"):
        read_score(path)


@pytest.mark.parametrize("encoding", ["cp932", "utf-8", "utf-8-sig", "utf-16"])
def test_ust_has_aliases_and_tempo_changes(read_text, encoding):
    score = read_text(UST.replace("\n", "\r\n").encode(encoding))
    assert list_notes(score) == [(0.5, 1, 62, "さ"), (1, 2, 64, "く"), (2, 2.5, 65, "-")]
    assert score.lang == "ja"


def test_ustx_has_tracks_and_lyrics_that_look_like_booleans(read_text):
    expected = [(0.5, 1, 60, "no"), (1, 2, 62.25, "river"), (2, 2.5, 64, "-"), (2.5, 3, 65, "+")]
    assert list_notes(read_text(USTX)) == expected
    assert list_notes(read_text(USTX, track="harmony")) == [(0, 0.5, 55, "on")]


def test_ds_has_cents_and_slurs(read_text):
    assert list_notes(read_text(DS)) == [(1.5, 2, 61, "月"), (2, 2.25, 62.12, "-"), (2.25, 2.5, 58, "光")]


def test_ultrastar_has_lines_duets_and_relative_beats(read_text):
    score = read_text(ULTRASTAR)
    assert list_notes(score)[:4] == [
        (1, 1.5, 60, "River"),
        (1.5, 2, 62, "+"),
        (2, 2.5, 64, "-"),
        (3, 3.5, 59, "boat"),
    ]
    assert score.text == "River boat\nsails"
    assert list_notes(read_text(ULTRASTAR, track="Bob")) == [(1, 1.5, 48, "low")]
    relative = "#RELATIVE:yes\n#BPM:15\n: 0 1 60 a\n- 2 3\n: 1 1 62 b\nE"
    assert list_notes(read_text(relative)) == [(0, 1, 60, "a"), (4, 5, 62, "b")]


@pytest.mark.parametrize(
    "lyrics",
    [
        create_beat_lyrics("I", "dream\nlong", "of\nfor", "you\nher"),
        create_beat_lyrics("I", "dream", "of", "you") + create_beat_lyrics(None, "long", "for", "her"),
    ],
)
def test_verses_of_a_midi_file_are_not_interleaved(tmp_path, caplog, lyrics):
    path = save_midi(tmp_path / "verses.mid", create_track(create_scale(4), lyrics))
    assert [read_score(path, verse=verse).text for verse in (None, 2)] == ["I dream of you", "I long for her"]
    assert caplog.text.count("verse 1 of 2") == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", "%PDF-1.7", "is not a score in one of the formats midi, musicxml"),
        ("a.musicxml", '<!DOCTYPE a [<!ENTITY b "c">]><score-partwise/>', "such as entities"),
        ("a.musicxml", f"<score-partwise>{'<a>' * 40}{'</a>' * 40}</score-partwise>", "more than 32 levels"),
        ("a.musicxml", "<html/>", "root element is <html>"),
        (
            "a.xml",
            create_musicxml(A=[create_note("C") + BACKWARD.replace("/>", ' times="999999999"/>')]),
            "20,000 measures",
        ),
        ("a.xml", create_musicxml(A=[create_note("H")]), "music21 reports"),
        ("a.ustx", "a: " + "[" * 40 + "]" * 40, "limit of 32 levels"),
        ("a.ustx", f"n: &n [{'a,' * 1000}]\nvoice_parts: [&p {{notes: *n}}{',*p' * 100}]", "100,000 notes"),
        ("a.ustx", USTX.replace("bpm: 60", "bpm: 0"), "a tempo is 0"),
        ("a.ust", UST.replace("Length=240", "Length=x"), r"Length of \[#0003\] is 'x'"),
        ("a.ds", DS.replace(" 0.1", ""), "`note_seq` has 5 entries, `note_dur` 4"),
        ("a.txt", ULTRASTAR.replace("1000", "-9000"), "expected 0 <= start <= end"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_file_gets_one_line(read_text, name, content, message):
    with pytest.raises(RecordError, match=message) as caught:
        read_text(content, name)
    assert "\n" not in caught.value.message


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from([UST, USTX, DS, ULTRASTAR, create_musicxml(A=[create_note("C", "a") + BACKWARD])]),
    st.integers(0, 600),
    st.integers(0, 12),
    st.sampled_from(["", "-1", "0", "9" * 400, "nan", "\n", "\0", "[]", "null", '"', "é"]),
)
def test_a_damaged_file_is_read_or_refused(read_text, content, offset, length, replacement):
    offset %= len(content)
    with suppress(RecordError):
        notes = read_text(content[:offset] + replacement + content[offset + length :]).notes
        assert all(0 <= note.start < note.end and 0 <= note.pitch <= 127 for note in notes)


def test_sing_finds_scores_by_content(tmp_path):
    for name, content in {"a.txt": ULTRASTAR, "b.ust": UST, "readme.txt": "words"}.items():
        (tmp_path / name).write_text(content, "utf-8")
    assert [song["id"] for song in read_songs(tmp_path)] == ["a", "b"]
    assert list(read_songs(tmp_path / "a.txt")) == [{"id": "a", "midi": str(tmp_path / "a.txt")}]


def test_a_measure_lasts_as_long_as_its_content(read_text):
    time = "<attributes><time><beats>4</beats><beat-type>4</beat-type></time></attributes>"
    pickup = f'{time}<note><rest measure="yes"/><duration>1</duration></note>'
    hidden_rest = "<forward><duration>3</duration></forward>"
    content = create_musicxml(Voice=[pickup, create_note("C", "one") + hidden_rest, create_note("D", "two")])
    assert list_notes(read_text(content)) == [(0.5, 1, 60, "one"), (2.5, 3, 62, "two")]


def test_a_second_voice_without_lyrics_is_not_sung(read_text):
    def create_measure(*voices):
        notes = (create_note(*note, extra=f"<voice>{n}</voice>") for n, note in enumerate(voices, 1))
        return "<backup><duration>1</duration></backup>".join(notes)

    measures = [
        create_measure(["G"], ["C", "low"]),
        create_measure(["A"], ["D"]),
        create_measure(["B"], [""]),
    ]
    assert list_notes(read_text(create_musicxml(Voice=measures))) == [(0, 0.5, 60, "low"), (0.5, 1, 62, "-")]


def test_text_runs_and_an_approximate_metronome_mark_are_read(read_text):
    mark = "<metronome><beat-unit>quarter</beat-unit><per-minute>c. 60</per-minute></metronome>"
    note = create_note("C", "M</text><text>i</text><text>\ue551</text><text>amor")
    content = create_musicxml(Voice=[f"<direction><direction-type>{mark}</direction-type></direction>{note}"])
    assert list_notes(read_text(content)) == [(0, 1, 60, "Mi amor")]


def test_voice_bank_aliases_are_not_lyrics(read_text):
    aliases = ["- か_S", "a k", "き2", "i -", "あ・", "a RC4"]
    notes = (f"[#{n:04d}]\nLength=480\nLyric={alias}\nNoteNum=60\n" for n, alias in enumerate(aliases))
    assert [mark for *_, mark in list_notes(read_text("".join(notes).encode("cp932")))] == [*"か-きあ"]


def test_an_ultrastar_duet_has_a_language_shared_notes_and_held_syllables(read_text, tmp_path):
    content = (
        "#BPM:150\n#LANGUAGE:German\n#DUETSINGERP2:Bob\nP1\n: 0 5 0 ich\nP2\n: 5 5 0 du\n"
        "P3\n: 10 5 0 ge~\n: 15 5 2 ~\n: 20 5 4 ~ht \n: 25 5 4 auf\nE"
    )
    score = read_text(content, track="Bob")
    assert [mark for *_, mark in list_notes(score)] == ["du", "geht", "-", "-", "auf"] and score.lang == "de"
    (path := tmp_path / "song.txt").write_text(content)
    assert TuneOptions().build_tune({"midi": str(path)}).lang == "de"
