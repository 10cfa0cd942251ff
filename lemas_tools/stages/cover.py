"""`lemas sing --cover`: replace the singer of a full song."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from lemas_tools.audio.read import read_audio_info
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files.provenance import OutputOrigin
from lemas_tools.models.fetch import compute_model_fingerprint
from lemas_tools.music.notes import format_time
from lemas_tools.records.origin import get_origin
from lemas_tools.records.schema import Record, get_audio_span, get_language, get_models, get_text_field
from lemas_tools.runner.stage import Outcome
from lemas_tools.separation.encoding import StemEncoding
from lemas_tools.singing.cover.conversion import ConversionEngine
from lemas_tools.singing.cover.guide_engine import GuideCoverEngine
from lemas_tools.singing.cover.remix import remix_song
from lemas_tools.singing.cover.replacement import (
    PhraseSinger,
    find_changed_phrases,
    find_overlapping_indices,
    get_sung_span,
    splice_vocals,
)
from lemas_tools.singing.cover.stems import StemExtractor, StemFiles
from lemas_tools.singing.cover.step_cache import StepCache
from lemas_tools.singing.cover.takes import CoverTake, TakeRenderer, parse_redo, resolve_redo_indices
from lemas_tools.singing.cover.vocal_analysis import VocalAnalysis, analyze_vocals
from lemas_tools.singing.engines import RenderPlan, SingingEngine
from lemas_tools.singing.mixing import Vocal
from lemas_tools.singing.prompts import PromptFiles, SingingPrompt
from lemas_tools.singing.tune import Span, Tune, TuneChunk
from lemas_tools.stages.sing import Sing, SingOptions, format_chunk_fields
from lemas_tools.takes.selector import TakeOptions

log = logging.getLogger(__name__)

MAX_SONG_SECONDS = 3600
DEFAULT_BEST_OF = 2


@dataclass(frozen=True, kw_only=True)
class CoverOptions(SingOptions):
    redo: Sequence[int | str] = ()
    sing_model: str | None = None
    separate_model: str | None = None
    dereverb_model: str | None = None


class Cover(Sing):
    """Replaces the singer of each record's `audio`. See `CoverOptions`."""

    options_class = CoverOptions
    _job = "convert"
    _default_take_options = TakeOptions(best_of=DEFAULT_BEST_OF)

    def __init__(self, folder: str | Path | None = None, **keywords: Any) -> None:
        options = CoverOptions(folder=folder, **keywords)
        self._redo_targets = parse_redo(options.redo)  # fails before any model is downloaded
        super().__init__(folder, **keywords)
        if self._tune_options.tempo is not None:
            raise UsageError("--tempo is for scores; a cover keeps the tempo of its accompaniment")
        if not self._is_guide and (self._tune_options.vowel or self._tune_options.control == "score"):
            hint = "for --vowel or --control score, pipe `separate` and `transcribe-notes` into `sing`"
            raise UsageError(f"conversion keeps the song's words and melody; {hint}")
        if not (self._is_guide or self._tune_options.replace) and self._tune_options.lyrics:
            log.warning("voice conversion keeps the original words, so --lyrics are not used")
        self._stem_extractor = StemExtractor(self._runtime, options.separate_model, options.dereverb_model)
        self._phrase_singer = None
        if self._tune_options.replace and not self._is_guide:
            self._phrase_singer = PhraseSinger(
                self._runtime, options.sing_model, self._sampling, self._analysis_models
            )

    def get_resume_key(self) -> dict[str, Any]:
        return super().get_resume_key() | {"stem_models": self._stem_extractor.get_resume_key()}

    def get_origin(self, record: Record, input_paths: Sequence[Path]) -> OutputOrigin:
        return get_origin("cover", record, input_paths)

    def make(self, record: Record) -> Outcome:
        record = self._with_prompt(record)
        original_fields, subtype, excerpt = self._validate_song(record)
        files = self._allocate_mix_files(record, self.destination.allocate_audio_path(record))
        prompt = self._get_prompt(record)
        stem_cache = self._open_cache(record, excerpt)
        stems = self._stem_extractor.separate_song(record, stem_cache, excerpt)
        analysis, cache = self._analyze_vocals(record, stems, stem_cache)
        tune = analysis.build_tune(stems.dry, self._tune_options)
        edited_tune = self._tune_options.apply_replacements(tune)
        plan = self._engine().prepare_song(tune, prompt, self._tune_options.transpose)
        redo_indices = resolve_redo_indices(self._redo_targets, plan.chunks)
        renderer = self._create_renderer(record, plan, prompt, stems, cache)
        takes = self._render_takes(record, renderer, redo_indices)
        vocal = Vocal(lambda: renderer.stream_vocal(takes, tune.seconds), tune.seconds)

        result = self._tune_options.drop_stale_fields(record) | original_fields | {"shift": plan.shift}
        chunks = plan.chunks
        if self._is_guide:
            result |= edited_tune.to_record_fields(plan.shift)
            chunks = [
                chunk._replace(notes=edited_tune.select_notes(get_sung_span(chunk))) for chunk in chunks
            ]
        result |= _format_take_fields(record, chunks, takes)
        if spans := find_changed_phrases(tune.notes, edited_tune.notes):
            vocal, result["replacements"] = self._replace_phrases(
                record, vocal, replace(edited_tune, spans=spans), renderer, redo_indices
            )

        files = files._replace(subtype=subtype)
        if self._options.backing:
            result |= self._mix_with_backing(record, vocal, files, plan.shift, excerpt)
        else:
            result |= remix_song(vocal, chunks, stems, plan.shift, stem_cache, files)
        models = (
            self._stem_extractor.models | get_models(record) | analysis.models | {"sing": self._description}
        )
        models |= {"speaker": self._selector.speaker_similarity().description} if prompt else {}
        models |= {"replace": self._phrase_singer.description} if self._phrase_singer else {}
        return [
            result | self._format_voice_fields(record, edited_tune, prompt, plan.shift) | {"models": models}
        ]

    def _validate_song(self, record: Record) -> tuple[Record, str | None, Span | None]:
        """Validate the input before any model runs. Return its `original` fields, subtype and excerpt."""
        audio, offset, duration = get_audio_span(record)
        if record.get("pieces") and record.get("original"):
            raise RecordError(
                "bad_field", "this is a cover already; to change it, repeat its command with --redo"
            )
        info = read_audio_info(song_path := get_text_field(record, "mixture") or audio)
        fields: Record = {"original": song_path}
        if excerpt := self._tune_options.get_excerpt(seconds := duration or info.duration - offset):
            start, end = fields["excerpt"] = list(excerpt)
            offset, seconds = offset + start, end - start
        if seconds > MAX_SONG_SECONDS:
            raise RecordError(
                "too_long",
                f"the song lasts {seconds:.0f} s; a cover may last {MAX_SONG_SECONDS // 60} minutes",
            )
        StemEncoding.from_source(info, seconds, self.destination.audio_suffix)
        return fields | ({"original_offset": offset} if offset else {}), info.subtype, excerpt

    def _open_cache(self, record: Record, excerpt: Span | None) -> StepCache:
        input_fingerprints = [
            compute_model_fingerprint(get_text_field(record, name))
            for name in ("audio", "mixture", "accompaniment")
        ]
        cache = StepCache(self.destination.get_path(record, ".parts")).with_dependencies(
            input_fingerprints, get_audio_span(record), self._stem_extractor.get_resume_key()
        )
        return cache.with_dependencies(excerpt) if excerpt else cache

    def _analyze_vocals(
        self, record: Record, stems: StemFiles, cache: StepCache
    ) -> tuple[VocalAnalysis, StepCache]:
        """Return the analysis, and the cache for the takes that depend on it."""
        lyrics = (
            None if self._tune_options.vowel else get_text_field(record, "text") or self._tune_options.lyrics
        )
        options = replace(
            self._tune_options, lang=get_language(record) or self._tune_options.lang, lyrics=lyrics
        )
        pitch_cache = cache.with_dependencies(self._analysis_models.get_resume_key(), self._is_guide)
        cache = pitch_cache.with_dependencies(options.lang, lyrics, options.vowel, bool(self._phrase_singer))
        analysis = cache.load_or_compute(
            "analysis",
            VocalAnalysis,
            lambda: analyze_vocals(stems, self._analysis_models, options, self._is_guide),
        )
        return analysis, cache if self._is_guide else pitch_cache  # conversion uses only the F0

    def _render_takes(
        self, record: Record, renderer: TakeRenderer, redo_indices: set[int]
    ) -> list[CoverTake]:
        return list(
            self._map_chunks(
                record, renderer.plan, lambda index: renderer.render_take(index, index in redo_indices)
            )
        )

    def _replace_phrases(
        self, record: Record, vocal: Vocal, tune: Tune, renderer: TakeRenderer, redo_indices: set[int]
    ) -> tuple[Vocal, list[Record]]:
        """Return `vocal`, which `renderer` made, with the `spans` of `tune` sung again, and their takes."""
        if singer := self._phrase_singer:
            plan = singer.prepare_song(tune, PromptFiles.from_record(record), renderer.plan.shift)
        else:
            plan = self._engine().prepare_song(tune, self._get_prompt(record), renderer.plan.shift)
        redo_indices = find_overlapping_indices(
            plan.chunks, [renderer.plan.chunks[index] for index in redo_indices]
        )
        cache = renderer.cache.with_dependencies(
            [chunk.notes for chunk in plan.chunks], singer and singer.get_resume_key()
        )
        renderer = replace(renderer, plan=plan, cache=cache)
        takes = self._render_takes(record, renderer, redo_indices)
        vocal = splice_vocals(vocal, lambda: renderer.stream_vocal(takes, tune.seconds), tune.spans or ())
        return vocal, _format_takes(plan.chunks, takes)

    def _create_renderer(
        self,
        record: Record,
        render_plan: RenderPlan,
        prompt: SingingPrompt | None,
        stems: StemFiles,
        cache: StepCache,
    ) -> TakeRenderer:
        voice_key = [
            self._description,
            compute_model_fingerprint(self._files.name),
            compute_model_fingerprint(get_text_field(record, "prompt")),
        ]
        cache = cache.with_dependencies(
            voice_key,
            render_plan.shift,
            self._tune_options.control == "score",
            self._selector.get_resume_key(),
        )
        similarity, takes = self._similarity(prompt) if prompt else None, self._selector.options
        return TakeRenderer(
            render_plan, stems.vocals, cache, self._analysis_models, similarity, takes, self._runtime.seed
        )

    def _require_models(self) -> None:
        """Takes are scored by pitch, so no aligner is needed."""

    def _load_engine(self) -> SingingEngine:
        if self._is_guide:
            return GuideCoverEngine(self._files, self._runtime)
        return ConversionEngine(self._files, self._runtime, self._sampling)

    def _load_prompt(self, files: PromptFiles) -> SingingPrompt:
        return self._stem_extractor.extract_prompt(files.audio, self._analysis_models)


def _format_takes(chunks: Sequence[TuneChunk], takes: Sequence[CoverTake]) -> list[Record]:
    return [
        format_chunk_fields(chunk)
        | {name: value for name, value in msgspec.to_builtins(take).items() if value is not None}
        for chunk, take in zip(chunks, takes, strict=True)
    ]


def _format_take_fields(record: Record, chunks: Sequence[TuneChunk], takes: Sequence[CoverTake]) -> Record:
    rows = _format_takes(chunks, takes)
    faults = [
        {"kind": "garbled", "word": None, "start": row["start"], "end": row["end"], "piece": number}
        for number, (row, take) in enumerate(zip(rows, takes, strict=True), 1)
        if take.is_faulty
    ]
    if faults:
        locations = ", ".join(f"{fault['piece']} at {format_time(fault['start'])}" for fault in faults[:5])
        log.warning("%s: pieces in which no take follows the melody: %s; see --redo", record["id"], locations)
    return {"pieces": rows} | ({"faults": faults} if faults else {})
