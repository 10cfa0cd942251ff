"""Unroll the repeats, endings and jumps of a MusicXML score into the order in which measures are played."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from lemas_tools.errors import RecordError

_MAX_STEP_COUNT = 20_000
# Each sign is an attribute of <sound>. Many programs write only its symbol or its words.
_SIGN_WORDS = {
    "dacapo": re.compile(r"(d\. ?c\b|da capo).*"),
    "dalsegno": re.compile(r"(d\. ?s\b|dal segno).*"),
    "fine": re.compile(r"fine\.?"),
    "tocoda": re.compile(r"(to|al) coda.*"),
    "coda": re.compile(r"coda"),
    "segno": re.compile(r"segno"),
}


@dataclass
class MeasureMarks:
    starts_repeat: bool = False
    play_count: int = 0
    """How often the section that a repeat sign closes in this measure is played. 0 without one."""
    endings: set[int] = field(default_factory=set)
    """The passes on which this measure is played, if it is under a bracket."""
    is_early_ending: bool = False
    """Whether its bracket ends with a repeat sign."""
    signs: set[str] = field(default_factory=set)


def collect_marks(parts: Sequence[Element]) -> dict[int, MeasureMarks]:
    """Return the marks by measure index. They apply to every part, though often only one shows them."""
    marks: defaultdict[int, MeasureMarks] = defaultdict(MeasureMarks)
    for part in parts:
        endings, bracket = set[int](), list[MeasureMarks]()
        for index, measure in enumerate(part.iterfind("measure")):
            marks[index].signs.update(_find_signs(measure))
            for ending in measure.iterfind("barline/ending[@type='start']"):
                endings, bracket = _parse_ending_numbers(ending.get("number") or ending.text or ""), []
            for barline in measure.iterfind("barline"):
                for repeat in barline.iterfind("repeat"):
                    if repeat.get("direction") == "forward":
                        marks[index + (barline.get("location") == "right")].starts_repeat = True
                    else:
                        times = re.match(r"\d{1,9}", repeat.get("times", ""))
                        marks[index].play_count = int(times[0]) if times else 2
            if endings:
                marks[index].endings = endings
                bracket.append(marks[index])
            if marks[index].play_count or measure.find("barline/ending[@type!='start']") is not None:
                for member in bracket:
                    member.is_early_ending = bool(marks[index].play_count)
                endings, bracket = set(), []
    return marks


def _parse_ending_numbers(text: str) -> set[int]:
    """Parse `1`, `1, 2` or `1-3`."""
    ranges = re.findall(r"(\d{1,2})(?:\.? ?- ?(\d{1,2}))?", text)
    return {number for first, last in ranges for number in range(int(first), int(last or first) + 1)}


def _find_signs(measure: Element) -> Iterator[str]:
    for sound in measure.iter("sound"):
        yield from (name for name in _SIGN_WORDS if sound.get(name, "no") != "no")
    for element in (*measure.iterfind("direction/direction-type/*"), *measure.iterfind("barline/*")):
        text = (element.text or "").strip().lower() if element.tag == "words" else element.tag
        yield from (name for name, pattern in _SIGN_WORDS.items() if pattern.fullmatch(text))


def unroll_repeats(marks: Sequence[MeasureMarks]) -> Iterator[int]:
    """Yield measure indices in playing order. After D.C. or D.S., repeats are not taken again."""
    segno_index = next((index for index, measure in enumerate(marks) if "segno" in measure.signs), 0)
    coda_indices = [index for index, measure in enumerate(marks) if measure.signs & {"coda", "tocoda"}]
    index = section_start = 0
    pass_number, jump_index = 1, -1
    for _ in range(_MAX_STEP_COUNT):
        if index >= len(marks):
            return
        measure, is_after_jump = marks[index], index <= jump_index
        follows_section = not measure.endings and (marks[index - 1].endings or marks[index - 1].play_count)
        if index > section_start and (measure.starts_repeat or follows_section):
            section_start, pass_number = index, 1
        if measure.endings and (
            measure.is_early_ending if is_after_jump else pass_number not in measure.endings
        ):
            index += 1
            continue
        yield index
        if is_after_jump and "fine" in measure.signs:
            return
        if is_after_jump and coda_indices[1:] and index == coda_indices[0]:
            index = section_start = coda_indices[-1]
            pass_number = 1
        elif (
            not is_after_jump and measure.play_count and (measure.endings or pass_number < measure.play_count)
        ):
            index, pass_number = section_start, pass_number + 1
        elif not is_after_jump and measure.signs & {"dacapo", "dalsegno"}:
            jump_index, index = index, segno_index if "dalsegno" in measure.signs else 0
        else:
            index += 1
    raise RecordError("too_long", f"is over the limit of {_MAX_STEP_COUNT:,} measures with its repeats")
