"""`lemas diarize`: who speaks when."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lemas_tools.diarization.diarizer import check_speaker_count, find_turns
from lemas_tools.diarization.linking import SpeakerLinker, compute_profiles
from lemas_tools.diarization.regions import find_speech_regions
from lemas_tools.diarization.turns import format_turns, parse_turns, qualify_speakers
from lemas_tools.models.metric_support import create_float32_runtime
from lemas_tools.models.silero.detector import SpeechDetector
from lemas_tools.models.speaker.encoder import SpeakerEncoder
from lemas_tools.records.schema import Chunks, Record, get_models, has_failed
from lemas_tools.runner.stage import Outcome, Stage, StageProxy
from lemas_tools.stages.options import StageOptions
from lemas_tools.stages.record_audio import measure_seconds, stream_samples

if TYPE_CHECKING:
    from lemas_tools.runner.pool import WorkerPool

_MAX_CONCURRENCY = 16  # a record fills its own batches, and runs the VAD on a CPU core
_PROFILES = "speaker profiles"  # passes from `apply` to the linker, and is never written


@dataclass(frozen=True, kw_only=True)
class DiarizeOptions(StageOptions):
    speakers: int | None = None
    """The number of speakers in each record. None chooses it from the data."""
    link: bool = False
    model: str | None = None


class _LinkingStage(Stage):
    """Links the speakers of results in input order, which only the main process sees."""

    resumes_in_worker = False
    _linker: SpeakerLinker | None

    def iterate_outcomes(self, chunks: Chunks) -> Iterator[list[Outcome]]:
        for outcomes in super().iterate_outcomes(chunks):
            yield [[self._link_speakers(record) for record in outcome] for outcome in outcomes]

    def resume(self, record: Record, outcome: Outcome) -> bool:
        """Restore the linker's state from the finished records, without diarizing them again."""
        (result,) = outcome
        if self._linker and not has_failed(result) and (profiles := self.apply(result)[0].get(_PROFILES)):
            self._linker.add(profiles)
        return True

    def _link_speakers(self, record: Record) -> Record:
        if not self._linker or not (profiles := record.pop(_PROFILES, None)):
            return record
        ids = self._linker.link(profiles)
        turns = [turn | {"speaker": ids.get(turn["speaker"], turn["speaker"])} for turn in record["turns"]]
        return record | {"turns": turns}


class _DiarizeProxy(_LinkingStage, StageProxy):
    def __init__(self, pool: "WorkerPool", link: bool) -> None:
        super().__init__(Diarize, pool)
        self._linker = SpeakerLinker() if link else None


class Diarize(_LinkingStage):
    """Adds `turns`. See `DiarizeOptions`."""

    name = "diarize"
    options_class = DiarizeOptions
    max_jobs_per_gpu = 4

    def __init__(self, **keywords: Any) -> None:
        self._options = options = DiarizeOptions(**keywords)
        check_speaker_count(options.speakers)
        self._runtime = options.create_runtime()
        self._detector = SpeechDetector(self._runtime)
        self._encoder = SpeakerEncoder(options.model, self._runtime)
        self._models = {"vad": self._detector.description, "diarize": self._encoder.description}
        create_float32_runtime(self._runtime).log_model(self._encoder.files)
        self._linker = SpeakerLinker() if options.link else None
        self.concurrency = min(self._runtime.concurrency, _MAX_CONCURRENCY)

    @classmethod
    def create_distributed(
        cls, start_workers: Callable[..., "WorkerPool"], /, *arguments: Any, **options: Any
    ) -> Stage:
        return _DiarizeProxy(start_workers(*arguments, **options), options.get("link", False))

    def get_resume_key(self) -> dict[str, Any]:
        return self._options.build_resume_key(self._runtime, self._models)

    def apply(self, record: Record) -> Outcome:
        seconds, models = measure_seconds(record), get_models(record)
        turns = parse_turns(record) if self._options.link else None
        if turns is None:
            probabilities = self._detector.compute_probabilities(stream_samples(record, seconds))
            regions = find_speech_regions(probabilities, seconds)
            turns = find_turns(
                lambda: stream_samples(record, seconds), regions, self._encoder, self._options.speakers
            )
            models = models | self._models
        result = record | {"turns": format_turns(qualify_speakers(turns, record)), "models": models}
        if self._options.link:
            # Parsed again so that a resumed run, which has only the rounded times, gets the same profiles.
            turns = parse_turns(result) or []
            result[_PROFILES] = compute_profiles(stream_samples(record), seconds, turns, self._encoder)
        return [result]
