"""Select each chunk's best take by pitch accuracy and speaker similarity, and cache it on disk."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import Audio, read_audio, stream_mono
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.audio.write import SYNTHETIC_COMMENT, write_audio
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.music.notes import format_time
from lemas_tools.singing.analysis_models import AnalysisModels
from lemas_tools.singing.cover.step_cache import StepCache
from lemas_tools.singing.engines import RenderPlan
from lemas_tools.singing.timeline import assemble_chunks
from lemas_tools.singing.tune import TuneChunk
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light_prosody import measure_speech_level, set_speech_level
from lemas_tools.takes.check_result import Fault
from lemas_tools.takes.choice import CandidateScore, choose_take, derive_seed
from lemas_tools.takes.selector import TakeOptions

_MIN_PITCH_ACCURACY = 0.5
_CHUNK_NUMBER, _TIMESTAMP = re.compile(r"[1-9]\d{0,5}"), re.compile(r"(\d{1,3}):([0-5]\d(?:\.\d+)?)")


class CoverTake(msgspec.Struct):
    """Serialized in the step cache and in the record's `pieces`. `takes` is the candidate count."""

    seed: int
    takes: int
    in_tune: float
    similarity: float | None

    @property
    def is_faulty(self) -> bool:
        return self.in_tune < _MIN_PITCH_ACCURACY


def parse_redo(choices: Sequence[int | str]) -> list[int | float]:
    """Parse `--redo` values. An int is a one-based chunk number, and a float is a time in seconds."""
    parsed: list[int | float] = []
    for choice in (part.strip() for argument in choices for part in str(argument).split(",")):
        if time := _TIMESTAMP.fullmatch(choice):
            parsed.append(60 * int(time[1]) + float(time[2]))
        elif _CHUNK_NUMBER.fullmatch(choice):
            parsed.append(int(choice))
        else:
            raise UsageError(
                f"--redo takes the number of a piece, or a time such as 1:23, not {choice!r:.40}"
            )
    return parsed


def resolve_redo_indices(choices: Sequence[int | float], chunks: Sequence[TuneChunk]) -> set[int]:
    """Return the zero-based chunk indices. A time selects the nearest chunk within 2 s."""
    indices = set()
    for choice in choices:
        if isinstance(choice, float):
            distance, index = min(
                (max(chunk.start - choice, choice - chunk.end), chunk_index)
                for chunk_index, chunk in enumerate(chunks)
            )
            if distance > 2:
                raise RecordError("bad_field", f"--redo: nothing is sung at {format_time(choice)}")
        elif (index := choice - 1) >= len(chunks):
            raise RecordError("bad_field", f"--redo {choice}: there are {len(chunks)} pieces")
        indices.add(index)
    return indices


@dataclass(frozen=True)
class TakeRenderer:
    plan: RenderPlan
    vocals: str
    """The path of the original vocal, whose level each chunk is matched to."""
    cache: StepCache
    analysis_models: AnalysisModels
    similarity: Callable[[Samples], float] | None
    options: TakeOptions
    seed: int

    def render_take(self, index: int, regenerate: bool) -> CoverTake:
        """Return the cached take of chunk `index`, or generate one if it is missing or `regenerate`."""
        name = f"{index + 1:03d}"
        cached_take = self.cache.load(name, CoverTake)
        if cached_take and not regenerate and self._get_take_path(index, cached_take).exists():
            return cached_take
        seed = (
            derive_seed(cached_take.seed, "redo")
            if cached_take and regenerate
            else derive_seed(self.seed, "piece", index)
        )
        samples, take = self._select_best_take(index, seed)
        start, end = self.plan.chunks[index][:2]
        level = measure_speech_level(
            np.concatenate(list(stream_mono(self.vocals, SYNTH_SAMPLE_RATE, start, end - start)))
        )
        write_audio(
            self._get_take_path(index, take),
            Audio(set_speech_level(samples, level)[:, None], SYNTH_SAMPLE_RATE),
            "FLOAT",
            SYNTHETIC_COMMENT,
        )
        self.cache.save(name, take)
        return take

    def stream_vocal(self, takes: Sequence[CoverTake], seconds: float) -> Iterator[Samples]:
        """Yield the whole vocal, `seconds` long, as mono blocks at 24 kHz."""
        starts = (to_samples(chunk.start, SYNTH_SAMPLE_RATE) for chunk in self.plan.chunks)
        waveforms = (
            read_audio(self._get_take_path(*indexed_take)).samples[:, 0] for indexed_take in enumerate(takes)
        )
        return assemble_chunks(zip(starts, waveforms, strict=True), to_samples(seconds, SYNTH_SAMPLE_RATE))

    def _get_take_path(self, index: int, take: CoverTake) -> Path:
        return self.cache.get_path(f"{index + 1:03d}", f".{take.seed}.wav")

    def _select_best_take(self, index: int, seed: int) -> tuple[Samples, CoverTake]:
        chunk = self.plan.chunks[index]
        expected_f0 = chunk.compute_target_f0(self.plan.shift)

        def generate_take(seed: int) -> tuple[Samples, CoverTake]:
            samples = self.plan.sing(index, seed)
            similarity = round(self.similarity(samples), 3) if self.similarity else None
            return samples, CoverTake(
                seed,
                1,
                round(self.analysis_models.measure_pitch_accuracy(samples, expected_f0), 3),
                similarity,
            )

        def score_take(candidate: tuple[Samples, CoverTake]) -> CandidateScore:
            take = candidate[1]
            faults = [Fault("garbled", None, chunk.start, chunk.end)] if take.is_faulty else []
            return CandidateScore(faults, take.in_tune + (take.similarity or 0))

        choice = choose_take(
            generate_take, score_take, seed=seed, tries=self.options.tries, best_of=self.options.best_of
        )
        return choice.take[0], msgspec.structs.replace(choice.take[1], takes=choice.take_count)
