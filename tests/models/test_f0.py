import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.f0 import convert_notes_to_f0, hz_to_midi, midi_to_hz, read_f0
from lemas_tools.errors import RecordError


def read_table(tmp_path, content):
    (tmp_path / "f0.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_f0(tmp_path / "f0.csv")


@pytest.mark.parametrize(
    "content",
    [
        "time,hz\n0.5,0\n1,220.5\n1.5,1046.5\n",
        "\ufefftime,hz\r\n0.5,0\r\n\r\n1,220.5\r\n1.5,1046.5\r\n,\r\n",
        "sep=;\nTime (s);F0 [Hz]\n0,5;0\n1;220,5\n1,5;1.046,5",
        'F0 over time\n\n"hz","time",\n"","0.5",\n"220.5","1",\n"1,046.50","1.5",\n',
        "0.5\t-220\n1\t220.5\n1.5\t1046.5\n",
        "# made by hand\n0.5   nan\n1.0 220.5\n1.5e+00 1046.5\n",
        "Time_s   F0_Hz\n0.5   --undefined--\n1   220.5\n1.5   1046.5\n",
        ",time,frequency,confidence\n0,0.5,0,0.1\n1,1,220.5,0.9\n2,1.5,1046.5,0.9\n",
        "time, hz\n1.5, 1046.5\ntime, hz\n0.5, 0\n1, 220.5\n1, 220.5\n",
    ],
)
def test_table_dialects_give_the_same_contour(tmp_path, content):
    f0 = read_table(tmp_path, content)
    assert (f0.times.tolist(), f0.hz.tolist()) == ([0.5, 1, 1.5], [0, 220.5, 1046.5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "header time,hz"),
        ("time,hz\n", "header time,hz"),
        ("time_ms,hz\n10,220\n", "header time,hz"),
        ("0.1,220,0.9\n", "header time,hz"),
        ("time,hz\n0.1,220\n0.2,A4\n", "line 3"),
        ("time,hz\n0.1,220\n0.2\n", "line 3"),
        ("time,hz\n0,1,220,5\n", "line 2"),
        ("time,hz\n0.1,inf\n", "line 2"),
        ("time;hz\n0,1;1.046\n", "line 2"),
        ("time,hz\n0.1,220\n#VALUE!,220\n", "line 3"),
        ("time,hz\n0.1,220\nnan,220\n", "line 3"),
        ("time,hz\n0.1,220\n0.1,330\n", "two pitches at 0.1 s"),
        ("time,hz\n0.1,220\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_invalid_table_raises_a_specific_error(tmp_path, content, message):
    with pytest.raises(RecordError, match=message):
        read_table(tmp_path, content)


def test_a_missing_table_raises_a_record_error(tmp_path):
    with pytest.raises(RecordError, match=r"absent\.csv"):
        read_f0(tmp_path / "absent.csv")


def test_omitted_frames_are_unvoiced(tmp_path):
    f0 = read_table(tmp_path, "0.1,200\n0.2,200\n0.3,200\n0.7,300\n0.8,300\n")
    assert f0.times == pytest.approx(np.arange(1, 9) / 10)
    assert f0.hz.tolist() == [200, 200, 200, 0, 0, 0, 300, 300]


def test_notes_rests_and_gaps():
    notes = [
        {"start": 0.02, "end": 0.04, "pitch": 69},
        {"start": 0.04, "end": 0.05, "pitch": 60, "type": "rest"},
        {"start": 0.06, "end": 0.09, "pitch": 57.0},
        {"start": 0.08, "end": 0.10, "pitch": 81},
        {"start": 0.10, "end": 0.11, "pitch": 0},
        {"start": 0.11, "end": 0.12, "pitch": None},
    ]
    assert convert_notes_to_f0(notes).hz.tolist() == [0, 0, 440, 440, 0, 0, 220, 220, 880, 880, 0, 0]


@given(st.lists(st.tuples(st.floats(0.03, 2), st.floats(30, 100)), min_size=1, max_size=30))
def test_the_middle_of_every_note_has_its_pitch(melody):
    lengths, pitches = np.array(melody).T
    ends = lengths.cumsum()
    notes = [{"start": a, "end": b, "pitch": p} for a, b, p in zip([0, *ends], ends, pitches, strict=False)]
    assert hz_to_midi(convert_notes_to_f0(notes).sample_at(ends - lengths / 2)) == pytest.approx(pitches)


@pytest.mark.parametrize(
    "notes",
    [
        [],
        None,
        "C4",
        [{"start": 0, "end": 1}],
        [{"start": 1, "end": 0, "pitch": 60}],
        [{"start": 0, "end": 1, "pitch": 440}],
        [{"start": 0, "end": float("inf"), "pitch": 60}],
    ],
)
def test_invalid_notes_are_rejected(notes):
    with pytest.raises(RecordError, match="note"):
        convert_notes_to_f0(notes)


def test_hz_and_midi_conversions_accept_floats_and_arrays():
    pitches, frequencies = np.array([21.0, 60.0, 69.0, 81.0]), np.array([27.5, 261.6255653, 440.0, 880.0])
    assert midi_to_hz(pitches) == pytest.approx(frequencies)
    assert hz_to_midi(frequencies) == pytest.approx(pitches)
    assert (midi_to_hz(57.0), hz_to_midi(220.0)) == (220.0, 57.0)
