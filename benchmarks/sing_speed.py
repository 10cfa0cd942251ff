"""SoulX-Singer at full size on stand-in weights, against a float32 baseline."""

import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.common import SHARED, Table, measure_command
from lemas_tools.models.fetch import ModelFiles, fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.audio import BAND_COUNT, HOP, MEL_VARIANCE
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.models.vocos.network import load_vocos
from lemas_tools.networks.flow import create_seeded_noise
from lemas_tools.networks.loading import select_prefix
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.synthesis.schedules import FlowSampling
from support.singing_baseline import BaselineSampler
from support.standins.singing import create_scale_segment, create_tone, write_from_kit

TIMED_STEP_COUNT = 2
DEFAULT_STEP_COUNT = 32
DURATIONS = ((5, 10), (10, 20))
"""Pairs of prompt and segment durations, in seconds."""


@cache
def _write_model() -> ModelFiles:
    _write_model.temporary_directory = tempfile.TemporaryDirectory()  # removed when the process ends
    kit = SHARED / "conformance" / "soulx-singer"
    return fetch_model(str(write_from_kit(kit, "full", Path(_write_model.temporary_directory.name))))


def _load_singer(files: ModelFiles, precision: str, step_count: int) -> SoulxSinger:
    return SoulxSinger(files, Runtime.choose("full", precision=precision), FlowSampling(steps=step_count))


class _TimedFunction:
    """Wraps a function, and stores the `result` and `seconds` of its last call."""

    def __init__(self, function) -> None:
        self.function = function

    def __call__(self, *arguments):
        start_time = time.perf_counter()
        self.result = self.function(*arguments)
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        self.seconds = time.perf_counter() - start_time
        return self.result


def _run_timed(
    singer: SoulxSinger, prompt_seconds: float, seconds: float
) -> tuple[_TimedFunction, _TimedFunction]:
    """Sing one segment. Return the timers of the whole call and of the sampler."""
    voice, timed_total = (
        singer.encode_prompt(create_tone(prompt_seconds), create_scale_segment(prompt_seconds)),
        _TimedFunction(singer.sing),
    )
    with patch.object(singer.decoder, "sampler", _TimedFunction(singer.decoder.sampler)) as sampler:
        timed_total(voice, create_scale_segment(seconds), "score", 0, 0)
    return timed_total, sampler


@torch.inference_mode()
def measure_speed() -> Table:
    singer = _load_singer(_write_model(), "auto", TIMED_STEP_COUNT)
    checkpoint = SoulxCheckpoint(_write_model(), "sing", Runtime.choose("full", precision="float32").hardware)
    sampler = _TimedFunction(
        BaselineSampler(checkpoint.tensors, checkpoint.head_count, checkpoint.pitch_table.device)
    )
    vocoder = load_vocos(
        select_prefix(checkpoint.tensors, "vocoder.model."), HOP, False, checkpoint.pitch_table.device
    )

    @_TimedFunction
    def sing_baseline(voice, segment, step_count):
        tokens, token_indices, bins = singer.build_inputs(voice, segment, "score", 0)
        features = singer.encoder(tokens)[token_indices] + checkpoint.pitch_table[bins]
        noise = create_seeded_noise(len(token_indices) - len(voice.mel), BAND_COUNT, 0).to(features.device)
        return vocoder(sampler(voice.mel, features, noise, step_count)[None])

    def estimate_seconds(timed_total: _TimedFunction, timed_sampler: _TimedFunction) -> tuple[float, float]:
        step_seconds = timed_sampler.seconds / TIMED_STEP_COUNT
        return step_seconds, timed_total.seconds + (DEFAULT_STEP_COUNT - TIMED_STEP_COUNT) * step_seconds

    _run_timed(singer, 1, 3)
    sing_baseline(singer.encode_prompt(create_tone(1), create_scale_segment(1)), create_scale_segment(1), 1)
    table = [
        ("Prompt + segment", "Per step: baseline", "lemas", "Ratio", "32 steps: baseline", "lemas", "Ratio")
    ]
    for prompt_seconds, seconds in DURATIONS:
        if not checkpoint.pitch_table.is_cpu:
            _run_timed(singer, prompt_seconds, seconds)  # captures the graph
        lemas_times = estimate_seconds(*_run_timed(singer, prompt_seconds, seconds))
        sing_baseline(
            singer.encode_prompt(create_tone(prompt_seconds), create_scale_segment(prompt_seconds)),
            create_scale_segment(seconds),
            TIMED_STEP_COUNT,
        )
        pairs = zip(estimate_seconds(sing_baseline, sampler), lemas_times, strict=True)
        cells = [
            cell
            for baseline_seconds, lemas_seconds in pairs
            for cell in (
                f"{baseline_seconds:.1f} s",
                f"{lemas_seconds:.1f} s",
                f"{baseline_seconds / lemas_seconds:.2f}x",
            )
        ]
        table.append((f"{prompt_seconds} + {seconds} s", *cells))
    return table


def measure_precision() -> Table:
    """Compare the default precision with float32 at the default step count, in natural-log mel units."""
    expected, actual = (
        _run_timed(_load_singer(_write_model(), name, DEFAULT_STEP_COUNT), 0.5, 3)[1].result[0]
        for name in ("float32", "auto")
    )
    error = (actual - expected).abs() * MEL_VARIANCE**0.5
    cells = f"{error.mean():.3f}", f"{error.max():.3f}", f"{(actual - expected).norm() / expected.norm():.1%}"
    return [("Mean error in log-mel", "Max", "Relative"), cells]


def measure_memory() -> Table:
    table = [("Segments of 5 s", "Peak memory")]
    for segment_count in (2, 12):
        usage = measure_command(
            [sys.executable, "-m", __name__, _write_model().name, str(segment_count)], "/dev/null"
        )
        table.append((str(segment_count), f"{usage.megabytes:,.0f} MB"))
    return table


if __name__ == "__main__":
    singer = _load_singer(fetch_model(sys.argv[1]), "auto", 1)
    for _ in range(int(sys.argv[2])):
        _run_timed(singer, 1, 5)
