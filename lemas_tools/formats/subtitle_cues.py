"""Split SubRip or WebVTT text into cues, including those whose timing line is mistyped or missing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lemas_tools.formats.subtitle_markup import extract_lines

# Deliberately permissive: a mistyped timing must fail as a cue, and not become the text of the one before.
TIMING_LINE = re.compile(
    r"\s*(\S{0,9}:\S{1,20}\s*[-–—]+\s*>|\d+:\d\d:\d\d[,.]\d+\W*(\d+:|$)|\S{0,20}\s*-->\s*\d+:)"
)

_TIMING = re.compile(r"\s*(?=\S*?:)([\d:.,]+)\s*[-–—]+\s*>\s*(?=[\d.,]*:)([\d:.,]+)(\s|$)")
_VTT_METADATA_BLOCK = re.compile(r"^\n(NOTE|STYLE|REGION)(?=\s).*(\n.+)*", re.MULTILINE)
_VTT_IDENTIFIER = re.compile(r"(^|\n)\n.+\Z|\n\d+\Z")
_SRT_NUMBER = re.compile(r"(^\d+|\n\d+\n?)\Z")
_PARAGRAPH_BREAK = re.compile(r"\n\n+")
_NUMBERED_PARAGRAPH = re.compile(r"\d+(\n|\Z)")


@dataclass(slots=True)
class SourceCue:
    number: int
    """Its position among the cues that have a timing line, from 1. Otherwise that of the one before it."""

    timing: str
    text: str
    """As written, with markup."""

    lines: list[str]
    """The displayed text, without markup."""

    start: str = ""
    end: str = ""
    """As written. Both are empty if `timing` is invalid."""

    has_blank_first_line: bool = False


def parse_cues(content: str, is_vtt: bool) -> Iterator[SourceCue]:
    content = re.sub(r"\r+\n?", "\n", content) if "\r" in content else content
    lines = [
        line.strip() for line in (_VTT_METADATA_BLOCK.sub("", content) if is_vtt else content).split("\n")
    ]
    starts = [index for index, line in enumerate(lines) if TIMING_LINE.match(line)]
    preamble = "\n".join(lines[: starts[0] if starts else None])
    for paragraph in _split_paragraphs(_remove_next_label(preamble, is_vtt) if starts else preamble):
        is_header = paragraph.upper().startswith("WEBVTT") or "::cue" in paragraph
        if _NUMBERED_PARAGRAPH.match(paragraph) or (is_vtt and not is_header):
            yield SourceCue(0, "", paragraph, [])
    for number, (start, next_start) in enumerate(zip(starts, [*starts[1:], None], strict=False), 1):
        body = "\n".join(lines[start + 1 : next_start])
        body = _remove_next_label(body, is_vtt) if next_start else body
        text, untimed = body.strip(), list[str]()
        if "\n\n" in text:
            allows_blank_lines = not is_vtt and _has_consecutive_numbers(lines, start, next_start)
            text, untimed = _split_untimed(text, allows_blank_lines)
        start_time, end_time = match.group(1, 2) if (match := _TIMING.match(lines[start])) else ("", "")
        yield SourceCue(
            number, lines[start], text, extract_lines(text, is_vtt), start_time, end_time, body[:1] == "\n"
        )
        for paragraph in untimed:
            yield SourceCue(number, "", paragraph, [])


def _remove_next_label(text: str, is_vtt: bool) -> str:
    """The line before a timing line may be that cue's number or identifier."""
    return (_VTT_IDENTIFIER if is_vtt else _SRT_NUMBER).sub("", text)


def _split_paragraphs(text: str) -> list[str]:
    return _PARAGRAPH_BREAK.split(text.strip()) if text.strip() else []


def _has_consecutive_numbers(lines: list[str], start: int, next_start: int | None) -> bool:
    """If true, no cue lies between the two timing lines, and a blank line is part of the first's text."""
    number, next_number = (_find_number(lines, index) if index else None for index in (start, next_start))
    return number is not None and (next_start is None or next_number == number + 1)


def _find_number(lines: list[str], timing_index: int) -> int | None:
    label = next(filter(None, reversed(lines[max(0, timing_index - 2) : timing_index])), "")
    return int(label) if label.isdecimal() and len(label) < 10 else None


def _split_untimed(body: str, allows_blank_lines: bool) -> tuple[str, list[str]]:
    """Return the cue's text, and the following paragraphs that are cues without a timing line."""
    paragraphs, cue_paragraph_count = _split_paragraphs(body), 1
    while allows_blank_lines and cue_paragraph_count < len(paragraphs):
        if _NUMBERED_PARAGRAPH.match(paragraphs[cue_paragraph_count]):
            break
        cue_paragraph_count += 1
    return "\n".join(paragraphs[:cue_paragraph_count]), paragraphs[cue_paragraph_count:]
