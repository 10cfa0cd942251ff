"""Speaker similarity and intelligibility of the light engine of `lemas synth`."""

import json
import tempfile
import tomllib
from pathlib import Path

from benchmarks.common import LEMAS, Table, load_records, measure_command, run_command

_SENTENCES = {
    lang: text.splitlines()
    for lang, text in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items()
}


def measure_prompts() -> Table:
    """Score the prompts of the LEMAS listening test. English text replaces Russian and Vietnamese targets."""
    anchors = [
        record
        for record in load_records("anchors")
        if (record["task"], record["system"]) == ("tts", "lemas-tts")
    ]
    english = next(anchor for anchor in anchors if anchor["lang"] == "en")
    targets = [anchor if anchor["lang"] in _SENTENCES else english for anchor in anchors]
    requests = [
        {"text": target["text"], "lang": target["lang"], "prompt": anchor["prompt"]}
        for anchor, target in zip(anchors, targets, strict=True)
    ]
    summary, real_time_factor = _speak_and_score(requests, "wer,sim,mos")
    cells = (
        f"{summary['sim']:.3f}",
        f"{summary['mos']:.2f}",
        f"{summary['wer_pooled']:.1%}",
        f"{real_time_factor:.2f}",
    )
    return [("Prompts", "SIM", "MOS", "WER, pooled", "Real-time factor"), (str(len(requests)), *cells)]


def measure_languages() -> Table:
    """Score each language in its default voice. Chinese errors count characters."""
    requests = [{"text": text, "lang": lang} for lang, texts in _SENTENCES.items() for text in texts]
    groups = _speak_and_score(requests, "wer")[0]["by"]["lang"]
    return [tuple(groups), tuple(f"{group['wer_pooled']:.1%}" for group in groups.values())]


def _speak_and_score(requests, metrics):
    """Return the `eval` summary and the real-time factor of the whole `synth` command."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path, summary = (
            Path(directory, name) for name in ("in.jsonl", "out.jsonl", "summary.json")
        )
        input_path.write_text(
            "".join(
                json.dumps({"id": str(index), **request}) + "\n" for index, request in enumerate(requests)
            )
        )
        usage = measure_command(
            [*LEMAS, "synth", input_path, "-d", Path(directory, "speech"), "--tier", "light"], output_path
        )
        options = ["--tier", "light", "--metrics", metrics, "--by", "lang", "--summary", summary]
        scored_records, _ = run_command(*LEMAS, "eval", output_path, *options)
        return json.loads(summary.read_text("utf-8")), usage.seconds / sum(
            record["duration"] for record in scored_records
        )
