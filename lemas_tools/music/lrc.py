"""LRC lyrics: `[01:02.50]a line`, or with word times, `[01:02.50]<01:02.50>a <01:02.90>line<01:03.40>`."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lemas_tools.errors import RecordError
from lemas_tools.text.tokens import join_words

_TIME = r"\s*(?:(\d{1,2}):(?=\d+:\d+[.,]))?(\d{1,4}):([0-5]?\d)(?:[.,:](\d{1,6}))?\s*"
_LINE_TIMESTAMP = re.compile(rf"\s*\[{_TIME}\]")
_WORD_TIMESTAMP = re.compile(rf"[<\[]{_TIME}[>\]]")
_MALFORMED_TIMESTAMP = re.compile(r"\s*(\[\s*-?\d+\s*[:.;：]|\[?\d+:\d\d[.:]\d+\])")
_OFFSET = re.compile(r"\[\s*offset\s*:\s*([+-]?\d{1,8})\s*\]", re.IGNORECASE)
_WORD_JOINER = "\u2060"  # invisible; LRC has no escapes, so this keeps text from parsing as a timestamp


class LrcWord(NamedTuple):
    start: float
    end: float | None
    text: str


class LrcLine(NamedTuple):
    start: float
    end: float | None
    """The next timestamp. None for an unterminated last line, which lasts to the end of the recording."""

    text: str
    words: tuple[LrcWord, ...] = ()
    """The spans between word timestamps, if the line has any."""


def is_lrc(text: str) -> bool:
    """Return whether any line of `text` starts with an LRC timestamp."""
    return any(_LINE_TIMESTAMP.match(line.lstrip("\ufeff")) for line in text.splitlines())


def parse_lrc(text: str) -> list[LrcLine]:
    """Return the non-empty lines, sorted by time. Tags and lines without a timestamp are skipped."""
    offset = int(match[1]) / 1000 if (match := _OFFSET.search(text)) else 0.0
    rows = enumerate(text.replace("\ufeff", "").splitlines(), 1)
    timed_lines = sorted(
        (line for line_number, row in rows for line in _parse_row(line_number, row, offset)),
        key=lambda line: line.start,
    )
    lines: list[LrcLine] = []
    next_start = None
    for index in reversed(range(len(timed_lines))):
        line = timed_lines[index]
        if index + 1 < len(timed_lines) and timed_lines[index + 1].start > line.start:
            next_start = timed_lines[index + 1].start
        if line.text:
            end = next_start if line.end is None else line.end
            words = tuple(word._replace(end=end) if word.end is None else word for word in line.words)
            lines.append(LrcLine(line.start, end, line.text, words))
    return list(dict.fromkeys(reversed(lines)))


def _parse_row(line_number: int, row: str, offset: float) -> Iterator[LrcLine]:
    """Yield a line for each leading timestamp of `row`: a repeated line has several."""
    starts, position = [], 0
    while timestamp := _LINE_TIMESTAMP.match(row, position):
        starts.append(_parse_timestamp(timestamp))
        position = timestamp.end()
    if _MALFORMED_TIMESTAMP.match(row, position):
        raise RecordError(
            "bad_lrc", f"line {line_number} is {row.strip()!r:.60}, expected a timestamp such as [01:02.50]"
        )
    word_timestamps = list(_WORD_TIMESTAMP.finditer(row, position))
    word_texts = _WORD_TIMESTAMP.split(row[position:])[:: _WORD_TIMESTAMP.groups + 1]
    for start in starts:
        times = [start, *(_parse_timestamp(timestamp) + start - starts[0] for timestamp in word_timestamps)]
        times = [max(0.0, round(time - offset, 6)) for time in times]  # a positive offset is earlier
        words = [
            LrcWord(word_start, end, _normalize_text(word_text))
            for word_start, end, word_text in zip(times, [*times[1:], None], word_texts, strict=True)
            if word_text.strip()
        ]
        end = words[-1].end if words and (words[-1].end or 0) > times[0] else None
        yield LrcLine(
            times[0], end, _normalize_text("".join(word_texts)), tuple(words) if word_timestamps else ()
        )


def _parse_timestamp(timestamp: re.Match[str]) -> float:
    hours, minutes, seconds, fraction = timestamp.groups("0")
    return int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}")


def _normalize_text(text: str) -> str:
    return " ".join(text.replace(_WORD_JOINER, "").split())


def format_lrc(lines: Iterable[LrcLine]) -> str:
    """Format `lines`, which are sorted by time. An empty line terminates each line that precedes a pause."""
    rows, ordered = [], list(lines)
    for line, next_line in zip(ordered, [*ordered[1:], None], strict=False):
        rows.append(
            f"[{_format_timestamp(line.start)}]"
            f"{_format_words(line.words) if line.words else _escape_text(line.text)}"
        )
        if line.end is not None and (next_line is None or round(next_line.start - line.end, 2) > 0):
            rows.append(f"[{_format_timestamp(line.end)}]")
    return "".join(f"{row}\n" for row in rows)


def _format_words(words: tuple[LrcWord, ...]) -> str:
    text = ""
    for word, next_word in zip(words, [*words[1:], None], strict=True):
        text += f"<{_format_timestamp(word.start)}>{_escape_text(word.text)}"
        if word.end is not None and (
            next_word is None or _format_timestamp(word.end) != _format_timestamp(next_word.start)
        ):
            text += f"<{_format_timestamp(word.end)}>"
        if next_word and join_words([word.text, next_word.text]) != word.text + next_word.text:
            text += " "
    return text


def _escape_text(text: str) -> str:
    return re.sub(
        r"[\[<](?=\s*(-?\d|offset))|^(?=\d+:)",
        rf"\g<0>{_WORD_JOINER}",
        _normalize_text(text),
        flags=re.IGNORECASE,
    )


def _format_timestamp(seconds: float) -> str:
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes:02d}:{hundredths / 100:05.2f}"
