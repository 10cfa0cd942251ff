"""STOI and DER: agreement with reference implementations, speed and memory."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pystoi
import soundfile

from benchmarks.common import LEMAS, Table, load_records, measure_command
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.evaluation.clip import read_mono
from lemas_tools.stages.eval import Eval


def measure_stoi_agreement() -> Table:
    """Ten TIMIT voices under white noise. pystoi resamples to 10 kHz with another filter."""
    records = [record for record in load_records("timing") if record["source"] == "timit"][::10]
    table = [("SNR", "mean STOI", "pystoi", "largest difference")]
    with tempfile.TemporaryDirectory() as directory:
        for snr_db in (10, 0, -10):
            pairs = (_write_noisy_pair(Path(directory), read_mono(record), snr_db) for record in records)
            actual, expected = np.array(
                [(_compute_score("stoi", pair), _run_pystoi(pair)) for pair in pairs]
            ).T
            figures = actual.mean(), expected.mean(), np.abs(actual - expected).max()
            table.append((f"{snr_db} dB", *(f"{figure:.4f}" for figure in figures)))
    return table


def measure_eval_speed(durations=(10, 600, 3600)) -> Table:
    """pystoi needs about 0.1 GB for each minute, so it is not run on the longest input."""
    speech = read_mono(load_records("long")[0] | {"duration": 60})
    table = [("metric", "audio", "command", "peak memory", "library", "library against pystoi")]
    with tempfile.TemporaryDirectory() as directory:
        manifest = Path(directory, "manifest.jsonl")
        for seconds in durations:
            pair = _write_noisy_pair(Path(directory), np.resize(speech, seconds * SPEECH_SAMPLE_RATE), 0)
            turns = {"turns": _create_turns(seconds, 1), "ref": {"turns": _create_turns(seconds, 2)}}
            for metric, record in (("stoi", pair), ("der", turns)):
                manifest.write_text(json.dumps(record))
                usage = measure_command([*LEMAS, "eval", manifest, "--metrics", metric], f"{manifest}.out")
                _compute_score(metric, record)  # imports
                elapsed, ratio = _measure_call_seconds(partial(_compute_score, metric, record)), ""
                if metric == "stoi" and seconds <= 600:
                    ratio = f"{_measure_call_seconds(partial(_run_pystoi, pair)) / elapsed:.1f}x"
                figures = f"{usage.seconds:.2f} s", f"{usage.megabytes:.0f} MB", f"{elapsed:.3f} s"
                table.append((metric, f"{seconds:,} s", *figures, ratio))
    return table


def _write_noisy_pair(directory, samples, snr_db):
    noise = np.random.default_rng(0).standard_normal(len(samples), np.float32)
    paths = str(directory / "noisy.wav"), str(directory / "clean.wav")
    soundfile.write(
        paths[0], samples + noise * samples.std() * 10 ** (-snr_db / 20), SPEECH_SAMPLE_RATE, "FLOAT"
    )
    soundfile.write(paths[1], samples, SPEECH_SAMPLE_RATE, "FLOAT")
    return {"audio": paths[0], "ref": {"audio": paths[1]}}


def _create_turns(seconds, seed):
    generator = np.random.default_rng(seed)
    starts = generator.uniform(0, seconds, seconds // 2).tolist()
    return [{"speaker": int(generator.integers(8)), "start": start, "end": start + 3} for start in starts]


def _compute_score(metric, record):
    return next(Eval(metric)([record]))["metrics"][metric]


def _run_pystoi(record):
    return pystoi.stoi(
        *(soundfile.read(side["audio"])[0] for side in (record["ref"], record)), SPEECH_SAMPLE_RATE
    )


def _measure_call_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time
