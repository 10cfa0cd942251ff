"""Sing the phrases of a cover whose words were replaced, and splice them into its vocal."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.models.fetch import compute_model_fingerprint
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.lyric_fitting import MIN_BREATH_SECONDS
from lemas_tools.music.notes import Note
from lemas_tools.runner.lazy import Lazy
from lemas_tools.singing.analysis_models import AnalysisModels
from lemas_tools.singing.engines import RenderPlan
from lemas_tools.singing.full_engine import SoulxEngine
from lemas_tools.singing.mixing import Vocal
from lemas_tools.singing.prompt_labels import load_labelled_prompt
from lemas_tools.singing.prompts import PromptFiles, cache_per_prompt
from lemas_tools.singing.timeline import BLOCK_SAMPLES
from lemas_tools.singing.tune import Span, Tune, TuneChunk
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.transcription.phrases import TimeSpan

_MAX_MARGIN_SECONDS = 0.3
_LEADING_FRACTION = 0.6  # of a breath: the next phrase's consonants start within it
_FADE_SECONDS = 0.01


class PhraseSinger:
    """Sings new words for a cover by voice conversion, which can only keep the original ones."""

    def __init__(
        self, runtime: Runtime, model: str | None, sampling: FlowSampling, analysis_models: AnalysisModels
    ) -> None:
        files = runtime.fetch("sing", model)
        self.description = runtime.describe(files)
        self._engine = Lazy(lambda: SoulxEngine(files, runtime, sampling))
        self._prompts = cache_per_prompt(
            lambda prompt: load_labelled_prompt(prompt, analysis_models, self._engine().phone_table, True)
        )

    def get_resume_key(self) -> list[object]:
        return [self.description, compute_model_fingerprint(self.description["model"])]

    def prepare_song(self, tune: Tune, prompt: PromptFiles | None, shift: int) -> RenderPlan:
        return self._engine().prepare_song(tune, self._prompts(prompt) if prompt else None, shift)


def find_changed_phrases(old_notes: Sequence[Note], new_notes: Sequence[Note]) -> list[TimeSpan]:
    """Return the spans, from breath to breath, in which the sung notes differ."""
    old, new = ({note for note in notes if note.type != "rest"} for notes in (old_notes, new_notes))
    phrases: list[TimeSpan] = []
    changed_indices = set()
    for note in sorted(old | new, key=lambda note: note.start):
        if phrases and (note.type == "slur" or note.start - phrases[-1].end < MIN_BREATH_SECONDS):
            phrases[-1] = TimeSpan(phrases[-1].start, max(phrases[-1].end, note.end))
        else:
            phrases.append(TimeSpan(note.start, note.end))
        if (note in old) != (note in new):
            changed_indices.add(len(phrases) - 1)
    breaths = [np.inf, *(after.start - before.end for before, after in pairwise(phrases)), np.inf]
    return [
        TimeSpan(
            phrases[index].start - min(_MAX_MARGIN_SECONDS, _LEADING_FRACTION * breaths[index]),
            phrases[index].end + min(_MAX_MARGIN_SECONDS, (1 - _LEADING_FRACTION) * breaths[index + 1]),
        )
        for index in sorted(changed_indices)
    ]


def get_sung_span(chunk: TuneChunk) -> TimeSpan:
    """Return the span of `chunk` without its margins, which may overlap other chunks."""
    notes = [note for note in chunk.notes if note.type != "rest"]
    return TimeSpan(notes[0].start, notes[-1].end) if notes else TimeSpan(chunk.start, chunk.end)


def find_overlapping_indices(chunks: Sequence[TuneChunk], other_chunks: Sequence[TuneChunk]) -> set[int]:
    return {
        index
        for index, span in enumerate(map(get_sung_span, chunks))
        if any(span.start < end and start < span.end for start, end in map(get_sung_span, other_chunks))
    }


def splice_vocals(
    vocal: Vocal, stream_phrases: Callable[[], Iterator[Samples]], spans: Sequence[Span]
) -> Vocal:
    """Return `vocal` with `stream_phrases` within `spans`. Both yield blocks of `BLOCK_SAMPLES`."""

    def stream() -> Iterator[Samples]:
        for index, (old, new) in enumerate(zip(vocal.stream(), stream_phrases(), strict=True)):
            times = (index * BLOCK_SAMPLES + np.arange(len(old))) / vocal.sample_rate
            weight = np.zeros(len(old), np.float32)
            for start, end in spans:
                if start < times[-1] and times[0] < end:
                    weight += (np.minimum(times - start, end - times) / _FADE_SECONDS).clip(0, 1)
            yield old * (1 - weight) + new * weight

    return vocal._replace(stream=stream)
