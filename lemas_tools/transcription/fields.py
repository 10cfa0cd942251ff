"""Convert phrases to record fields, with times relative to the start of the record."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from lemas_tools.music.notes import Note, make_contiguous
from lemas_tools.records.schema import Record
from lemas_tools.text.tokens import join_words
from lemas_tools.transcription.notation import shift_note
from lemas_tools.transcription.phrases import HasTimeSpan, TimeSpan
from lemas_tools.transcription.song import SungPhrase


def collect_notes(phrases: Sequence[SungPhrase], span: TimeSpan) -> list[Note]:
    """Return the notes of `phrases` relative to `span.start`, with rests that fill `span`."""
    return make_contiguous(
        (shift_note(note, -span.start) for phrase in phrases for note in phrase.notes), span.end - span.start
    )


def build_lyric_fields(phrases: Sequence[SungPhrase], span: TimeSpan) -> Record:
    """Return `text` and `words`, and any `confidence`, `match`, `untranscribed` and `mismatch`."""

    def get_time_fields(item: HasTimeSpan) -> Record:
        start, end = (min(max(time, span.start), span.end) - span.start for time in (item.start, item.end))
        return {"start": round(start, 6), "end": round(end, 6)}

    words = [word for phrase in phrases for word in phrase.words]
    lines = groupby(words, lambda word: word.line)
    fields: Record = {
        "text": "\n".join(join_words(word.text for word in line) for _, line in lines),
        "words": [{"word": word.text, **get_time_fields(word), **word.extra_fields} for word in words],
    }
    if scored := [phrase for phrase in phrases if phrase.match is not None]:
        fields["confidence"] = round(fmean(word.extra_fields["score"] for word in words), 3)
        matches, weights = zip(*((phrase.match, len(phrase.words)) for phrase in scored), strict=True)
        fields["match"] = round(fmean(matches, weights), 3)
    if untranscribed := [
        get_time_fields(interval) for phrase in phrases for interval in phrase.untranscribed
    ]:
        fields["untranscribed"] = untranscribed
    counts = {name: sum(getattr(phrase, name) for phrase in phrases) for name in ("insertions", "deletions")}
    return fields | {"mismatch": counts} if any(counts.values()) else fields
