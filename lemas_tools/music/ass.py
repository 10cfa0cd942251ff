r"""Karaoke subtitles in ASS: `{\kf25}` before a syllable sweeps across it in 25 centiseconds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lemas_tools.errors import RecordError
from lemas_tools.music.lrc import LrcLine, LrcWord
from lemas_tools.text.tokens import tokenize

_LEAD_IN_CENTISECONDS = 100
_WORD_JOINER = "\u2060"  # invisible; keeps a backslash in the text from starting an escape
_EVENT_FIELDS = "Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text"
_HEADER = f"""[Script Info]
ScriptType: v4.00+
PlayResX: 1920
PlayResY: 1080

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, Bold, Italic, \
Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, Alignment, MarginL, \
MarginR, MarginV, Encoding
Style: Default,Arial,72,&H0000D7FF,&H00FFFFFF,&H00000000,&H80000000,-1,0,0,0,100,100,0,0,1,3,1,2,60,60,80,1

[Events]
Format: {_EVENT_FIELDS}
"""
_TIME = re.compile(r"\s*(\d{1,3}):([0-5]?\d):([0-5]?\d(?:\.\d+)?)\s*")
_OVERRIDE_BLOCK = re.compile(r"(?<!\\)\{([^{}]*)\}")
_KARAOKE_TAG = re.compile(r"\\(?:k[fo]?|K)(\d{1,7}(?:\.\d+)?)")
_DRAWING_TAG = re.compile(r"\\p[1-9]")


class KaraokeLine(NamedTuple):
    start: float
    end: float
    syllables: Sequence[LrcWord]
    """The text of a word's last syllable ends with the space that follows it."""


def format_ass(lines: Iterable[KaraokeLine]) -> str:
    """Format `lines`, which are sorted by time. Each appears up to a second before it is sung."""
    rows, previous_end = [], 0
    for line in lines:
        start = round(line.start * 100)
        start = position = min(start, max(previous_end, start - _LEAD_IN_CENTISECONDS))
        text = ""
        for syllable in line.syllables:
            if (pause := round(syllable.start * 100) - position) > 0:
                text, position = text + rf"{{\k{pause}}}", position + pause
            length = max(0, round((syllable.end or line.end) * 100) - position)
            text, position = text + rf"{{\kf{length}}}{_escape_text(syllable.text)}", position + length
        previous_end = max(position, round(line.end * 100))
        rows.append(
            f"Dialogue: 0,{_format_time(start)},{_format_time(previous_end)},Default,,0,0,0,,{text}\n"
        )
    return _HEADER + "".join(rows)


def _escape_text(text: str) -> str:
    return re.sub(r"[{}]", r"\\\g<0>", text.replace("\\", f"\\{_WORD_JOINER}"))


def _format_time(centiseconds: int) -> str:
    minutes, centiseconds = divmod(centiseconds, 6000)
    return f"{minutes // 60}:{minutes % 60:02d}:{centiseconds / 100:05.2f}"


def parse_ass(text: str) -> list[LrcLine]:
    """Return the lines with text, sorted by time. One with karaoke tags starts at its first word."""
    names, lines = _EVENT_FIELDS, []
    for line_number, row in enumerate(text.splitlines(), 1):
        kind, _, value = row.strip().partition(":")
        if kind.lower() == "format" and "start" in value.lower():
            names = value
        elif kind.lower() == "dialogue":
            values = value.split(",", names.count(","))
            fields = dict(zip(re.findall(r"\w+", names.lower()), values, strict=False))
            start, end = (_TIME.fullmatch(fields.get(name, "")) for name in ("start", "end"))
            if not (start and end and "text" in fields):
                raise RecordError(
                    "bad_ass",
                    f"line {line_number} is {row!r:.60}, expected times such as 0:01:02.50 and text",
                )
            if not _DRAWING_TAG.search(fields["text"]):
                lines.append(_parse_dialogue(_parse_time(start), _parse_time(end), fields["text"]))
    return sorted(dict.fromkeys(line for line in lines if line.text), key=lambda line: line.start)


def _parse_time(time: re.Match[str]) -> float:
    return round(int(time[1]) * 3600 + int(time[2]) * 60 + float(time[3]), 6)


def _parse_dialogue(start: float, end: float, text: str) -> LrcLine:
    first_text, *parts = _OVERRIDE_BLOCK.split(text)
    syllables, time = [LrcWord(start, start, _unescape_text(first_text))], start
    for block, following_text in zip(parts[::2], parts[1::2], strict=True):
        for length in _KARAOKE_TAG.findall(block):
            syllables.append(LrcWord(time, time := round(time + float(length) / 100, 6), ""))
        syllables[-1] = syllables[-1]._replace(text=syllables[-1].text + _unescape_text(following_text))
    words = tuple(_join_syllables(syllables)) if syllables[1:] else ()
    line_text = " ".join("".join(syllable.text for syllable in syllables).split())
    return LrcLine(words[0].start if words else start, end, line_text, words)


def _join_syllables(syllables: Sequence[LrcWord]) -> Iterator[LrcWord]:
    """Yield each token of the text, with the times of the syllables that it overlaps."""
    syllable_by_offset = [syllable for syllable in syllables for _ in syllable.text]
    for token in tokenize("".join(syllable.text for syllable in syllables)):
        yield LrcWord(
            syllable_by_offset[token.start].start, syllable_by_offset[token.end - 1].end, token.text
        )


def _unescape_text(text: str) -> str:
    return re.sub(r"\\([{}])", r"\1", re.sub(r"\\[Nnh]", " ", text)).replace(_WORD_JOINER, "")
