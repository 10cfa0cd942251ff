"""Hours of audio per core-hour in each stage of `recipes/raw-corpus.mk`, against a plain pipeline.

The plain pipeline has the same models in float32. As in Emilia-Pipe, it separates everything, and runs DNSMOS
with ONNX Runtime on a window every second.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.common import Table
from benchmarks.conversations import DEFECTS, SAMPLE_RATE, compose_conversation
from lemas_tools import Align, Diarize, Filter, Measure, Separate, Split
from lemas_tools.audio.read import stream_mono
from lemas_tools.models.fetch import fetch_model

_RECIPE = Path(__file__).parents[1] / "recipes" / "raw-corpus.mk"
_DNSMOS_WINDOW_SAMPLES = 144_160
_WARM_UP_SECONDS = 4


@cache
def _open_dnsmos_session():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(fetch_model("dnsmos").get_weights_path(), options)


def _measure_plainly(measure, records):
    for record in measure(records):
        samples = np.concatenate(
            list(stream_mono(record["audio"], SAMPLE_RATE, record["offset"], record["duration"]))
        )
        while len(samples) < _DNSMOS_WINDOW_SAMPLES:
            samples = np.tile(samples, 2)
        for second in range(max(1, len(samples) // SAMPLE_RATE - 9)):
            window = samples[None, second * SAMPLE_RATE :][:, :_DNSMOS_WINDOW_SAMPLES]
            _open_dnsmos_session().run(None, {"input_1": window})
        yield record


def _create_stages(output_directory, is_plain):
    options = {"tier": "light", "device": "cpu", "precision": "float32" if is_plain else "auto"}
    measure = Measure(skip="dnsmos" if is_plain else (), **options)
    return {
        "separate": Separate(output_directory, if_music=not is_plain, audio_format="flac", **options),
        "diarize": Diarize(**options),
        "align --segment": Align(segment=True, **options),
        "measure": partial(_measure_plainly, measure) if is_plain else measure,
        "filter, split": lambda records: Split(dev=0, test=0)(Filter()(records)),
    }


def _measure_stage_times(stages, record):
    """Return the CPU seconds of each stage, after a short run that loads its models."""
    seconds = {}
    for records in ([record | {"id": "warm-up", "duration": _WARM_UP_SECONDS}], [record]):
        for name, stage in stages.items():
            start_time = time.process_time()
            records = list(stage(records))
            seconds[name] = time.process_time() - start_time
            assert not any("error" in result for result in records), records
    return seconds | {"all of these": sum(seconds.values())}


def _measure_recipe_time(audio_directory, output_directory):
    """Return the CPU seconds of `make` and its commands."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["make", "-f", _RECIPE, "TIER=light", f"RAW={audio_directory}", f"OUT={output_directory}"]
    start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds


def measure_corpus_speed(duration=120) -> Table:
    conversation = compose_conversation("held-out", 4, 0, duration, DEFECTS)
    audio_seconds = len(conversation.samples) / SAMPLE_RATE
    with tempfile.TemporaryDirectory() as directory:
        (audio_directory := Path(directory, "raw")).mkdir()
        record = conversation.write(audio_directory)
        actual, baseline = (
            _measure_stage_times(_create_stages(Path(directory, f"stems-{is_plain}"), is_plain), record)
            for is_plain in (False, True)
        )
        recipe_seconds = _measure_recipe_time(audio_directory, Path(directory, "recipe"))
    table = [("Stage", "lemas, hours per core-hour", "Plain", "Ratio")]
    for name, seconds in actual.items():
        speeds = f"{audio_seconds / seconds:,.1f}", f"{audio_seconds / baseline[name]:,.1f}"
        table.append((name, *speeds, f"{baseline[name] / seconds:.1f}x"))
    return [*table, ("the recipe, with export and start-up", f"{audio_seconds / recipe_seconds:.1f}", "", "")]
