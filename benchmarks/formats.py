"""The throughput of `import` and `export`: rows in text formats, and audio in shards."""

import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from benchmarks.common import LEMAS, Table, measure_command
from lemas_tools.records.write import write_records

_TEXT = "The birch canoe slid on the smooth planks, and sank."
_RECORDING_COUNT, _RECORDING_SECONDS, _CLIP_SECONDS, _SAMPLE_RATE = 10, 60, 5, 16000
_CSV_BASELINE = """
import csv, json, sys
for row in csv.DictReader(open(sys.argv[1], newline="")):
    print(json.dumps(row))
"""
_JSON_BASELINE = """
import json, sys
for line in open(sys.argv[1]):
    print(json.dumps(json.loads(line)))
"""
_LIBRARY_CALLS = {
    "import": "from lemas_tools import write_records; from lemas_tools.stages.import_ import import_records;"
    "write_records(import_records([{source!r}]), {output!r})",
    "export": "from lemas_tools import read_records; from lemas_tools.stages.export import export_records;"
    "export_records(read_records({source!r}), {format_name!r}, {output!r})",
}


def write_corpus(directory: Path, record_count: int, has_words: bool = False) -> Path:
    """Write a manifest of 5 s segments of ten recordings."""
    for index in range(_RECORDING_COUNT):
        if not (path := directory / f"talk{index}.wav").exists():
            noise = np.random.default_rng(index).normal(0, 0.1, _RECORDING_SECONDS * _SAMPLE_RATE)
            soundfile.write(path, noise, _SAMPLE_RATE)
    words = [
        {"word": word, "start": index / 2, "end": index / 2 + 0.375, "score": 0.9}
        for index, word in enumerate(_TEXT.split())
    ]
    spans = [
        {"audio": str(directory / f"talk{index}.wav"), "offset": offset, "speaker": f"s{index}"}
        for index in range(_RECORDING_COUNT)
        for offset in range(0, _RECORDING_SECONDS, _CLIP_SECONDS)
    ]
    fields = {"duration": _CLIP_SECONDS, "text": _TEXT, "lang": "en"} | (
        {"words": words} if has_words else {}
    )
    records = enumerate(islice(cycle(spans), record_count))
    manifest = directory / f"corpus-{record_count}-{has_words}.jsonl"
    write_records(({"id": f"clip{index}"} | span | fields for index, span in records), manifest)
    return manifest


def measure_row_formats(row_count: int = 100_000) -> Table:
    """Whole processes. The baseline converts the same input with Python's `csv` and `json`, unchecked."""
    table: Table = [
        ("Conversion", "One row, s", "Rows/s", "Library, rows/s", "Baseline, rows/s", "Ratio", "MB")
    ]
    with TemporaryDirectory() as name:
        directory = Path(name)
        stdout = directory / "stdout"

        def add_row(command: str, format_name: str, sources: list[Path], outputs: list[Path]) -> None:
            small, large = (
                measure_command([*LEMAS, command, source, "--format", format_name, "-o", output], stdout)
                for source, output in zip(sources, outputs, strict=True)
            )
            call = _LIBRARY_CALLS[command].format(
                source=str(sources[1]), output=str(outputs[1]), format_name=format_name
            )
            library = measure_command([sys.executable, "-c", call], stdout)
            script = _CSV_BASELINE if sources[1].suffix == ".csv" else _JSON_BASELINE
            baseline = measure_command([sys.executable, "-c", script, sources[1]], stdout)
            rates = (f"{row_count / usage.seconds:,.0f}" for usage in (large, library, baseline))
            ratio = f"{baseline.seconds / large.seconds:.2f}"
            table.append(
                (f"{command} {format_name}", f"{small.seconds:.2f}", *rates, ratio, f"{large.megabytes:.0f}")
            )

        manifests = [write_corpus(directory, count) for count in (1, row_count)]
        for format_name, suffix in (("csv", ".csv"), ("nemo", ".json"), ("rttm", ".rttm")):
            exports = [manifest.with_suffix(suffix) for manifest in manifests]
            add_row("export", format_name, manifests, exports)
            if format_name != "rttm":
                add_row("import", format_name, exports, [directory / "imported.jsonl"] * 2)
        aligned = [write_corpus(directory, count, has_words=True) for count in (1, row_count)]
        add_row("export", "ctm", aligned, [directory / "words.ctm"] * 2)
    return table


def measure_shard_formats(clip_counts: tuple[int, int] = (200, 800)) -> Table:
    """Each layout with its default codec, from 16 kHz WAV."""
    table: Table = [("Layout", "Audio, min", "Export, x real time", "MB", "Import, x real time", "MB")]
    for layout in ("parquet", "webdataset"):
        for clip_count in clip_counts:
            with TemporaryDirectory() as name:
                directory, seconds = Path(name), clip_count * _CLIP_SECONDS
                commands = (
                    ["export", write_corpus(directory, clip_count), "--to", layout, "-d", directory / "set"],
                    ["import", directory / "set", "-d", directory / "audio"],
                )
                usages = [measure_command([*LEMAS, *command], directory / "stdout") for command in commands]
            cells = (
                f"{value:,.0f}" for usage in usages for value in (seconds / usage.seconds, usage.megabytes)
            )
            table.append((layout, f"{seconds / 60:.0f}", *cells))
    return table
