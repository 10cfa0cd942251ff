"""Adaptive regeneration: length limits for a generated span, and retries with wider spans."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from rapidfuzz.distance import LCSseq

from lemas_tools.editing.codec.layout import FrameSpan

_LENGTH_FACTOR = 1.5
_PENALTY_STEP = 0.1

# Pauses inflate a recording's frames per symbol. Unclamped, the step limit would allow long silences.
_MIN_FRAMES_PER_SYMBOL, _MAX_FRAMES_PER_SYMBOL = 3, 6
_MIN_STEP_LIMIT, _MAX_EXTRA_STEPS = 20, 25


class DecodeAttempt(NamedTuple):
    spans: list[FrameSpan]
    max_rate: float
    """Maximum number of audio columns per text symbol, including the prompt's columns."""
    penalty: float


class DecodeOutcome(Protocol):
    @property
    def frame_count(self) -> int:
        """Length of the complete edited sequence."""

    @property
    def faults(self) -> Sequence[bool]:
        """For each span, whether it was generated too long or too short."""


def create_first_attempt(
    spans: Sequence[FrameSpan], frame_count: int, old_symbol_count: int, penalty: float
) -> DecodeAttempt:
    """Return the first attempt's spans and limits, for a recording of `frame_count` frames."""
    return DecodeAttempt(
        _widen_spans(spans, [0] * len(spans), frame_count),
        _LENGTH_FACTOR * round(frame_count / old_symbol_count),
        penalty,
    )


def decode_with_retries[Result: DecodeOutcome](
    decode: Callable[[DecodeAttempt], Result],
    attempt: DecodeAttempt,
    max_attempts: int,
    frame_count: int,
    min_frame_count: float,
) -> tuple[DecodeAttempt, Result, bool]:
    """Call `decode` until it succeeds, widening faulty spans and raising the penalty after each failure.

    Return the last attempt, its result and whether it failed. `frame_count` is the recording's length.
    """
    for attempt_number in range(1, max_attempts + 1):
        result = decode(attempt)
        faults = (
            result.faults
            if any(result.faults)
            else [result.frame_count < min_frame_count] * len(attempt.spans)
        )
        if not any(faults) or attempt_number == max_attempts:
            break
        spans = _widen_spans(attempt.spans, [attempt_number * fault for fault in faults], frame_count)
        attempt = DecodeAttempt(spans, attempt.max_rate, attempt.penalty + _PENALTY_STEP)
    return attempt, result, any(faults)


def compute_min_frame_count(frame_count: int, old_symbol_count: int, new_symbol_count: int) -> float:
    """Return the result length below which speech is over twice as fast as in the recording."""
    return new_symbol_count * frame_count / old_symbol_count / 2


def _widen_spans(spans: Sequence[FrameSpan], margins: Sequence[int], frame_count: int) -> list[FrameSpan]:
    """Widen spans by `margins`. One frame stays before each: the model never saw an empty context."""
    upper_bounds = [*(first - 1 for first, _ in spans[1:]), frame_count]
    widened: list[FrameSpan] = []
    for (first, stop), margin, upper_bound in zip(spans, margins, upper_bounds, strict=True):
        first = min(max(first - margin, widened[-1][1] + 1 if widened else 1), frame_count)
        widened.append((first, max(min(stop + margin, upper_bound), first)))
    return widened


class SpanLengthLimits:
    """Frame limits of one span, derived from the symbols in which the old and new texts differ."""

    def __init__(self, frame_count: int, old_symbols: Sequence[str], new_symbols: Sequence[str]) -> None:
        common_count = LCSseq.similarity(old_symbols, new_symbols)
        self._removed_count, self._added_count = (
            len(old_symbols) - common_count,
            len(new_symbols) - common_count,
        )
        self._frames_per_symbol = min(
            max(frame_count / len(old_symbols), _MIN_FRAMES_PER_SYMBOL), _MAX_FRAMES_PER_SYMBOL
        )

    def estimate_frame_count(self, span: FrameSpan) -> float:
        """Return the frames of the added symbols, plus the span's margins and unchanged phones."""
        return self._frames_per_symbol * self._added_count + max(
            span[1] - span[0] - self._frames_per_symbol * self._removed_count, 0
        )

    def compute_step_limit(self, span: FrameSpan, rate_limit: int) -> int:
        """Return `rate_limit`, clamped around the span's expected length.

        The paper's limit includes the context, so it can allow a span zero frames or many seconds.
        """
        slow_frame_count = math.ceil(_LENGTH_FACTOR * self.estimate_frame_count(span))
        return min(max(rate_limit, slow_frame_count, _MIN_STEP_LIMIT), slow_frame_count + _MAX_EXTRA_STEPS)

    def compute_min_length(self) -> float:
        """Return the minimum plausible length of the generated span, in frames."""
        return _MIN_FRAMES_PER_SYMBOL * self._added_count / 2


def compute_rate_step_limit(symbol_count: int, max_rate: float, prompt_length: int) -> int:
    """Return the decoding step at which the paper's columns-per-symbol limit is reached."""
    return math.floor(symbol_count * max_rate) + 1 - prompt_length
