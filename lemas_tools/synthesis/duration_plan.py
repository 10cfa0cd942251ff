"""Plan the duration of each sentence of a text, and of the pauses between sentences."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lemas_tools.errors import RecordError
from lemas_tools.phonetics.chunks import split_sentences
from lemas_tools.phonetics.sentence import Sentence, Symbols, Word
from lemas_tools.synthesis.engine import SentencePlan
from lemas_tools.text.sentences import Break

MIN_SPEED, MAX_SPEED = 0.5, 3.0

_MAX_SENTENCE_SECONDS = 18.0  # with a prompt of 12 s, the longest clip that the models were trained on
_INITIAL_SPLIT_SECONDS = 14.0
_PAUSE_AT_BREAK = {Break.NONE: 0.05, Break.CLAUSE: 0.18, Break.SENTENCE: 0.35, Break.PARAGRAPH: 0.8}
_PAUSE_AT_MARK = (0.0, 0.6, 1.1, 2.2, 3.0)
_PAUSE_AT_EDGE = 0.08


class Pause(NamedTuple):
    seconds: float
    is_exact: bool


NO_PAUSE = Pause(0.0, False)


class PlannedSentence(NamedTuple):
    sentence: Sentence
    symbols: Symbols
    seconds: float
    pause: Pause
    """The pause after the sentence."""
    start: float | None = None
    """Its fixed time in the output, which overrides the pause before it."""
    max_seconds: float | None = None


class DurationPlan(NamedTuple):
    leading_pause: Pause
    lines: list[PlannedSentence]
    target_seconds: float | None
    """The exact total duration, if one was requested."""
    padded_seconds: float | None = None
    """The duration to which silence extends sentences that have fixed times."""

    @property
    def seconds(self) -> float:
        natural_seconds = sum(line.seconds + line.pause.seconds for line in self.lines)
        return self.target_seconds or self.padded_seconds or self.leading_pause.seconds + natural_seconds

    @property
    def exact_pause_seconds(self) -> float:
        pauses = (self.leading_pause, *(line.pause for line in self.lines))
        return sum(pause.seconds for pause in pauses if pause.is_exact)


def create_duration_plan(
    words: Sequence[Word],
    lang: str,
    plan_sentence: Callable[[Sentence], SentencePlan],
    speed: float,
    target_seconds: float | None,
) -> DurationPlan:
    """Split `words` into sentences that fit the model, and return their durations and pauses.

    `target_seconds` overrides `speed`. Speech slows to `MIN_SPEED` at most; silence pads the remainder.
    """
    split_seconds = _INITIAL_SPLIT_SECONDS
    while True:
        if not (sentences := split_sentences(words, lang, split_seconds)):
            raise RecordError("no_words", "the text has no pronounceable words")
        duration_plan = _apply_speed(_plan_at_natural_speed(sentences, plan_sentence), speed, target_seconds)
        longest_seconds = max(
            (line.seconds for line in duration_plan.lines if len(line.sentence.words) > 1), default=0
        )
        if longest_seconds <= _MAX_SENTENCE_SECONDS or split_seconds < 1:
            return duration_plan
        split_seconds *= 0.9 * _MAX_SENTENCE_SECONDS / longest_seconds


def _plan_at_natural_speed(
    sentences: list[Sentence], plan_sentence: Callable[[Sentence], SentencePlan]
) -> DurationPlan:
    lines = []
    for sentence in sentences:
        last = sentence.words[-1]
        default_seconds = _PAUSE_AT_EDGE if sentence is sentences[-1] else _PAUSE_AT_BREAK[last.break_after]
        lines.append(
            PlannedSentence(
                sentence, *plan_sentence(sentence), _create_pause(last.silence, last.pause, default_seconds)
            )
        )
    first = sentences[0].words[0]
    return DurationPlan(_create_pause(first.silence_before, first.pause_before, _PAUSE_AT_EDGE), lines, None)


def _create_pause(silence: float | None, mark: int, default_seconds: float) -> Pause:
    return (
        Pause(max(default_seconds, _PAUSE_AT_MARK[mark]), False) if silence is None else Pause(silence, True)
    )


def _apply_speed(duration_plan: DurationPlan, speed: float, target_seconds: float | None) -> DurationPlan:
    if target_seconds is not None:
        fixed_seconds = duration_plan.exact_pause_seconds
        if target_seconds < (
            min_seconds := fixed_seconds + (duration_plan.seconds - fixed_seconds) / MAX_SPEED
        ):
            raise RecordError(
                "too_short",
                f"duration {target_seconds:g} s is below the minimum of {min_seconds:.1f} s "
                f"for this text, whose natural duration is {duration_plan.seconds:.1f} s",
            )
        speed = max(MIN_SPEED, (duration_plan.seconds - fixed_seconds) / (target_seconds - fixed_seconds))
    return scale_plan(duration_plan, speed)._replace(target_seconds=target_seconds)


def scale_plan(duration_plan: DurationPlan, speed: float) -> DurationPlan:
    def scale_pause(pause: Pause) -> Pause:
        return pause if pause.is_exact else Pause(pause.seconds / speed, False)

    lines = [
        line._replace(seconds=line.seconds / speed, pause=scale_pause(line.pause))
        for line in duration_plan.lines
    ]
    return DurationPlan(scale_pause(duration_plan.leading_pause), lines, None)
