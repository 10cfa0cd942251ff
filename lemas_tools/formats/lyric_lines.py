"""Split the timed words of a song into the lines that karaoke formats display."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise

from lemas_tools.formats.cues import build_cues
from lemas_tools.formats.utterance import Utterance, normalize_whitespace
from lemas_tools.formats.words import WordInterval, merge_zero_duration_words, respell_words
from lemas_tools.music.lrc import LrcLine, LrcWord
from lemas_tools.text.tokens import join_words


def has_written_lines(utterances: Sequence[Utterance]) -> bool:
    return any("line" in utterance.record or "\n" in utterance.text.strip() for utterance in utterances)


def build_lyric_lines(utterances: Sequence[Utterance]) -> list[LrcLine]:
    """Return the lines of the lyrics in song time. Text without line breaks is split like subtitle cues."""
    keeps_lines = has_written_lines(utterances)
    lines: list[LrcLine] = []
    last_number = None
    for utterance in utterances:
        parts = (keeps_lines and _split_at_line_breaks(utterance)) or list(_split_at_cues(utterance))
        number = utterance.record.get("line")
        if parts and type(number) is int:
            if number == last_number:  # a pause split this line into two phrases
                head, tail = lines.pop(), parts[0]
                words = head.words + tail.words if head.words and tail.words else ()
                parts[0] = LrcLine(head.start, tail.end, join_words([head.text, tail.text]), words)
            last_number = number + len(parts) - 1
        lines += parts
    return sorted(lines, key=lambda line: line.start)


def _split_at_line_breaks(utterance: Utterance) -> list[LrcLine]:
    """Return a line for each line of `text`, or none if the words do not spell it."""
    words, lengths = utterance.get_absolute_words(), list(map(_count_characters, utterance.text.splitlines()))
    if sum(_count_characters(word.word) for word in words) != sum(lengths):
        words = respell_words(utterance.text, words) if words else []
    offsets = [0, *accumulate(_count_characters(word.word) for word in words)]
    if offsets[-1] != sum(lengths):
        return []
    line_ends = list(accumulate(lengths))
    groups = groupby(zip(offsets, words, strict=False), lambda pair: bisect_right(line_ends, pair[0]))
    lines = []
    for _, group in groups:
        line_words = [word for _, word in group]
        text = join_words(normalize_whitespace(word.word) for word in line_words)
        end = max(word.end for word in line_words)
        lines.append(LrcLine(line_words[0].start, end, text, _to_lrc_words(line_words)))
    return lines


def _split_at_cues(utterance: Utterance) -> Iterator[LrcLine]:
    words, cues = _to_lrc_words(utterance.get_absolute_words()), build_cues([utterance])
    first_indices = [bisect_left(words, cue.start, key=lambda word: word.start) for cue in cues]
    for cue, (first_index, stop_index) in zip(cues, pairwise([*first_indices, len(words)]), strict=True):
        line_words = words[first_index:stop_index]
        text = join_words(word.text for word in line_words) or normalize_whitespace(utterance.text)
        yield LrcLine(cue.start, cue.end, text, line_words)


def _to_lrc_words(words: Sequence[WordInterval]) -> tuple[LrcWord, ...]:
    return tuple(
        LrcWord(word.start, word.end, normalize_whitespace(word.word))
        for word in merge_zero_duration_words(words)
    )


def _count_characters(text: str) -> int:
    return len("".join(text.split()))
