"""Dubbing from subtitles, casting and backing tracks, with a tone in place of speech."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from lemas_cli.synth import app
from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.write import write_audio
from lemas_tools.errors import UsageError
from lemas_tools.formats.dub_script import read_dub_script
from lemas_tools.separation.separator import Separator, Stems
from lemas_tools.stages import backing
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from tests.conftest import parse_jsonl
from tests.synthesis.conftest import ToneEngine

LONG_TEXT = "This sentence is much too long for the short time of its cue."


def create_record(*cues):
    return {
        "id": "dub",
        "cues": [dict(zip(("start", "end", "text", "speaker"), cue, strict=False)) for cue in cues],
    }


def write_tone(path, hz, seconds=1.0, amplitude=0.1, sample_rate=16_000):
    tone = amplitude * np.sin(2 * np.pi * hz * np.arange(round(seconds * sample_rate)) / sample_rate)
    write_audio(path, Audio(np.stack([tone, tone], 1).astype(np.float32), sample_rate))
    return path


def measure_amplitude(audio, hz, start, end):
    samples = audio.samples[round(start * audio.sample_rate) : round(end * audio.sample_rate), 0]
    return 2 * abs(np.mean(samples * np.exp(2j * np.pi * hz * np.arange(len(samples)) / audio.sample_rate)))


def test_a_long_cue_borrows_the_pause_before_it_is_sped_up(create_tone_synth):
    cues = [(1, 2, LONG_TEXT), (8, 9, LONG_TEXT), (11, 11.5, "♪ [music] ♪"), (11.5, 20, "Yes. No.")]
    [result] = create_tone_synth()([create_record(*cues)])
    borrowing, faster, last, _ = sentences = result["sentences"]
    assert [sentence["cue"] for sentence in sentences] == [1, 2, 4, 4] and "faults" not in result
    assert borrowing["speed"] == last["speed"] == 1 and borrowing["end"] > 4
    assert 1 < faster["speed"] < 2 and faster["end"] < last["start"] == 11.5
    samples = read_audio(result["audio"]).samples[:, 0]
    assert len(samples) == 20 * SYNTH_SAMPLE_RATE
    for start in (1, 8, 11.5):
        before = round((start - 0.03) * SYNTH_SAMPLE_RATE)
        assert np.flatnonzero(samples[before:])[0] / SYNTH_SAMPLE_RATE == pytest.approx(0.03, abs=0.01)


def test_a_cue_that_cannot_fit_is_reported(create_tone_synth, caplog):
    [result] = create_tone_synth()([create_record((0, 1, LONG_TEXT), (1, 2, "Yes."), (6, 7, "No."))])
    first, delayed, unaffected = result["sentences"]
    assert [(fault["kind"], fault["cue"]) for fault in result["faults"]] == [("overrun", 1)]
    assert first["speed"] == 2 and first["end"] < delayed["start"] and unaffected["start"] == 6
    assert "cue 1 does not fit" in caplog.text


def test_cues_never_overlap_and_start_on_time_unless_reported(create_tone_synth):
    stage = create_tone_synth(None)
    cue = st.tuples(st.floats(0, 20), st.floats(0, 4), st.sampled_from(["No.", "Yes. [0.5s] Go.", LONG_TEXT]))

    @settings(max_examples=15, derandomize=True, deadline=None)
    @given(st.lists(cue, min_size=1, max_size=6))
    def check_dub(cues):
        [result] = stage([create_record(*((start, start + seconds, text) for start, seconds, text in cues))])
        assert all(before["end"] <= after["start"] for before, after in pairwise(result["sentences"]))
        starts = {sentence["cue"]: sentence["start"] for sentence in reversed(result["sentences"])}
        delays = [start - cues[number - 1][0] for number, start in starts.items()]
        assert min(delays) > -0.001 and sum(delay > 0.011 for delay in delays) <= len(
            result.get("faults", [])
        )

    check_dub()


def test_redo_keeps_the_times_of_a_dub(create_tone_synth):
    [first] = create_tone_synth()([create_record((1, 2, "Yes."), (3, 4, "No."))])
    [second] = create_tone_synth("second", redo=[2])([first])
    assert [(item["start"], item["takes"]) for item in second["sentences"]] == [(1, 0), (3, 1)]


@pytest.mark.parametrize(
    ("cues", "message"),
    [
        ([(2, 1, "Yes.")], "cue 1 ends"),
        ([(-1, 1, "Yes.")], ">= 0"),
        ([(0, 1, "(laughs)")], "no cue has text"),
    ],
)
def test_invalid_cues_fail_the_record(create_tone_synth, cues, message):
    [result] = create_tone_synth()([create_record(*cues)])
    assert message in result["error"]["message"]


def test_cast_gives_each_speaker_a_prompt(create_tone_synth, tmp_path, monkeypatch):
    speak = ToneEngine.speak
    monkeypatch.setattr(
        ToneEngine, "create_voice", lambda _, prompt: len(prompt.samples) // 400, raising=False
    )
    monkeypatch.setattr(ToneEngine, "speak", lambda self, voice, *args, seed: speak(self, None, *args, voice))
    anna, default = write_tone(tmp_path / "anna.wav", 200, 0.5), write_tone(tmp_path / "default.wav", 200)
    stage = create_tone_synth(cast={"Anna": anna}, prompt=default)
    lines = [{"text": "Hi.", "speaker": "anna"}, {"text": "Hi.", "speaker": "Bo"}]
    lines += [{"text": "Hi.", "speaker": "Anna", "prompt": str(default)}]
    *results, dub = stage([*lines, create_record((0, 1, "Hello there.", "ANNA"), (2, 3, "Hello there."))])
    assert [result["prompt"] for result in results] == [str(anna), str(default), str(default)]
    audio = read_audio(dub["audio"])
    assert min(measure_amplitude(audio, 230, 0.1, 0.5), measure_amplitude(audio, 260, 2.1, 2.5)) > 0.45
    with pytest.raises(UsageError, match=r"--cast Bo: .* does not exist"):
        create_tone_synth(cast={"Bo": tmp_path / "absent.wav"})


@pytest.mark.parametrize("has_speech", [False, True])
def test_the_backing_is_ducked_and_loses_only_its_speech(
    create_tone_synth, tmp_path, monkeypatch, has_speech
):
    class Detector:
        def __init__(self, runtime):
            pass

        def compute_probabilities(self, blocks):
            speech_frames = range(190, 220) if has_speech else ()  # 6.1 to 7 s
            return np.isin(np.arange(250), [*range(5), *speech_frames]).astype(np.float32)

    monkeypatch.setattr(backing, "SpeechDetector", Detector)
    monkeypatch.setattr(Separator, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(Separator, "stream", lambda _, blocks, __: (Stems(block, block) for block in blocks))
    stage = create_tone_synth(backing=write_tone(tmp_path / "film.wav", 1000, 8))
    [result] = stage([create_record((2, 3, "Hello there."))])
    audio = read_audio(result["audio"])
    assert (audio.sample_rate, audio.samples.shape, result["duration"]) == (16_000, (128_000, 2), 8)
    levels = [measure_amplitude(audio, 1000, start, start + 0.4) for start in (0, 2.1, 4.5, 6.4)]
    assert levels == pytest.approx([0.1, 0.025, 0.1, 0 if has_speech else 0.1], abs=0.002)
    assert measure_amplitude(audio, 200, 2.1, 2.5) > 0.45


def test_speakers_come_from_voice_tags_and_labels(tmp_path):
    texts = [
        "<v Anna>Yes</v> <v Bo>No.",
        "- JOHN: Go\non.",
        "[Anna] Hi.",
        "anna: Hi.",
        "Note: none.",
        "<i></i>",
    ]
    blocks = (f"00:0{index}.000 --> 00:0{index + 1}.000\n{text}" for index, text in enumerate(texts))
    (path := tmp_path / "film.de.vtt").write_text("\n\n".join(["WEBVTT", *blocks]))
    record = read_dub_script(path, ["Anna"])
    assert record["lang"] == "de"
    assert [(cue["start"], cue.get("speaker"), cue["text"]) for cue in record["cues"]] == [
        *((0, "Anna", "Yes"), (0.5, "Bo", "No."), (1, "JOHN", "Go on.")),
        *((2, "Anna", "Hi."), (3, "anna", "Hi."), (4, None, "Note: none.")),
    ]


def test_a_mistyped_timing_names_its_cue(tmp_path):
    (path := tmp_path / "a.srt").write_text(
        "1\n00:00:01,000 --> 00:00:02,000\nHi\n\n2\n00:00:03,000 --> x\nNo\n"
    )
    assert read_dub_script(path)["error"]["message"].startswith("cue 2: the timing")


def test_the_command_dubs_subtitles(tiny_tts, voice, tmp_path, monkeypatch):
    (tmp_path / "dub.srt").write_text("1\n00:00:01,500 --> 00:00:03,000\nGood morning.\n")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in voice.items()]
    options += ["--lang", "en", "--model", tiny_tts, "--steps", "2", "--no-check", "-o", "dub.wav"]
    monkeypatch.chdir(tmp_path)
    [result] = parse_jsonl(CliRunner().invoke(app, ["dub.srt", *map(str, options)]).stdout)
    assert (result["id"], result["sentences"][0]["start"], result["duration"]) == ("dub", 1.5, 3)
