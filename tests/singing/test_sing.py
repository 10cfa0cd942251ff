"""`lemas sing` with SoulX-Singer's tiny stand-in."""

import json
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from lemas_tools.audio.loudness import measure_loudness
from lemas_tools.audio.write import SYNTHETIC_COMMENT, read_comment
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import Note, serialize_notes
from lemas_tools.singing import full_decoder
from lemas_tools.singing.analysis_models import AnalysisModelNames
from lemas_tools.singing.checking import mute_wordless_spans
from lemas_tools.singing.engines import compute_octave_shift
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.singing.request import TuneOptions
from lemas_tools.singing.songs import merge_phrase_records
from lemas_tools.stages.sing import Sing
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.takes.choice import derive_seed
from lemas_tools.takes.selector import TakeOptions
from support.shared_data import get_shared_path
from support.standins.singing import write_from_kit, write_tiny
from support.standins.transcription import write_release
from tests.conftest import parse_jsonl, run_lemas
from tests.music.conftest import (
    TICKS_PER_BEAT,
    create_beat_lyrics,
    create_melody,
    create_scale,
    create_track,
    save_midi,
)
from tests.transcription.synthetic_singing import synthesize_voice, write_song

RATE = 24_000
LABELS = {"time": [0, 1000], "duration": "0.5 0.5", "phoneme": "zh_la1 zh_la1", "note_type": "2 2"}


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    """A model, and a low voice with its labels."""
    directory = tmp_path_factory.mktemp("sing")
    write_tiny(directory / "model")
    write_song(directory / "me.wav", 1.5, {0: synthesize_voice([45, 47], 1)})
    (directory / "me.json").write_text(json.dumps([LABELS | {"note_pitch": "45 47"}]))
    return directory


@pytest.fixture
def sing(fixture_directory, tmp_path):
    def run(*records, **options):
        defaults = {
            "prompt": fixture_directory / "me.wav",
            "prompt_notes": fixture_directory / "me.json",
            "model": str(fixture_directory / "model"),
        }
        defaults |= {"sampling": FlowSampling(steps=1), "tier": "light", "precision": "float32"}
        defaults |= {"takes": TakeOptions(check=False), "force": True}
        return list(Sing(tmp_path, **defaults | options)(records))

    return run


@pytest.fixture
def calls():
    """The arguments of each call to the model: (prompt, segment, control, shift, seed)."""
    recorded_calls, original_sing = [], SoulxSinger.sing
    with patch.object(
        SoulxSinger,
        "sing",
        lambda self, *arguments: recorded_calls.append(arguments) or original_sing(self, *arguments),
    ):
        yield recorded_calls


def create_score_record(*lyrics, **fields):
    return {"id": "tune", "notes": serialize_notes(create_melody(*lyrics)), **fields}


def test_pitfall_32_the_command_sings_a_midi_file_from_time_zero(fixture_directory, tmp_path):
    save_midi(
        tmp_path / "tune.mid",
        create_track(
            create_scale(2, 8 * TICKS_PER_BEAT),
            create_beat_lyrics("one", "two", start_tick=8 * TICKS_PER_BEAT),
        ),
    )
    model_arguments = (
        "--model",
        fixture_directory / "model",
        "--prompt-notes",
        fixture_directory / "me.json",
        "--tier",
        "full",
        "--steps",
        2,
    )
    command = (
        "sing",
        "tune.mid",
        "--lang",
        "en",
        "--prompt",
        fixture_directory / "me.wav",
        "-o",
        "vocal.wav",
        *model_arguments,
    )
    result = run_lemas(
        *command, cwd=tmp_path, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    )
    (record,) = parse_jsonl(result.stdout)
    assert "NOT checked" in result.stderr and "check" not in record["models"]
    samples, rate = soundfile.read(record["audio"])
    assert (rate, len(samples)) == (RATE, 5.3 * RATE) and read_comment(record["audio"]) == SYNTHETIC_COMMENT
    assert not samples[: round(3.7 * RATE)].any() and samples[4 * RATE :].any()
    assert record["models"]["sing"]["steps"] == 2 and record["text"] == "one two"


def test_the_command_follows_a_melody_in_soulx_json(fixture_directory, tmp_path):
    row = LABELS | {"note_pitch": "60 62", "f0": " ".join(50 * ["261.6"])}
    (tmp_path / "song.json").write_text(json.dumps([row, row | {"time": [2000, 3000]}]))
    model_arguments = (
        "--model",
        fixture_directory / "model",
        "--prompt",
        fixture_directory / "me.wav",
        "--prompt-notes",
        fixture_directory / "me.json",
    )
    command = (
        "sing",
        "song.json",
        "--control",
        "melody",
        "--tier",
        "light",
        "-d",
        "out",
        "--steps",
        1,
        *model_arguments,
    )
    (record,) = parse_jsonl(run_lemas(*command, "--no-check", cwd=tmp_path).stdout)
    assert (record["control"], record["duration"], record["shift"]) == ("melody", 3, -12)
    assert soundfile.info(tmp_path / "out" / "song.wav").frames == 3 * RATE


@pytest.mark.conformance
def test_song_matches_upstream(sing, tmp_path):
    kit = get_shared_path("conformance/soulx-singer")
    case, tensors = (
        json.loads((kit / "cases.json").read_text())["tiny_song"],
        load_file(kit / "tiny_song.safetensors"),
    )
    soundfile.write(tmp_path / "me.wav", tensors["in.prompt_wav"].numpy(), RATE, "FLOAT")
    (tmp_path / "me.json").write_text(json.dumps([case["prompt"]]))
    noises = {derive_seed(0, "piece", n): tensors[f"in.noise{n}"] for n in range(2)}
    with patch.object(full_decoder, "create_seeded_noise", lambda _frames, _bands, seed: noises[seed]):
        (record,) = sing(
            {"id": "song", "soulx": case["targets"]},
            model=str(write_from_kit(kit, "tiny", tmp_path / "kit")),
            prompt=tmp_path / "me.wav",
            prompt_notes=tmp_path / "me.json",
            tune=TuneOptions(control="melody", transpose=case["args"]["pitch_shift"]),
            sampling=FlowSampling(steps=case["args"]["n_steps"]),
        )
    expected, sixteen_bits = tensors["out.wav"].numpy(), 2**-15
    error = np.abs(soundfile.read(record["audio"])[0] - expected).max()
    assert error <= 1e-4 * np.abs(expected).max() + sixteen_bits


@given(st.integers(-60, 60))
def test_pitfall_35_octave_shift_is_the_smallest_that_fits(interval):
    shift = compute_octave_shift(interval)
    assert shift == min((n for n in range(-72, 73, 12) if -7 <= n - interval <= 9), key=abs)


def test_pitfall_35_the_shift_is_one_for_the_song_and_is_recorded(sing, calls):
    notes = [Note(0, 1, 50, "low"), Note(5, 6, 70, "high"), Note(6, 7, 71, "higher")]
    (record,) = sing({"id": "tune", "notes": serialize_notes(notes)})
    assert [call[3] for call in calls] == [-24, -24] and record["shift"] == -24
    assert [note["pitch"] for note in record["notes"] if note["pitch"]] == [26, 46, 47]
    assert sing(create_score_record("la"), tune=TuneOptions(transpose=0))[0]["shift"] == calls[-1][3] == 0


def test_pitfall_32_a_thousand_notes_do_not_drift_and_consonants_come_early(sing, calls):
    starts = 1 + np.arange(1000) / 7
    notes = [Note(start, start + 1 / 7, 60, "啊妈"[n % 2]) for n, start in enumerate(starts.tolist())]
    sing({"id": "tune", "notes": serialize_notes(notes)})
    actual_starts = sorted(
        segment.start + note.start
        for _, segment, *_ in calls
        for note in segment.notes
        if note.type != "rest"
    )
    assert np.abs(actual_starts - starts)[::2].max() <= 0.0051
    assert (starts - actual_starts)[1::2].min() > 0.03 and (starts - actual_starts).max() < 0.07


def test_the_model_gets_the_pitch_of_rests_and_range_fitting_ignores_it(sing, calls, tmp_path):
    rests = [Note(start, start + 0.5, 80 + index, "", "rest") for index, start in enumerate((1, 2, 3))]
    notes = serialize_notes([*rests, Note(1.5, 2, 45, "啊"), Note(2.5, 3, 47, "啊")])
    prompt_notes = [Note(0, 0.4, 45, "啊"), Note(0.4, 0.6, 70, "", "rest"), Note(0.6, 1, 47, "啊")]
    (tmp_path / "prompt.jsonl").write_text(
        json.dumps({"id": "prompt", "notes": serialize_notes(prompt_notes)})
    )
    (record,) = sing({"id": "tune", "notes": notes}, prompt_notes=tmp_path / "prompt.jsonl")
    [(prompt, segment, *_)] = calls
    assert [note.pitch for note in segment.notes if note.type == "rest" and note.pitch] == [80, 81, 82]
    assert 70 in [pitch for _, pitch, _ in prompt.frames.tokens] and record["shift"] == 0


def test_melody_control_uses_the_f0_table_or_audio_of_each_phrase(sing, calls, tmp_path):
    audio = write_song(tmp_path / "old.wav", 8, {5: synthesize_voice([57], 1)})
    (tmp_path / "f0.csv").write_text("time,hz\n0,440\n0.25,440\n0.5,0\n0.75,0\n")
    first = create_score_record(
        "one", "two", id="song-0001", audio=audio, offset=1, duration=1, f0=str(tmp_path / "f0.csv")
    )
    second = create_score_record("three", "four", id="song-0002", audio=audio, offset=5, duration=1)
    (record,) = sing(*merge_phrase_records([first, second]), tune=TuneOptions(control="melody"))
    early, late = sorted((call[1] for call in calls), key=lambda segment: segment.start)
    assert early.f0.sample_at(np.array([0.1, 0.4, 1.0])).tolist() == [0, 440, 0]
    assert np.median(late.hz[late.hz > 0]) == pytest.approx(220, rel=0.01)
    assert record["duration"] == 8 and "f0" not in record


@pytest.mark.parametrize("tier", ["light", "full"])
def test_a_prompt_without_labels_is_transcribed(sing, calls, tiny_mms, tmp_path, tier):
    prompt = write_song(
        tmp_path / "long.wav", 40, {2: synthesize_voice([50], 1), 30: synthesize_voice([52, 55], 3)}
    )
    models = AnalysisModelNames(
        "swift-f0", str(write_release(tmp_path / "release")) if tier == "full" else None
    )
    prompt_options = {
        "prompt": prompt,
        "prompt_notes": None,
        "prompt_text": "la me me me me me",
        "prompt_lang": "en",
    }
    takes = TakeOptions(False, align_model=str(tiny_mms))
    (record,) = sing(
        create_score_record("la"), takes=takes, analysis_models=models, tier=tier, **prompt_options
    )
    start, end = record["prompt_span"]
    assert 29.5 < start < 30 and 33 < end < 33.5
    assert len(calls[0][0].mel) == pytest.approx(50 * (end - start), abs=1)


def test_unsupported_language_is_sung_with_vowel_option(sing, calls):
    german = create_score_record("Leise", "-", lang="de")
    assert "--vowel" in sing(german)[0]["error"]["message"]
    assert sing(german, tune=TuneOptions(vowel="mi"))[0]["text"] == "mi mi"
    assert set(calls[0][1].phonemes) == {"<SP>", "en_M-IY1"}


def test_faulty_takes_are_regenerated_and_their_faults_recorded(sing, tiny_mms):
    (record,) = sing(
        create_score_record("one", "two", lang="en"), takes=TakeOptions(tries=2, align_model=str(tiny_mms))
    )
    assert record["pieces"][0]["takes"] == 2 and record["faults"][0]["piece"] == 1


def test_takes_are_checked_by_default(sing, tiny_mms):
    fetch = Runtime.fetch
    with patch.object(
        Runtime, "fetch", lambda self, job, name: fetch(self, job, str(tiny_mms) if job == "align" else name)
    ):
        (record,) = sing(create_score_record("one", "two", lang="en"), takes=None)
    assert record["pieces"][0]["takes"] == 3 and record["faults"]


def test_only_hummed_notes_and_the_middle_of_a_held_word_are_hidden_from_the_check():
    notes = [
        Note(0, 1, 60, "one"),
        Note(1, 2, 60),
        Note(2, 3, 60),
        Note(3, 9, 60, "two"),
        Note(9, 10, 60, "go"),
    ]
    audible = mute_wordless_spans(np.ones(10 * RATE, np.float32), notes)[RATE // 4 :: RATE // 2]
    assert audible.tolist() == [1] * 2 + [0] * 4 + [1] * 4 + [0] * 7 + [1] * 3


def test_missing_inputs_have_specific_errors(sing, tmp_path):
    silent = write_song(tmp_path / "silent.wav", 2, {})
    assert sing(create_score_record("la"), prompt=None, prompt_notes=None)[0]["error"]["code"] == "no_prompt"
    assert (
        sing(create_score_record("la"), tune=TuneOptions(control="melody"))[0]["error"]["code"] == "no_melody"
    )
    assert sing(create_score_record("la", prompt=silent))[0]["error"]["message"].startswith("the prompt: ")
    assert not list(tmp_path.glob("tune*"))


def test_memory_does_not_grow_with_the_song(sing):
    """Retaining all chunks would take 77 MB."""
    notes, peak_bytes = [Note(5 * n, 5 * n + 2, 60, "啦") for n in range(400)], []

    def sing_chunk(*_):
        if not peak_bytes:
            tracemalloc.start()
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        return np.ones(2 * RATE, np.float32)

    with patch.object(SoulxSinger, "sing", sing_chunk):
        sing({"id": "tune", "notes": serialize_notes(notes)})
    tracemalloc.stop()
    assert len(peak_bytes) == 400 and 0 < max(peak_bytes) < 25e6


def test_a_score_or_a_recording_is_mixed_with_the_backing_at_its_loudness(sing, tmp_path):
    tone = 0.02 * np.sin(2 * np.pi * 440 * np.arange(3 * 32_000) / 32_000)
    soundfile.write(backing := tmp_path / "band.wav", np.stack([tone, tone], 1), 32_000)
    recording = {"id": "take", "audio": write_song(tmp_path / "mine.wav", 4, {1: synthesize_voice([57], 2)})}
    (sung,) = sing(create_score_record("la", "la"), backing=backing, tune=TuneOptions(transpose=14))
    (mixed,) = sing(recording | {"quality": {"music": 0}}, backing=backing)
    assert "quality" not in mixed
    for record, seconds, hz in ((sung, 3, 494), (mixed, 4, 440)):
        mix, vocal = soundfile.read(record["audio"])[0], soundfile.read(record["vocals"])[0]
        assert mix.shape == (seconds * 32_000, 2) and record["duration"] == seconds
        assert np.abs(np.fft.rfft((mix[:, 0] - vocal)[:32_000])).argmax() == hz
        loudness = [measure_loudness(stem, 32_000) for stem in (vocal, tone)]
        assert loudness[0] == pytest.approx(loudness[1], abs=1)
    assert sing(recording, backing=backing, tune=TuneOptions(transpose=2))[0]["error"]["code"] == "no_notes"


def test_a_prompt_array_gives_a_vocal_array(fixture_directory):
    samples, sample_rate = soundfile.read(fixture_directory / "me.wav")
    stage = Sing(
        prompt={"array": samples, "sampling_rate": sample_rate},
        prompt_notes=fixture_directory / "me.json",
        model=str(fixture_directory / "model"),
        sampling=FlowSampling(steps=1),
        takes=TakeOptions(check=False),
        tier="light",
    )
    (record,) = stage([create_score_record("la")])
    assert record["audio"]["sampling_rate"] == RATE and len(record["audio"]["array"]) == 0.8 * RATE
    assert record["audio"]["array"].any()
