"""WER, SIM and MOS of the LEMAS and OpenAudio outputs that the LEMAS authors published."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.common import LEMAS, Table, get_manifest_path

_OVERALL, _BY_LANGUAGE = "task+system", "task+system+lang"


def measure_published_outputs() -> Table:
    with tempfile.TemporaryDirectory() as directory:
        summary = Path(directory, "summary.json")
        options = ["--tier", "light", "--metrics", "wer,sim,mos", "--by", f"{_OVERALL},{_BY_LANGUAGE}"]
        command = [*LEMAS, "eval", get_manifest_path("anchors"), *options, "--summary", summary, "--quiet"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        groups = json.loads(summary.read_text("utf-8"))["by"]
    overall = [((*name.split("+"), "all"), group) for name, group in groups[_OVERALL].items()]
    by_language = [(tuple(name.split("+")), group) for name, group in groups[_BY_LANGUAGE].items()]
    by_language.sort(key=lambda row: (row[0][0], row[0][2]))  # by task, then language
    return [
        ("Task", "System", "Language", "Clips", "WER, pooled", "WER, mean", "SIM", "MOS"),
        *((*names, *_format_metrics(group)) for names, group in overall + by_language),
    ]


def _format_metrics(group):
    error_rates = (f"{group[name]:.1%}" for name in ("wer_pooled", "wer_mean"))
    return str(group["records"]), *error_rates, f"{group['sim']:.3f}", f"{group['mos']:.2f}"
