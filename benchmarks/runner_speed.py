"""Throughput and memory of the runner without a model, and its scaling with workers."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import Table, measure_command
from lemas_tools.records.read import Source
from lemas_tools.runner.destination import Destination, WritingStage
from lemas_tools.runner.run import run
from lemas_tools.runner.stage import Stage
from lemas_tools.runner.workers import Workers

_LINE = (
    '{"id":"book-%d","audio":"audio/%d.flac","offset":12.5,"duration":4.25,'
    '"text":"It was the best of times, it was the worst of times.","lang":"en","speaker":"s1"}\n'
)
_LATENCY_SECONDS = 0.05


class IdentityStage(Stage):
    name = "nothing"

    def __init__(self, concurrency=1):
        self.concurrency = concurrency

    def apply(self, record):
        return [record]

    def get_resume_key(self):
        return {}


class NameClaimingStage(WritingStage):
    """Claims an output name for every record, and writes no file."""

    name = "naming"

    def make(self, record):
        return [record]

    def get_resume_key(self):
        return {}


class SleepingStage(Stage):
    """Simulates a model on a dedicated device: one record at a time, with no CPU use."""

    name = "wait"

    def apply(self, record):
        time.sleep(_LATENCY_SECONDS)
        return [record]


def measure_runner(sizes=(500_000, 10_000_000)) -> Table:
    """Time whole processes, including start-up."""
    small, large = sizes
    cases = [
        ("stdout", "plain", "-", small),
        ("Resumable `.jsonl`", "plain", "out.jsonl", small),
        ("Resumable `.jsonl`", "plain", "out.jsonl", large),
        ("Resumable `.jsonl.zst`", "plain", "out.jsonl.zst", small),
        ("Resumable `.jsonl.gz`", "plain", "out.jsonl.gz", small),
        ("Resumable `.jsonl`, with every file name claimed", "names", "out.jsonl", small),
        ("Resumable `.jsonl`, through a model stage's threads", "threads", "out.jsonl", small),
    ]
    table: Table = [("Output", "Records", "Records/s", "Peak memory")]
    with tempfile.TemporaryDirectory() as directory:
        for count in sizes:
            with Path(directory, f"{count}.jsonl").open("w") as file:
                file.writelines(_LINE % (index, index // 1000) for index in range(count))
        for name, kind, output, count in cases:
            target = output if output == "-" else Path(directory, output)
            usage = measure_command(
                [sys.executable, "-m", __name__, kind, Path(directory, f"{count}.jsonl"), target], "/dev/null"
            )
            table.append((name, f"{count:,}", f"{count / usage.seconds:,.0f}", f"{usage.megabytes:.0f} MB"))
    return table


def measure_workers(max_record_count=800) -> Table:
    """Measure throughput by worker count. Each worker gets `max_record_count` / 8 records."""
    table: Table = [("Workers", "Records/s", "Speed-up", "With start-up")]
    single_worker_rate = None
    for worker_count in (1, 2, 4, 8):
        count = max_record_count * worker_count // 8
        start_time = time.perf_counter()
        with Workers(worker_count).start(SleepingStage) as stage:
            seconds = run(stage, [[{"id": index} for index in range(count)]], Path("/dev/null")).seconds
        total_seconds, single_worker_rate = (
            time.perf_counter() - start_time,
            single_worker_rate or count / seconds,
        )
        records_per_second = count / seconds
        table.append(
            (
                str(worker_count),
                f"{records_per_second:.1f}",
                f"{records_per_second / single_worker_rate:.2f}x",
                f"{count / total_seconds / single_worker_rate:.2f}x",
            )
        )
    return table


if __name__ == "__main__":
    kind, manifest, output = sys.argv[1], *map(Path, sys.argv[2:])
    stages = {
        "plain": IdentityStage(),
        "threads": IdentityStage(5),
        "names": NameClaimingStage(Destination.from_options(manifest.parent)),
    }
    run(stages[kind], Source([manifest]), output)
