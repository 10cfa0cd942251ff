import os
import subprocess
import sys
from pathlib import Path

from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.run_directory import read_run
from tests.conftest import parse_jsonl

TOY_PROGRAM = ["-m", "tests.training.toy"]


def read_saved_run(directory):
    return read_run(fetch_model(str(directory)), "tts")


def read_log(directory, event="train"):
    return [line for line in parse_jsonl((directory / "log.jsonl").read_text()) if line["event"] == event]


def read_step_history(directory):
    """Return each step's log fields, without its timings."""
    return [
        [line[key] for key in ("step", "loss", "learning_rate", "frames")] for line in read_log(directory)
    ]


def run_toy_command(corpus, directory, *options, launcher=(sys.executable,), env=None):
    arguments = ["train", "tts", corpus, "-d", directory, "--config", "tiny", "--device", "cpu", *options]
    return subprocess.run(
        [*launcher, *TOY_PROGRAM, *map(str, arguments), "--precision", "float32"],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | (env or {}),
        timeout=600,
    )
