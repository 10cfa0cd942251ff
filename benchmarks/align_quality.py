"""Accuracy of `align`: word boundaries, wrong transcripts, wrong words, and reduced precision."""

import random
from collections import defaultdict
from functools import cache
from itertools import pairwise

import numpy as np

from benchmarks.common import Table, get_manifest_path, load_records, run_align, run_peer_aligner
from lemas_tools import Align, Filter
from lemas_tools.evaluation.metrics.timing import compute_boundary_errors, match_words
from lemas_tools.models.fetch import fetch_model

# The constants of alignment/boundaries.py were tuned on these speakers.
TUNING_SPEAKERS = {f"timit-{name}" for name in ("falk0", "fapb0", "fvmh0", "marc0", "mbgt0")}


@cache
def get_aligner():
    return Align(tier="light")


def measure_boundaries() -> Table:
    peer_records = run_peer_aligner(get_manifest_path("timing"), fetch_model("wav2vec2-base").directory)[0]
    systems = [
        peer_records,
        [_split_gaps(record) for record in peer_records],
        run_align(get_manifest_path("timing"))[0],
    ]
    sets = {
        "TIMIT, 5 held-out speakers (manual)": lambda record: (
            record["source"] == "timit" and not is_tuning_record(record)
        ),
        "TIMIT, 5 tuning speakers (manual)": is_tuning_record,
        "LJ Speech, English (Montreal Forced Aligner)": lambda record: record["source"] == "ljspeech",
        "CSS10, Spanish (Montreal Forced Aligner)": lambda record: record["source"] == "css10",
    }
    table = [("Set (labelled by)", "Words", "Raw CTC spans", "Gaps split", "lemas", "lemas within 50 ms")]
    for name, predicate in sets.items():
        errors = [compute_absolute_errors(filter(predicate, system)) for system in systems]
        means = [f"{error.mean():.1f} ms" for error in errors]
        table.append((name, str(len(errors[-1])), *means, f"{(errors[-1] <= 50).mean():.0%}"))
    return table


def measure_wrong_transcripts() -> Table:
    original_records = run_align(get_manifest_path("speech"))[0]
    table = [("Transcripts", "Records", "Kept", "`match` at least 0.5", "Lowest `match`", "Highest `match`")]
    for name, aligned in (
        ("as published", original_records),
        ("swapped", list(get_aligner()(_exchange_transcripts(load_records("speech"))))),
    ):
        kept_count, matches = (
            len(list(Filter()(aligned))),
            np.array([record.get("match", 0) for record in aligned]),
        )
        fractions = f"{kept_count / len(aligned):.1%}", f"{(matches >= 0.5).mean():.1%}"
        table.append((name, str(len(aligned)), *fractions, f"{matches.min():.2f}", f"{matches.max():.2f}"))
    return table


def measure_wrong_words() -> Table:
    """Replace one word of each English clip with a random word, and measure how word scores detect it."""
    generator = random.Random(0)
    clips = [record for record in load_records("timing") if record["lang"] == "en"]
    vocabulary = [
        word["word"] for record in clips for word in record["ref"]["words"] if word["word"].isalpha()
    ]
    for record in clips:
        words = record["text"].split()
        index = record["wrong"] = generator.randrange(len(words))
        words[index] = generator.choice(
            [word for word in vocabulary if word != words[index].lower().strip('.,?;:"')]
        )
        record["text"] = " ".join(words)
    wrong_scores, correct_scores, detected_count = [], [], 0
    for record in get_aligner()(clips):
        scores = [word["score"] for word in record["words"]]
        wrong_scores.append(scores.pop(record["wrong"]))
        correct_scores += scores
        detected_count += wrong_scores[-1] < min(scores)
    auroc = (np.sign(np.subtract.outer(correct_scores, wrong_scores)).mean() + 1) / 2
    return [
        ("Clips", "AUROC of the word score", "Wrong word scores lowest in its clip"),
        (str(len(wrong_scores)), f"{auroc:.3f}", f"{detected_count / len(wrong_scores):.0%}"),
    ]


def measure_precision() -> Table:
    default_records, float32_records = (
        run_align(get_manifest_path("timing"), *options)[0] for options in ((), ("--precision", "float32"))
    )
    pairs = list(zip(default_records, float32_records, strict=True))
    shifts = np.abs(
        [
            [actual_word[edge] - expected_word[edge] for edge in ("start", "end")]
            for actual, expected in pairs
            for actual_word, expected_word in _iterate_word_pairs(actual, expected)
        ]
    )
    confidence_changes = np.abs([actual["confidence"] - expected["confidence"] for actual, expected in pairs])
    return [
        ("Default", "Mean boundary shift", "Within 20 ms", "Mean change of `confidence`", "Max"),
        (
            default_records[0]["models"]["align"]["precision"],
            f"{1000 * shifts.mean():.1f} ms",
            f"{(shifts < 0.0205).mean():.1%}",
            f"{confidence_changes.mean():.3f}",
            f"{confidence_changes.max():.3f}",
        ),
    ]


def _iterate_word_pairs(actual, expected):
    return zip(actual["words"], expected["words"], strict=True)


def is_tuning_record(record):
    return record["speaker"] in TUNING_SPEAKERS


def _compute_record_errors(record):
    words, reference = record["words"], record["ref"]["words"]
    return compute_boundary_errors(words, reference, match_words(words, reference, record["lang"]))


def compute_absolute_errors(aligned):
    return np.abs(np.concatenate([_compute_record_errors(record) for record in aligned]))


def _split_gaps(record):
    """Move adjacent word boundaries to the midpoint of their gap, as ctc-forced-aligner does."""
    words = [dict(word) for word in record["words"]]
    for word, next_word in pairwise(words):
        word["end"] = next_word["start"] = (word["end"] + next_word["start"]) / 2
    return record | {"words": words}


def _exchange_transcripts(clips):
    """Yield each clip with the next different transcript in its language."""
    by_language = defaultdict(list)
    for record in clips:
        by_language[record["lang"]].append(record)
    for group in by_language.values():
        for index, record in enumerate(group):
            others = group[index:] + group[:index]
            yield record | {
                "text": next(other["text"] for other in others if other["text"] != record["text"])
            }
