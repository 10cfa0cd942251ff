import json
import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import typer

from lemas_tools import read_records, write_records
from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.model_check import espeak
from lemas_tools.models.fetch import fetch_model
from support.standins.synthesis import write_tiny
from tests.conftest import load_or_skip

RECIPES = Path(__file__).parents[1] / "recipes"
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "TIER": "light"}
TRANSCRIPTS = [
    "The ferry leaves from the old harbour early in the morning, and comes back at night.",
    "We walked home along the river and talked about the long summer before us.",
    "Nobody knew why the lights went out.",
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Three good records, one with the wrong text, and one with no audio."""
    load_or_skip(fetch_model, "wav2vec2-base")
    directory = tmp_path_factory.mktemp("corpus")
    for number, text in enumerate(TRANSCRIPTS):
        write_audio(
            directory / f"{number}.wav",
            Audio(np.pad(espeak.synthesize_speech(text), 4000)[:, None], espeak.SAMPLE_RATE),
        )
    rows = [(str(number), number, text) for number, text in enumerate(TRANSCRIPTS)]
    rows += [("wrong", 2, "Please bring two loaves of bread today."), ("missing", 9, TRANSCRIPTS[0])]
    write_records(
        [
            {"id": name, "audio": str(directory / f"{n}.wav"), "text": text, "lang": "en"}
            for name, n, text in rows
        ],
        directory / "corpus.jsonl",
    )
    return directory / "corpus.jsonl"


def build_make_command(recipe, output_directory, *settings):
    return ["make", "-j2", "-f", RECIPES / f"{recipe}.mk", f"OUT={output_directory}", *settings]


def run_make(*arguments, should_fail=False):
    result = subprocess.run(build_make_command(*arguments), env=ENVIRONMENT, capture_output=True, text=True)
    assert bool(result.returncode) == should_fail and "Traceback" not in result.stderr, result.stderr
    return result.stdout


def read_ids(path):
    return sorted(record["id"] for record in read_records(path))


def test_a_speech_corpus_resumes_after_a_kill_and_reuses_slurm_shards(corpus, tmp_path):
    task = ["bash", RECIPES / "align.sbatch", "2", corpus, tmp_path]
    subprocess.run(task, env=ENVIRONMENT | {"SLURM_ARRAY_TASK_ID": "1"}, check=True)
    settings = "speech-corpus", tmp_path, f"CORPUS={corpus}", "SHARDS=2", "EVAL_PER_LANGUAGE=1"

    with subprocess.Popen(build_make_command(*settings), env=ENVIRONMENT, start_new_session=True) as process:
        while process.poll() is None and not list(tmp_path.glob("aligned/0-of-2*")):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)

    assert "--shard 1/2" not in run_make(*settings)
    held_out, train = read_ids(tmp_path / "eval.jsonl"), read_ids(tmp_path / "train.jsonl.zst")
    assert len(held_out) == 1 and sorted(held_out + train) == ["0", "1", "2"]
    assert read_ids(tmp_path / "dropped.jsonl.zst") == ["missing", "wrong"]
    assert (tmp_path / "report.html").exists()
    assert "lemas" not in run_make(*settings, "--no-print-directory")


# Logs each command. In place of a model, it copies the records, which already have every stage's fields.
FAKE_LEMAS = """#!/bin/bash
echo "$*" >> "$0.log"
case $1 in
  separate | diarize | align | measure)
    exec {python} -m lemas_cli filter "$2" --no-defaults -q -o "${{@: -1}}" ;;
  *) exec {python} -m lemas_cli "$@" ;;
esac
"""


def test_a_raw_corpus_is_exported_with_the_hours_dropped_by_cause(tmp_path, monkeypatch):
    (fake := tmp_path / "lemas").write_text(FAKE_LEMAS.format(python=sys.executable))
    fake.chmod(0o755)
    monkeypatch.setitem(ENVIRONMENT, "PATH", f"{tmp_path}:{ENVIRONMENT['PATH']}")
    write_audio(tmp_path / "talk.wav", Audio(np.sin(np.arange(16_000, dtype=np.float32))[:, None] / 2, 8000))
    clip = {"audio": str(tmp_path / "talk.wav"), "duration": 1.8, "text": "Good morning.", "speaker": "a"}
    records = [
        clip | {"id": name, "quality": {"music": music}} for name, music in (("dry", 0), ("jingle", 1))
    ]
    write_records(records, tmp_path / "raw.jsonl")
    settings = "raw-corpus", tmp_path / "out", f"RAW={tmp_path / 'raw.jsonl'}", "FORMAT=csv"

    run_make(*settings, "FILTER=--min-duration 5", should_fail=True)
    assert "dropped: music 1 50.0% 0.001" in " ".join(run_make(*settings).split())
    assert [
        (record["id"], record["split"]) for record in read_records(tmp_path / "out/corpus.jsonl.zst")
    ] == [("dry", "train")]
    assert len(list(tmp_path.glob("out/csv/**/*.wav"))) == 1
    for name, *arguments in map(str.split, fake.with_suffix(".log").read_text().splitlines()):
        command = typer.main.get_command(import_module(f"lemas_cli.{name}").app)
        command.make_context(name, arguments)  # raises for an unknown option


def test_a_singing_corpus_has_notes_and_lyrics(corpus, tmp_path):
    song = next(record for record in read_records(corpus) if record["id"] == "1")
    write_records([song], tmp_path / "songs.jsonl")
    run_make("singing-corpus", tmp_path, f"SONGS={tmp_path / 'songs.jsonl'}")
    [phrase] = read_records(tmp_path / "clean.jsonl.zst")
    assert phrase["text"] == TRANSCRIPTS[1] and any(note["lyric"] == "river" for note in phrase["notes"])
    assert all(Path(phrase[field]).exists() for field in ("audio", "accompaniment", "f0", "midi"))


def test_fine_tuning_compares_the_tuned_model_with_its_base(corpus, tmp_path):
    voice = {"prompt": str(corpus.with_name("2.wav")), "prompt_text": TRANSCRIPTS[2], "prompt_lang": "en"}
    write_records([{"id": "a", "text": "Good morning.", "lang": "en", **voice}], tmp_path / "lines.jsonl")
    inputs = f"CORPUS={corpus}", f"LINES={tmp_path / 'lines.jsonl'}", f"BASE={write_tiny(tmp_path / 'base')}"
    fast_settings = "TRAIN=--config tiny --steps 2 --lora 2", "SYNTH=--steps 2", "METRICS=mos"
    run_make("fine-tune", tmp_path, *inputs, *fast_settings)
    [before], [after] = (read_records(tmp_path / f"{phase}.scored.jsonl") for phase in ("before", "after"))
    assert before["models"]["synth"]["model"] != after["models"]["synth"]["model"]
    assert 1 <= after["metrics"]["mos"] <= 5 and (tmp_path / "report.html").exists()


def test_a_failed_gate_fails_the_ci_job_and_leaves_its_reports(tmp_path):
    load_or_skip(fetch_model, "kokoro")
    (tmp_path / "lines.jsonl").write_text(json.dumps({"id": "a", "text": "Good morning.", "lang": "en"}))
    settings = f"LINES={tmp_path / 'lines.jsonl'}", "METRICS=mos", "REQUIRE=mos>=3 mos>=5"
    run_make("ci-eval", tmp_path, *settings, should_fail=True)
    assert (tmp_path / "junit.xml").read_text().count("<failure") == 1
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize("recipe", ["speech-corpus", "fine-tune", "train-tts"])
def test_recordings_too_long_for_the_filter_are_segmented(recipe, tmp_path):
    commands = run_make(recipe, tmp_path, f"CORPUS={__file__}", f"LINES={__file__}", "--dry-run").splitlines()
    [align] = [command for command in commands if command.startswith("lemas align")]
    assert "--segment-long" in align.split()
