"""Convert alignments and segments to record fields."""

from collections.abc import Sequence

import numpy as np

from lemas_tools.alignment.align import Alignment
from lemas_tools.alignment.segments import AlignedSegment
from lemas_tools.alignment.speakers import SpeakerSegment
from lemas_tools.audio.spans import TimeSpans
from lemas_tools.diarization.turns import Turn
from lemas_tools.records.schema import Record

type Segments = Sequence[SpeakerSegment | Turn]
"""A `Turn` is speech that has no transcript."""

_RECORDING_LEVEL_FIELDS = {"ref", "hyp", "metrics", "normalized_text", "turns", "overlaps", "quality"}


def format_alignment_fields(alignment: Alignment, segment: AlignedSegment) -> Record:
    tokens = slice(segment.tokens.start, segment.tokens.stop)
    scores = alignment.scores[tokens].round(3)
    has_letters = ~np.isnan(scores)
    confidence = round(float(scores[has_letters].mean()), 3) if has_letters.any() else 0.0
    # A token without letters gets the mean score, which leaves `confidence` unchanged.
    scores = np.where(has_letters, scores, confidence)
    timed_tokens = zip(
        alignment.targets.tokens[tokens],
        _format_spans(alignment.times[tokens], segment),
        scores.tolist(),
        strict=True,
    )
    fields = {
        "words": [{"word": token.text, **span, "score": score} for token, span, score in timed_tokens],
        "confidence": confidence,
        "match": round(alignment.compute_match_score(*segment), 3),
    }
    if alignment.phones:
        fields["phones"] = [
            {"phone": symbol, **span}
            for symbols, times in filter(None, map(alignment.phones.get, segment.tokens))
            for symbol, span in zip(symbols, _format_spans(times, segment), strict=True)
        ]
    midpoints = alignment.untranscribed.mean(1)
    untranscribed = alignment.untranscribed[(segment.start < midpoints) & (midpoints < segment.end)]
    return fields | {"untranscribed": _format_spans(untranscribed, segment)} if len(untranscribed) else fields


def create_segment_records(record: Record, segments: Segments) -> list[Record]:
    """Return a record for each segment of `record`, in order of time."""
    inherited_fields = {name: value for name, value in record.items() if name not in _RECORDING_LEVEL_FIELDS}
    return [
        inherited_fields
        | {
            "id": f"{record.get('id', 'segment')}-{number:04d}",
            "offset": round((record.get("offset") or 0) + segment.start, 6),
            "duration": round(segment.end - segment.start, 6),
            "speaker": segment.speaker,
        }
        | (_format_missed_speech(segment) if isinstance(segment, Turn) else _format_segment(segment))
        for number, segment in enumerate(sorted(segments, key=lambda segment: segment.start), 1)
    ]


def _format_segment(result: SpeakerSegment) -> Record:
    targets, segment = result.alignment.targets, result.segment
    text = targets.text[targets.tokens[segment.tokens[0]].start : targets.tokens[segment.tokens[-1]].end]
    fields = {"text": " ".join(text.split()), "lang": result.lang}
    fields |= format_alignment_fields(result.alignment, segment)
    return fields | {"overlaps": _format_spans(result.overlaps, segment)} if len(result.overlaps) else fields


def _format_missed_speech(turn: Turn) -> Record:
    untranscribed = [{"start": 0.0, "end": round(turn.end - turn.start, 3)}]
    return {"text": "", "words": [], "confidence": 0.0, "match": 0.0, "untranscribed": untranscribed}


def _format_spans(times: TimeSpans, segment: AlignedSegment) -> list[Record]:
    max_time = np.floor((segment.end - segment.start) * 1000 + 1e-6) / 1000
    shifted = (times - segment.start).round(3).clip(0, max_time)
    return [{"start": start, "end": end} for start, end in shifted.tolist()]
