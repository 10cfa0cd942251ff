"""How much clean and defective speech `measure | filter` keeps, in conversations with planted defects."""

import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from benchmarks.common import Table
from benchmarks.conversations import DEFECTS, compose_conversation
from lemas_tools import Align, Filter, Measure

_PADDING_SECONDS = 0.15
_MIN_SPEAKER_SECONDS = 0.1  # of a speaker's words in a clip; less is an error of the reference times


def score_clips(pairs) -> Table:
    """Return the speech kept by kind of defect. `pairs` holds each conversation with its kept clips."""
    total, kept, clip_count, mixed_count = Counter(), Counter(), 0, 0
    for conversation, clips in pairs:
        seconds_by_clip = [Counter() for _ in clips]
        for utterance in conversation.utterances:
            for _, start, end in utterance.words:
                overlaps = [
                    max(0, min(end, clip["offset"] + clip["duration"]) - max(start, clip["offset"]))
                    for clip in clips
                ]
                for seconds_by_speaker, seconds in zip(seconds_by_clip, overlaps, strict=True):
                    seconds_by_speaker[utterance.speaker] += seconds
                for kind in [utterance.defect, "any defect"] if utterance.defect else ["clean"]:
                    total[kind] += end - start
                    kept[kind] += min(end - start, sum(overlaps))
        clip_count += len(clips)
        mixed_count += sum(
            sum(seconds > _MIN_SPEAKER_SECONDS for seconds in by_speaker.values()) > 1
            for by_speaker in seconds_by_clip
        )
    kinds = [kind for kind in ("clean", "any defect", *DEFECTS) if total[kind]]
    return [
        ("Speech", "Seconds", "Kept"),
        *((kind, f"{total[kind]:.0f}", f"{kept[kind] / total[kind]:.1%}") for kind in kinds),
        ("clips with two speakers", "", f"{mixed_count} of {clip_count}"),
    ]


def cut_reference_segments(conversation, record):
    """Yield a clip for each utterance, padded as `align --segment` pads it."""
    utterances = conversation.utterances
    pauses = [max(0, later.start - earlier.end) for earlier, later in pairwise(utterances)]
    paddings = [min(_PADDING_SECONDS, pause / 2) for pause in (0.2, *pauses, 0.2)]
    for utterance, (before, after) in zip(utterances, pairwise(paddings), strict=True):
        offset = utterance.start - before
        yield {"audio": record["audio"], "offset": offset, "duration": utterance.end + after - offset}


def _filter_conversations(cut_clips, split, seeds, duration) -> Table:
    measure, pairs = Measure(tier="light"), []
    with tempfile.TemporaryDirectory() as directory:
        for seed in seeds:
            conversation = compose_conversation(split, (8, 3, 5, 2)[seed % 4], seed, duration, DEFECTS, True)
            clips = cut_clips(conversation, conversation.write(Path(directory)))
            pairs.append((conversation, list(Filter()(measure(clips)))))
    return score_clips(pairs)


def measure_reference_filtering(split="held-out", seeds=range(4), duration=100) -> Table:
    """`measure | filter` on the reference utterances, where only the quality rules apply."""
    return _filter_conversations(cut_reference_segments, split, seeds, duration)


def measure_pipeline_filtering(split="held-out", seeds=range(4, 8), duration=60) -> Table:
    """`align --segment | measure | filter` on the audio alone."""
    align = Align(tier="light", segment=True)
    return _filter_conversations(lambda _, record: align([record]), split, seeds, duration)
