"""Plan which spans of a recording to replace, and with which words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from lemas_tools.editing.diff import IndexPair, diff_tokens
from lemas_tools.editing.moves import Move, diff_around_moves, find_moves
from lemas_tools.editing.timing import assign_times
from lemas_tools.editing.transcript import TimedTranscript
from lemas_tools.errors import RecordError
from lemas_tools.formats.words import WordInterval
from lemas_tools.phonetics.duration import estimate_word_seconds
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Word
from lemas_tools.text.sentences import Break

MAX_NEW_SECONDS = 20

_MAX_DELETED_PAUSE_SECONDS = 1.0
_MAX_MOVED_PAUSE_SECONDS = 0.5  # on each side

ChangeKind = Literal["text", "move", "filler", "pause", "cut"]
"""Only a `text` change may use an editor's model. The others are cut or copied."""


class SourceWord(NamedTuple):
    """A word of the original recording, with its times in seconds and its alignment score."""

    word: Word
    start: float
    end: float
    score: float | None = None


class MovedSpan(NamedTuple):
    """The audio that a change copies from elsewhere in the recording, in seconds."""

    start: float
    end: float
    words: list[WordInterval]
    """The original times of the change's new words."""


class WordChange(NamedTuple):
    old: range
    """Indices into the source words."""
    new: list[Word]
    start: float
    end: float
    """`start` and `end` are in seconds, and exclude the editor's margins."""
    kind: ChangeKind = "text"
    source: MovedSpan | None = None

    @property
    def is_deletion(self) -> bool:
        return not self.source and not any(word.is_spoken for word in self.new)


class _NewPart(NamedTuple):
    words: list[Word]
    source: MovedSpan | None = None


class EditPlan(NamedTuple):
    source_words: list[SourceWord]
    """The words of the original recording. Unchanged words have the new text's spelling."""
    changes: list[WordChange]

    @property
    def new_words(self) -> list[Word]:
        """All words after the changes."""
        words = [source.word for source in self.source_words]
        for change in reversed(self.changes):
            words[change.old.start : change.old.stop] = change.new
        return words


def plan_edits(
    old: TimedTranscript,
    new_text: str,
    margin_seconds: float,
    boundaries: Sequence[IndexPair] = (),
    pronunciations: Mapping[str, str] = {},
) -> EditPlan:
    """Return the changes that turn `old` into `new_text`.

    `margin_seconds` is how far beyond a change the editor may alter samples; changes whose margins
    overlap are merged. `boundaries` is as in `diff_tokens`.
    """
    old_words = read_words(old.text, old.lang, markup=False)
    new_words = read_words(new_text, old.lang, pronunciations, markup=False)
    if not any(word.is_spoken for word in new_words):
        raise RecordError("no_words", f"new text {new_text!r:.60} has no words; expected at least one")
    source_words: list[SourceWord] = []
    differences = []
    moves = _locate_moves(old, old_words, new_words)
    for old_range, new_range, differs in (
        diff_around_moves(old_words, new_words, old.lang, list(moves), boundaries)
        if moves
        else diff_tokens(old.text, new_text, old.lang, boundaries)
    ):
        times, new = old.words[old_range.start : old_range.stop], new_words[new_range.start : new_range.stop]
        if differs:
            kind: ChangeKind = "move" if any(move.old.start in old_range for move in moves) else "text"
            span = range(len(source_words), len(source_words) + len(old_range))
            differences.append((span, kind, _split_at_moves(new_words, new_range, moves)))
        else:
            times = assign_times(
                times, [word.text for word in new], source_words[-1].end if source_words else 0.0
            )
        words = old_words[old_range.start : old_range.stop] if differs else new
        source_words += (
            SourceWord(word, min(time.start, old.seconds), min(time.end, old.seconds), time.score)
            for word, time in zip(words, times, strict=True)
        )
    changes = _merge_close_changes(
        (change for item in differences for change in _locate_parts(source_words, *item, old.seconds)),
        source_words,
        margin_seconds,
    )
    for change in changes:
        if not change.source and sum(map(estimate_word_seconds, change.new)) > MAX_NEW_SECONDS:
            message = f"the edit at {change.start:.1f} s exceeds {MAX_NEW_SECONDS} s of new speech"
            raise RecordError("too_long", f"{message}; use `synth` for longer text")
    return EditPlan(source_words, changes)


def find_adjacent_words(
    source_words: Sequence[SourceWord], span: range
) -> tuple[SourceWord | None, SourceWord | None]:
    """Return the nearest spoken word before `span` and after it, or None where there is none."""
    sides = range(span.start - 1, -1, -1), range(span.stop, len(source_words))
    before, after = (
        next((source_words[index] for index in side if source_words[index].word.is_spoken), None)
        for side in sides
    )
    return before, after


def _split_at_moves(new_words: list[Word], span: range, sources: Mapping[Move, MovedSpan]) -> list[_NewPart]:
    """Split the new words in `span` into parts that move and parts that do not. The first does not."""
    parts, index = [], span.start
    for (_, moved), source in sources.items():
        if moved.start in span:
            parts += [
                _NewPart(new_words[index : moved.start]),
                _NewPart(new_words[moved.start : moved.stop], source),
            ]
            index = moved.stop
    return [*parts, _NewPart(new_words[index : span.stop])]


def _locate_moves(
    old: TimedTranscript, old_words: list[Word], new_words: list[Word]
) -> dict[Move, MovedSpan]:
    """Return the audio of each move, with its part of the adjacent pauses."""
    timed_words = [SourceWord(w, t.start, t.end, t.score) for w, t in zip(old_words, old.words, strict=True)]
    sources = {}
    for move in find_moves(old_words, old.words, new_words):
        spoken = [timed_words[index] for index in move.old if old_words[index].is_spoken]
        remaining, times = iter(spoken), list[WordInterval]()
        for word in new_words[move.new.start : move.new.stop]:  # the first is spoken
            _, start, end, score = (
                next(remaining) if word.is_spoken else (word, times[-1].end, times[-1].end, None)
            )
            times.append(WordInterval(word.text, start, end, score))
        (before, after), start, end = (
            find_adjacent_words(timed_words, move.old),
            spoken[0].start,
            spoken[-1].end,
        )
        pauses = (
            (start - before.end) / 2 if before else start,
            (after.start - end) / 2 if after else old.seconds - end,
        )
        lead, trail = (min(max(0.0, pause), _MAX_MOVED_PAUSE_SECONDS) for pause in pauses)
        sources[move] = MovedSpan(start - lead, min(end + trail, old.seconds), times)
    return sources


def _locate_parts(
    source_words: Sequence[SourceWord], old: range, kind: ChangeKind, parts: list[_NewPart], duration: float
) -> Iterator[WordChange]:
    """Yield the changes that replace `old` with the first part, and insert the other parts after it."""
    min_time = 0.0
    if old or parts[0].words:
        change = locate_change(source_words, old, parts[0].words, duration)
        yield change._replace(kind=kind) if change.is_deletion else change
        min_time = change.end
    position = range(old.stop, old.stop)
    for words, source in parts[1:]:
        if source:
            time = min_time = max(min_time, _find_pause_middle(source_words, position, duration))
            yield WordChange(position, words, time, time, "move", source)
        elif words:
            time = min_time = max(min_time, locate_change(source_words, position, words, duration).start)
            yield WordChange(position, words, time, time)


def _find_pause_middle(source_words: Sequence[SourceWord], position: range, duration: float) -> float:
    before, after = find_adjacent_words(source_words, position)
    if before and after:
        return (before.end + after.start) / 2
    if after:
        return max(0.0, after.start - _MAX_MOVED_PAUSE_SECONDS)
    return min(duration, before.end + _MAX_MOVED_PAUSE_SECONDS) if before else 0.0


def locate_change(
    source_words: Sequence[SourceWord], old: range, new: list[Word], duration: float
) -> WordChange:
    """Return the change that replaces the source words `old` with `new`, in a recording of `duration` s."""
    before, after = find_adjacent_words(source_words, old)
    previous_end, next_start = before.end if before else 0.0, after.start if after else duration
    if not (spoken_words := [source_words[index] for index in old if source_words[index].word.is_spoken]):
        # Insert on the side of the pause where the new words' clause is, leaving the pause intact.
        opens_clause = after and (
            not before or source_words[old.start - 1].word.break_after is not Break.NONE
        )
        time = next_start if opens_clause else previous_end
        return WordChange(old, new, time, time)
    change = WordChange(old, new, spoken_words[0].start, max(word.end for word in spoken_words))
    if not change.is_deletion:
        return change
    # The remaining pause is as long as the longer of the two adjacent pauses.
    deleted_pause = (
        max(0.0, min(change.start - previous_end, next_start - change.end, _MAX_DELETED_PAUSE_SECONDS)) / 2
    )
    return change._replace(start=change.start - deleted_pause, end=change.end + deleted_pause)


def _merge_close_changes(
    changes: Iterable[WordChange], source_words: Sequence[SourceWord], margin_seconds: float
) -> list[WordChange]:
    merged: list[WordChange] = []
    for change in changes:
        while (
            merged
            and merged[-1].kind == change.kind == "text"
            and change.start - merged[-1].end <= 2 * margin_seconds
        ):
            previous = merged.pop()
            between = [source.word for source in source_words[previous.old.stop : change.old.start]]
            old, new = range(previous.old.start, change.old.stop), previous.new + between + change.new
            change = WordChange(old, new, min(previous.start, change.start), max(previous.end, change.end))
        merged.append(change)
    return merged
