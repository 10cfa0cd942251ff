"""The speed and memory of `lemas split`, against `lemas filter --no-defaults`, which only copies."""

import json
import tempfile
from pathlib import Path

from benchmarks.common import LEMAS, Table, measure_command


def _write_manifest(path, record_count):
    """Every clip has its own file, which is the most keys that a corpus can have."""
    with path.open("w") as file:
        for index in range(record_count):
            speaker = index // 20
            record = {"id": f"c{index}", "audio": f"{speaker}/{index}.flac", "speaker": f"s{speaker}"}
            record |= {
                "lang": ("en", "de", "zh")[speaker % 3],
                "duration": 2 + index % 17,
                "text": "word " * 12,
            }
            print(json.dumps(record), file=file)


def measure_split_speed(record_counts=(1000, 100_000, 600_000)) -> Table:
    table = [("Records", "Seconds", "Records a second", "Peak MB", "Time against `filter`")]
    with tempfile.TemporaryDirectory() as directory:
        manifest, output = Path(directory, "in.jsonl"), Path(directory, "out.jsonl")
        for count in record_counts:
            _write_manifest(manifest, count)
            seconds, megabytes = measure_command([*LEMAS, "split", manifest], output)
            baseline = measure_command([*LEMAS, "filter", "--no-defaults", manifest], output).seconds
            figures = f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{megabytes:.0f}"
            table.append((f"{count:,}", *figures, f"{seconds / baseline:.1f}x"))
    return table
