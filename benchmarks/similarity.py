"""Similarity under the light speaker encoder for same-speaker and different-speaker pairs."""

from collections import defaultdict
from itertools import combinations, product

import numpy as np

from benchmarks.common import Table, load_records
from lemas_tools.evaluation.clip import read_mono
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.speaker.encoder import SpeakerEncoder


def measure_similarity() -> Table:
    """The means of `speech` and `singing` are the levels in `evaluation/sim_levels.py`."""
    encoder = SpeakerEncoder(None, Runtime.choose("light"))

    def embed_records(records):
        return [
            (record["speaker"], encoder.embed(read_mono(record)))
            for record in records
            if "unknown" not in record["speaker"]
        ]

    timit = embed_records(record for record in load_records("timing") if record["source"] == "timit")
    multilingual = embed_records(load_records("speech"))
    stems = [record for record in load_records("stems") if "vocals" in record["ref"]]
    singing = embed_records(
        [*load_records("singing"), *(record | {"audio": record["ref"]["vocals"]} for record in stems)]
    )
    table = [
        ("recordings", "pair", "speakers or speaker pairs", "pairs", "mean SIM", "5th to 95th percentile")
    ]
    for name, pairs in {
        "speech": [*combinations(timit, 2), *combinations(multilingual, 2)],
        "singing": combinations(singing, 2),
        "speech against singing": product(multilingual, singing),
    }.items():
        scores_by_speakers = defaultdict(list)
        for (speaker, embedding), (other_speaker, other_embedding) in pairs:
            scores_by_speakers[frozenset((speaker, other_speaker))].append(embedding @ other_embedding)
        for label, speaker_count in (("same speaker", 1), ("different speakers", 2)):
            groups = [scores for key, scores in scores_by_speakers.items() if len(key) == speaker_count]
            if groups:
                table.append((name, label, *_summarize_groups(groups)))
    return table


def _summarize_groups(groups):
    """Each group has equal weight in the mean, so a speaker with many clips does not dominate it."""
    scores = np.concatenate(groups)
    low, high = np.percentile(scores, (5, 95))
    mean = np.mean([np.mean(group) for group in groups])
    return str(len(groups)), str(len(scores)), f"{mean:.3f}", f"{low:.2f} to {high:.2f}"
