"""Praat TextGrids in the long text form, with tiers of words, phones and utterances."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lemas_tools.formats.names import UniqueNames
from lemas_tools.formats.utterance import Utterance, format_seconds, normalize_whitespace
from lemas_tools.formats.words import WordInterval, merge_zero_duration_words


class _TierGroup(NamedTuple):
    words: list[WordInterval]
    phones: list[WordInterval]
    utterances: list[WordInterval]

    def is_free_at(self, time: float) -> bool:
        return (self.words or self.utterances)[-1].end <= time >= self.utterances[-1].start


def encode_textgrid(utterances: Sequence[Utterance]) -> bytes:
    tiers = dict(_build_tiers(utterances))
    file_duration = utterances[0].get_file_duration() if utterances else None
    end = max([file_duration or 0, *(label.end for labels in tiers.values() for label in labels)])
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_format_span(0, end, "")]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, labels) in enumerate(tiers.items(), 1):
        intervals = _fill_gaps(labels, end)
        lines += [
            f"    item [{number}]:",
            '        class = "IntervalTier"',
            f"        name = {_format_string_literal(name)}",
        ]
        lines += [*_format_span(0, end, " " * 8), f"        intervals: size = {len(intervals)}"]
        for index, interval in enumerate(intervals, 1):
            lines += [f"        intervals [{index}]:", *_format_span(interval.start, interval.end, " " * 12)]
            lines.append(f"            text = {_format_string_literal(interval.word)}")
    return "".join(f"{line} \n" if "=" in line else f"{line}\n" for line in lines).encode()


def _build_tiers(utterances: Sequence[Utterance]) -> Iterator[tuple[str, list[WordInterval]]]:
    """A tier's intervals cannot overlap, so each speaker has tiers, and more if their records overlap."""
    groups_by_speaker: dict[str | None, list[_TierGroup]] = {}
    for utterance in utterances:
        words = utterance.get_absolute_words()
        start = words[0].start if words else utterance.offset
        groups = groups_by_speaker.setdefault(utterance.speaker, [])
        if not (group := next((group for group in groups if group.is_free_at(start)), None)):
            groups.append(group := _TierGroup([], [], []))
        group.words.extend(words)
        group.phones.extend(utterance.to_file_times(utterance.get_phones()))
        group.utterances.append(WordInterval(utterance.text, round(utterance.offset, 6), utterance.end))
    names = UniqueNames()
    for speaker, groups in groups_by_speaker.items():
        prefix = f"{normalize_whitespace(speaker)} - " if speaker and len(groups_by_speaker) > 1 else ""
        for group in groups:
            for kind, labels in group._asdict().items():
                name = names.claim(prefix + kind)  # also for an omitted tier, so a group has one suffix
                if labels or kind != "phones":
                    yield name, labels


def _fill_gaps(labels: Iterable[WordInterval], end: float) -> list[WordInterval]:
    """Return intervals that cover 0 to `end`. Overlaps trim the later label; gaps get empty labels."""
    trimmed, previous_end = [], 0.0
    for label in labels:
        trimmed.append(
            WordInterval(
                label.word, max(label.start, previous_end), previous_end := max(label.end, previous_end)
            )
        )
    intervals, previous_end = [], 0.0
    for label in merge_zero_duration_words(trimmed):
        intervals += [WordInterval("", previous_end, label.start), label]
        previous_end = label.end
    return [
        interval
        for interval in (*intervals, WordInterval("", previous_end, end))
        if interval.end > interval.start
    ]


def _format_span(start: float, end: float, indent: str) -> list[str]:
    return [f"{indent}xmin = {format_seconds(start)}", f"{indent}xmax = {format_seconds(end)}"]


def _format_string_literal(text: str) -> str:
    return '"' + normalize_whitespace(text).replace('"', '""') + '"'
