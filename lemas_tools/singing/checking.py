"""Check a sung take against its lyrics, excluding hummed notes and sustained vowels."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.music.notes import Note, join_lyrics, split_into_words
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.takes.check_result import CheckResult
from lemas_tools.takes.checker import MAX_TAKE_SECONDS, TakeChecker

log = logging.getLogger(__name__)

_MIN_SUSTAINED_WORD_SECONDS = 3.0
_ONSET_SECONDS, _CODA_SECONDS = 2.0, 0.5  # retained at each end of a sustained word
_CONSONANT_SECONDS = 0.12  # how far a word can extend beyond its note
_FADE_SECONDS = 0.02


def check_sung_take(checker: TakeChecker, take: Samples, notes: Sequence[Note], lang: str) -> CheckResult:
    """Return the check result for the mono audio `take`. Note times are relative to its start."""
    if len(take) > to_samples(MAX_TAKE_SECONDS, SYNTH_SAMPLE_RATE):  # only with SoulX-Singer's JSON
        log.warning("a segment of over %d s is not checked for wrong words; split it", MAX_TAKE_SECONDS)
        return CheckResult([], 0.0, np.zeros((0, 2)), np.zeros(0))
    return checker.check(mute_wordless_spans(take, notes), SYNTH_SAMPLE_RATE, join_lyrics(notes), lang)


def mute_wordless_spans(take: Samples, notes: Sequence[Note]) -> Samples:
    """Return a copy of `take` with hummed notes and the middle of sustained words muted.

    The checker would report hummed notes as inserted words, and a long vowel as noise.
    """
    muted = take.copy()
    for start_seconds, end_seconds in _find_wordless_spans(notes):
        span = muted[
            max(0, to_samples(start_seconds, SYNTH_SAMPLE_RATE)) : max(
                0, to_samples(end_seconds, SYNTH_SAMPLE_RATE)
            )
        ]
        edge_distances = np.minimum(np.arange(len(span)), np.arange(len(span))[::-1])
        span *= np.maximum(0, 1 - edge_distances / to_samples(_FADE_SECONDS, SYNTH_SAMPLE_RATE))
    return muted


def _find_wordless_spans(notes: Sequence[Note]) -> Iterator[tuple[float, float]]:
    words = [(word[0].start, word[-1].end) for word in split_into_words(notes) if word[0].lyric]
    for start, end in words:
        if end - start > _MIN_SUSTAINED_WORD_SECONDS:
            yield start + _ONSET_SECONDS, end - _CODA_SECONDS
    if not words:
        return
    hummed_starts = [note.start for note in notes if note.type != "rest" and not note.lyric]
    gap_starts = [-1.0, *(end for _, end in words)]
    gap_ends = [*(start for start, _ in words), notes[-1].end + 1.0]
    for start, end in zip(gap_starts, gap_ends, strict=True):
        if any(start <= hummed_start < end for hummed_start in hummed_starts):
            yield start + _FADE_SECONDS, end - _CONSONANT_SECONDS
