"""RMVPE and ROSVOT at full size on one core and stand-in weights, against their float32 baselines."""

import time
from functools import partial

import numpy as np
import torch

from benchmarks.common import DATA, SHARED, Table
from benchmarks.notes_baseline import BaselineRmvpe, BaselineRosvot
from lemas_tools.audio.read import stream_mono
from lemas_tools.kernels.hardware import choose_hardware, set_thread_count
from lemas_tools.models.checkpoint import read_yaml
from lemas_tools.models.rmvpe.network import Rmvpe, RmvpeConfig
from lemas_tools.models.rosvot import features
from lemas_tools.models.rosvot.network import Rosvot, RosvotConfig
from lemas_tools.networks.loading import load_network
from lemas_tools.records.read import read_records
from support.kits.standin import state_dict

SECONDS = 10
KITS = SHARED / "conformance"


def read_phrase(sample_rate):
    record = next(iter(read_records(DATA / "singing/manifest.jsonl")))
    return torch.from_numpy(np.concatenate(list(stream_mono(record["audio"], sample_rate, 0, SECONDS))))


def compare_with_baseline(name, baseline, build, inputs):
    """Yield a row per variant: the best of four interleaved runs. `build(hardware)` is a network."""
    default_hardware = choose_hardware("cpu")
    runs = {"plain float32": baseline, "lemas float32": build(choose_hardware("cpu", "float32"))}
    runs[f"lemas {default_hardware.precision}"] = build(default_hardware)
    seconds, outputs = dict.fromkeys(runs, np.inf), {}
    for variant, run in [*runs.items()] * 4:
        start_time = time.process_time()
        outputs[variant] = run(inputs)
        seconds[variant] = min(seconds[variant], time.process_time() - start_time)
    expected = outputs["plain float32"]
    for variant, elapsed_seconds in seconds.items():
        error = (outputs[variant] - expected).norm() / expected.norm()
        yield (
            name,
            variant,
            f"{SECONDS / elapsed_seconds:.1f}",
            f"{seconds['plain float32'] / elapsed_seconds:.2f}x",
            f"{error:.1e}",
        )


@torch.inference_mode()
def measure_note_networks() -> Table:
    set_thread_count(1)
    rows = [("Network", "Path", "Times real time", "Speed-up", "Relative difference")]
    tensors = state_dict(KITS / "rmvpe/singer.full.layout.json")
    load = partial(load_network, partial(Rmvpe, RmvpeConfig.from_tensors(tensors)), tensors)
    mel = load(choose_hardware("cpu", "float32")).compute_mel(read_phrase(16_000), True)
    rows += compare_with_baseline("RMVPE", BaselineRmvpe(tensors), load, mel)

    tensors, config = state_dict(KITS / "rosvot/full.layout.json"), read_yaml(KITS / "rosvot/full.yaml")
    frame_count = features.to_frame_index(SECONDS)
    pitch, unvoiced = features.quantize_pitch(np.linspace(150, 400, frame_count))
    bands = features.compute_mel(read_phrase(features.SAMPLE_RATE), frame_count)
    inputs = features.RosvotInputs(bands, pitch, unvoiced, (torch.arange(len(pitch)) % 70 == 69).long())
    load = partial(load_network, partial(Rosvot, RosvotConfig.from_tensors(tensors, config)), tensors)
    rows += compare_with_baseline("ROSVOT", BaselineRosvot(tensors), load, inputs)
    return rows
