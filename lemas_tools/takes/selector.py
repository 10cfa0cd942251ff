"""Take checking and regeneration shared by `synth`, `edit` and `sing`, with its models and options."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.models.fetch import check_model_name, compute_model_fingerprint
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.schema import Record
from lemas_tools.runner.lazy import Lazy
from lemas_tools.takes.check_result import CheckResult
from lemas_tools.takes.checker import TakeChecker
from lemas_tools.takes.choice import CandidateScore, choose_take
from lemas_tools.takes.ranking import SpeakerSimilarity, compute_ranking_score

log = logging.getLogger(__name__)


MAX_TAKE_COUNT = 64


@dataclass(frozen=True)
class TakeOptions:
    check: bool = True
    tries: int = 3
    best_of: int = 1
    align_model: str | None = None
    speaker_model: str | None = None
    is_aligner_required: bool = True
    """If false, an unavailable aligner disables the check with a warning."""

    def __post_init__(self) -> None:
        if not (1 <= self.tries <= MAX_TAKE_COUNT and 1 <= self.best_of <= MAX_TAKE_COUNT):
            raise UsageError(
                f"--tries {self.tries} and --best-of {self.best_of} must both be from 1 to {MAX_TAKE_COUNT}"
            )
        if self.best_of > 1 and not self.check:
            raise UsageError(f"--best-of {self.best_of} ranks checked takes and conflicts with --no-check")
        for name, job in ((self.align_model, "align"), (self.speaker_model, "speaker")):
            if name:
                check_model_name(name, job)


@dataclass(frozen=True)
class SelectedTake[Take]:
    take: Take
    check_result: CheckResult | None
    """None if takes are not checked."""
    seed: int
    take_count: int


class _CheckedTake[Take](NamedTuple):
    take: Take
    check_result: CheckResult


class CandidateSelector:
    """Generates, checks and selects takes. Its models load lazily, so generation does not wait for them."""

    def __init__(self, runtime: Runtime, options: TakeOptions) -> None:
        self.options, self._runtime = options, runtime
        self.checker = Lazy(lambda: TakeChecker(runtime, options.align_model))
        self.speaker_similarity = Lazy(lambda: SpeakerSimilarity(runtime, options.speaker_model))

    def require_models(self) -> None:
        """Fetch the required models, so that a missing one fails before the first take."""
        try:
            if self.options.check:
                self._runtime.fetch("align", self.options.align_model)
        except UnavailableError as error:
            message = f"{error}. The aligner is needed to check takes: see --align-model and --no-check"
            if self.options.is_aligner_required:
                raise UnavailableError(message) from None
            log.warning("the takes are NOT checked for wrong words: %s", message)
            self.options = replace(self.options, check=False)
        if self.options.best_of > 1:
            self._runtime.fetch("speaker", self.options.speaker_model)

    def select_candidate[Take](
        self,
        generate: Callable[[int], Take],
        check: Callable[[TakeChecker, Take], CheckResult],
        seed: int,
        bonus: Callable[[Take], float] | None = None,
    ) -> SelectedTake[Take]:
        """Return the best take of `generate(seed)`. With best-of, `bonus` is added to its ranking score."""
        if not self.options.check:
            return SelectedTake(generate(seed), None, seed, 1)

        def generate_and_check(seed: int) -> _CheckedTake[Take]:
            take = generate(seed)
            return _CheckedTake(take, check(self.checker(), take))

        def score_candidate(candidate: _CheckedTake[Take]) -> CandidateScore:
            bonus_score = bonus(candidate.take) if bonus and self.options.best_of > 1 else 0.0
            return CandidateScore(
                candidate.check_result.faults, compute_ranking_score(candidate.check_result, bonus_score)
            )

        choice = choose_take(
            generate_and_check,
            score_candidate,
            seed=seed,
            tries=self.options.tries,
            best_of=self.options.best_of,
        )
        return SelectedTake(*choice.take, choice.seed, choice.take_count)

    def create_similarity_scorer(self, prompt: Samples, sample_rate: int) -> Callable[[Samples], float]:
        """Return a function that gives a take's speaker similarity to `prompt`, from -1 to 1."""
        embedding = Lazy(lambda: self.speaker_similarity().embed(prompt, sample_rate))
        return lambda samples: self.speaker_similarity().compute_similarity(samples, sample_rate, embedding())

    def describe_models(self) -> Record:
        """Return the entries for a record's `models` field."""
        return {"check": self.checker().description} if self.options.check else {}

    def get_resume_key(self) -> list[Any]:
        options = self.options
        return [
            options,
            compute_model_fingerprint(options.align_model),
            compute_model_fingerprint(options.speaker_model),
        ]


def format_fault_fields(check_result: CheckResult | None, time_offset: float) -> list[Record]:
    """Return entries for a record's `faults` field, with `time_offset` seconds added to their times."""
    return [
        {
            "kind": kind,
            "word": word,
            "start": round(start + time_offset, 3),
            "end": round(end + time_offset, 3),
        }
        for kind, word, start, end in (check_result.faults if check_result else ())
    ]


def warn_of_faults(record: Record) -> None:
    if faults := record.get("faults"):
        first_fault = faults[0]
        description = (
            f"{first_fault['kind']} {first_fault['word']!r}"
            if first_fault["word"]
            else f"{first_fault['kind']} speech"
        )
        log.warning(
            "%s: every take has faults: %s at %.2f s; see `faults`",
            record["id"],
            description,
            first_fault["start"],
        )
