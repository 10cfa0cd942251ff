"""Synthesize the sentences of a duration plan concurrently, regenerating those with faults."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from lemas_tools.audio.decoders import Samples
from lemas_tools.models.runtime import Runtime
from lemas_tools.runner.batcher import Batcher
from lemas_tools.synthesis.concatenation import synthesize_to_duration, trim_to_speech
from lemas_tools.synthesis.duration_plan import DurationPlan, PlannedSentence
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SpeechEngine
from lemas_tools.synthesis.voices import Speaker
from lemas_tools.takes.check_result import CheckResult
from lemas_tools.takes.checker import TakeChecker
from lemas_tools.takes.selector import CandidateSelector, SelectedTake
from lemas_tools.takes.words import join_spoken_forms


class PreviousTake(NamedTuple):
    """A sentence's take from a previous run."""

    seed: int
    read: Callable[[], Samples] | None
    """None if the sentence is to be regenerated from `seed`."""


class SentenceSynthesizer:
    def __init__(
        self, engine: SpeechEngine[Any], selector: CandidateSelector, runtime: Runtime, needs_word_times: bool
    ) -> None:
        self._engine, self._selector, self._seed, self._needs_word_times = (
            engine,
            selector,
            runtime.seed,
            needs_word_times,
        )
        # All records share one pool, so one long text and many short ones load the models equally.
        self._batcher: Batcher[Callable[[], SelectedTake[Samples]], SelectedTake[Samples]] = Batcher(
            lambda jobs: [job() for job in jobs], lambda _: 1, 0, runtime.concurrency // 2 + 1
        )

    def synthesize_sentences(
        self, speakers: Sequence[Speaker], plan: DurationPlan, previous_takes: Mapping[int, PreviousTake]
    ) -> Iterator[SelectedTake[Samples]]:
        """Yield the selected takes in order. Each depends only on its sentence and seed."""
        default_take = PreviousTake(self._seed, None)
        return self._batcher.map(
            partial(
                self._synthesize_sentence,
                speaker,
                line,
                plan.target_seconds is not None,
                previous_takes.get(index, default_take),
            )
            for index, (speaker, line) in enumerate(zip(speakers, plan.lines, strict=True))
        )

    def _synthesize_sentence(
        self, speaker: Speaker, line: PlannedSentence, is_exact: bool, previous: PreviousTake
    ) -> SelectedTake[Samples]:
        def generate_take(seed: int) -> Samples:
            synthesize = partial(self._engine.speak, speaker.voice, line.sentence, seed=seed)
            return (
                synthesize_to_duration(synthesize, line.seconds, line.max_seconds)
                if is_exact or line.max_seconds
                else trim_to_speech(synthesize(line.seconds))
            )

        def check(checker: TakeChecker, samples: Samples) -> CheckResult:
            return checker.check(
                samples, SYNTH_SAMPLE_RATE, join_spoken_forms(line.sentence.words), line.sentence.lang
            )

        if previous.read:
            selected = SelectedTake(previous.read(), None, previous.seed, 0)
        else:
            selected = self._selector.select_candidate(
                generate_take, check, previous.seed, speaker.similarity
            )
        if selected.check_result is None and (self._needs_word_times or self._selector.options.check):
            return SelectedTake(
                selected.take,
                check(self._selector.checker(), selected.take),
                selected.seed,
                selected.take_count,
            )
        return selected
