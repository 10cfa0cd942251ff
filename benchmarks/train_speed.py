"""Frames per second of `train tts`, against the training step of PyPI's f5-tts at the same size."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import LEMAS, Table, install_peer_environment, load_records
from lemas_tools.models.flow_tts.network import HEAD_SIZE
from lemas_tools.training.tts.config import PRESETS

CLIP_COUNT = 400
BATCH_FRAMES = 1600
STEP_COUNTS = {"tiny": 22, "small": 5}
WARM_UP_STEPS = 2


def _measure_peer(preset: str, clips: list[dict]) -> np.ndarray:
    """Return a row per step: frame count, padded frame count, and seconds."""
    config = PRESETS[preset]
    sizes = {"dim": config.width, "depth": config.depth, "heads": config.width // HEAD_SIZE}
    sizes |= {"text_dim": config.text_width, "conv_layers": config.text_depth}
    job = {"records": clips, "sizes": sizes, "batch_frames": BATCH_FRAMES, "steps": STEP_COUNTS[preset]}
    command = [
        install_peer_environment("f5-tts", "f5-tts==1.1.22"),
        Path(__file__).with_name("peer_f5_train.py"),
    ]
    stdout = subprocess.check_output(command, input=json.dumps(job), text=True, stderr=subprocess.DEVNULL)
    return np.array(json.loads(stdout.splitlines()[-1]))[WARM_UP_STEPS:]


def _measure_lemas(preset: str, directory: Path) -> np.ndarray:
    """Return the columns of `_measure_peer`, and the seconds spent waiting for data."""
    overrides = {
        "preset": preset,
        "steps": STEP_COUNTS[preset],
        "batch_frames": BATCH_FRAMES,
        "held_out": 0,
        "samples": 0,
    }
    (config := directory / "config.yaml").write_text(
        json.dumps(overrides | {"word_timed": False, "optimizer": "adamw"})
    )
    options = ["-d", directory / preset, "--config", config, "--cache", directory / "features", "--quiet"]
    subprocess.run([*LEMAS, "train", "tts", directory / "clips.jsonl", *options], check=True)
    steps = []
    for line in map(json.loads, (directory / preset / "log.jsonl").read_text().splitlines()):
        seconds = line["frames"] / line["frames_per_second"]
        steps.append(
            [line["frames"], line["frames"] / (1 - line["padding"]), seconds, seconds * line["data_wait"]]
        )
    return np.array(steps)[WARM_UP_STEPS:]


def measure_training_speed() -> Table:
    table = [("Size", "f5-tts, frames/s", "lemas", "Ratio", "Padding, f5-tts", "lemas", "Data wait")]
    clips = load_records("train")[:CLIP_COUNT]
    with tempfile.TemporaryDirectory() as directory_name:
        (Path(directory_name) / "clips.jsonl").write_text("".join(json.dumps(clip) + "\n" for clip in clips))
        for preset in STEP_COUNTS:
            peer_totals, lemas_totals = (
                _measure_peer(preset, clips).sum(0),
                _measure_lemas(preset, Path(directory_name)).sum(0),
            )
            frame_rates = [totals[0] / totals[2] for totals in (peer_totals, lemas_totals)]
            fractions = [
                1 - peer_totals[0] / peer_totals[1],
                1 - lemas_totals[0] / lemas_totals[1],
                lemas_totals[3] / lemas_totals[2],
            ]
            cells = (
                *(f"{frame_rate:,.0f}" for frame_rate in frame_rates),
                f"{frame_rates[1] / frame_rates[0]:.2f}x",
            )
            table.append((f"`{preset}`", *cells, *(f"{fraction:.1%}" for fraction in fractions)))
    return table
