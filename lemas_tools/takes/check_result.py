"""The result of checking a take."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.spans import TimeSpans

FaultKind = Literal["skipped", "repeated", "leaked", "garbled"]


class Fault(NamedTuple):
    kind: FaultKind
    word: str | None
    """As written in the text. None for inserted speech, or for a fault of the whole take."""
    start: float
    end: float


@dataclass(frozen=True)
class CheckResult:
    faults: list[Fault]
    intelligibility: float
    """0 to 1, for ranking takes of one text."""
    times: TimeSpans
    """[tokens, 2]: start and end in seconds. Evenly spaced if the take cannot be aligned."""
    scores: NDArray[np.float64]
    """[tokens]. NaN for a token with no letters."""
