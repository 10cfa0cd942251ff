"""Accuracy and cost of `align --phones`, against TIMIT's manual phone boundaries."""

import time

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.align_quality import compute_absolute_errors, is_tuning_record
from benchmarks.common import Table, load_records
from lemas_tools import Align
from lemas_tools.phonetics.phone_groups import get_phone_classes

_TIMIT_TO_IPA = dict(
    entry.split("=")
    for entry in (  # noqa: SIM905
        "aa=ɑ ae=æ ah=ʌ ao=ɔ aw=aʊ ax=ə ax-h=ə axr=ɚ ay=aɪ ch=tʃ dh=ð dx=ɾ eh=ɛ el=l em=m en=n eng=ŋ er=ɜ "
        "ey=eɪ hh=h hv=h ih=ɪ ix=ɪ iy=i jh=dʒ ng=ŋ nx=n ow=oʊ oy=ɔɪ r=ɹ sh=ʃ th=θ uh=ʊ uw=u ux=u y=j zh=ʒ"
    ).split()
)
_CLOSURES = {"bcl": "b", "dcl": "d jh", "gcl": "g", "pcl": "p", "tcl": "t ch", "kcl": "k"}
_NON_PHONES = {"h#", "pau", "epi", "q"}


def _merge_closures(labels: list[dict]) -> list[tuple[str, float]]:
    """Return the IPA and the start of each phone. A stop starts at its closure."""
    phones, releases = [], []
    for label in labels:
        name = label["phone"]
        if name in releases:
            phones[-1] = _TIMIT_TO_IPA.get(name, name), phones[-1][1]
        elif name not in _NON_PHONES:
            phones.append((name[0] if name in _CLOSURES else _TIMIT_TO_IPA.get(name, name), label["start"]))
        releases = _CLOSURES.get(name, "").split()
    return phones


def _compute_phone_errors(record: dict) -> tuple[np.ndarray, list[float]]:
    """Return the seconds from each start to the nearest boundary, and to the matching phone's start."""
    starts = np.array([phone["start"] for phone in record["phones"]])
    boundaries = [label["start"] for label in record["ref"]["phones"]]
    names, expected_starts = zip(*_merge_closures(record["ref"]["phones"]), strict=True)
    sequences = [phone["phone"] for phone in record["phones"]], names
    edits = Levenshtein.opcodes(*(list(map(get_phone_classes, sequence)) for sequence in sequences))
    matched = [
        abs(starts[edit.src_start + step] - expected_starts[edit.dest_start + step])
        for edit in edits
        if edit.tag in ("equal", "replace")
        for step in range(edit.src_end - edit.src_start)
    ]
    return np.abs(starts[:, None] - boundaries).min(1), matched


def measure_phone_times() -> Table:
    clips, results = [record for record in load_records("timing") if record["lang"] != "zh"], []
    for stage in Align(tier="light"), Align(tier="light", phones=True):
        list(stage(clips[:1]))
        start_time = time.perf_counter()
        results.append((list(stage(clips)), time.perf_counter() - start_time))
    (plain, plain_seconds), (with_phones, seconds) = results
    sets = {
        "TIMIT, 5 held-out speakers": lambda record: (
            record["source"] == "timit" and not is_tuning_record(record)
        ),
        "TIMIT, 5 tuning speakers": is_tuning_record,
        "LJ Speech": lambda record: record["source"] == "ljspeech",
        "CSS10, Spanish": lambda record: record["source"] == "css10",
    }
    header = (
        "Word error",
        "With `--phones`",
        "Starts within 20 ms of a boundary",
        "Of the matching phone",
        "Its mean error",
    )
    table = [(f"Set (`--phones` takes {seconds / plain_seconds:.2f}x the time)", *header)]
    for name, predicate in sets.items():
        row = [f"{compute_absolute_errors(filter(predicate, x)).mean():.1f} ms" for x in (plain, with_phones)]
        if name.startswith("TIMIT"):
            errors = map(_compute_phone_errors, filter(predicate, with_phones))
            nearest, matched = map(np.concatenate, zip(*errors, strict=True))
            row += [
                f"{(nearest <= 0.02).mean():.1%}",
                f"{(matched <= 0.02).mean():.1%}",
                f"{1000 * matched.mean():.1f} ms",
            ]
        table.append((name, *row, *[""] * (len(header) - len(row))))
    return table
