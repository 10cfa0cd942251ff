"""What surrounds new words: the background, the picture of a video, and retakes."""

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.audio.read import read_audio
from lemas_tools.audio.tags import SYNTHETIC_COMMENT, read_comment
from lemas_tools.editing import editors
from lemas_tools.editing.cut import find_cut_frames
from lemas_tools.editing.patch import Patch, build_replacement_splice
from lemas_tools.editing.stretch import stretch_speech
from lemas_tools.editing.transcript import TranscriptResolver
from lemas_tools.models.runtime import Runtime
from lemas_tools.stages.edit import Edit
from lemas_tools.takes import selector
from lemas_tools.takes.check_result import CheckResult
from lemas_tools.takes.selector import TakeOptions
from tests.editing.conftest import TEXT, assert_untouched_outside_edits, read_float64, write_tone_record

NEW_WORD_HZ, SECONDS_PER_LETTER = 1500, 0.1


@pytest.fixture(autouse=True)
def retake_numbers(monkeypatch):
    """Replaces the light editor with one that speaks a tone, and lists its windows' retake numbers."""
    numbers = []

    class ToneEditor:
        def prepare(self, window):
            numbers.append(window.retake_number)
            rate, letter_count = window.sample_rate, sum(len(word.text) for word in window.change.new)
            new = slice(rate, rate + round(SECONDS_PER_LETTER * letter_count * rate))
            voice = 0.3 * np.sin(2 * np.pi * NEW_WORD_HZ * np.arange(new.stop + rate) / rate).astype(
                np.float32
            )
            return lambda _: Patch(build_replacement_splice(window, find_cut_frames(window), voice, new, 0))

    monkeypatch.setattr(editors.EditorLoader, "_load", lambda *_: editors.LoadedEditor(ToneEditor(), {}))
    return numbers


def measure_amplitude(samples, sample_rate, hz):
    return 2 * abs(np.mean(samples * np.exp(2j * np.pi * hz * np.arange(len(samples)) / sample_rate)))


def write_video(path, record):
    samples, sample_rate = read_float64(record["audio"])
    with av.open(str(path), "w") as output:
        picture = output.add_stream("mpeg4", 10, width=32, height=32)
        sound = output.add_stream("aac", sample_rate, layout="mono")
        for index in range(10 * len(samples) // sample_rate):
            output.mux(picture.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 5 * index, np.uint8))))
        frame = av.AudioFrame.from_ndarray(samples.T.astype(np.float32), "flt", "mono")
        frame.rate, frame.pts = sample_rate, 0
        output.mux([*picture.encode(None), *sound.encode(frame), *sound.encode(None)])
    return record | {"audio": str(path)}


def read_pictures(path):
    with av.open(str(path)) as container:
        packets = (packet for packet in container.demux(video=0) if packet.size)
        return [(round(float(packet.pts * packet.time_base), 3), bytes(packet)) for packet in packets]


def edit_to_file(path, record, **options):
    [result] = Edit(file=path, tier="light", takes=TakeOptions(check=False), **options)([record])
    return result


@pytest.mark.parametrize("new_word", ["ox", "hippopotamus"])
def test_a_bass_line_continues_under_new_words(edit, new_word, tmp_path):
    record = write_tone_record(tmp_path / "a.wav")
    samples, rate = read_float64(record["audio"])
    soundfile.write(
        record["audio"], samples[:, 0] + 0.1 * np.sin(2 * np.pi * 50 * np.arange(len(samples)) / rate), rate
    )
    result = edit(record, replace=[("fox", new_word)])
    [applied], edited = result["edits"], read_float64(result["audio"])[0][:, 0]
    new = edited[round(applied["new_start"] * rate) : round(applied["new_end"] * rate)]
    for third in np.array_split(new, 3)[::2]:
        assert measure_amplitude(third, rate, 50) == pytest.approx(0.1, rel=0.3)
    assert result["models"]["background"]["model"] == "pitch-mask"
    assert_untouched_outside_edits(result)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_video_keeps_its_picture_and_its_timing(suffix, tmp_path):
    record = write_video(tmp_path / "a.mp4", write_tone_record(tmp_path / "a.wav", sample_rate=48_000))
    result = edit_to_file(tmp_path / f"b{suffix}", record, replace=[("fox", "horse")])
    assert read_pictures(result["audio"]) == read_pictures(record["audio"])
    assert read_comment(result["audio"]) == SYNTHETIC_COMMENT
    old, new = (read_audio(item["audio"], 0, 4.5).samples[:, 0] for item in (record, result))
    assert measure_amplitude(new[86_000:87_000], 48_000, NEW_WORD_HZ) > 0.2
    assert np.corrcoef(old[120_000:], new[120_000:])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ({"cut": ["1-2"]}, {}),
        ({"replace": [("fox", "hippopotamus")]}, {}),
        ({"cut": ["1-2"]}, {"duration": 3}),
    ],
)
def test_a_video_whose_length_changes_is_refused(options, fields, tmp_path):
    record = write_video(tmp_path / "a.mp4", write_tone_record(tmp_path / "a.wav"))
    error = edit_to_file(tmp_path / "b.mp4", record | fields, **options)["error"]
    assert error["code"] == "length_changed" and "out of sync" in error["message"]
    assert not (tmp_path / "b.mp4").exists()


def test_a_video_needs_a_picture_that_its_format_can_hold(tmp_path):
    record = write_tone_record(tmp_path / "a.wav") | {"new_text": TEXT}
    assert "has no picture" in edit_to_file(tmp_path / "b.mp4", record)["error"]["message"]
    video = write_video(tmp_path / "a.mp4", record)
    assert "cannot hold" in edit_to_file(tmp_path / "b.webm", video)["error"]["message"]


@settings(max_examples=20)
@given(st.floats(0.6, 1.6), st.integers(80, 400))
def test_stretching_keeps_the_pitch_and_the_level(factor, hz):
    stretched = stretch_speech(
        np.sin(2 * np.pi * hz * np.arange(8000) / 16_000).astype(np.float32), 16_000, factor
    )
    assert len(stretched) == round(8000 * factor)
    assert measure_amplitude(stretched[800:2400], 16_000, hz) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("aligner_score", "recognized_words", "expected_numbers"),
    [
        (0.9, [], [0]),
        (0.3, ["night"], [0]),
        (0.3, ["light", "knight"], [0, 1]),
        (0.3, ["a", "b", "c"], [0, 1, 2]),
    ],
)
def test_new_words_that_no_model_confirms_are_retaken(
    edit, aligner_score, recognized_words, expected_numbers, retake_numbers, tmp_path, monkeypatch
):
    class Checker:
        description = None

        def check(self, *_, focus):
            return CheckResult([], 0.5, np.full((9, 2), 1.8), np.full(9, aligner_score))

    class Recognizer:
        files = None

        def transcribe(self, _, lang):
            return TEXT.replace("fox", recognized_words.pop(0)), lang

    monkeypatch.setattr(selector, "TakeChecker", lambda *_: Checker())
    monkeypatch.setattr(selector.CandidateSelector, "require_models", lambda _: None)
    monkeypatch.setattr(TranscriptResolver, "_load_recognizer", lambda *_: Recognizer())
    monkeypatch.setattr(Runtime, "describe", lambda *_: {})
    result = edit(write_tone_record(tmp_path / "a.wav"), replace=[("fox", "knight")], takes=TakeOptions())
    assert retake_numbers == expected_numbers and not recognized_words and "faults" not in result
