"""The audio and words around one change, which are an editor's whole input."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.editing.plan import EditPlan, SourceWord, WordChange, find_adjacent_words
from lemas_tools.editing.recording import Recording
from lemas_tools.phonetics.duration import estimate_break_seconds, estimate_word_seconds
from lemas_tools.phonetics.sentence import Word

CONTEXT_SECONDS = 4.0

_EDGE_SECONDS = 0.3  # exceeds every editor's margin
_LONG_SPAN_EDGE_SECONDS = 3.0
_DURATION_RATIO_RANGE = (0.6, 1.6)


@dataclass(frozen=True)
class EditWindow:
    """Times and frames are relative to the start of the window."""

    samples: Samples
    """[frames, channels]"""
    sample_rate: int
    lang: str
    source_words: list[SourceWord]
    change: WordChange
    start_frame: int = 0
    """The window's offset in the recording."""
    skipped_frame_count: int = 0
    """Frames omitted from the middle of a long change."""
    background: Samples | None = None
    """The music or noise in `samples`, if it is loud enough to separate."""
    keeps_length: bool = False
    """Whether new speech is stretched to the length of the speech that it replaces."""
    retake_number: int = 0
    """The number of earlier attempts. The light editor speaks more clearly in a retake."""

    @cached_property
    def voice(self) -> Samples:
        """`samples` without the background."""
        return self.samples if self.background is None else self.samples - self.background

    @cached_property
    def channel_gains(self) -> Samples:
        """The gain of the edited voice in each channel, [channels]: the principal component at the change."""
        start, stop = (
            self.to_frame(self.change.start - _EDGE_SECONDS),
            self.to_frame(self.change.end + _EDGE_SECONDS),
        )
        samples = self.voice[start:stop].astype(np.float64)
        samples -= samples.mean(0)
        direction = np.linalg.eigh(samples.T @ samples + 1e-12)[1][:, -1]
        return (direction / direction[np.abs(direction).argmax()]).astype(np.float32)

    @cached_property
    def mono(self) -> Samples:
        return self.mix(self.voice)

    def mix(self, samples: Samples) -> Samples:
        """Project `samples` [frames, channels] onto `channel_gains`, giving [frames]."""
        return samples @ (self.channel_gains / (self.channel_gains @ self.channel_gains))

    def to_frame(self, seconds: float) -> int:
        return min(max(0, to_samples(seconds, self.sample_rate)), len(self.samples))

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    @property
    def new_words(self) -> list[Word]:
        """All words of the window after the edit. Those of the change start at `change.old.start`."""
        words, old = [source.word for source in self.source_words], self.change.old
        return [*words[: old.start], *self.change.new, *words[old.stop :]]

    @property
    def duration_ratio(self) -> float:
        """The speaker's word durations divided by the nominal durations."""
        nominal = sum(_estimate_spoken_seconds(source.word) for source in self.source_words)
        actual = sum(source.end - source.start for source in self.source_words if source.word.is_spoken)
        return float(np.clip(actual / nominal, *_DURATION_RATIO_RANGE)) if nominal else 1.0

    @property
    def new_seconds(self) -> float:
        """The estimated duration of the new words at this speaker's rate."""
        new = self.change.new
        return (
            self.duration_ratio * (sum(map(estimate_word_seconds, new)) - estimate_break_seconds(new[-1]))
            if new
            else 0.0
        )

    @property
    def missing_pauses(self) -> tuple[float, float]:
        """Seconds of pause that punctuation requires and the audio lacks, before and after the new words."""
        change = self.change
        before, after = find_adjacent_words(self.source_words, change.old)
        pause_before = pause_after = 0.0
        if before and not change.old:
            pause_before = estimate_break_seconds(self.source_words[change.old.start - 1].word) - (
                change.start - before.end
            )
        if after and change.new and not (change.old and self.source_words[change.old[-1]].word.break_after):
            pause_after = estimate_break_seconds(change.new[-1]) - (after.start - change.end)
        return max(0.0, pause_before), max(0.0, pause_after)


def read_window(
    recording: Recording,
    lang: str,
    plan: EditPlan,
    change: WordChange,
    context_seconds: float = CONTEXT_SECONDS,
) -> EditWindow:
    """Read `change` with up to `context_seconds` of whole original words on each side."""
    words, old, sample_rate = plan.source_words, change.old, recording.info.sample_rate
    earlier = takewhile(
        lambda index: words[index].start >= change.start - context_seconds, range(old.start - 1, -1, -1)
    )
    later = takewhile(
        lambda index: words[index].end <= change.end + context_seconds, range(old.stop, len(words))
    )
    span = range(min(earlier, default=old.start), max(later, default=old.stop - 1) + 1)
    before, after = find_adjacent_words(words, span)
    start = (
        max(words[span.start].start - _EDGE_SECONDS, before.end if before else 0) if span else change.start
    )
    end = min(words[span[-1]].end + _EDGE_SECONDS, after.start if after else np.inf) if span else change.end
    start_frame = max(0, to_samples(min(start, change.start - _EDGE_SECONDS), sample_rate))
    stop_frame = min(recording.frame_count, to_samples(max(end, change.end + _EDGE_SECONDS), sample_rate))

    skip_start = to_samples(change.start + _LONG_SPAN_EDGE_SECONDS, sample_rate)
    skip_count = max(0, to_samples(change.end - _LONG_SPAN_EDGE_SECONDS, sample_rate) - skip_start)
    parts = (
        [(start_frame, skip_start), (skip_start + skip_count, stop_frame)]
        if skip_count
        else [(start_frame, stop_frame)]
    )
    samples = np.concatenate([recording.read(*part) for part in parts])

    def to_window_time(time: float) -> float:
        return time - (start_frame + min(max(0, time * sample_rate - skip_start), skip_count)) / sample_rate

    shifted = [
        word._replace(start=to_window_time(word.start), end=to_window_time(word.end))
        for word in words[span.start : span.stop]
    ]
    preceding, following = shifted[: old.start - span.start], shifted[old.stop - span.start :]
    inside = [
        word
        for word in shifted[len(preceding) : len(preceding) + len(old)]
        if not skip_count or word.end - word.start > 1e-6
    ]
    change = change._replace(
        old=range(len(preceding), len(preceding) + len(inside)),
        start=to_window_time(change.start),
        end=to_window_time(change.end),
    )
    return EditWindow(
        samples, sample_rate, lang, preceding + inside + following, change, start_frame, skip_count
    )


def _estimate_spoken_seconds(word: Word) -> float:
    return estimate_word_seconds(word) - estimate_break_seconds(word) if word.is_spoken else 0.0
