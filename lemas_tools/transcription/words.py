"""Sung words, and the input formats of lyrics: timed words, plain text and LRC."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from lemas_tools.errors import RecordError
from lemas_tools.music.lrc import is_lrc, parse_lrc
from lemas_tools.text.tokens import tokenize

_SECTION = r"(intro|verse|(pre-?)?chorus|refrain|bridge|outro|instrumental)( ?\d+)?"
_CREDIT = (
    r"作?[词詞曲]|[编編]曲|[制製]作人?|[监監][制製]|演唱|混音|lyrics( by)?|music( by)?|composer|composed by"
)
_UNSUNG_LINE = re.compile(
    rf"\[[^\]]*\]|【[^】]*】|\({_SECTION}\)|{_SECTION}:|({_CREDIT})\s*[:：].*", re.IGNORECASE
)


class SungWord(NamedTuple):
    text: str
    start: float
    end: float
    extra_fields: Mapping[str, Any] = {}
    """The score, and any other fields of the input word."""

    line: int | None = None
    """The one-based line of the lyrics, if they have several. Blank lines are not counted."""

    @property
    def is_sung(self) -> bool:
        """False for punctuation and zero-length words, which get no note."""
        return self.end > self.start and any(map(str.isalnum, self.text))


class LyricsAnchor(NamedTuple):
    """The approximate time span of the tokens from `token_index` up to the next anchor."""

    token_index: int
    start: float
    end: float


class Lyrics(NamedTuple):
    text: str
    anchors: Sequence[LyricsAnchor] = ()


class _WordSchema(msgspec.Struct):
    word: str
    start: float
    end: float


def parse_timed_words(rows: Any, duration: float) -> list[SungWord]:
    """Validate and return a record's `words` field, for audio of `duration` seconds."""
    try:
        validated = msgspec.convert(rows, list[_WordSchema])
    except msgspec.ValidationError as error:
        raise RecordError("bad_field", f"`words` must be a list of {{word, start, end}}: {error}") from None
    words: list[SungWord] = []
    for row, word in zip(rows, validated, strict=True):
        if (
            not (words[-1].start if words else 0) <= word.start <= min(word.end, duration)
            or word.end > duration + 0.5
        ):
            raise RecordError(
                "bad_field", f"`words` must be in order and within the audio's {duration:.2f} s: {row!r:.80}"
            )
        extra_fields = {
            name: value for name, value in row.items() if name not in _WordSchema.__struct_fields__
        }
        words.append(SungWord(word.word, word.start, word.end, extra_fields))
    return words


def assign_line_numbers(words: Sequence[SungWord], text: str) -> list[SungWord]:
    """Return `words` with their `line`, if `text` has several lines and one token for each of them."""
    lines = [tokens for line in text.splitlines() if (tokens := tokenize(line))]
    numbers = [number for number, tokens in enumerate(lines, 1) for _ in tokens]
    if len(lines) < 2 or len(numbers) != len(words):
        return list(words)
    return [word._replace(line=number) for word, number in zip(words, numbers, strict=True)]


def read_lyrics(text: str, duration: float) -> Lyrics:
    """Parse plain text or LRC, dropping headings, credits and lines timed after `duration` seconds."""
    if not is_lrc(text):
        return Lyrics("\n".join(filter(_is_sung_line, text.splitlines())).strip())
    lines = [line for line in parse_lrc(text) if line.start < duration and _is_sung_line(line.text)]
    anchors, token_count = [], 0
    for line in lines:
        # Timestamps that split a word into syllables cannot be matched with its token.
        counts = [len(tokenize(word.text)) for word in line.words]
        has_word_times = sum(counts) == len(tokenize(line.text))
        for part in line.words if has_word_times else [line]:
            anchors.append(LyricsAnchor(token_count, part.start, duration if part.end is None else part.end))
            token_count += len(tokenize(part.text))
    return Lyrics("\n".join(line.text for line in lines), anchors)


def _is_sung_line(line: str) -> bool:
    return not _UNSUNG_LINE.fullmatch(line.strip())
