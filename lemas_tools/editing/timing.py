"""Transfer word times to a different tokenization or spelling of the same speech."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from lemas_tools.editing.diff import diff_tokens
from lemas_tools.errors import RecordError
from lemas_tools.formats.words import WordInterval, normalize_to_alphanumeric
from lemas_tools.text.tokens import tokenize

_MAX_UNPAIRED_FRACTION = 0.2
_TIME_TOLERANCE_SECONDS = 0.5


def distribute_times(
    texts: Sequence[str], start: float, end: float, score: float | None = None
) -> list[WordInterval]:
    """Divide `start` to `end` among `texts` in proportion to their letter counts."""
    ends = list(accumulate((len(normalize_to_alphanumeric(text)) for text in texts), initial=0))
    times = [start + (end - start) * count / max(1, ends[-1]) for count in ends]
    return [WordInterval(text, *span, score) for text, span in zip(texts, pairwise(times), strict=True)]


def assign_times(
    words: Sequence[WordInterval], texts: Sequence[str], default_time: float
) -> list[WordInterval]:
    """Return `texts` timed over the span of `words`, or at `default_time` if `words` is empty."""
    if len(words) == len(texts) and (
        len(words) == 1 or _mark_spoken_tokens([w.word for w in words]) == _mark_spoken_tokens(texts)
    ):
        return [WordInterval(text, w.start, w.end, w.score) for w, text in zip(words, texts, strict=True)]
    spoken_words = (
        [word for word in words if normalize_to_alphanumeric(word.word)]
        or words
        or [WordInterval("", default_time, default_time)]
    )
    return distribute_times(texts, spoken_words[0].start, spoken_words[-1].end, spoken_words[0].score)


def map_times_to_tokens(
    text: str, words: Sequence[WordInterval], lang: str, duration: float
) -> list[WordInterval] | None:
    """Return one timed word per token of `text`, or None if `words` belong to a different text."""
    if any(b.start < a.start - _TIME_TOLERANCE_SECONDS for a, b in pairwise(words)):
        raise RecordError("bad_field", "`words` must be sorted by `start`")
    if words[-1].start > duration + _TIME_TOLERANCE_SECONDS:
        raise RecordError(
            "bad_field", "a word in `words` starts after the audio ends; times are relative to `offset`"
        )
    texts = [token.text for token in tokenize(text)]
    if texts == [word.word for word in words]:
        return list(words)
    subwords = [
        subword
        for word in words
        for subword in distribute_times(
            [token.text for token in tokenize(word.word)], word.start, word.end, word.score
        )
    ]
    # An aligner's `<unk>` stands for a spoken word, so it must not be read as an annotation.
    pairs = diff_tokens(" ".join(subword.word.strip("<>") for subword in subwords), text, lang)
    if sum(
        max(len(pair.old), len(pair.new)) for pair in pairs if pair.differs
    ) > _MAX_UNPAIRED_FRACTION * len(texts):
        return None
    timed: list[WordInterval] = []
    for old, new, _ in pairs:
        matched = subwords[old.start : old.stop]
        if not matched and 0 < old.start < len(subwords):  # unaligned tokens lie in the gap
            before, after = subwords[old.start - 1].end, subwords[old.start].start
            matched = [WordInterval("", min(before, after), after)]
        timed += assign_times(
            matched, texts[new.start : new.stop], timed[-1].end if timed else words[0].start
        )
    return timed


def _mark_spoken_tokens(texts: Sequence[str]) -> list[bool]:
    return [bool(normalize_to_alphanumeric(text)) for text in texts]
