"""The speed of each stage with its device work replayed from a cache: the most that could feed a GPU."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import is_dataclass
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks import command_inputs as inputs
from benchmarks.common import Table, load_records
from lemas_tools import Align, Eval, Separate, Synth, TranscribeNotes, Workers, read_records, train
from lemas_tools.alignment import bands
from lemas_tools.alignment.emissions import EmissionEncoder
from lemas_tools.audio.read import read_audio_info
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks import tts_mel
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.takes.selector import TakeOptions
from lemas_tools.training.loop import TrainingLoop
from support.standins import synthesis

_ALIGN_REPEAT_COUNT = 16
_LOADER_BATCH_COUNT = 100


def _compute_fingerprint(value):
    """Return a cheap hashable summary of nested arguments."""
    if isinstance(value, np.ndarray | torch.Tensor):
        return tuple(value.shape), *value.reshape(-1)[len(value) // 2 :][:1].tolist()
    if isinstance(value, list | tuple) or is_dataclass(value):
        return tuple(map(_compute_fingerprint, vars(value).values() if is_dataclass(value) else value))
    return value if isinstance(value, int | float | str) else None


def _wrap_with_cache(function: Callable, cache: dict) -> Callable:
    def look_up(*arguments):
        if (key := _compute_fingerprint(arguments)) not in cache:
            cache[key] = function(*arguments)
        return cache[key]

    return look_up


class CachedAlign(Align):
    """Only the two functions that consist of device operations are cached."""

    def __init__(self, levels: dict, log_probs: dict) -> None:
        super().__init__(tier="light", device="cpu")
        self.patches = ExitStack()
        self._cache_function(bands, "compute_band_levels", levels)
        self._cache_function(EmissionEncoder, "_compute_log_probs", log_probs)

    def _cache_function(self, owner: object, name: str, cache: dict) -> None:
        self.patches.enter_context(patch.object(owner, name, _wrap_with_cache(getattr(owner, name), cache)))


def _get_duration(record: dict) -> float:
    if "error" in record:
        raise RuntimeError(record["error"])
    return record.get("duration") or read_audio_info(record["audio"]).duration


def _measure_speed(stage, records: list[dict]) -> str:
    """The first pass fills the caches."""
    for _ in range(2):
        start_time = time.perf_counter()
        seconds = sum(_get_duration(record) for record in stage(records))
    return f"{seconds / (time.perf_counter() - start_time):,.0f}x"


def measure_align_ceiling() -> Table:
    table = [("Clips", "One process", "`--jobs 2`")]
    for name in ("timing", "speech"):
        clips = [{key: record[key] for key in ("audio", "text", "lang")} for record in load_records(name)]
        stage = CachedAlign(*(caches := ({}, {})))
        with stage.patches:
            list(stage(clips))
            speed = _measure_speed(stage, _ALIGN_REPEAT_COUNT * clips)
        with Workers(jobs=2).start(CachedAlign, *caches) as distributed:
            table.append((name, speed, _measure_speed(distributed, _ALIGN_REPEAT_COUNT * clips)))
    return table


def measure_stage_ceilings() -> Table:
    """Every batched function is cached whole, including any host work in it."""
    create_batcher = Runtime.create_batcher

    def create_cached_batcher(runtime, model, *arguments):
        return create_batcher(runtime, _wrap_with_cache(model, {}), *arguments)

    with (
        tempfile.TemporaryDirectory() as name,
        patch.object(Runtime, "create_batcher", create_cached_batcher),
    ):
        directory, options = Path(name), {"tier": "light", "device": "cpu"}
        manifest, output_directory = directory / "input.jsonl", directory / "out"

        def measure_row(command, stage, write_input, size):
            description = write_input(manifest, size)
            return f"`{command}`", description, _measure_speed(stage, list(read_records(manifest)))

        synth = Synth(
            output_directory,
            model=str(synthesis.write_tiny(directory / "model")),
            prompt=inputs.PROMPT,
            prompt_text="my love",
            full=FullOptions(FlowSampling(steps=1)),
            takes=TakeOptions(check=False),
            **options,
        )
        notes = TranscribeNotes(folder=output_directory, **options)
        return [
            ("Stage", "Input", "One process"),
            measure_row("separate", Separate(output_directory, **options), inputs.write_song, 100),
            measure_row("synth --no-check", synth, inputs.write_sentences, 16),
            measure_row("transcribe-notes", notes, inputs.write_vocal, 60),
            measure_row("eval", Eval("wer,sim,mos", **options), inputs.write_generated_clips, 10),
            (
                "`train tts` loader",
                inputs.write_corpus(manifest, 20),
                _measure_loader(manifest, directory / "run"),
            ),
        ]


def _measure_loader(manifest: Path, directory: Path) -> str:
    speeds = []

    def consume_batches(loop):
        start_time, steps = time.perf_counter(), islice(loop._prefetch_batches(), _LOADER_BATCH_COUNT)
        frame_count = sum(sum(batch.lengths) for _, batches in steps for batch in batches)
        speeds.append(frame_count * tts_mel.HOP / tts_mel.SAMPLE_RATE / (time.perf_counter() - start_time))

    with patch.object(TrainingLoop, "run", consume_batches):
        train("tts", manifest, directory, "tiny", steps=_LOADER_BATCH_COUNT)
    return f"{speeds[0]:,.0f}x"
