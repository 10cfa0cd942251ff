"""WER and SIM of the model from recipes/train-tts.mk, by voice and by `synth` quality and precision.

The first use trains the model into build/, which takes far longer than the other benchmarks.
"""

import json
import subprocess
import time
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.common import Table, get_manifest_path, load_records
from lemas_tools.stages.eval import Eval
from lemas_tools.stages.synth import Synth
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.synthesis.schedules import QUALITIES, FlowSampling
from lemas_tools.takes.selector import TakeOptions

ROOT = Path(__file__).parents[1]
OUTPUT_DIRECTORY = ROOT / "build" / "train-tts"
PROMPT_IDS = ("bdl_arctic_a0003", "slt_arctic_a0003")
SETTINGS = [
    *((quality, "float32") for quality in QUALITIES),
    ("draft", "int8"),
    ("draft", "bfloat16"),
]


class ScoredSynthesis(NamedTuple):
    scored_records: list[dict]
    seconds: float
    """CPU time of synthesis."""


def _load_prompts() -> list[dict]:
    clips = [record for record in load_records("train") if record["id"] in PROMPT_IDS]
    return [
        {"speaker": record["speaker"], "prompt": record["audio"], "prompt_text": record["text"]}
        for record in clips
    ]


def _load_requests() -> list[dict]:
    texts, prompts = Path(__file__).with_name("train_sentences.txt").read_text().splitlines(), _load_prompts()
    return [
        {"id": f"{index:02}", "text": text, "lang": "en", "prompt_lang": "en", **prompts[index % 2]}
        for index, text in enumerate(texts)
    ]


@cache
def _train_model() -> Path:
    if not (OUTPUT_DIRECTORY / "trained").exists():
        subprocess.run(
            ["make", "-f", "recipes/train-tts.mk", f"CORPUS={get_manifest_path('train')}"],
            cwd=ROOT,
            check=True,
        )
    return OUTPUT_DIRECTORY / "run"


@cache
def _get_evaluator(metrics: str) -> Eval:
    return Eval(metrics, tier="light")


@cache
def _synthesize_and_score(quality: str, precision: str) -> ScoredSynthesis:
    """Synthesize and score every test sentence once, without checks or retakes."""
    options = {
        "full": FullOptions(FlowSampling(quality)),
        "takes": TakeOptions(check=False),
        "precision": precision,
    }
    synth = Synth(
        OUTPUT_DIRECTORY / f"{quality}-{precision}", model=str(_train_model()), tier="light", **options
    )
    list(
        synth([entry | {"id": f"warm-up-{entry['id']}", "text": "Ready."} for entry in _load_requests()[:2]])
    )
    start_time = time.process_time()
    generated_records = list(synth(_load_requests()))
    seconds = time.process_time() - start_time
    return ScoredSynthesis(list(_get_evaluator("wer,sim")(generated_records)), seconds)


def _format_wer(scored_records: list[dict]) -> str:
    error_count, word_count = (
        sum(record["metrics"][name] for record in scored_records) for name in ("wer_errors", "wer_units")
    )
    return f"{error_count / word_count:.1%} ({error_count} of {word_count})"


def _format_similarity(scored_records: list[dict]) -> str:
    return f"{fmean(record['metrics']['sim'] for record in scored_records):.3f}"


def measure_trained_voices() -> Table:
    table, prompts = (
        [("Voice", "WER", "SIM to its prompt", "SIM to the other prompt", "Closer to its prompt")],
        _load_prompts(),
    )
    for prompt, other_prompt in (prompts, prompts[::-1]):
        scored_records = [
            record
            for record in _synthesize_and_score(*SETTINGS[0]).scored_records
            if record["speaker"] == prompt["speaker"]
        ]
        cross_scored = list(
            _get_evaluator("sim")([record | {"prompt": other_prompt["prompt"]} for record in scored_records])
        )
        closer_count = sum(
            matched["metrics"]["sim"] > mismatched["metrics"]["sim"]
            for matched, mismatched in zip(scored_records, cross_scored, strict=True)
        )
        table.append(
            (
                prompt["speaker"],
                _format_wer(scored_records),
                _format_similarity(scored_records),
                _format_similarity(cross_scored),
                f"{closer_count} of {len(scored_records)}",
            )
        )
    return table


def measure_shortcuts() -> Table:
    table = [("--quality", "--precision", "WER", "SIM", "CPU seconds", "Speed")]
    for quality, precision in SETTINGS:
        (scored_records, seconds), reference_seconds = (
            _synthesize_and_score(quality, precision),
            _synthesize_and_score(*SETTINGS[0]).seconds,
        )
        times = f"{seconds:.0f}", f"{reference_seconds / seconds:.1f}x"
        table.append(
            (
                f"`{quality}`",
                f"`{precision}`",
                _format_wer(scored_records),
                _format_similarity(scored_records),
                *times,
            )
        )
    return table


def plot_loss_curve(file: Path = ROOT / "docs" / "train-tts.svg") -> None:
    """Write an SVG of the training loss, averaged over 20 steps, and of the held-out loss."""
    log = [json.loads(entry) for entry in (_train_model() / "log.jsonl").read_text().splitlines()]
    steps, held_out = (
        [entry for entry in log if entry["event"] == event] for event in ("train", "validation")
    )

    def to_pixel(step: float, loss: float) -> tuple[int, int]:
        return round(40 + 500 * step / len(steps)), round(220 - 100 * loss)

    elements = ['<rect width="600" height="260" fill="white"/>']
    for loss in (0, 0.5, 1, 1.5, 2):
        x, y = to_pixel(0, loss)
        elements.append(f'<path d="M{x} {y}h500" stroke="#ddd"/><text x="12" y="{y + 4}">{loss}</text>')
    for step in range(0, len(steps) + 1, 500):
        elements.append(f'<text x="{to_pixel(step, 0)[0]}" y="238" text-anchor="middle">{step}</text>')
    elements.append(
        '<text x="290" y="254" text-anchor="middle">step (lines: training; dots: held out)</text>'
    )
    for part, colour in (("flow", "#1f6fb4"), ("sketch", "#c8500a"), ("duration", "#2a8a3c")):
        groups = [steps[start : start + 20] for start in range(0, len(steps), 20)]
        points = [
            to_pixel(group[-1]["step"], fmean(entry["parts"][part] for entry in group)) for group in groups
        ]
        dots = [to_pixel(entry["step"], entry["parts"][part]) for entry in held_out]
        elements += [
            f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" fill="none" stroke="{colour}"/>',
            *(f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in dots if y > 0),
            f'<text x="548" y="{dots[-1][1] + 4}" fill="{colour}">{part}</text>',
        ]
    svg_tag = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 600 260" style="font: 12px sans-serif">'
    file.write_text("\n".join([svg_tag, *elements, "</svg>\n"]))
