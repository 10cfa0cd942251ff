"""F0 contours, read from a `time,hz` table or derived from notes, and Hz/MIDI conversion."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import numpy.typing as npt

from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import read_text

Series = npt.NDArray[np.float64]

F0_FRAME_RATE = 100
_MAX_TIME_SECONDS = 24 * 3600
_MIN_HZ, _MAX_HZ = 10, 20_000
_MAX_FRAME_COUNT = _MAX_TIME_SECONDS * F0_FRAME_RATE
_TIME_COLUMN_NAMES = {"time", "times", "timestamp", "t", "seconds", "sec"}
_HZ_COLUMN_NAMES = {"hz", "f0", "frequency", "freq"}
_UNVOICED_VALUES = {"", "-", "nan", "na", "n/a", "#n/a", "null", "none", "--undefined--"}
_SEPARATORS = "\t;|, "
_MAX_TITLE_LINES = 20
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # #VALUE! is a spreadsheet's error, not a comment
_THOUSANDS_SEPARATOR = re.compile(r"(?<=^\d)[.,'\s](?=\d{3}[.,])|(?<=^\d)['\s](?=\d{3}$)")


def to_f0_frame(seconds: float) -> int:
    """Return the index of the 10 ms frame nearest to `seconds`."""
    return to_samples(seconds, F0_FRAME_RATE)


def hz_to_midi[T: (float, npt.NDArray[Any])](hz: T) -> T:
    """Convert a positive frequency in Hz to a fractional MIDI pitch (A4 = 440 Hz = 69)."""
    return cast(T, 69 + 12 * np.log2(hz / 440))


def midi_to_hz[T: (float, npt.NDArray[Any])](pitch: T) -> T:
    """Convert a fractional MIDI pitch to a frequency in Hz (69 = A4 = 440 Hz)."""
    return 440 * 2 ** ((pitch - 69) / 12)


class F0(NamedTuple):
    times: Series
    """In seconds, strictly increasing."""
    hz: Series
    """0 where unvoiced."""

    @property
    def hop_seconds(self) -> float:
        """The median interval between frames, in seconds."""
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.0

    def sample_at(self, times: Series) -> Series:
        """Return the F0 in Hz at each of `times` (seconds), or 0 outside the contour.

        Takes the nearest frame, since interpolation would create pitches between two notes.
        """
        if not len(self.times):
            return np.zeros(len(times))
        nearest = np.searchsorted((self.times[:-1] + self.times[1:]) / 2, times)
        covered = (times >= self.times[0] - self.hop_seconds) & (times <= self.times[-1] + self.hop_seconds)
        return np.where(covered, self.hz[nearest], 0.0)


def convert_notes_to_f0(notes: Iterable[Mapping[str, Any]]) -> F0:
    """Return the contour of `notes` with a 10 ms hop, up to the end of the last note.

    Rests and gaps are unvoiced. Where notes overlap, the later one takes precedence.
    """
    if not isinstance(notes, Iterable) or not (spans := sorted(map(_parse_note_span, notes))):
        raise RecordError("bad_notes", "there are no notes; expected a list of {start, end, pitch}")
    frame_count = max(1, math.ceil(max(end for _, end, _ in spans) * F0_FRAME_RATE - 0.5))
    times = (np.arange(frame_count) + 0.5) / F0_FRAME_RATE
    hz = np.zeros(frame_count)
    for start, end, note_hz in spans:
        hz[slice(*np.searchsorted(times, (start, end)))] = note_hz
    return F0(times, hz)


def _parse_note_span(note: Mapping[str, Any]) -> tuple[float, float, float]:
    try:
        start, end = float(note["start"]), float(note["end"])
        pitch = 0.0 if note.get("type") == "rest" else float(note["pitch"] or 0)
    except (KeyError, TypeError, ValueError):
        raise RecordError("bad_notes", f"a note needs a start, an end and a pitch: {note!r:.80}") from None
    if not (0 <= start <= end <= _MAX_TIME_SECONDS and 0 <= pitch < 128):
        raise RecordError(
            "bad_notes",
            f"a note needs 0 <= start <= end <= 24 h and a MIDI pitch of 0 to 127, got {note!r:.80}",
        )
    return start, end, midi_to_hz(pitch) if pitch else 0.0


class _F0TableLayout(NamedTuple):
    separator: str
    header: list[str]
    """Empty if the table has no header."""
    first_row_index: int
    column_count: int
    time_column: int
    hz_column: int


def read_f0(path: str | Path) -> F0:
    """Read a table of seconds and Hz. A pitch that is 0, negative, empty or NaN is unvoiced."""
    try:
        lines = read_text(Path(path)).splitlines()
        rows = np.array(list(_parse_rows(lines, _find_layout(lines))))
        return _insert_unvoiced_frames(_sort_rows(rows))
    except UsageError as error:
        raise RecordError("bad_f0", str(error)) from None
    except OSError as error:
        raise RecordError("missing_f0", f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise RecordError("bad_f0", f"{path}: {error}") from None


def _split_cells(line: str, separator: str) -> list[str]:
    text = line.strip() if separator == " " else line
    cells = next(csv.reader([text.lstrip("\ufeff")], delimiter=separator, skipinitialspace=separator != " "))
    return [cell.strip().lower() for cell in cells if cell or separator != " "]


def _find_layout(lines: list[str]) -> _F0TableLayout:
    """Find the first line that names both columns or, without a header, consists of two numbers."""
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for separator in _SEPARATORS:
            cells = _split_cells(line, separator)
            words = [set(re.findall(r"[a-z0-9]+", cell)) for cell in cells]
            time_columns = [
                n for n, names in enumerate(words) if names & _TIME_COLUMN_NAMES and "ms" not in names
            ]
            hz_columns = [n for n, names in enumerate(words) if names & _HZ_COLUMN_NAMES]
            if (
                len(time_columns) == len(hz_columns) == 1
                and time_columns != hz_columns
                and _has_rows(lines, index, separator)
            ):
                return _F0TableLayout(separator, cells, index + 1, len(cells), time_columns[0], hz_columns[0])
    index, line = next(((n, line) for n, line in enumerate(lines) if not _is_comment_or_blank(line)), (0, ""))
    for separator in _SEPARATORS:
        cells = _split_cells(line, separator)
        if len(cells) == 2 and re.fullmatch(r"\d+([.,]\d*)?(e[-+]?\d+)?", cells[0]):
            return _F0TableLayout(separator, [], index, 2, 0, 1)
    raise ValueError("found no columns of seconds and hertz; start the table with the header time,hz")


def _has_rows(lines: list[str], header_index: int, separator: str) -> bool:
    """Tell a header from a title such as `F0 over time`, which has no numeric row below it."""
    first_row = next(
        (
            line
            for line in lines[header_index + 1 : header_index + _MAX_TITLE_LINES]
            if not _is_comment_or_blank(line)
        ),
        "",
    )
    return any(re.fullmatch(r"[\d.,e+-]+", cell) for cell in _split_cells(first_row, separator))


def _is_comment_or_blank(line: str) -> bool:
    return bool(_COMMENT.match(line)) or not line.strip(_SEPARATORS + '"\x1a')


def _parse_rows(lines: list[str], layout: _F0TableLayout) -> Iterator[tuple[float, float]]:
    for line_number, line in enumerate(lines[layout.first_row_index :], layout.first_row_index + 1):
        if _is_comment_or_blank(line) or (cells := _split_cells(line, layout.separator)) == layout.header:
            continue
        try:
            if any(cells[layout.column_count :]):
                raise ValueError
            time_cell, hz_cell = cells[layout.time_column], cells[layout.hz_column]
            seconds, hz = float(time_cell.replace(",", ".")), _parse_hz(hz_cell)
            if not 0 <= seconds <= _MAX_TIME_SECONDS:
                raise ValueError
        except (ValueError, IndexError):
            raise ValueError(
                f"line {line_number} is {line.strip()!r:.60}, expected seconds and Hz, such as 1.25,1046.5"
            ) from None
        yield seconds, hz


def _parse_hz(cell: str) -> float:
    hz = 0.0 if cell in _UNVOICED_VALUES else float(_THOUSANDS_SEPARATOR.sub("", cell).replace(",", "."))
    if not (hz <= 0 or _MIN_HZ <= hz <= _MAX_HZ):  # also rejects 1,046, which is ambiguous
        raise ValueError
    return max(hz, 0.0)


def _sort_rows(rows: Series) -> F0:
    if not len(rows):
        raise ValueError("the table has no rows")
    times, hz = np.unique(rows, axis=0).T
    if len(repeated := times[1:][np.diff(times) == 0]):
        raise ValueError(
            f"there are two pitches at {repeated[0]:g} s; expected one voice and unrounded times"
        )
    return F0(times, hz)


def _insert_unvoiced_frames(f0: F0) -> F0:
    """Insert the unvoiced frames that annotation tools omit, so that pauses are evaluated too."""
    hop_seconds = f0.hop_seconds
    if not hop_seconds or not f0.hz.all() or np.ptp(f0.times) > _MAX_FRAME_COUNT * hop_seconds:
        return f0
    gaps = np.flatnonzero(np.diff(f0.times) > 2.5 * hop_seconds)
    pauses = [
        np.arange(f0.times[gap] + hop_seconds, f0.times[gap + 1] - hop_seconds / 2, hop_seconds)
        for gap in gaps
    ]
    times = np.concatenate([f0.times, *pauses])
    order = times.argsort()
    return F0(times[order], np.pad(f0.hz, (0, len(times) - len(f0.hz)))[order])
