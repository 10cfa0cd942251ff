"""Speed of `align` as a whole process, and its scaling to recordings of several hours."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.common import SHARED, Table, get_manifest_path, load_records, run_align, run_peer_aligner
from lemas_tools.audio.read import stream_mono
from lemas_tools.models.fetch import fetch_model
from lemas_tools.records.write import write_records
from support.standins.speech import write_mms

SAMPLE_RATE = 16_000


def measure_throughput() -> Table:
    table = [("Model", "Input", "Audio", "Baseline", "lemas", "Speed-up", "Times real time")]
    light_model = fetch_model("wav2vec2-base").directory
    with tempfile.TemporaryDirectory() as directory:
        mms = write_mms(SHARED / "conformance/mms-aligner", "full", Path(directory, "mms"))
        single_manifest, half_manifest = Path(directory, "one.jsonl"), Path(directory, "some.jsonl")
        write_records(load_records("timing")[:1], single_manifest)
        write_records(load_records("timing")[::2], half_manifest)
        run_align(single_manifest, "--quiet")  # compiles the kernels, once per installation
        for model, options, model_directory, name, path in (
            ("wav2vec2-base", (), light_model, "one clip", single_manifest),
            ("wav2vec2-base", (), light_model, "142 clips", get_manifest_path("timing")),
            ("wav2vec2-base", (), light_model, "one long file", get_manifest_path("long")),
            ("MMS-300m, stand-in weights", ("--model", mms), mms, "71 clips", half_manifest),
        ):
            (aligned, usage), (_, peer_usage) = (
                run_align(path, *options),
                run_peer_aligner(path, model_directory),
            )
            audio_seconds = sum(record["duration"] for record in aligned)
            times = (f"{seconds:.1f} s" for seconds in (audio_seconds, peer_usage.seconds, usage.seconds))
            table.append(
                (
                    model,
                    name,
                    *times,
                    f"{peer_usage.seconds / usage.seconds:.1f}",
                    f"{audio_seconds / usage.seconds:.0f}",
                )
            )
    return table


def measure_long_recordings() -> Table:
    """Align a repeated recording. Drift is the mean shift of the last repetition relative to the first."""
    (chapter,) = load_records("long")
    samples = np.concatenate(list(stream_mono(chapter["audio"], SAMPLE_RATE)))
    table = [("Audio", "Words", "Time", "Time per hour", "Peak memory", "Above one clip", "Drift", "Max")]
    with tempfile.TemporaryDirectory() as directory:
        write_records(load_records("timing")[:1], Path(directory, "one.jsonl"))
        baseline_megabytes = run_align(Path(directory, "one.jsonl"))[1].megabytes
        for repeat_count in (2, 18):
            audio, path = Path(directory, f"{repeat_count}.flac"), Path(directory, f"{repeat_count}.jsonl")
            with soundfile.SoundFile(audio, "w", SAMPLE_RATE, 1) as file:
                for _ in range(repeat_count):
                    file.write(samples)
            write_records(
                [{"audio": str(audio), "lang": "en", "text": f"{chapter['text']} " * repeat_count}], path
            )
            (aligned,), usage = run_align(path)
            starts = np.array([word["start"] for word in aligned["words"]]).reshape(repeat_count, -1)
            shifts = 1000 * (
                starts - starts[0] - np.arange(repeat_count)[:, None] * len(samples) / SAMPLE_RATE
            )
            duration_hours = aligned["duration"] / 3600
            table.append(
                (
                    f"{duration_hours:.2f} h",
                    f"{starts.size:,}",
                    f"{usage.seconds:.0f} s",
                    f"{usage.seconds / duration_hours:.0f} s",
                    f"{usage.megabytes:,.0f} MB",
                    f"{usage.megabytes - baseline_megabytes:,.0f} MB",
                    f"{shifts[-1].mean():+.1f} ms",
                    f"{np.abs(shifts).max():.0f} ms",
                )
            )
    return table
