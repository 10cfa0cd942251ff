"""The stage and the command, on a tiny flow model."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.write import write_audio
from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.files.provenance import INDEX_NAME
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.flow_tts.loader import VARIANTS, open_tts
from lemas_tools.stages.synth import Synth
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.synthesis.schedules import QUALITIES, FlowSampling
from lemas_tools.takes.selector import TakeOptions
from support.standins.synthesis import write_tiny
from tests.conftest import LEMAS, parse_jsonl, run_lemas
from tests.models.support import FileCreatingPickle
from tests.synthesis.conftest import UNCHECKED

LETTERS = [" ", *"abcdefghijklmnopqrstuvwxyzTY.,", "hao3"]


@pytest.fixture
def synth(tiny_tts, voice, tmp_path):
    def run(records, directory="out", model=tiny_tts, **options):
        options = {
            "lang": "en",
            "takes": UNCHECKED,
            "full": FullOptions(FlowSampling(steps=2)),
            **voice,
            **options,
        }
        records = [{"text": record} if isinstance(record, str) else record for record in records]
        return list(Synth(tmp_path / directory, model=str(model), **options)(records))

    return run


def read_samples(record):
    return read_audio(record["audio"]).samples


def test_a_seeded_take_is_independent_of_the_batch(synth):
    [alone] = synth(["Good morning."], "alone")
    together = synth(["Yes, for sure, all of us.", "Good morning.", "One, two, three."], "together")
    [other] = synth(["Good morning."], "other", seed=1)
    assert np.array_equal(read_samples(alone), read_samples(together[1]))
    assert not np.array_equal(read_samples(alone), read_samples(other))


@pytest.mark.parametrize("family", ["lemas", "f5"])
def test_pitfall_25_length_has_a_floor_and_rises_smoothly(synth, tiny_tts, tmp_path, family):
    model = tiny_tts if family == "lemas" else write_tiny(tmp_path / "f5", tokens=LETTERS)
    texts = [{"text": "好。", "lang": "zh"}, *("Yes" + " so" * count + "." for count in range(12))]
    plans = synth(texts, model=model, dry_run=True, full=FullOptions(variant="v1"))
    han, *seconds = (record["sentences"][0]["duration"] for record in plans)
    assert min(han, *seconds) >= 0.6 and han == pytest.approx(seconds[0], abs=0.2)
    assert np.diff(seconds).min() > 0 and np.diff(seconds).max() < 0.35


def test_pitfall_24_prompt_padding_and_level_do_not_change_the_speaking_rate(synth, voice, tmp_path):
    audio = read_audio(voice["prompt"])
    write_audio(
        tmp_path / "padded.wav", Audio(np.pad(audio.samples, ((40_000, 90_000), (0, 0))), audio.sample_rate)
    )
    write_audio(tmp_path / "quiet.wav", Audio(audio.samples / 200, audio.sample_rate), "FLOAT")
    prompts = [voice["prompt"], tmp_path / "padded.wav", tmp_path / "quiet.wav"]
    lengths = [
        synth(["Good morning to us all."], prompt=path, dry_run=True)[0]["duration"] for path in prompts
    ]
    assert lengths == pytest.approx([lengths[0]] * 3, rel=0.03)


def test_pitfall_28_a_dry_run_shows_the_reading_and_reports_unknown_symbols(synth, tmp_path):
    [record] = synth([{"text": "Es kostet 1.250,75 €.", "lang": "de"}], dry_run=True)
    [sentence] = record["sentences"]
    assert "zweihundertfünfzig Euro" in sentence["spoken"] and "(de)k" in record["unknown_symbols"]
    assert not set(record["unknown_symbols"]) & set(sentence["phonemes"])
    assert "audio" not in record and not (tmp_path / "out").exists()


def test_an_invalid_record_does_not_affect_others(synth, tmp_path):
    records = [
        {"id": "a", "text": "Yes.", "hyp": "stale", "mine": 1},
        {"id": "A", "text": "Yes."},
        {"id": "b"},
        {"id": "c", "text": "..."},
        {"id": "d", "text": "Yes.", "prompt": str(tmp_path / "absent.wav")},
        {"id": "e", "text": "Ja.", "lang": "nl"},
        {"id": "f", "text": "Yes.", "speed": 40},
        {"id": "../g", "text": "Yes."},
    ]
    results = synth(records)
    codes = [record.get("error", {}).get("code") for record in results]
    assert codes == [
        None,
        "duplicate_id",
        "no_text",
        "no_words",
        "missing_audio",
        "bad_language",
        "bad_field",
        None,
    ]
    assert results[0]["mine"] == 1 and "hyp" not in results[0]
    assert {str(path) for path in tmp_path.glob("out/[!.]*")} == {results[0]["audio"], results[-1]["audio"]}


def test_recordings_in_the_output_directory_are_never_replaced(synth, voice, tmp_path):
    (tmp_path / "out").mkdir()
    recording = shutil.copy(voice["prompt"], tmp_path / "out" / "mine.wav")
    records = [{"id": "mine", "text": "Yes."}, {"id": "new", "text": "Yes."}]
    for _ in range(2):  # the second run replaces the first run's output
        rejected, generated = synth(records)
        assert rejected["error"]["code"] == "would_overwrite" and "error" not in generated
    assert np.array_equal(read_audio(recording).samples, read_audio(voice["prompt"]).samples)


def test_a_named_file_and_its_subtitles_replace_only_generated_files(tiny_tts, voice, tiny_mms, tmp_path):
    def get_error_code(text, **options):
        takes = TakeOptions(tries=1, align_model=str(tiny_mms))
        arguments = {"lang": "en", "model": str(tiny_tts), "takes": takes, **voice, **options}
        stage = Synth(file=audio, subtitles="srt", full=FullOptions(FlowSampling(steps=1)), **arguments)
        return next(stage([{"id": "talk", "text": text}])).get("error", {}).get("code")

    audio, subtitles = Path(shutil.copy(voice["prompt"], tmp_path / "talk.wav")), tmp_path / "talk.srt"
    assert get_error_code("Yes.") == "would_overwrite"
    assert audio.read_bytes() == Path(voice["prompt"]).read_bytes()
    audio.unlink()
    subtitles.write_text("by the user")
    assert get_error_code("Yes.") == "would_overwrite" and not audio.exists()
    assert get_error_code("Yes.", force=True) is get_error_code("Today.") is None
    assert "Today." in subtitles.read_text()
    (tmp_path / INDEX_NAME).unlink()
    old_audio = audio.read_bytes()
    assert get_error_code("Yes.") == "would_overwrite" and audio.read_bytes() == old_audio


def test_a_training_checkpoint_loads_its_averaged_weights_and_the_vocabulary_under_data(tmp_path):
    source = write_tiny(tmp_path / "source", tokens=LETTERS)
    (run := tmp_path / "ckpts" / "finnish").mkdir(parents=True)
    (data := tmp_path / "data" / "finnish_char").mkdir(parents=True)
    (data / "vocab.txt").write_bytes(
        b"\xef\xbb\xbf" + (source / "vocab.txt").read_bytes().replace(b"\n", b"\r\n")
    )
    averaged = load_file(source / "model.safetensors")
    torch.save({"ema_model_state_dict": averaged, "model_state_dict": {}, "update": 5}, run / "model_last.pt")

    files = fetch_model(str(run / "model_last.pt"), "synth")
    with pytest.raises(UsageError, match="--variant v0"):
        open_tts(files)
    checkpoint = open_tts(files, variant="v0")
    assert (checkpoint.family, checkpoint.variant, checkpoint.vocabulary[" "]) == ("f5", VARIANTS["v0"], 0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda directory: (directory / "vocab.txt").unlink(), "--vocab"),
        (lambda directory: (directory / "vocab.txt").write_text("a\nb\n"), "has 2 tokens and the model 898"),
        (lambda directory: (directory / "model.safetensors").write_text("torn"), "cannot be loaded"),
        (
            lambda directory: shutil.copy(directory / "model.safetensors", directory / "b.safetensors"),
            "name one",
        ),
        (
            lambda directory: (directory / "x.yaml").write_text(
                "model: {mel_spec: {mel_spec_type: bigvgan}}"
            ),
            "another mel",
        ),
        (
            lambda directory: torch.save(
                {"x": FileCreatingPickle(directory / "ran")}, directory / "vocos/pytorch_model.bin"
            ),
            "could run code",
        ),
    ],
)
def test_a_corrupt_model_raises_a_descriptive_error(synth, tiny_tts, tmp_path, damage, message):
    damage(directory := shutil.copytree(tiny_tts, tmp_path / "broken"))
    with pytest.raises(UnavailableError, match=message):
        synth(["Yes."], model=directory)
    assert not (directory / "ran").exists()


@pytest.mark.parametrize("family", ["lemas", "f5"])
def test_presets_get_cheaper_and_keep_nearly_all_guidance(family):
    passes = []
    for quality in QUALITIES:
        schedule = FlowSampling(quality).create_schedule(family)
        full_guidance = FlowSampling(steps=len(schedule.times)).create_schedule(family)
        assert sum(schedule.step_sizes) == pytest.approx(1) and all(full_guidance.guidance)
        assert np.dot(schedule.guidance, schedule.step_sizes) >= 0.97 * np.dot(
            full_guidance.guidance, full_guidance.step_sizes
        )
        passes.append(len(schedule.times) + np.count_nonzero(schedule.guidance))
    assert passes == sorted(set(passes), reverse=True)


def test_the_command_writes_one_file_or_a_stream(tiny_tts, voice, tmp_path):
    options = [
        "synth",
        "--text",
        "Good morning.",
        "--lang",
        "en",
        "--model",
        tiny_tts,
        "--steps",
        "2",
        "--no-check",
    ]
    options += [f"--{name.replace('_', '-')}={value}" for name, value in voice.items()]
    [record] = parse_jsonl(run_lemas(*options, "-o", "hello.flac", cwd=tmp_path).stdout)
    assert (record["id"], record["prompt"]) == ("hello", voice["prompt"])
    (tmp_path / "piped.wav").write_bytes(subprocess.check_output([*LEMAS, *options, "--stream", "-q"]))
    assert np.abs(read_audio(tmp_path / "piped.wav").samples - read_samples(record)).max() <= 2**-15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folder": None, "subtitles": "srt"}, "need an output directory"),
        ({"prompt": {"array": [0.0]}}, "`sampling_rate` must be"),
        ({"prompt": "absent.wav"}, "does not exist"),
        ({"voice": "af_heart"}, "not both"),
        ({"speed": 0.0}, "between 0.5 and 3"),
        ({"duration": float("nan")}, "above 0"),
        ({"redo": ["0"]}, "numbers from 1"),
    ],
)
def test_invalid_options_are_rejected_before_any_model_is_fetched(voice, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        Synth(**{"folder": tmp_path, "model": "no such model", **voice, **options})
