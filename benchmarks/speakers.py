"""Diarization and raw-audio segmentation, on conversations of the held-out voices."""

import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

from benchmarks.common import LEMAS, Table, measure_command
from benchmarks.conversations import DEFECTS, SAMPLE_RATE, compose_conversation
from lemas_tools import Align, Diarize
from lemas_tools.audio.spans import measure_coverage
from lemas_tools.evaluation.metrics.der import compute_diarization_errors

_CONDITIONS = {
    "Clean": {},
    "A third defective, with a guest": {"defects": DEFECTS, "has_guest": True},
    "Pauses under 80 ms": {"pause_range": (0, 0.08)},
}
_MIN_SECOND_SPEAKER_SECONDS = 0.2


def measure_diarization(speaker_counts=range(1, 9)) -> Table:
    rows = [("Conversations", "Words with the right speaker", "DER", "Exact speaker count")]
    stage = Diarize(tier="light")
    for seed, (name, options) in enumerate(_CONDITIONS.items(), 10):
        with tempfile.TemporaryDirectory() as directory:
            records = [
                compose_conversation("held-out", count, seed, 30 + 12 * count, **options).write(
                    Path(directory)
                )
                for count in speaker_counts
            ]
            results = list(stage(records))
        totals = Counter()
        for result in results:
            turns, reference = result["turns"], result["ref"]
            totals["correct"] += count_correct_words(reference["words"], turns)
            totals["words"] += len(reference["words"])
            totals["exact"] += len(_get_speakers(turns)) == len(_get_speakers(reference["turns"]))
            errors = compute_diarization_errors(_get_triples(turns), _get_triples(reference["turns"]))
            totals["errors"] += errors.missed + errors.false_alarm + errors.confusion
            totals["seconds"] += errors.reference
        accuracy, der = totals["correct"] / totals["words"], totals["errors"] / totals["seconds"]
        rows.append((name, f"{accuracy:.1%}", f"{der:.1%}", f"{totals['exact']} of {len(results)}"))
    return rows


def measure_diarization_speed(minutes=(10, 180)) -> Table:
    """The audio repeats a conversation of four voices."""
    rows = [("Audio", "Command, x real time", "Peak memory", "Library, x real time")]
    samples = compose_conversation("held-out", 4, 0, 100).samples
    stage = Diarize(tier="light")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "talk.flac")
        for count in minutes:
            sample_count = count * 60 * SAMPLE_RATE
            with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
                for start in range(0, sample_count, len(samples)):
                    file.write(samples[: sample_count - start])
            usage = measure_command(
                [*LEMAS, "diarize", path, "--tier", "light"], Path(directory, "out.jsonl")
            )
            start_time = time.perf_counter()
            list(stage([{"audio": path}]))
            library_speed = count * 60 / (time.perf_counter() - start_time)
            command_speed = count * 60 / usage.seconds
            rows.append(
                (f"{count} min", f"{command_speed:.0f}", f"{usage.megabytes:.0f} MB", f"{library_speed:.0f}")
            )
    return rows


def measure_raw_segments(cases=((2, 11), (3, 10), (6, 13), (8, 15)), duration=85) -> Table:
    """Run `align --segment` on defective conversations. `cases` are pairs of a speaker count and a seed."""
    totals = Counter()
    with tempfile.TemporaryDirectory() as directory:
        stage = Align(tier="light", segment=True)
        for count, seed in cases:
            record = compose_conversation("held-out", count, seed, duration, DEFECTS, True).write(
                Path(directory)
            )
            totals.update(count_segment_results(record["ref"], list(stage([record]))))
    return [
        ("Measure", "Result"),
        ("Words in a segment that has text", f"{totals['covered'] / totals['words']:.1%}"),
        (
            "Words with the right speaker, overlapping turns excluded",
            f"{totals['correct'] / totals['solo']:.1%}",
        ),
        ("Segments in the right language", f"{totals['language']} of {totals['segments']}"),
        ("Segments with two speakers and no `overlaps`", f"{totals['unmarked']} of {totals['segments']}"),
        ("Segments with one speaker and `overlaps`", f"{totals['false_alarms']} of {totals['segments']}"),
    ]


def count_segment_results(reference, segments):
    segments = [segment for segment in segments if segment["text"]]
    spans = np.array([(segment["offset"], segment["offset"] + segment["duration"]) for segment in segments])
    word_spans = np.array([(word["start"], word["end"]) for word in reference["words"]])
    turns = [
        {"speaker": segment["speaker"], "start": start, "end": end}
        for segment, (start, end) in zip(segments, spans, strict=True)
    ]
    counts = Counter(words=len(word_spans), segments=len(segments))
    counts["covered"] = (measure_coverage(word_spans, spans) > np.diff(word_spans)[:, 0] / 2).sum()
    # A segment has one speaker, so it cannot be right for both voices of an overlap.
    overlapping_turns = [turn for turn in reference["turns"] if turn["defect"] == "overlap"]
    solo_words = [
        word
        for word in reference["words"]
        if not any(turn["start"] <= word["start"] < turn["end"] for turn in overlapping_turns)
    ]
    counts.update(solo=len(solo_words), correct=count_correct_words(solo_words, turns))
    for segment, (start, end) in zip(segments, spans, strict=True):
        spoken_turns = [
            turn
            for turn in reference["turns"]
            if min(end, turn["end"]) - max(start, turn["start"]) > _MIN_SECOND_SPEAKER_SECONDS
        ]
        has_two_speakers = len(_get_speakers(spoken_turns)) > 1
        counts["language"] += segment["lang"] in {turn["lang"] for turn in spoken_turns}
        counts["unmarked"] += has_two_speakers and "overlaps" not in segment
        counts["false_alarms"] += "overlaps" in segment and not has_two_speakers
    return counts


def count_correct_words(words, turns):
    """Count the reference words whose speaker is right, under the best one-to-one mapping of labels.

    A word gets the speakers active at its midpoint, or else the nearest within 0.25 s.
    """
    if not turns:
        return 0
    names, reference_labels = np.unique([word["speaker"] for word in words], return_inverse=True)
    labels, turn_labels = np.unique([turn["speaker"] for turn in turns], return_inverse=True)
    starts, ends = np.array([(turn["start"], turn["end"]) for turn in turns]).T
    counts = np.zeros((len(names), len(labels)))
    for word, reference_label in zip(words, reference_labels, strict=True):
        midpoint = (word["start"] + word["end"]) / 2
        distances = np.maximum(starts - midpoint, midpoint - ends).clip(min=0)
        counts[reference_label, turn_labels[distances <= min(0.25, distances.min())]] += 1
    return int(counts[linear_sum_assignment(-counts)].sum())


def _get_speakers(turns):
    return {turn["speaker"] for turn in turns}


def _get_triples(turns):
    return [(turn["speaker"], turn["start"], turn["end"]) for turn in turns]
