"""Reduce captions that scroll, grow or highlight word by word to cues that hold each word once."""

import re
from dataclasses import replace
from itertools import pairwise

from lemas_tools.errors import RecordError
from lemas_tools.formats.fields import parse_seconds
from lemas_tools.formats.subtitle_cues import SourceCue

_MAX_TRANSITION_SECONDS = 0.05  # YouTube scrolls with cues of 10 ms that repeat the finished line
_MAX_GAP_SECONDS = 0.2
_MIN_ROLLING_COUNT = 2
_HIGHLIGHT = re.compile(r"<(u|b|font)[\s>]", re.IGNORECASE)


def remove_repeated_text(cues: list[SourceCue]) -> list[SourceCue]:
    """Return `cues` with each spoken word once.

    Speakers repeat themselves too, so text is removed only if the file as a whole uses roll-up captions.
    """
    cues = _merge_highlights(cues)
    if _is_rolling(cues):
        return _keep_new_text(cues)
    return _trim_at_next_cue(cues) if _is_staggered(cues) else cues


def _merge_highlights(cues: list[SourceCue]) -> list[SourceCue]:
    """Karaoke-style subtitles repeat a cue for each word, with only the emphasis moved."""
    merged = cues[:1]
    for previous, cue in pairwise(cues):
        is_restyled = cue.lines == previous.lines and cue.text != previous.text
        is_highlight = is_restyled and _HIGHLIGHT.search(previous.text + cue.text)
        if is_highlight and _is_contiguous(previous, cue):
            merged[-1] = replace(merged[-1], end=cue.end)
        else:
            merged.append(cue)
    return merged


def _is_rolling(cues: list[SourceCue]) -> bool:
    scroll_count = transition_count = 0
    for previous, cue in pairwise(cues):
        if not (previous.lines and cue.lines and cue.lines[0].startswith(tuple(previous.lines))):
            continue
        new_lines = _find_new_lines(previous.lines, cue.lines)
        if new_lines != cue.lines and _is_contiguous(previous, cue):
            if new_lines:
                scroll_count += 1
            elif cue.start == previous.end and _is_transition(cue):
                transition_count += 1
    min_count = max(1 if transition_count else _MIN_ROLLING_COUNT, len(cues) // 3)
    return scroll_count + transition_count >= min_count


def _keep_new_text(cues: list[SourceCue]) -> list[SourceCue]:
    new_cues, previous = [], SourceCue(0, "", "", [])
    for cue in cues:
        if not cue.start:
            new_cues.append(cue)
            continue
        new_lines = _find_new_lines(previous.lines, cue.lines)
        # A single line under an empty row, or after a pause, did not scroll there: the speaker repeated it.
        is_repetition = new_lines != cue.lines and len(cue.lines) == 1 and not _is_transition(cue)
        if is_repetition and (cue.has_blank_first_line or not _is_contiguous(previous, cue)):
            new_lines = cue.lines
        if new_lines:
            new_cues.append(replace(cue, lines=new_lines))
        previous = cue
    return new_cues


def _find_new_lines(previous: list[str], current: list[str]) -> list[str]:
    """Return the text after the lines that scrolled up from `previous`, whose last may have grown."""
    # An overlap that leaves a new line is preferred, since a speaker can repeat a line.
    for count in (*range(len(current) - 1, 0, -1), len(current)):
        if 0 < count <= len(previous) and previous[-count:-1] == current[: count - 1]:
            last_line = current[count - 1]
            if last_line == previous[-1]:
                return current[count:]
            if last_line.startswith(previous[-1]) and _is_word_boundary(last_line, len(previous[-1])):
                return [last_line[len(previous[-1]) :].lstrip(), *current[count:]]
    return current


def _is_word_boundary(line: str, index: int) -> bool:
    return line[index] == " " or line[index] >= "\u2e80"  # CJK scripts are written without spaces


def _is_staggered(cues: list[SourceCue]) -> bool:
    """YouTube's SubRip export keeps each line on screen until the line after the next one starts."""
    triples = zip(cues, cues[1:], cues[2:], strict=False)
    count = sum(
        first.end == third.start and first.start < second.start < third.start
        for first, second, third in triples
    )
    return count >= max(_MIN_ROLLING_COUNT, len(cues) // 3)


def _trim_at_next_cue(cues: list[SourceCue]) -> list[SourceCue]:
    trimmed = [
        replace(cue, end=next_cue.start)
        if 0
        < _compute_time_difference(next_cue.start, cue.start)
        < _compute_time_difference(cue.end, cue.start)
        else cue
        for cue, next_cue in pairwise(cues)
    ]
    return trimmed + cues[-1:]


def _is_contiguous(previous: SourceCue, cue: SourceCue) -> bool:
    return abs(_compute_time_difference(cue.start, previous.end)) <= _MAX_GAP_SECONDS


def _is_transition(cue: SourceCue) -> bool:
    return 0 <= _compute_time_difference(cue.end, cue.start) <= _MAX_TRANSITION_SECONDS


def _compute_time_difference(later: str, earlier: str) -> float:
    """Return the difference in seconds, or NaN, which fails every comparison, if a time is invalid."""
    try:
        return parse_seconds(later, "end") - parse_seconds(earlier, "offset")
    except RecordError:
        return float("nan")
