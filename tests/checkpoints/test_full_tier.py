"""The full tier's commands with their default models: tiny stand-ins, stored as the released files are."""

import numpy as np
import pytest
import soundfile

from lemas_tools.models.registry import MODELS
from tests.checkpoints.hub_cache import TRANSCRIPT, write_hub_cache
from tests.conftest import parse_jsonl, run_lemas
from tests.music.conftest import create_beat_lyrics, create_scale, create_track, save_midi
from tests.transcription.synthetic_singing import synthesize_voice, write_song

SONG_SECONDS = 2.5
FAST_SAMPLING = ("--steps", 2, "--tries", 1)


@pytest.fixture(scope="module")
def hf_home(tmp_path_factory):
    return write_hub_cache(tmp_path_factory.mktemp("hf_home"))


@pytest.fixture
def run_command(hf_home, tmp_path):
    """Runs offline beside song.wav and prompt.wav, and returns the one output record."""
    write_song(tmp_path / "song.wav", SONG_SECONDS, {0.25: synthesize_voice([57, 60], 2)})
    write_song(tmp_path / "prompt.wav", 2, {0.2: synthesize_voice([59], 1.5)})
    env = {
        "HF_HUB_CACHE": str(hf_home / "hub"),
        "HF_ASSETS_CACHE": str(hf_home / "assets"),
        "HF_HUB_OFFLINE": "1",
    }

    def run(*arguments, stdin=""):
        (record,) = parse_jsonl(
            run_lemas(*arguments, "--tier", "full", stdin=stdin, cwd=tmp_path, env=env).stdout
        )
        return record

    return run


def get_model_names(record):
    return {entry["model"] for entry in record["models"].values()}


def assert_audible(path, expected_seconds):
    samples, sample_rate = soundfile.read(path)
    assert len(samples) / sample_rate == pytest.approx(expected_seconds, abs=1e-3)
    assert np.isfinite(samples).all() and np.abs(samples).max() > 1e-3


def test_the_cache_holds_every_default_of_the_full_tier(hf_home):
    # lemas-edit's repository holds its own copy of the codec.
    defaults = [spec for spec in MODELS if spec.tier == "full" and spec.name != "encodec-16k"]
    assert [file for spec in defaults for file in spec.files if not any(hf_home.rglob(file))] == []


@pytest.mark.parametrize(
    ("file", "signature"),
    [
        ("rosvot/rosvot/model.pt", b"\x80\x02\x8a\x0a"),
        ("multilingual_330M.pth", b"argparse\nNamespace"),
        ("encodec_4cb2048_giga.th", b"omegaconf.dictconfig\nDictConfig"),
    ],
)
def test_stand_ins_have_the_released_container(hf_home, file, signature):
    data = next(hf_home.rglob(file)).read_bytes()
    assert signature in data and b"cuda:0" in data
    assert data.startswith(b"PK") != file.startswith("rosvot")


def test_separate_then_transcribe_notes(run_command):
    stems = run_command("separate", "song.wav", "-d", "stems", "--dereverb")
    assert_audible(stems["audio"], SONG_SECONDS)
    assert_audible(stems["accompaniment"], SONG_SECONDS)
    record = run_command("transcribe-notes", "-d", "notes", stdin=[stems])
    assert get_model_names(record) == {
        *("roformer-karaoke", "roformer-dereverb", "rmvpe", "rosvot", "mms-300m", "whisper-large-v3")
    }
    assert record["text"] == TRANSCRIPT
    assert [note["lyric"] for note in record["notes"] if note["type"] == "lyric"] == TRANSCRIPT.split()


def test_synth(run_command):
    text = ("--text", "Good morning.", "--lang", "en")
    record = run_command("synth", *text, "--prompt", "prompt.wav", *FAST_SAMPLING, "-o", "speech.wav")
    assert (record["models"]["synth"]["model"], record["models"]["synth"]["vocoder"]) == (
        "lemas-tts",
        "vocos",
    )
    assert_audible(record["audio"], record["duration"])


def test_edit(run_command):
    text = ("--text", "good morning", "--new-text", "happy morning", "--lang", "en")
    record = run_command("edit", "song.wav", *text, "--tries", 1, "-o", "edited.wav")
    assert get_model_names(record) == {"lemas-edit", "mms-300m"}
    assert [(edit["old"], edit["new"]) for edit in record["edits"]] == [("good", "happy")]
    assert_audible(record["audio"], record["duration"])


def test_sing(run_command, tmp_path):
    save_midi(tmp_path / "tune.mid", create_track(create_scale(2), create_beat_lyrics("one", "two")))
    options = ("--lang", "en", "--prompt", "prompt.wav", *FAST_SAMPLING)
    record = run_command("sing", "tune.mid", *options, "-o", "vocal.wav")
    assert (record["models"]["sing"]["model"], record["text"]) == ("soulx-singer", "one two")
    assert_audible(record["audio"], record["duration"])


def test_cover(run_command):
    record = run_command(
        "sing", "--cover", "song.wav", "--prompt", "prompt.wav", *FAST_SAMPLING, "-o", "cover.wav"
    )
    assert get_model_names(record) >= {"roformer-karaoke", "rmvpe", "soulx-singer-svc", "ecapa"}
    assert_audible(record["audio"], SONG_SECONDS)
    assert_audible(record["vocals"], SONG_SECONDS)
