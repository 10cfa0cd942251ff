"""Dataset access and command timing shared by the benchmarks."""

import json
import subprocess
import sys
import sysconfig
import tempfile
import venv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lemas_tools.records.read import read_records

LEMAS = [sys.executable, "-m", "lemas_cli"]
SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data"

Table = list[tuple[str, ...]]
"""A header and its rows."""

# A child inherits its parent's peak RSS, so commands are started from a small intermediate process.
_TIMER_SCRIPT = """
import resource, subprocess, sys, time
with open(sys.argv[1], "wb") as output:
    start_time = time.perf_counter()
    subprocess.run(sys.argv[2:], stdout=output, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float


def measure_command(command, output) -> ResourceUsage:
    """Run `command` with stdout written to the path `output`. Return its wall time and peak memory."""
    seconds, max_rss = subprocess.check_output(
        [sys.executable, "-c", _TIMER_SCRIPT, output, *command]
    ).split()
    return ResourceUsage(float(seconds), int(max_rss) / (2**20 if sys.platform == "darwin" else 2**10))


@cache
def run_command(*command):
    """Return the records that `command` prints and its `ResourceUsage`. Cached, so tables share a run."""
    with tempfile.NamedTemporaryFile() as output:
        usage = measure_command(command, output.name)
        return [json.loads(line) for line in output], usage


def run_align(manifest_path, *options):
    return run_command(*LEMAS, "align", manifest_path, "--tier", "light", *options)


def run_peer_aligner(manifest_path, model_directory):
    return run_command(sys.executable, "-m", "benchmarks.peer_aligner", model_directory, manifest_path)


def get_manifest_path(name):
    return DATA / name / "manifest.jsonl"


def load_records(name):
    return list(read_records(get_manifest_path(name)))


def install_peer_environment(name: str, *requirements: str) -> str:
    """Return the interpreter of build/peers/`name`, which adds `requirements` to the project's packages."""
    environment_directory = Path(__file__).parents[1] / "build" / "peers" / name
    python = environment_directory / "bin" / "python"
    if not (environment_directory / "installed").exists():
        venv.create(environment_directory, with_pip=True, clear=True)
        (next(environment_directory.glob("lib/*/site-packages")) / "lemas.pth").write_text(
            sysconfig.get_path("purelib")
        )
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        (environment_directory / "installed").touch()
    return str(python)
