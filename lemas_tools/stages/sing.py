"""`lemas sing`: synthesize a vocal from a score or a melody."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.fetch import compute_model_fingerprint
from lemas_tools.music.notes import format_time, join_lyrics
from lemas_tools.records.arrays import AudioSource
from lemas_tools.records.paths import convert_path_objects
from lemas_tools.records.schema import Record, get_audio_span, get_models, remove_offset
from lemas_tools.runner.destination import WritingStage
from lemas_tools.runner.lazy import Lazy
from lemas_tools.runner.progress import create_progress_bar
from lemas_tools.runner.stage import Outcome
from lemas_tools.runner.threads import map_in_order
from lemas_tools.singing.analysis_models import AnalysisModelNames, AnalysisModels
from lemas_tools.singing.checking import check_sung_take
from lemas_tools.singing.engines import (
    GuideEngine,
    RenderPlan,
    SingingEngine,
    fetch_engine_files,
    find_out_of_range_spans,
)
from lemas_tools.singing.full_engine import SoulxEngine
from lemas_tools.singing.mixing import (
    MixFiles,
    Track,
    Vocal,
    compute_backing_shift,
    match_vocal_loudness,
    write_mix,
)
from lemas_tools.singing.prompt_labels import load_labelled_prompt
from lemas_tools.singing.prompts import (
    PromptFiles,
    SingingPrompt,
    cache_per_prompt,
    crop_prompt,
    find_cleanest_span,
)
from lemas_tools.singing.request import TuneOptions
from lemas_tools.singing.timeline import assemble_chunks
from lemas_tools.singing.tune import Span, Tune, TuneChunk, shift_notes
from lemas_tools.stages.options import AudioOutputOptions
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.prompts import read_prompt
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.synthesis.voices import create_voice_fields
from lemas_tools.takes.choice import derive_seed
from lemas_tools.takes.selector import (
    CandidateSelector,
    SelectedTake,
    TakeOptions,
    format_fault_fields,
    warn_of_faults,
)

log = logging.getLogger(__name__)

_MAX_CONCURRENCY = 8  # of songs, and of chunks within a song
_UNMIXED_FIELDS = {"mixture", "quality", "hyp", "metrics"}  # these describe a recording before it is mixed


@dataclass(frozen=True, kw_only=True)
class SingOptions(AudioOutputOptions):
    tune: TuneOptions | None = None
    prompt: AudioSource | None = None
    prompt_text: str | None = None
    prompt_lang: str | None = None
    prompt_notes: str | Path | None = None
    takes: TakeOptions | None = None
    sampling: FlowSampling | None = None
    analysis_models: AnalysisModelNames | None = None
    backing: str | Path | None = None
    model: str | None = None


class Sing(WritingStage):
    """Synthesizes each record's score, as `read_songs` returns it. See `SingOptions`."""

    name = "sing"
    options_class = SingOptions
    _job = "sing"
    _default_take_options = TakeOptions(is_aligner_required=False)

    def __init__(self, folder: str | Path | None = None, **keywords: Any) -> None:
        self._options = options = self.options_class(folder=folder, **keywords)
        super().__init__(options.create_destination())
        prompt_fields = create_voice_fields(options.prompt, options.prompt_text, options.prompt_lang)
        if options.prompt_notes:
            if not (options.prompt and Path(options.prompt_notes).is_file()):
                raise UsageError(
                    f"--prompt-notes {options.prompt_notes} must be an existing file, and goes with --prompt"
                )
            prompt_fields["prompt_notes"] = str(Path(options.prompt_notes).absolute())
        if options.backing and not Path(options.backing).is_file():
            raise UsageError(f"--backing {options.backing} does not exist or is not a file")
        self._default_prompt_fields = {name: value for name, value in prompt_fields.items() if value}
        self._tune_options, self._sampling = options.tune or TuneOptions(), options.sampling or FlowSampling()

        self._runtime = options.create_runtime()
        self._files, self._is_guide = fetch_engine_files(self._runtime, self._job, options.model)
        self._runtime.log_model(self._files)
        self._description = self._runtime.describe(self._files)
        if self._is_guide:
            self._description["guide"] = True
        else:
            schedule = self._sampling.create_schedule("soulx")
            self._description |= {"steps": len(schedule.times), "guidance": schedule.guidance[0]}
        takes = options.takes or self._default_take_options
        if self._tune_options.vowel and takes.best_of == 1:
            takes = replace(takes, check=False)  # there are no words to check
        self._selector = CandidateSelector(self._runtime, takes)
        self._analysis_models = AnalysisModels(
            self._runtime, options.analysis_models or AnalysisModelNames(), self._selector.options.align_model
        )
        self._engine = Lazy(self._load_engine)
        self._prompts = cache_per_prompt(self._load_prompt)
        self._similarity = cache_per_prompt(
            lambda prompt: self._selector.create_similarity_scorer(prompt.samples, SYNTH_SAMPLE_RATE)
        )
        self._require_models()
        self.concurrency = min(self._runtime.concurrency, _MAX_CONCURRENCY)

    def get_resume_key(self) -> dict[str, Any]:
        backing = self._options.backing and Path(self._options.backing).absolute()
        resume_key = self._options.build_resume_key(self._runtime, self._description)
        return resume_key | {"backing": compute_model_fingerprint(backing)}

    def make(self, record: Record) -> Outcome:
        if self._options.backing and not any(map(record.get, ("notes", "midi", "soulx", "phrases"))):
            return [self._mix_recording(record)]
        record = self._with_prompt(record)
        path = self.destination.allocate_audio_path(record)
        tune, prompt = (
            self._tune_options.build_tune(record, self._analysis_models.track_record_f0),
            self._get_prompt(record),
        )
        render_plan = self._engine().prepare_song(tune, prompt, self._tune_options.transpose)
        chunk_fields: list[Record] = []
        faults: list[Record] = []

        def generate_chunks() -> Iterator[tuple[int, Samples]]:
            takes = self._map_chunks(
                record, render_plan, lambda index: self._select_take(tune, render_plan, prompt, index)
            )
            for chunk, selected in zip(render_plan.chunks, takes, strict=True):
                chunk_fields.append(
                    format_chunk_fields(chunk) | {"seed": selected.seed, "takes": selected.take_count}
                )
                faults.extend(
                    fault | {"piece": len(chunk_fields)}
                    for fault in format_fault_fields(selected.check_result, chunk.start)
                )
                yield to_samples(chunk.start, SYNTH_SAMPLE_RATE), selected.take

        blocks = assemble_chunks(generate_chunks(), to_samples(tune.seconds, SYNTH_SAMPLE_RATE))
        vocal = Track(lambda: (block[:, None] for block in blocks), SYNTH_SAMPLE_RATE, 1)
        result = self._tune_options.drop_stale_fields(record) | {"audio": str(path)}
        result |= tune.to_record_fields(render_plan.shift)
        if render_plan.shift % 12:
            result.pop("accompaniment", None)
        if self._options.backing:
            files = self._allocate_mix_files(record, path)
            with TemporaryDirectory() as directory:  # the mixer reads the vocal three times
                vocal.write(vocal_path := Path(directory, "vocal.wav"))
                result |= self._mix_with_backing(
                    record, Vocal.from_file(vocal_path), files, render_plan.shift, tune.excerpt
                )
        else:
            vocal.write(path, subtype=None)
        result |= {"control": self._tune_options.control or "score", "pieces": chunk_fields}
        warn_of_faults(result := result | ({"faults": faults} if faults else {}))
        models = get_models(record) | {"sing": self._description} | self._selector.describe_models()
        return [
            result | self._format_voice_fields(record, tune, prompt, render_plan.shift) | {"models": models}
        ]

    def _mix_recording(self, record: Record) -> Record:
        """Mix a finished vocal, which has no notes to sing, with the backing."""
        if self._tune_options not in (TuneOptions(), TuneOptions(lang=self._tune_options.lang)):
            raise RecordError(
                "no_notes", "a recording is mixed with --backing unchanged; to change it, give --cover"
            )
        vocal = Vocal.from_file(*get_audio_span(record))
        files = self._allocate_mix_files(record, self.destination.allocate_audio_path(record))
        fields = {name: value for name, value in remove_offset(record).items() if name not in _UNMIXED_FIELDS}
        return fields | self._mix_with_backing(record, vocal, files, 0, None)

    def _allocate_mix_files(self, record: Record, path: Path) -> MixFiles:
        return MixFiles(path, self.destination.allocate_audio_path(record, ".vocals"))

    def _mix_with_backing(
        self, record: Record, vocal: Vocal, files: MixFiles, shift: int, excerpt: Span | None
    ) -> Record:
        """Write `files`, and return the record's fields. `shift` is the vocal's, in semitones."""
        path = Path(self._options.backing or "").absolute()
        if (semitones := compute_backing_shift(shift)) or excerpt:
            source, path = path, self.destination.allocate_audio_path(record, ".accompaniment")
            Track.from_file(source, excerpt).write(path, semitones)
        backing = Track.from_file(path)
        return write_mix(match_vocal_loudness(vocal, backing), backing, files) | {"accompaniment": str(path)}

    def _select_take(
        self, tune: Tune, render_plan: RenderPlan, prompt: SingingPrompt | None, index: int
    ) -> SelectedTake[Samples]:
        chunk = render_plan.chunks[index]
        notes = [] if tune.vowel else shift_notes(chunk.notes, -chunk.start)

        def compute_bonus(take: Samples) -> float:
            similarity = self._similarity(prompt)(take) if prompt else 0.0
            return similarity + self._analysis_models.measure_pitch_accuracy(
                take, chunk.compute_target_f0(render_plan.shift)
            )

        return self._selector.select_candidate(
            lambda seed: render_plan.sing(index, seed),
            lambda checker, take: check_sung_take(checker, take, notes, tune.lang or "en"),
            derive_seed(self._runtime.seed, "piece", index),
            compute_bonus,
        )

    def _map_chunks[Result](
        self, record: Record, render_plan: RenderPlan, render_chunk: Callable[[int], Result]
    ) -> Iterator[Result]:
        with create_progress_bar(str(record["id"]), len(render_plan.chunks), "pieces") as bar:
            for result in map_in_order(render_chunk, range(len(render_plan.chunks)), self.concurrency):
                bar.update()
                yield result

    def _require_models(self) -> None:
        self._selector.require_models()

    def _load_engine(self) -> SingingEngine:
        if self._is_guide:
            return GuideEngine(self._files, self._runtime)
        return SoulxEngine(self._files, self._runtime, self._sampling)

    def _with_prompt(self, record: Record) -> Record:
        has_prompt = PromptFiles.from_record(record)
        return record if has_prompt else record | convert_path_objects(self._default_prompt_fields)

    def _get_prompt(self, record: Record) -> SingingPrompt | None:
        if files := PromptFiles.from_record(record):
            return self._prompts(files)
        if not self._is_guide:
            raise RecordError("no_prompt", "SoulX-Singer needs a voice; pass --prompt, or use --tier light")
        return None

    def _load_prompt(self, files: PromptFiles) -> SingingPrompt:
        if isinstance(engine := self._engine(), SoulxEngine):
            return load_labelled_prompt(
                files, self._analysis_models, engine.phone_table, self._tune_options.control == "melody"
            )
        contour = self._analysis_models.track_contour(samples := read_prompt(files.audio))
        return crop_prompt(samples, contour, find_cleanest_span(contour))

    def _format_voice_fields(
        self, record: Record, tune: Tune, prompt: SingingPrompt | None, shift: int
    ) -> Record:
        """Log how the tune fits the voice, and return `prompt_span` and `out_of_range`."""
        if shift and self._tune_options.transpose is None:
            description = f"moved by {shift:+d} semitones to suit the voice"
            log.info("%s: %s; --transpose 0 would keep its octave", record["id"], description)
        fields: Record = {"prompt_span": [round(time, 3) for time in prompt.span]} if prompt else {}
        if spans := find_out_of_range_spans(tune, prompt, shift):
            fields["out_of_range"] = [span._asdict() for span in spans]
            log.warning(
                "%s: %.1f s of the melody are outside the voice's range, first at %s; see --transpose",
                record["id"],
                sum(end - start for start, end in spans),
                format_time(spans[0].start),
            )
        return fields


def format_chunk_fields(chunk: TuneChunk) -> Record:
    """Return the `start`, `end` and `text` of an entry of a record's `pieces`."""
    text_fields = {"text": text} if (text := join_lyrics(chunk.notes)) else {}
    return {"start": round(chunk.start, 3), "end": round(chunk.end, 3), **text_fields}
