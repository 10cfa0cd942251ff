"""Position decoded frames on the timeline that their timestamps define."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from lemas_tools.audio.decoders import Samples

_DRIFT_TOLERANCE_SECONDS = 0.005  # Matroska rounds timestamps to a millisecond
_MAX_JITTER_SECONDS = 0.1
_LOOKAHEAD_SECONDS = 0.5
_MAX_ROUNDING_SECONDS = 0.002

type TimedFrame = tuple[int, Samples]
"""A position in samples, and the [frames, channels] that start there."""


class FrameGrid(NamedTuple):
    """The start positions of equal-length frames, in samples from the beginning of the stream."""

    anchor: int
    frame_length: int

    def align_frame(self, frame: TimedFrame, sample_rate: int) -> TimedFrame:
        """Recover the exact position from a timestamp that the container rounded to milliseconds."""
        timestamp, samples = frame
        error = (
            timestamp - self.anchor + self.frame_length // 2
        ) % self.frame_length - self.frame_length // 2
        is_on_grid = len(samples) == self.frame_length and abs(error) <= _MAX_ROUNDING_SECONDS * sample_rate
        return (timestamp - error, samples) if is_on_grid else frame


def remove_jitter(frames: Iterable[TimedFrame], sample_rate: int) -> Iterator[TimedFrame]:
    """Make frames contiguous, except where the timestamps deviate persistently from the sample count.

    Live recorders stamp packets by the wall clock. Following each such timestamp would insert clicks.
    """
    source, lookahead = iter(frames), deque[TimedFrame]()
    position = None
    while frame := lookahead.popleft() if lookahead else next(source, None):
        timestamp, samples = frame
        if position is None or abs(timestamp - position) > _MAX_JITTER_SECONDS * sample_rate:
            position = timestamp
        elif abs(timestamp - position) > _DRIFT_TOLERANCE_SECONDS * sample_rate:
            missing_count = _LOOKAHEAD_SECONDS * sample_rate - sum(len(queued) for _, queued in lookahead)
            while missing_count > 0 and (next_frame := next(source, None)):
                lookahead.append(next_frame)
                missing_count -= len(next_frame[1])
            position += _measure_persistent_drift(chain([frame], lookahead), position, sample_rate)
        yield position, samples
        position += len(samples)


def _measure_persistent_drift(frames: Iterable[TimedFrame], position: int, sample_rate: int) -> int:
    """Return the drift in samples that is common to all `frames`, or 0 if it is within the tolerance."""
    drifts = []
    for timestamp, samples in frames:
        drifts.append(timestamp - position)
        position += len(samples)
    drift = max(0, min(drifts)) + min(0, max(drifts))
    return drift if abs(drift) > _DRIFT_TOLERANCE_SECONDS * sample_rate else 0
