"""The flow model at full size on stand-in weights, against PyPI's f5-tts."""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import torch

from benchmarks.common import SHARED, Table, install_peer_environment, load_records, measure_command
from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.kernels.hardware import count_cpu_cores, set_thread_count
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.flow import create_seeded_noise
from lemas_tools.networks.layers import Linear
from lemas_tools.networks.loading import optimize_module
from lemas_tools.networks.tts_mel import BAND_COUNT, HOP
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SpeechPrompt
from lemas_tools.synthesis.full import FullEngine, FullOptions
from lemas_tools.synthesis.infill import InfillRequest
from lemas_tools.synthesis.prompts import read_prompt
from lemas_tools.synthesis.schedules import FlowSampling
from support.standins.synthesis import write_from_kit

STEP_COUNT = 4
SECONDS_PER_BYTE = 0.07
TEXTS = [
    "The library opens at nine, and the reading room an hour later than that.",
    "Please leave the parcel with a neighbour.",
    "After the storm the whole village came out to clear the road that leads down to the harbour.",
    "We counted seven herons by the river.",
]
_STOP_AT_FIRST_STEP = """
import os
from lemas_cli.main import main
from lemas_tools.models.flow_tts.network import Dit
Dit.__call__ = lambda *_: os._exit(0)
main()
"""


@cache
def _prepare_job() -> dict:
    temporary_directory = tempfile.TemporaryDirectory()
    directory = write_from_kit(SHARED / "conformance", "v1", "full", Path(temporary_directory.name))
    clip = next(
        record
        for record in load_records("timing")
        if record["source"] == "ljspeech" and 4 < record["duration"] < 6
    )
    write_audio(directory / "prompt.wav", Audio(read_prompt(clip["audio"])[:, None], SYNTH_SAMPLE_RATE))
    _prepare_job.temporary_directory = temporary_directory  # removed when the process ends
    return {"model": str(directory), "prompt": str(directory / "prompt.wav"), "prompt_text": clip["text"]}


def _build_peer_command(**job) -> list[str]:
    return [
        install_peer_environment("f5-tts", "f5-tts==1.1.22"),
        str(Path(__file__).with_name("peer_f5.py")),
        json.dumps(_prepare_job() | job),
    ]


def _parse_sentence(text: str) -> Sentence:
    return Sentence(tuple(read_words(text, "en")), "en")


def _load_engine(precision: str, step_count: int):
    runtime = Runtime.choose("full", precision=precision)
    engine = FullEngine(
        fetch_model(_prepare_job()["model"], "synth"), runtime, FullOptions(FlowSampling(steps=step_count))
    )
    voice = engine.create_voice(
        SpeechPrompt(read_prompt(_prepare_job()["prompt"]), _parse_sentence(_prepare_job()["prompt_text"]))
    )
    voice.reference()
    return engine, voice


def _measure_matmul_rate(precision: str) -> float:
    """Return the total operations per second with a 1024 x 1024 x 2048 product on each core."""
    hardware = Runtime.choose("full", precision=precision).hardware
    layer = optimize_module(Linear(1024, 2048), hardware)
    x, repeat_count = torch.randn(1, 1024, 1024).to(hardware.device, hardware.dtype), 40
    worker_count = count_cpu_cores() if hardware.is_cpu else 1

    def multiply_matrices(_) -> None:
        set_thread_count(1)
        [layer(x) for _ in range(repeat_count)][-1].cpu()

    with ThreadPoolExecutor(worker_count) as pool:
        list(pool.map(multiply_matrices, range(worker_count)))
        start_time = time.perf_counter()
        list(pool.map(multiply_matrices, range(worker_count)))
    return worker_count * repeat_count * 2 * 1024 * 1024 * 2048 / (time.perf_counter() - start_time)


def measure_speed() -> Table:
    cases = {"one sentence": TEXTS[:1], "four sentences": TEXTS}
    runs = [
        {"texts": texts, "seconds": SECONDS_PER_BYTE * len("".join(texts)), "steps": STEP_COUNT}
        for texts in cases.values()
    ]
    warm_up = {"texts": TEXTS[:1], "seconds": 1, "steps": 1}
    _, *peer_times = json.loads(
        subprocess.check_output(_build_peer_command(runs=[warm_up, *runs]), stderr=subprocess.DEVNULL)
    )

    engine, voice = _load_engine("auto", STEP_COUNT)
    matmul_rates = [_measure_matmul_rate(precision) for precision in ("auto", "float32")]
    engine.speak(voice, _parse_sentence("Ready."), 0.1, 0)
    table = [("Input", "f5-tts", "lemas", "Ratio", "GOP/s", "Of the default's matrix rate", "Of float32's")]
    for (name, texts), peer_seconds in zip(cases.items(), peer_times, strict=True):
        start_time = time.perf_counter()
        with ThreadPoolExecutor(len(texts)) as pool:
            list(
                pool.map(
                    lambda text: engine.speak(voice, _parse_sentence(text), SECONDS_PER_BYTE * len(text), 0),
                    texts,
                )
            )
        seconds = time.perf_counter() - start_time
        frame_counts = [
            len(voice.reference().mel) + SECONDS_PER_BYTE * len(text) * SYNTH_SAMPLE_RATE / HOP
            for text in texts
        ]
        operation_rate = (
            sum(
                2 * STEP_COUNT * 22 * frame_count * (16 * 1024**2 + 4 * frame_count * 1024)
                for frame_count in frame_counts
            )
            / seconds
        )
        utilizations = (
            f"{operation_rate / matmul_rate:.0%} of {matmul_rate / 1e9:.0f}" for matmul_rate in matmul_rates
        )
        table.append(
            (
                name,
                f"{peer_seconds:.1f} s",
                f"{seconds:.1f} s",
                f"{peer_seconds / seconds:.1f}x",
                f"{operation_rate / 1e9:.0f}",
                *utilizations,
            )
        )
    return table


def measure_cold_start() -> Table:
    job = _prepare_job()
    peer_command = _build_peer_command(
        runs=[{"texts": TEXTS[:1], "seconds": 5, "steps": 32}], stop_at_first_step=True
    )
    prompt_arguments = ["--prompt", job["prompt"], "--prompt-text", job["prompt_text"], "--prompt-lang", "en"]
    lemas_command = [
        sys.executable,
        "-c",
        _STOP_AT_FIRST_STEP,
        "synth",
        "--text",
        TEXTS[0],
        "--lang",
        "en",
        *prompt_arguments,
    ]
    lemas_command += ["--model", job["model"], "-o", f"{job['model']}/out.wav"]
    peer_usage, lemas_usage = (
        min(measure_command(command, "/dev/null") for _ in range(3))
        for command in (peer_command, lemas_command)
    )
    cells = (f"{usage.seconds:.1f} s, {usage.megabytes:,.0f} MB" for usage in (peer_usage, lemas_usage))
    return [("f5-tts", "lemas", "Time ratio"), (*cells, f"{lemas_usage.seconds / peer_usage.seconds:.0%}")]


def measure_precision() -> Table:
    """Compare the default precision with float32 at the default 32 steps."""
    mels = []
    for name in ("float32", "auto"):
        engine, voice = _load_engine(name, 32)
        reference = voice.reference()._replace(mel=voice.reference().mel[:100])
        ids = [engine.checkpoint.vocabulary[letter] for letter in TEXTS[1]]
        mels.append(
            engine.infiller().fill(InfillRequest(reference, ids, create_seeded_noise(250, BAND_COUNT, 0)))[
                100:
            ]
        )
    error = mels[1] - mels[0]
    cells = f"{error.abs().mean():.3f}", f"{error.abs().max():.3f}", f"{error.norm() / mels[0].norm():.1%}"
    return [("Mean error in log-mel", "Max", "Relative"), cells]
