"""`lemas separate`: the RoFormer against `bs-roformer`, and the light separator on real songs."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import (
    LEMAS,
    SHARED,
    Table,
    get_manifest_path,
    install_peer_environment,
    load_records,
    run_command,
)
from lemas_tools.audio.read import read_audio
from lemas_tools.evaluation.metrics.sdr import compute_distortion_ratios
from lemas_tools.kernels.hardware import count_cpu_cores
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.roformer.loader import load_roformer
from lemas_tools.models.runtime import Runtime
from support.kits import standin

_KIT = SHARED / "conformance/mel-roformer"
# Later versions of either package load other tensors, or silently give other results.
_PEER_REQUIREMENTS = ("bs-roformer==0.3.10", "rotary-embedding-torch==0.6.5")
_CHUNK_SIZE = 485_100
_DEVELOPMENT_CLIPS = slice(0, 10, 2)  # of the MIR-1K clips; the rest were held out


def measure_speed() -> Table:
    """Time the lead-vocal model on stand-in weights and 11 s chunks of a song, excluding loading.

    Both use all cores: the peer on one chunk, and lemas on one chunk per core.
    """
    song = read_audio(
        next(record for record in load_records("stems") if record["source"] == "jamendolyrics")["audio"]
    )
    chunks = [
        song.samples[index * _CHUNK_SIZE // 2 :][:_CHUNK_SIZE] for index in range(2, 2 + count_cpu_cores())
    ]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        standin.write(_KIT / "karaoke.full.layout.json", directory / "model.ckpt")
        shutil.copyfile(_KIT / "karaoke.full.yaml", directory / "config.yaml")
        np.save(directory / "chunks.npy", chunks[:1])
        peer_command = (
            install_peer_environment("bs-roformer", *_PEER_REQUIREMENTS),
            Path(__file__).with_name("peer_separator.py"),
        )
        (peer_seconds,), _ = run_command(
            *peer_command, directory, directory / "chunks.npy", directory / "vocals.npy"
        )
        expected = np.concatenate(np.load(directory / "vocals.npy"))
        table = [("Method", "Time per chunk", "CPU time", "Speed-up", "Agreement with the peer")]
        table.append(("bs-roformer, float32", *(f"{seconds:.1f} s" for seconds in peer_seconds), "1.0", ""))
        for precision in ("float32", "auto"):
            runtime = Runtime.choose("full", "cpu", precision)
            batcher = runtime.create_batcher(
                load_roformer(fetch_model(directory_name), runtime.hardware).extract, len, 0
            )
            list(batcher.map([chunks[0][:8820]]))
            start_times = time.perf_counter(), time.process_time()
            actual, *_ = batcher.map(chunks)
            lemas_seconds = np.subtract((time.perf_counter(), time.process_time()), start_times) / len(chunks)
            times = (f"{seconds:.1f} s" for seconds in lemas_seconds)
            cells = (
                f"{peer_seconds[0] / lemas_seconds[0]:.1f}",
                f"{compute_distortion_ratios(actual, expected).sdr:.0f} dB",
            )
            table.append((f"lemas, {runtime.hardware.precision}", *times, *cells))
    return table


def measure_quality() -> Table:
    """Return the mean SI-SDR over clips, and the speed of the whole command on data/stems."""
    with tempfile.TemporaryDirectory() as directory:
        separated, usage = run_command(
            *LEMAS, "separate", get_manifest_path("stems"), "--tier", "light", "-d", directory
        )
        scores = {
            record["id"]: _compute_si_sdr_pair(record) for record in separated if "vocals" in record["ref"]
        }
    development_ids = [name for name in scores if name.startswith("mir1k")][_DEVELOPMENT_CLIPS]
    groups = {
        "All with stems": list(scores),
        "MIR-1K, development": development_ids,
        "MIR-1K, held out": [
            name for name in scores if name.startswith("mir1k") and name not in development_ids
        ],
        "MUSDB18, held out": [name for name in scores if not name.startswith("mir1k")],
    }
    speed = f"{sum(record['duration'] for record in separated) / usage.seconds:.0f}"
    table = [("Clips", "Count", "Mixture", "Vocal", "Gain", "Min gain", "Times real time")]
    for group, names in groups.items():
        mixture_si_sdr, vocal_si_sdr = np.array([scores[name] for name in names]).T
        statistics = (
            mixture_si_sdr.mean(),
            vocal_si_sdr.mean(),
            (vocal_si_sdr - mixture_si_sdr).mean(),
            (vocal_si_sdr - mixture_si_sdr).min(),
        )
        table.append((group, str(len(names)), *(f"{decibels:.1f} dB" for decibels in statistics), speed))
        speed = ""
    return table


def _compute_si_sdr_pair(record):
    vocals = read_audio(record["ref"]["vocals"]).samples
    return [
        compute_distortion_ratios(read_audio(record[field]).samples, vocals).si_sdr
        for field in ("mixture", "audio")
    ]
