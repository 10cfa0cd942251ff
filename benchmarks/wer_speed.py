"""Speed of WER scoring against transformers' Whisper pipeline, as whole processes."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import LEMAS, Table, load_records, run_command
from lemas_tools import Eval, write_records


def measure_wer_scoring() -> Table:
    table = [("Clips", "Audio", "Pipeline", "lemas", "Speed-up", "Pipeline WER", "lemas WER")]
    # The pipeline rejects clips over 30 s unless timestamps are requested.
    real_records = [record for record in load_records("speech") if record["duration"] <= 30]
    with tempfile.TemporaryDirectory() as directory:
        for name, clips in (("generated", load_records("anchors")), ("real", real_records)):
            write_records(clips, path := Path(directory, f"{name}.jsonl"))
            lemas_records, lemas_usage = run_command(
                *LEMAS, "eval", path, "--metrics", "wer", "--tier", "light"
            )
            peer_records, peer_usage = run_command(
                sys.executable, "-m", "benchmarks.peer_recognizer", "openai/whisper-small", path
            )
            seconds = sum(record["duration"] for record in clips), peer_usage.seconds, lemas_usage.seconds
            ratio = f"{peer_usage.seconds / lemas_usage.seconds:.1f}"
            error_rates = (
                _format_pooled_wer(Eval(metrics=["wer"])(peer_records)),
                _format_pooled_wer(lemas_records),
            )
            table.append(
                (f"{len(clips)} {name}", *(f"{value:.0f} s" for value in seconds), ratio, *error_rates)
            )
    return table


def _format_pooled_wer(scored_records):
    errors, units = zip(
        *((record["metrics"]["wer_errors"], record["metrics"]["wer_units"]) for record in scored_records),
        strict=True,
    )
    return f"{sum(errors) / sum(units):.2%}"
