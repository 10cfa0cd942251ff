"""Every command answers a record before the next one is sent, so it can serve requests over a pipe."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from select import select

import numpy as np
import pytest

from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from tests.conftest import LEMAS, as_jsonl, load_or_skip

TIMEOUT_SECONDS = 120

# The commands with a model get no audio, since a failed record takes the same path through the runner.
MODEL_COMMANDS = ["align", "diarize", "measure", "separate -d out", "transcribe_notes -d out"]
MODEL_COMMANDS += ["synth -d out", "edit -d out", "sing -d out", "sing --cover --prompt a.wav -d out"]
OTHER_COMMANDS = ["filter", "eval --metrics wer", "import_", "export --to clips -d out"]


def exchange_records(requests, responses, fields):
    for record_id in ("first", "second"):
        requests.write(as_jsonl([{"id": record_id} | fields]).encode())
        assert select([responses], [], [], TIMEOUT_SECONDS)[0], f"no response to the {record_id} record"
        assert json.loads(responses.readline())["id"] == record_id


@pytest.fixture
def valid_fields(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio("a.wav", Audio(np.full((32_000, 1), 0.1, np.float32), 16_000))
    text = "see you on Monday morning"
    return {"audio": "a.wav", "duration": 2.0, "lang": "en", "text": text, "hyp": text}


@pytest.mark.parametrize("command", MODEL_COMMANDS + OTHER_COMMANDS)
def test_a_command_answers_each_record_over_fifos(command, valid_fields):
    module_name, *options = command.split()
    options += ["--tier", "light"] if command in MODEL_COMMANDS else []
    app = import_module(f"lemas_cli.{module_name}").app
    os.mkfifo("requests")
    os.mkfifo("responses")

    def run_client():
        with Path("requests").open("wb", 0) as requests:
            exchange_records(requests, responses, {} if command in MODEL_COMMANDS else valid_fields)

    with Path("responses").open("r+b", 0) as responses, ThreadPoolExecutor() as pool:
        client = pool.submit(run_client)
        try:
            load_or_skip(app, ["requests", "-o", "responses", *options], standalone_mode=False)
        finally:
            os.close(os.open("requests", os.O_RDONLY | os.O_NONBLOCK))  # in case the command never opened it
        client.result()


@pytest.mark.parametrize("command", ["import", "eval --metrics wer --jobs 2"])
def test_a_coprocess_answers_each_record(command, valid_fields):
    with subprocess.Popen(
        [*LEMAS, *command.split()], 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        exchange_records(process.stdin, process.stdout, valid_fields)
    assert process.returncode == 0
