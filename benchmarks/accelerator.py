"""Each CUDA path on stand-in weights: its error against float32 on the CPU, and its speed against a peer.

Each path runs in a separate process, because a device error invalidates the process's CUDA context.
The processes prepare and compile in parallel, and are timed one at a time.
`python -m benchmarks.accelerator NAME` runs one path, and shows the traceback of a failure.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import torch

from benchmarks import accelerator_song as song
from benchmarks import accelerator_speech as speech
from benchmarks.accelerator_case import ModelBenchmark
from benchmarks.accelerator_peers import install_peers
from benchmarks.accelerator_training import TrainingBenchmark
from benchmarks.common import LEMAS, Table
from lemas_tools.kernels.compilation import compile_blocks
from lemas_tools.models.runtime import Runtime

CASES: dict[str, type[ModelBenchmark]] = {
    "mms": speech.AlignmentBenchmark,
    "whisper": speech.RecognitionBenchmark,
    "dit": speech.SynthesisBenchmark,
    "dit-batch": speech.BatchSynthesisBenchmark,
    "codec": speech.CodecEditingBenchmark,
    "roformer": song.SeparationBenchmark,
    "rmvpe": song.PitchBenchmark,
    "rosvot": song.NotesBenchmark,
    "soulx": song.SingingBenchmark,
    "kokoro": speech.KokoroBenchmark,
    "training": TrainingBenchmark,
}
TOLERANCE = 0.05
"""Relative error. Rounding to bfloat16 causes 1 to 2 %; a wrong kernel or a stale graph causes far more."""

_STEP_COUNT = 4  # prepare, time, compile, time
_BYTES_PER_PROCESS = 6 << 30
_RUN_COUNT = 3
_WORKER_VARIABLES = {"OMP_NUM_THREADS": "2", "LEMAS_COMPILE": "never"}


def measure_paths(names: list[str] | None = None) -> Table:
    if not torch.cuda.is_available():
        return [("Path", "Check"), ("all", "not run: this table needs a CUDA GPU")]
    install_peers()
    hardware = f"{torch.cuda.get_device_name()}, {Runtime.choose('full', 'cuda').hardware.precision}"
    group_size = max(1, min(torch.cuda.mem_get_info()[0] // _BYTES_PER_PROCESS, torch.get_num_threads()))
    results = {}
    for group in batched(names or CASES, group_size):
        results |= run_in_processes(group)
    header = (
        "Work",
        "Error",
        "Check",
        "Eager",
        "Compiled",
        "Compile time",
        "Peak memory",
        "Peer",
        "Speed-up",
        "Command",
    )
    return [(f"Path ({hardware})", *header), *(format_row(name, result) for name, result in results.items())]


def run_in_processes(names: tuple[str, ...]) -> dict[str, dict]:
    """Step one process for each path through `iterate_steps`, and return what each has reported."""
    results: dict[str, dict] = {name: {} for name in names}
    environment = os.environ | _WORKER_VARIABLES
    processes = {
        name: subprocess.Popen(
            [sys.executable, "-m", __name__, name, "--stepped"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            env=environment,
        )
        for name in names
    }

    def advance(name: str) -> None:
        if "failure" not in results[name]:
            print(file=processes[name].stdin)
            line = processes[name].stdout.readline()
            results[name] |= json.loads(line) if line else {"failure": "see the traceback on stderr"}
            print(name, line.strip(), file=sys.stderr)

    for step in range(_STEP_COUNT):
        with ThreadPoolExecutor(1 if step % 2 else len(names)) as pool:
            list(pool.map(advance, names))
    for process in processes.values():
        process.communicate()
    return results


@torch.no_grad()
def iterate_steps(name: str, size: str = "full", device: str = "cuda") -> Iterator[dict]:
    """Yield the measurements of each step. Speeds are in multiples of real time."""
    benchmark_type, runtime = CASES[name], Runtime.choose("full", device)
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_type.write(directory := Path(temporary_directory), size)
        expected = benchmark_type(directory, size, Runtime.choose("full", "cpu", "float32")).compute_outputs()
        benchmark = benchmark_type(directory, size, runtime)

        def run_warm_up() -> float:
            # A capture, and then a replay.
            error = max(_compute_error(benchmark.compute_outputs(), expected) for _ in range(2))
            benchmark.run_workload()
            return error

        yield {"eager_error": run_warm_up()}

        result = {
            "eager": _measure_speed(benchmark.run_workload),
            "peak_bytes": torch.cuda.max_memory_reserved(),
        }
        if size == "full" and (peer := benchmark.create_peer()):
            peer.run()
            result |= {"peer_name": peer.name, "peer": _measure_speed(peer.run)}
            del peer
        torch.cuda.empty_cache()
        yield result

        if benchmark.blocks:
            start_time = time.perf_counter()
            compile_blocks(benchmark.blocks)
            yield {"compiled_error": run_warm_up(), "compile_seconds": time.perf_counter() - start_time}
            result = {"compiled": _measure_speed(benchmark.run_workload)}
        else:
            yield (result := {})
        torch.cuda.empty_cache()
        commands = benchmark.create_commands().items()
        yield result | {
            "commands": {
                label: _measure_command_speed(*arguments, "--model", directory)
                for label, arguments in commands
            }
        }


def format_row(name: str, result: dict) -> tuple[str, ...]:
    def format_value(key: str, template: str) -> str:
        return template.format(result[key]) if key in result else ""

    error = max(result.get("eager_error", torch.inf), result.get("compiled_error", 0))
    speeds = [result[key] for key in ("eager", "compiled") if key in result and "peer" in result]
    return (
        name,
        CASES[name].description,
        f"{error:.1%}",
        "pass" if error < TOLERANCE and "failure" not in result else f"**fail** {result.get('failure', '')}",
        format_value("eager", "{:,.0f}x"),
        format_value("compiled", "{:,.0f}x"),
        format_value("compile_seconds", "{:.0f} s"),
        f"{result.get('peak_bytes', 0) / 2**30:.1f} GB",
        format_value("peer_name", "{}: ") + format_value("peer", "{:,.1f}x"),
        ", ".join(f"{speed / result['peer']:.1f}" for speed in speeds),
        "; ".join(map(": ".join, result.get("commands", {}).items())),
    )


def _measure_command_speed(*arguments: object) -> str:
    """Run a whole process with its defaults, start-up included."""
    environment = {name: value for name, value in os.environ.items() if name not in _WORKER_VARIABLES}
    start_time = time.perf_counter()
    output = subprocess.check_output(
        [*LEMAS, *map(str, arguments), "--quiet"], stdin=subprocess.DEVNULL, env=environment
    )
    seconds = time.perf_counter() - start_time
    audio_seconds = sum(json.loads(line)["duration"] for line in output.splitlines())
    return f"{seconds:.1f} s, {audio_seconds / seconds:,.0f}x"


def _compute_error(outputs, expected_outputs) -> float:
    """Return the largest relative error among the outputs. NaN counts as infinite."""
    pairs = zip(outputs, expected_outputs, strict=True)
    errors = torch.stack(
        [(actual.cpu().float() - expected).norm() / expected.norm() for actual, expected in pairs]
    )
    return float(errors.nan_to_num(torch.inf).max())


def _measure_speed(run: Callable[[], float]) -> float:
    """Return the median speed. `run` returns seconds of audio, and synchronizes with the device."""
    speeds = []
    while len(speeds) < _RUN_COUNT:
        start_time = time.perf_counter()
        speeds.append(run() / (seconds := time.perf_counter() - start_time))
        if seconds > 1:
            break
    return statistics.median(speeds)


if __name__ == "__main__":
    report, sys.stdout = sys.stdout, sys.stderr  # peers write to stdout
    steps = iterate_steps(sys.argv[1])
    for _ in range(_STEP_COUNT):
        if "--stepped" in sys.argv:
            sys.stdin.readline()
        measurements = next(steps)
        print(json.dumps(measurements), file=report, flush=True)
    steps.close()
    os._exit(0)  # without waiting for torch to unload
