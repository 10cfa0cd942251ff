"""The CLI as a subprocess: pipes, signals and exit statuses."""

import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from scripts import generate
from tests.conftest import LEMAS, as_jsonl, parse_jsonl, run_lemas


@pytest.fixture
def write_manifest(tmp_path):
    """Return a function that writes a manifest of `count` records with the same audio file."""
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, (32000, 1)).astype(np.float32)

    def write(count, name="clip.m4a", **third_record_fields):
        write_audio(tmp_path / name, Audio(noise, 16000))
        records = [
            {"id": n, "audio": name, "text": "so be it", "lang": "en", "mine": [n]} for n in range(count)
        ]
        records[2] |= third_record_fields
        (tmp_path / "in.jsonl").write_text(as_jsonl(records))
        return tmp_path / "in.jsonl"

    return write


@pytest.mark.parametrize(("options", "status"), [((), 1), (("--max-errors", 1), 0)])
def test_pitfall_1_a_bad_record_does_not_affect_others(write_manifest, tiny_mms, options, status):
    result = run_lemas(
        "align", write_manifest(5, audio="gone.wav"), "--model", tiny_mms, *options, expected_status=status
    )
    records = parse_jsonl(result.stdout)
    assert [(record["id"], "words" in record) for record in records] == [(n, n != 2) for n in range(5)]
    assert records[2]["error"]["code"] == "missing_audio"
    assert "2: " in result.stderr and "gone.wav does not exist" in result.stderr
    assert "5 in, 5 out, 1 failed" in result.stderr


def test_pitfall_2_a_pipe_carries_only_records_and_closes_quietly(write_manifest, tiny_mms):
    manifest, command = write_manifest(3000), shlex.join(LEMAS)
    pipeline = (
        f"cat in.jsonl | {command} align -q --model {tiny_mms} | {command} filter -q --no-defaults | head -1"
    )
    result = subprocess.run(["bash", "-o", "pipefail", "-c", f"{pipeline}; echo ${{PIPESTATUS[@]:1}} >&2"],
                            cwd=manifest.parent, capture_output=True, text=True)  # fmt: skip
    (record,) = parse_jsonl(result.stdout)
    assert (record["mine"], record["audio"]) == ([0], str(manifest.with_name("clip.m4a")))
    assert result.stderr == "0 0 0\n"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_pitfall_3_a_killed_job_resumes_to_the_same_result(write_manifest, tiny_mms, stop):
    manifest = write_manifest(1000 if stop == signal.SIGKILL else 200, "clip.wav")
    output, partial_output = manifest.with_name("out.jsonl"), manifest.with_name("out.jsonl.partial")
    arguments = ["align", manifest, "--model", tiny_mms, "--device", "cpu", "-o"]
    restore_sigint = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  # CI may run with it ignored
    with subprocess.Popen(
        [*LEMAS, *arguments, output], stderr=subprocess.PIPE, preexec_fn=restore_sigint
    ) as process:
        while process.poll() is None and not (
            partial_output.exists() and partial_output.stat().st_size > 10_000
        ):
            time.sleep(0.005)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0 and not output.exists()
    assert " resumed" in run_lemas(*arguments, output).stderr
    run_lemas(*arguments, manifest.with_name("uninterrupted.jsonl"))
    assert output.read_bytes() == manifest.with_name("uninterrupted.jsonl").read_bytes()


@pytest.mark.parametrize("arguments", [["--help"], ["filter"], ["align", "--help"], ["models"]])
def test_pitfall_5_light_commands_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", *LEMAS[1:], *arguments]
    imports = subprocess.run(command, input="", capture_output=True, text=True, check=True).stderr
    assert "typer" in imports and " torch\n" not in imports and " numpy\n" not in imports


def test_pitfall_5_only_the_models_in_use_are_needed(write_manifest, tiny_mms, tmp_path):
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1", "LEMAS_TIER": "full"}
    assert (
        len(parse_jsonl(run_lemas("align", write_manifest(3), "--model", tiny_mms, env=offline).stdout)) == 3
    )
    message = run_lemas("align", write_manifest(3), env=offline, expected_status=3).stderr.splitlines()[-1]
    assert "model.safetensors" in message and "lemas models pull mms-300m" in message


def test_align_accepts_one_audio_file_with_a_transcript(write_manifest, tiny_mms):
    directory = write_manifest(3).parent
    (directory / "clip.txt").write_bytes("\ufeffSo be\r\nit.\r\n".encode())
    arguments = "clip.m4a", "--text-file", "clip.txt", "--lang", "EN", "--model", tiny_mms
    (record,) = parse_jsonl(run_lemas("align", *arguments, cwd=directory).stdout)
    assert (record["id"], record["lang"]) == ("clip", "en")
    assert [word["word"] for word in record["words"]] == ["So", "be", "it."]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["gone.jsonl"], 2, "does not exist"),
        (["in.jsonl", "-o", "in.jsonl"], 2, "already an input"),
        (["in.jsonl", "-o", "out.wav"], 2, "records"),
        (["in.jsonl", "--text", "hello"], 2, "one audio file"),
        (["in.jsonl", "--shard", "4/4"], 2, "I from 0"),
        (["in.jsonl", "--lang", "klingon"], 2, "--lang"),
        (["in.jsonl", "--model", "whisper-small"], 2, "not for align"),
        (["in.jsonl", "--device", "cuda:99"], 3, "not available"),
    ],
)
def test_bad_usage_names_its_cause(write_manifest, arguments, status, cause):
    result = run_lemas("align", *arguments, cwd=write_manifest(3).parent, expected_status=status)
    assert cause in result.stderr and not result.stdout


def test_a_device_file_is_written_to_and_never_replaced(write_manifest):
    assert (
        "No space left" in run_lemas("filter", write_manifest(3), "-o", "/dev/full", expected_status=1).stderr
    )
    run_lemas("filter", write_manifest(3), "--rejects", os.devnull)
    assert not os.path.isfile(os.devnull)  # noqa: PTH113


def test_generated_files_are_current():
    stale = [path.name for path, text in generate.generate_files().items() if path.read_text("utf-8") != text]
    assert not stale, "run `make generated`"


@pytest.mark.parametrize(
    ("command_line", "expected_completion"),
    [
        ("lemas al", "align"),
        ("lemas align --pap", "--paper"),
        ("lemas align --tier l", "light"),
        ("lemas align x", ""),
    ],
)
def test_bash_completion(command_line, expected_completion):
    script = (
        f"COMP_WORDS=({command_line}); COMP_CWORD={command_line.count(' ')}; _lemas; echo ${{COMPREPLY[@]}}"
    )
    result = subprocess.run(
        ["bash", "-c", "\n".join([*generate.generate_bash_completion(), script])],
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == expected_completion
