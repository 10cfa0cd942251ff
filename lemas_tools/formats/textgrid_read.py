"""Read Praat TextGrids in the long or the short text form, including the Montreal Forced Aligner's."""

import logging
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import (
    InputFile,
    ReadOptions,
    convert_row,
    create_failed_record,
    find_recording,
)
from lemas_tools.formats.words import WordInterval, build_alignment_fields, serialize_phones
from lemas_tools.records.schema import Record
from lemas_tools.text.tokens import join_words

log = logging.getLogger(__name__)

# Both forms have the same values in the same order. The long one adds labels, such as `intervals [1]:`.
_VALUE = re.compile(r'"((?:[^"]|"")*+)"|![^\n]*|\[[^]\n]*\]|(?<![^\s=])([-+.\d]\S*)')
_TIER_NAME = re.compile(
    r"(?:(?P<speaker>.+) - )?(?:(?P<words>words?|ort-mau)|(?P<phones>phones?|phonemes?|mau)"
    r"|(?P<utterances>utterances?|sentences?|phrases?|text|transcript(?:ion)?s?))(?P<copy>-\d+)?",
    re.IGNORECASE,
)
_TIER_KINDS = ("words", "phones", "utterances")
_SILENCE_LABELS = frozenset({"sil", "sp", "<sil>", "<eps>", "<p:>"})
_MAX_PAUSE_SECONDS = 1.0


@dataclass
class _Segment:
    start: float
    end: float
    text: str = ""
    speaker: str | None = None
    words: list[WordInterval] = field(default_factory=list)
    phones: list[WordInterval] = field(default_factory=list)


def read_textgrids(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source in inputs:
        try:
            end, tiers = _parse_textgrid(source.read_text(options.encoding))
        except (UsageError, ValueError) as error:
            message = str(error) if isinstance(error, UsageError) else f"{source.name} {error}"
            if len(inputs) == 1:
                raise UsageError(message) from None
            yield create_failed_record(source.name, None, RecordError("bad_textgrid", message))
            continue
        segments = sorted(_build_segments(tiers, end, source.name), key=attrgetter("start"))
        stem = Path(source.name).stem
        audio = find_recording(source, [stem], options)
        stem = Path(audio).stem if source.name == "stdin" else stem
        for number, segment in enumerate(segments, 1):
            fields = {"id": f"{stem}-{number:04d}" if len(segments) > 1 else stem, "audio": audio}
            convert = partial(_create_record, segment, source.base_directory, options)
            yield convert_row(f"{source.name}, interval at {segment.start:g} s", fields, convert)


def _parse_textgrid(content: str) -> tuple[float, list[tuple[str, list[WordInterval]]]]:
    """Return the end time, and the name and labelled intervals of each interval tier."""
    matches = (match for match in _VALUE.finditer(content) if match.lastindex)

    def read_value(group: int) -> str:
        if not (match := next(matches, None)):
            raise ValueError("is truncated: it has fewer tiers or intervals than it declares")
        if match[group] is None or (
            group == 2 and not re.fullmatch(r"[-+]?\d*\.?\d+\.?([eE][-+]?\d\d?)?", match[2])
        ):
            line_number = content.count("\n", 0, match.start()) + 1
            expected = "a number" if group == 2 else "a quoted text"
            raise ValueError(f"has {match[0]!r:.40} on line {line_number}; expected {expected}")
        return match[group]

    def read_text() -> str:
        return read_value(1).replace('""', '"').replace("\r\n", "\n").strip()

    def read_numbers(count: int) -> list[float]:
        return [float(read_value(2)) for _ in range(count)]

    if not re.match(r'\s*File type = "ooTextFile[^"]*"\s+(Object class = )?"TextGrid"', content):
        raise ValueError('is not a TextGrid in text form; in Praat, use "Save as text file"')
    read_text(), read_text()
    end, tiers = read_numbers(2)[1], []
    for _ in range(0 if "<absent>" in content[:200] else int(read_numbers(1)[0])):
        has_intervals, name = read_text() == "IntervalTier", read_text()
        items = [(read_numbers(1 + has_intervals), read_text()) for _ in range(int(read_numbers(3)[2]))]
        if has_intervals:
            tiers.append((name, [WordInterval(text, *times) for times, text in items if text]))
    if next(matches, None):
        raise ValueError("has more tiers or intervals than it declares")
    return end, tiers


def _build_segments(tiers: list[tuple[str, list[WordInterval]]], end: float, name: str) -> list[_Segment]:
    """Without a tier of a known name, each tier has the utterances of the speaker that it is named for."""
    groups: dict[tuple[str | None, str | None], dict[str, list[WordInterval]]] = defaultdict(dict)
    other_tiers = []
    for tier_name, intervals in tiers:
        match = _TIER_NAME.fullmatch(tier_name)
        kind = next((kind for kind in _TIER_KINDS if match and match[kind]), "")
        if match and kind not in (group := groups[match["speaker"], match["copy"]]):
            group[kind] = [interval for interval in intervals if interval.word not in _SILENCE_LABELS]
        elif intervals:
            other_tiers.append((tier_name, intervals))
    if not groups:
        return [
            _Segment(interval.start, interval.end, interval.word, speaker)
            for speaker, intervals in other_tiers
            for interval in intervals
        ] or [_Segment(0, end)]
    if other_tiers:
        log.warning("%s: tiers not imported: %s", name, ", ".join(tier_name for tier_name, _ in other_tiers))
    whole_file_end = end if len(groups) == 1 else None
    return [
        segment
        for (speaker, _), group in groups.items()
        for segment in _group_intervals(group, speaker, whole_file_end)
    ]


def _group_intervals(
    tiers: dict[str, list[WordInterval]], speaker: str | None, whole_file_end: float | None
) -> list[_Segment]:
    """Assign words and phones to utterances. Words outside any are split into segments at pauses."""
    segments = [_Segment(item.start, item.end, item.word, speaker) for item in tiers.get("utterances", ())]
    if not segments and whole_file_end is not None:
        segments = [_Segment(0, whole_file_end, speaker=speaker)]
    for kind in ("words", "phones"):
        segments.sort(key=attrgetter("start"))
        starts, previous = [segment.start for segment in segments], None
        for interval in tiers.get(kind, ()):
            midpoint = (interval.start + interval.end) / 2
            index = bisect_right(starts, midpoint) - 1
            if index >= 0 and midpoint <= segments[index].end:
                segment, previous = segments[index], None
            elif kind == "phones" and tiers.get("words"):
                continue  # a noise between utterances
            else:
                if not previous or interval.start - previous.end > _MAX_PAUSE_SECONDS:
                    segments.append(previous := _Segment(interval.start, interval.end, speaker=speaker))
                segment, previous.end = previous, interval.end
            getattr(segment, kind).append(interval)
    return segments


def _create_record(segment: _Segment, directory: Path, options: ReadOptions, row: Record) -> Record:
    def shift_interval(interval: WordInterval) -> WordInterval:
        if interval.end < interval.start:
            raise RecordError("bad_field", f"the interval {interval.word!r:.60} ends before it starts")
        times = (round(max(0.0, time - segment.start), 6) for time in (interval.start, interval.end))
        return WordInterval(interval.word, *times)

    words, phones = (list(map(shift_interval, tier)) for tier in (segment.words, segment.phones))
    text = segment.text or join_words(word.word for word in words)
    fields = {
        "offset": segment.start or None,
        "end": segment.end,
        "text": text,
        "speaker": segment.speaker,
        **build_alignment_fields(text, words),
        "phones": serialize_phones(phones) or None,
    }
    return finalize_record(row | fields, None, directory, options)
