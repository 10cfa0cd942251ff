"""Word alignments: validation, and mapping to the spelling of a transcript."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import Annotated

import msgspec
from rapidfuzz.distance import LCSseq

from lemas_tools.errors import RecordError
from lemas_tools.records.schema import Record
from lemas_tools.text.tokens import join_words, tokenize

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]

# How text normalizers split a token: not at all, at hyphens, at any inner punctuation.
_TOKEN_SPLIT_PATTERNS = [re.compile(pattern) for pattern in (r".+", r"[^-‐–—]+", r"[^\W_]+")]


class WordInterval(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    word: str
    start: Seconds
    end: Seconds
    score: Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)] | None = None


class _PhoneInterval(WordInterval, frozen=True):
    word: str = msgspec.field(name="phone")


class _Turn(WordInterval, frozen=True):
    word: str = msgspec.field(name="speaker")


_WORDS, _PHONES, _TURNS = list[WordInterval], list[_PhoneInterval], list[_Turn]


def parse_words(value: object) -> list[WordInterval]:
    """Validate a `words` field. Numbers may be strings. Blank words, which mark pauses, are dropped."""
    return _parse_intervals(value, _WORDS, "words", "word")


def parse_phones(value: object) -> list[WordInterval]:
    """Like `parse_words`. Each `word` of the result is a phone."""
    return _parse_intervals(value, _PHONES, "phones", "phone")


def parse_turns(value: object) -> list[WordInterval]:
    """Like `parse_words`. Each `word` of the result is a speaker."""
    if isinstance(value, list):  # a speaker may be a number
        value = [
            turn | {"speaker": str(turn["speaker"])}
            if isinstance(turn, dict) and type(turn.get("speaker")) is int
            else turn
            for turn in value
        ]
    return _parse_intervals(value, _TURNS, "turns", "speaker")


def serialize_phones(phones: Iterable[WordInterval]) -> list[Record]:
    return [{"phone": phone.word, "start": phone.start, "end": phone.end} for phone in phones]


def _parse_intervals(value: object, list_type: type, field: str, label_key: str) -> list[WordInterval]:
    if not value:
        return []
    try:
        intervals: list[WordInterval] = msgspec.convert(value, list_type, strict=False)
    except msgspec.ValidationError as error:
        raise RecordError("bad_field", f"`{field}` must hold {label_key}, start and end: {error}") from None
    labelled_intervals = []
    for interval in intervals:
        if interval.end < interval.start:
            raise RecordError("bad_field", f"the {label_key} {interval.word!r:.60} ends before it starts")
        if interval.word.strip():
            labelled_intervals.append(interval)
    return labelled_intervals


def build_alignment_fields(text: str | None, words: Sequence[WordInterval]) -> Record:
    """Return a record's `words` and `confidence` fields, from another aligner's words."""
    if not words:
        return {}
    return {
        "words": msgspec.to_builtins(respell_words(text or "", words)),
        "confidence": _compute_mean_score(words),
    }


def respell_words(text: str, words: Sequence[WordInterval]) -> list[WordInterval]:
    """Return one word per token of `text`. Words that cannot be paired with tokens are unchanged."""
    tokens = [token.text for token in tokenize(text)]
    respelled: list[WordInterval] = []
    for token, group in _match_tokens_to_words(tokens, words):
        if group:
            score = group[0].score if len(group) == 1 else _compute_mean_score(group)
            respelled.append(WordInterval(token, group[0].start, max(word.end for word in group), score))
        else:
            time = respelled[-1].end if respelled else words[0].start
            respelled.append(WordInterval(token, time, time))
    return respelled


def merge_zero_duration_words(words: Iterable[WordInterval]) -> list[WordInterval]:
    """Merge each zero-duration word into a neighbour, for formats that need positive durations."""
    groups: list[tuple[WordInterval, list[str]]] = []
    pending: list[str] = []
    for word in words:
        if word.end > word.start:
            groups.append((word, [*pending, word.word]))
            pending = []
        else:
            (groups[-1][1] if groups else pending).append(word.word)
    return [WordInterval(join_words(texts), word.start, word.end) for word, texts in groups]


def normalize_to_alphanumeric(word: str) -> str:
    """Return `word` without case, accents and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word.casefold())))


def _match_tokens_to_words(
    tokens: list[str], words: Sequence[WordInterval]
) -> Iterator[tuple[str, Sequence[WordInterval]]]:
    """Match tokens and words with equal letters as anchors, and distribute the words between them."""
    edits = LCSseq.editops(
        [normalize_to_alphanumeric(token) or token for token in tokens],
        [normalize_to_alphanumeric(word.word) or word.word for word in words],
    )
    token_index = word_index = 0
    for block in edits.as_matching_blocks():
        yield from _distribute_words(tokens[token_index : block.a], words[word_index : block.b])
        token_index, word_index = block.a + block.size, block.b + block.size
        yield from ((tokens[block.a + i], [words[block.b + i]]) for i in range(block.size))


def _distribute_words(
    tokens: list[str], words: Sequence[WordInterval]
) -> list[tuple[str, Sequence[WordInterval]]]:
    if not words:
        return [(token, []) for token in tokens]
    spoken = [bool(normalize_to_alphanumeric(token)) for token in tokens]
    if not any(spoken):  # a symbol that is pronounced, such as &
        spoken = [True] * len(tokens)
    candidate_counts = [
        [len(pattern.findall(token)) for token in tokens] for pattern in _TOKEN_SPLIT_PATTERNS
    ]
    for counts in (*candidate_counts, [len(words)] * len(tokens)):
        word_counts = [count * is_spoken for count, is_spoken in zip(counts, spoken, strict=True)]
        if sum(word_counts) == len(words):
            remaining_words = iter(words)
            return [
                (token, list(islice(remaining_words, word_count)))
                for token, word_count in zip(tokens, word_counts, strict=True)
            ]
    return [(word.word, [word]) for word in words]


def _compute_mean_score(words: Iterable[WordInterval]) -> float | None:
    """Return None unless the scores are probabilities: other tools store logarithms."""
    scores = [word.score for word in words if word.score is not None]
    return round(fmean(scores), 4) if scores and 0 <= min(scores) <= max(scores) <= 1 else None
