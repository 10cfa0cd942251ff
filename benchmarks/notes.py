"""The light tier of `lemas transcribe-notes` against human labels: notes, pitch and word times."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import LEMAS, Table, load_records, run_command
from lemas_tools.audio.f0 import read_f0
from lemas_tools.audio.read import stream_mono
from lemas_tools.evaluation.metrics.notes import count_note_matches
from lemas_tools.records.write import write_records

# The constants were tuned only on these records and on the MIR-1K clips of data/stems.
TUNING_IDS = {f"ssvd-{name}" for name in (100144, 102693, 23040, 65567, 65898)} | {"jamendo-fantasma"}

_TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


@cache
def write_source_manifest(dataset, source):
    """Write the records of one `source` of `dataset` to a temporary manifest, and return its path."""
    path = Path(_TEMPORARY_DIRECTORY.name, f"{dataset}-{source}.jsonl")
    write_records([record for record in load_records(dataset) if record["source"] == source], path)
    return path


def run_lemas(command, manifest, *options):
    directory_options = () if command == "align" else ("-d", tempfile.mkdtemp(dir=_TEMPORARY_DIRECTORY.name))
    return run_command(*LEMAS, command, manifest, "--tier", "light", *directory_options, *options)


@cache
def transcribe_notes(manifest, *options):
    return run_lemas("transcribe-notes", manifest, *options)


def list_pitched_notes(notes):
    return [(note["start"], note["end"], note["pitch"]) for note in notes if note["pitch"]]


def detect_swift_f0_notes(record):
    from swift_f0 import SwiftF0, segment_notes

    notes = segment_notes(
        SwiftF0().detect(np.concatenate(list(stream_mono(record["audio"], 16_000))), 16_000)
    )
    return [(note.start, note.end, 69 + 12 * np.log2(note.pitch_hz / 440)) for note in notes]


def compute_f1(record, actual):
    expected = list_pitched_notes(record["ref"]["notes"])
    return 2 * np.array(count_note_matches(actual, expected)) / (len(actual) + len(expected))


def measure_note_accuracy() -> Table:
    scores = {}
    for source in ("ssvd", "vocadito", "opencpop"):
        manifest = write_source_manifest("singing", source)
        options_by_system = {"lemas": (), "lemas --no-lyrics": ("--no-lyrics",)}
        options_by_system |= {"lemas --fill-words": ("--fill-words",)} if source == "opencpop" else {}
        for variant, options in options_by_system.items():
            for record in transcribe_notes(manifest, *options)[0]:
                notes_by_system = {variant: list_pitched_notes(record["notes"])} | (
                    {} if options else {"SwiftF0": detect_swift_f0_notes(record)}
                )
                split = "tuned on" if record["id"] in TUNING_IDS else "held out"
                for name in [f"{source}, {split}", *["ssvd and vocadito"] * (source != "opencpop")]:
                    for system, notes in notes_by_system.items():
                        scores.setdefault((name, system), []).append(compute_f1(record, notes))
    rows = [
        (*key, str(len(clip_scores)), *(f"{mean:.3f}" for mean in np.mean(clip_scores, 0)))
        for key, clip_scores in scores.items()
    ]
    return [("Set", "System", "Clips", "F1: onset", "and pitch", "and offset"), *sorted(rows)]


def measure_pitch_accuracy() -> Table:
    correct_count = voiced_count = 0
    for record in transcribe_notes(write_source_manifest("singing", "mir1k"))[0]:
        expected = read_f0(record["ref"]["f0"])
        ratios = (
            read_f0(record["f0"]).sample_at(expected.times)[expected.hz > 0] / expected.hz[expected.hz > 0]
        )
        correct_count, voiced_count = (
            correct_count + (np.abs(np.log2(ratios + 1e-9)) < 1 / 24).sum(),
            voiced_count + len(ratios),
        )
    return [
        ("Set", "Raw pitch accuracy, unvoiced counted as wrong"),
        ("MIR-1K", f"{correct_count / voiced_count:.1%}"),
    ]


@cache
def separate_songs():
    path = Path(_TEMPORARY_DIRECTORY.name, "separated.jsonl")
    write_records(run_lemas("separate", write_source_manifest("stems", "jamendolyrics"))[0], path)
    return path


def measure_lyric_times() -> Table:
    vocals, mixtures = (
        write_source_manifest("singing", "mir1k"),
        write_source_manifest("stems", "jamendolyrics"),
    )
    runs = {
        ("MIR-1K vocals", "transcribe-notes"): transcribe_notes(vocals),
        ("MIR-1K vocals", "align"): run_lemas("align", vocals),
        ("Jamendo, separated", "transcribe-notes"): transcribe_notes(separate_songs()),
        ("Jamendo, separated", "align"): run_lemas("align", separate_songs()),
        ("Jamendo mixtures", "transcribe-notes"): transcribe_notes(mixtures),
    }
    rows = [("Set", "Command", "Words", "Mean onset error", "Median", "Within 0.3 s")]
    for (name, command), (results, _) in runs.items():
        rows.append((name, command, *_format_onset_errors(results)))
        if (held_out := [record for record in results if record["id"] not in TUNING_IDS]) != results:
            rows.append((f"{name}, held out", command, *_format_onset_errors(held_out)))
    return rows


def _format_onset_errors(results):
    pairs = (pair for record in results for pair in zip(record["words"], record["ref"]["words"], strict=True))
    errors = np.array([abs(actual["start"] - expected["start"]) for actual, expected in pairs])
    seconds = (f"{error:.3f} s" for error in (errors.mean(), np.median(errors)))
    return str(len(errors)), *seconds, f"{(errors <= 0.3).mean():.1%}"


def measure_song_speed() -> Table:
    """Time whole commands on one song."""
    song = next(record for record in load_records("stems") if record["id"] == "jamendo-fantasma")
    (stem,), usage = run_lemas("separate", song["audio"])
    options_by_system = {
        "--no-lyrics": ("--no-lyrics",),
        "with known lyrics": ("--text", song["text"]),
        "recognising": (),
    }
    usages = {"separate": usage} | {
        f"transcribe-notes {variant}": run_lemas("transcribe-notes", stem["audio"], "--lang", "es", *options)[
            1
        ]
        for variant, options in options_by_system.items()
    }
    rows = [
        (name, f"{seconds:.1f} s", f"{song['duration'] / seconds:.0f}", f"{megabytes:,.0f} MB")
        for name, (seconds, megabytes) in usages.items()
    ]
    return [("Command", "Time", "Times real time", "Peak memory"), *rows]
