"""The record fields that describe planned and applied edits."""

from collections.abc import Iterable, Sequence

import msgspec

from lemas_tools.audio.time_conversion import to_seconds
from lemas_tools.editing.editors import MAX_MARGIN_SECONDS
from lemas_tools.editing.plan import EditPlan, SourceWord, WordChange
from lemas_tools.editing.planner import RecordPlan
from lemas_tools.editing.takes import ChangeResult
from lemas_tools.editing.transcript import UNKNOWN_LANG, TimedTranscript
from lemas_tools.formats.words import WordInterval
from lemas_tools.records.schema import Record
from lemas_tools.text.tokens import join_words


def describe_plan(planned: RecordPlan, duration: float) -> Record:
    """Return the fields of a dry run. Each edit is widened by its maximum margin, within [0, `duration`]."""
    plan, transcript, new_text, editor_name, _ = planned
    edits = []
    for change in plan.changes:
        margin_seconds = MAX_MARGIN_SECONDS[editor_name if change.kind == "text" else "light"]
        start, end = max(0, change.start - margin_seconds), min(duration, change.end + margin_seconds)
        edits.append(_describe_change(plan, change) | {"start": round(start, 3), "end": round(end, 3)})
    if not transcript:
        return {"edits": edits}
    fields = {"text": transcript.text} | describe_lang(transcript)
    return fields | {
        "words": _serialize_words(transcript.words, duration),
        "new_text": new_text,
        "edits": edits,
    }


def describe_lang(transcript: TimedTranscript | None) -> Record:
    return {"lang": transcript.lang} if transcript and transcript.lang != UNKNOWN_LANG else {}


def build_result_fields(
    plan: EditPlan, results: Sequence[ChangeResult], sample_rate: int, frame_count: int
) -> Record:
    """Return `duration`, `words`, `edits`, and any `faults` and `unknown_symbols` of the edited audio.

    `results` has one entry per change in `plan`. `frame_count` is the length of the edited audio.
    """
    edits, words, faults = list[Record](), list[WordInterval](), list[Record]()
    length_change, next_index, min_time = 0, 0, 0.0
    for number, (change, result) in enumerate(zip(plan.changes, results, strict=True), 1):
        splice, shift = result.splice, length_change / sample_rate
        words += _shift_words(
            plan.source_words[next_index : change.old.start], shift, min_time, result.word_span[0] + shift
        )
        words += (
            WordInterval(word.word, word.start + shift, word.end + shift, word.score) for word in result.words
        )
        boundaries = (
            splice.start,
            splice.stop,
            splice.start + length_change,
            splice.stop + length_change + splice.length_change,
        )
        times = zip(("start", "end", "new_start", "new_end"), boundaries, strict=True)
        edits.append(
            _describe_change(plan, change)
            | {name: to_seconds(frame, sample_rate) for name, frame in times}
            | {"takes": result.take_count}
        )
        faults += (
            {
                "kind": kind,
                "word": word,
                "start": round(start + shift, 3),
                "end": round(end + shift, 3),
                "edit": number,
            }
            for kind, word, start, end in result.faults
        )
        length_change, next_index, min_time = (
            length_change + splice.length_change,
            change.old.stop,
            result.word_span[1] + shift,
        )
    words += _shift_words(
        plan.source_words[next_index:], length_change / sample_rate, min_time, frame_count / sample_rate
    )
    unknown = list(dict.fromkeys(symbol for result in results for symbol in result.unknown_symbols))
    fields: Record = {"duration": to_seconds(frame_count, sample_rate)}
    if plan.source_words:
        fields["words"] = _serialize_words(words, frame_count / sample_rate)
    fields["edits"] = edits
    return fields | {
        name: value for name, value in (("faults", faults), ("unknown_symbols", unknown)) if value
    }


def _serialize_words(words: Iterable[WordInterval], duration: float) -> list[Record]:
    """Return `words` as dicts, with times rounded to milliseconds and limited to `duration`."""
    max_time = int(duration * 1000) / 1000
    return msgspec.to_builtins(
        [
            WordInterval(
                word.word, min(round(word.start, 3), max_time), min(round(word.end, 3), max_time), word.score
            )
            for word in words
        ]
    )


def _describe_change(plan: EditPlan, change: WordChange) -> Record:
    old = join_words(plan.source_words[index].word.text for index in change.old)
    texts = {"old": old, "new": join_words(word.text for word in change.new)}
    return texts if change.kind == "text" else texts | {"kind": change.kind}


def _shift_words(
    source_words: Iterable[SourceWord], shift: float, min_time: float, max_time: float
) -> list[WordInterval]:
    """Shift unchanged words by `shift` seconds, clamped where an edit's margin overlaps them."""

    def shift_time(time: float) -> float:
        return max(min_time, min(time + shift, max_time))

    return [
        WordInterval(source.word.text, shift_time(source.start), shift_time(source.end), source.score)
        for source in source_words
    ]
