"""Time and memory of every light-tier command, from the shell and from Python, at two input sizes."""

import compileall
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import command_inputs as inputs
from benchmarks.common import LEMAS, Table, measure_command

_PYTHON_TEMPLATE = """
import time
start_time = time.perf_counter()
from lemas_tools import read_records, write_records
{imports}
input_path, output_path, prompt = {paths}
{build}
build_end_time = time.perf_counter()
{run}
print(build_end_time - start_time, time.perf_counter() - build_end_time)
"""


class CommandBenchmark(NamedTuple):
    """One command, as shell `arguments` and as Python code (`imports`, `build` and `run`).

    Both can refer to `input_path`, `output_path` (a directory or a file stem) and `prompt` (a voice prompt).
    """

    write_input: Callable[[Path, int], str]
    sizes: tuple[int, int]
    arguments: str
    imports: str
    build: str = ""
    run: str = "write_records(stage(read_records(input_path)), output_path + '.jsonl')"


def _create_model_benchmark(
    write_input, sizes, command_line: str, stage: str, stage_arguments: str = ""
) -> CommandBenchmark:
    build = f"stage = {stage}({stage_arguments}{stage_arguments and ', '}tier='light')"
    command_line += " --tier light -o {output_path}.jsonl"
    return CommandBenchmark(write_input, sizes, command_line, f"from lemas_tools import {stage}", build)


_START_UP_RUN_COUNT = 3
_CLIP_COUNTS, _DURATIONS, _RECORD_COUNTS = (1, 10), (3, 100), (1, 100_000)
_PROMPT_ARGUMENTS = "-d {output_path} --prompt {prompt}", "output_path, prompt=prompt"
BENCHMARKS = {
    "separate": _create_model_benchmark(
        inputs.write_song, _DURATIONS, "separate {input_path} -d {output_path}", "Separate", "output_path"
    ),
    "align": _create_model_benchmark(inputs.write_clips, _CLIP_COUNTS, "align {input_path}", "Align"),
    "filter": CommandBenchmark(
        inputs.write_aligned_records,
        _RECORD_COUNTS,
        "filter {input_path} -o {output_path}.jsonl",
        "from lemas_tools import Filter",
        "stage = Filter()",
    ),
    "transcribe-notes": _create_model_benchmark(
        inputs.write_vocal,
        _DURATIONS,
        "transcribe-notes {input_path} -d {output_path}",
        "TranscribeNotes",
        "folder=output_path",
    ),
    "train": CommandBenchmark(
        inputs.write_corpus,
        (2, 20),
        "train tts {input_path} -d {output_path} --config tiny --steps {size}",
        "from lemas_tools import train",
        run="train('tts', input_path, output_path, 'tiny', steps={size})",
    ),
    "synth": _create_model_benchmark(
        inputs.write_sentences,
        _CLIP_COUNTS,
        "synth {input_path} " + _PROMPT_ARGUMENTS[0],
        "Synth",
        _PROMPT_ARGUMENTS[1],
    ),
    "edit": _create_model_benchmark(
        inputs.write_edits, _CLIP_COUNTS, "edit {input_path} -d {output_path}", "Edit", "output_path"
    ),
    "sing": _create_model_benchmark(
        inputs.write_score,
        _DURATIONS,
        "sing {input_path} " + _PROMPT_ARGUMENTS[0],
        "Sing",
        _PROMPT_ARGUMENTS[1],
    ),
    "sing --cover": _create_model_benchmark(
        inputs.write_song,
        _DURATIONS,
        "sing --cover {input_path} " + _PROMPT_ARGUMENTS[0],
        "Cover",
        _PROMPT_ARGUMENTS[1],
    ),
    "eval": _create_model_benchmark(
        inputs.write_generated_clips,
        _CLIP_COUNTS,
        "eval {input_path} --metrics wer,sim,mos",
        "Eval",
        "'wer,sim,mos'",
    ),
    "import": CommandBenchmark(
        inputs.write_csv,
        _RECORD_COUNTS,
        "import {input_path} --format csv -o {output_path}.jsonl",
        "from lemas_tools.stages.import_ import import_records",
        run="write_records(import_records([input_path], 'csv'), output_path + '.jsonl')",
    ),
    "export": CommandBenchmark(
        inputs.write_aligned_records,
        _RECORD_COUNTS,
        "export {input_path} -o {output_path}.ctm",
        "from lemas_tools.stages.export import export_records",
        run="export_records(read_records(input_path), output=output_path + '.ctm')",
    ),
}


def build_shell_command(
    benchmark: CommandBenchmark, size: int, input_path: Path, output_path: Path
) -> list[str]:
    fields = {"input_path": input_path, "output_path": output_path, "prompt": inputs.PROMPT, "size": size}
    return [*LEMAS, *(argument.format(**fields) for argument in benchmark.arguments.split())]


def build_python_command(
    benchmark: CommandBenchmark, size: int, input_path: Path, output_path: Path
) -> list[str]:
    paths, run = tuple(map(str, (input_path, output_path, inputs.PROMPT))), benchmark.run.format(size=size)
    return [
        sys.executable,
        "-c",
        _PYTHON_TEMPLATE.format(**benchmark._asdict() | {"paths": paths, "run": run}),
    ]


def measure_commands() -> Table:
    for package in ("cli", "lemas_tools"):  # as pip does when it installs them
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    table = [("Command", "Input", "Shell", "Peak memory", "Python: build", "Run", "Peak memory")]
    for name, benchmark in BENCHMARKS.items():
        with tempfile.TemporaryDirectory() as directory:  # warm-up: downloads and compilation
            benchmark.write_input(input_path := Path(directory, "input.jsonl"), benchmark.sizes[0])
            measure_command(
                build_shell_command(benchmark, benchmark.sizes[0], input_path, Path(directory, "out")),
                os.devnull,
            )
        table += iterate_rows(name)
    return table


def measure_start_up() -> Table:
    """Each command on its minimal input, alternating with `import torch`. The fastest runs count."""
    table = [("Command", "Time", "`import torch`", "Ratio")]
    for name in ("align", "synth", "edit"):
        benchmark, times = BENCHMARKS[name], []
        with tempfile.TemporaryDirectory() as directory:
            benchmark.write_input(input_path := Path(directory, "input.jsonl"), 1)
            for run in range(_START_UP_RUN_COUNT):
                command = build_shell_command(benchmark, 1, input_path, Path(directory, str(run)))
                commands = command, [sys.executable, "-c", "import torch"]
                times.append([measure_command(x, os.devnull).seconds for x in commands])
        seconds, baseline = map(min, zip(*times, strict=True))
        table.append((f"`{name}`", f"{seconds:.2f} s", f"{baseline:.2f} s", f"{seconds / baseline:.2f}"))
    return table


def iterate_rows(name: str) -> Iterator[tuple[str, ...]]:
    for size in BENCHMARKS[name].sizes:
        with tempfile.TemporaryDirectory() as directory:
            yield f"`{name}`", *_measure_row(BENCHMARKS[name], size, Path(directory))


def _measure_row(benchmark: CommandBenchmark, size: int, directory: Path) -> list[str]:
    input_path, stdout_path = directory / "input.jsonl", directory / "stdout"
    label = benchmark.write_input(input_path, size)
    shell_usage = measure_command(
        build_shell_command(benchmark, size, input_path, directory / "shell"), stdout_path
    )
    python_usage = measure_command(
        build_python_command(benchmark, size, input_path, directory / "python"), stdout_path
    )
    build_seconds, run_seconds = map(float, stdout_path.read_text().split())
    times = [
        f"{seconds:.{1 if seconds >= 1 else 2}f} s"
        for seconds in (shell_usage.seconds, build_seconds, run_seconds)
    ]
    return [
        label,
        times[0],
        f"{shell_usage.megabytes:,.0f} MB",
        *times[1:],
        f"{python_usage.megabytes:,.0f} MB",
    ]
