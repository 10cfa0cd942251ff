"""Split a score into segments that fit a singing model's input length."""

from collections.abc import Iterable, Iterator

from lemas_tools.music.notes import Note, make_contiguous

MAX_SEGMENT_SECONDS = 60.0
_MAX_REST_SECONDS = 2.0
_MIN_LEADING_REST_SECONDS = 0.2
_ROUNDING_SECONDS = 1e-6


def cut_score(notes: Iterable[Note], max_seconds: float = MAX_SEGMENT_SECONDS) -> list[list[Note]]:
    """Return segments of contiguous notes, in song time, of at most `max_seconds` each.

    A rest of over two seconds is omitted. Other splits fall in the middle of the longest rest near the
    limit, else between words after the longest note, and inside a word only if it exceeds the limit.
    """
    if not max_seconds >= 0.1:
        raise ValueError(f"max_seconds must be at least 0.1, got {max_seconds}")
    runs: list[list[Note]] = [[]]
    for note in make_contiguous(notes, keep_rest_pitch=True):
        duration = note.end - note.start - _ROUNDING_SECONDS
        if note.type == "rest" and duration > _MAX_REST_SECONDS:
            runs.append([])
        elif note.type != "rest" or note.start or duration > _MIN_LEADING_REST_SECONDS:
            runs[-1].append(note)
    segments = (segment for run in runs for segment in _split_to_max_duration(run, max_seconds))
    return [
        _ensure_lyric_start(segment) for segment in segments if any(note.type != "rest" for note in segment)
    ]


def _split_to_max_duration(notes: list[Note], max_seconds: float) -> Iterator[list[Note]]:
    first_index = 0
    while notes and notes[-1].end > (limit := notes[first_index].start + max_seconds) + _ROUNDING_SECONDS:
        index, time = max(_iterate_split_points(notes, first_index, limit))[-2:]
        note = notes[index]
        yield notes[first_index:index] + [note._replace(end=time)] * (time > note.start)
        notes[index], first_index = note._replace(start=time), index
    yield notes[first_index:]


def _iterate_split_points(
    notes: list[Note], first_index: int, limit: float
) -> Iterator[tuple[int, float, int, float]]:
    """Yield each split point before `limit` as (priority, pause seconds, next note index, time)."""
    start, index = notes[first_index].start, first_index
    for index in range(first_index + 1, len(notes)):
        note = notes[index]
        if note.start > limit + _ROUNDING_SECONDS:
            index -= 1
            break
        is_near = note.start - start >= (limit - start) / 3  # avoids tiny segments at early rests
        if note.type == "rest":
            in_word = index + 1 < len(notes) and notes[index + 1].type == "slur"
            middle = max(note.start, min(limit, (note.start + note.end) / 2))
            yield 2 if in_word else 4 + is_near, round(note.end - note.start, 3) * is_near, index, middle
        elif (previous := notes[index - 1]).type != "rest":
            previous_duration = round(previous.end - previous.start, 3) * is_near
            yield 3 if note.type == "lyric" else 1, previous_duration, index, note.start
    yield 0, 0, index, limit


def _ensure_lyric_start(notes: list[Note]) -> list[Note]:
    """Turn a leading slur, whose word began in the previous segment, into a `lyric` note."""
    first_index = next(index for index, note in enumerate(notes) if note.type != "rest")
    return [*notes[:first_index], notes[first_index]._replace(type="lyric"), *notes[first_index + 1 :]]
