"""Select the span of a recording that serves as a singing prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import Series, to_f0_frame
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError
from lemas_tools.music.soulx import SoulxSegment
from lemas_tools.records.schema import Record, get_text_field
from lemas_tools.runner.lazy import Lazy
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.request import get_prompt_file
from lemas_tools.transcription.contour import Contour
from lemas_tools.transcription.phrases import TimeSpan, find_phrases

_MAX_SPAN_SECONDS = 20  # the prompt's frames are processed again for every chunk
_FRAME_PENALTY = 0.1
_PROMPT_CACHE_SIZE = 32


class PromptFiles(NamedTuple):
    audio: str
    text: str | None
    lang: str | None
    notes: str | None

    @classmethod
    def from_record(cls, record: Record) -> "PromptFiles | None":
        """Return the prompt fields of `record`, or None if it has no prompt."""
        file = get_prompt_file(record)
        return cls(*file, get_text_field(record, "prompt_notes") or None) if file else None


@dataclass(frozen=True, eq=False)
class SingingPrompt:
    samples: Samples
    """Mono at 24 kHz."""
    span: TimeSpan
    """The position of `samples` in the recording, in seconds."""
    hz: Series
    """The F0 with a 20 ms hop."""
    segment: SoulxSegment | None = None
    """The notes and phonemes. Only SoulX-Singer's synthesis needs them."""


def crop_prompt(samples: Samples, contour: Contour, span: TimeSpan) -> SingingPrompt:
    """Return `span` of `samples` (mono, 24 kHz) and of its `contour` as a prompt."""
    span_samples = samples[
        to_samples(span.start, SYNTH_SAMPLE_RATE) : to_samples(span.end, SYNTH_SAMPLE_RATE)
    ]
    return SingingPrompt(span_samples.copy(), span, contour.crop(*span).f0().hz[::2])


def find_cleanest_span(contour: Contour, cleanness: Series | float = 1.0) -> TimeSpan:
    """Return the run of whole phrases with the most clean voiced frames.

    `cleanness` is a weight from 0 to 1 for each frame of `contour`.
    """
    if not (phrases := find_phrases(contour, keep_short=True)):
        raise RecordError("no_singing", "no pitched voice was found in it")
    frame_scores = contour.voiced * cleanness
    cumulative_score_at = np.append(0, np.cumsum(frame_scores - _FRAME_PENALTY * frame_scores.max())).take
    spans = (
        TimeSpan(first.start, last.end)
        for index, first in enumerate(phrases)
        for last in [first, *_select_within_max_span(first, phrases[index + 1 :])]
    )
    return max(
        spans, key=lambda span: np.diff(cumulative_score_at([*map(to_f0_frame, span)], mode="clip"))[0]
    )


def _select_within_max_span(first: TimeSpan, later: list[TimeSpan]) -> list[TimeSpan]:
    return list(takewhile(lambda span: span.end - first.start <= _MAX_SPAN_SECONDS, later))


def cache_per_prompt[Value](
    prepare: Callable[[Any], Value],
) -> Callable[[SingingPrompt | PromptFiles], Value]:
    """Return a thread-safe, memoized `prepare`, whose `RecordError` messages name the prompt."""
    cached_loader = lru_cache(_PROMPT_CACHE_SIZE)(lambda key: Lazy(lambda: prepare(key)))

    def get(key: SingingPrompt | PromptFiles) -> Value:
        try:
            return cached_loader(key)()
        except RecordError as error:
            raise RecordError(error.code, f"the prompt: {error}") from None

    return get
