"""Label a prompt for SoulX-Singer with notes and phonemes, from a file or by transcription."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError, UnavailableError
from lemas_tools.music.notes import (
    Note,
    infer_language_from_script,
    join_lyrics,
    make_contiguous,
    resolve_slurs,
)
from lemas_tools.music.soulx import LANGUAGES, SoulxSegment
from lemas_tools.music.soulx_segments import build_soulx_segment
from lemas_tools.singing.analysis_models import AnalysisModels
from lemas_tools.singing.full_decoder import MAX_PROMPT_SECONDS
from lemas_tools.singing.prompts import PromptFiles, SingingPrompt, crop_prompt, find_cleanest_span
from lemas_tools.singing.request import TuneOptions
from lemas_tools.singing.songs import read_songs
from lemas_tools.singing.tune import is_gap, shift_notes
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.prompts import read_prompt
from lemas_tools.transcription.phrases import TimeSpan
from lemas_tools.transcription.song import Song
from lemas_tools.transcription.underlay import clip_notes

log = logging.getLogger(__name__)

_DURATION_TOLERANCE_SECONDS = 0.5
_LEAD_SECONDS = 0.2


def load_labelled_prompt(
    files: PromptFiles, analysis_models: AnalysisModels, phone_table: dict[str, int], needs_pitch: bool
) -> SingingPrompt:
    """Return the prompt with its `segment`. `needs_pitch` tracks the F0 if the labels have none."""
    samples = read_prompt(files.audio)
    if not files.notes:
        return _transcribe_prompt(files, samples, analysis_models, phone_table)
    segment = _read_labels(files, phone_table)
    # Labels excerpted from a song keep its timestamps, although their audio starts at the segment.
    start = (
        segment.start
        if segment.end <= len(samples) / SYNTH_SAMPLE_RATE + _DURATION_TOLERANCE_SECONDS
        else 0.0
    )
    notes = [note for note in segment.notes if note.end <= MAX_PROMPT_SECONDS] or segment.notes[:1]
    span = TimeSpan(start, min(start + notes[-1].end, len(samples) / SYNTH_SAMPLE_RATE))
    prompt_samples = samples[to_samples(start, SYNTH_SAMPLE_RATE) :][
        : to_samples(notes[-1].end, SYNTH_SAMPLE_RATE)
    ].copy()
    hz = (
        analysis_models.track_contour(prompt_samples).f0().hz[::2]
        if needs_pitch and not len(segment.hz)
        else segment.hz
    )
    return SingingPrompt(
        prompt_samples,
        span,
        hz,
        segment._replace(notes=notes, phonemes=segment.phonemes[: len(notes)], hz=hz),
    )


def _read_labels(files: PromptFiles, phone_table: dict[str, int]) -> SoulxSegment:
    assert files.notes
    if not Path(files.notes).is_file():
        raise RecordError("missing_notes", f"{files.notes} does not exist")
    record = next(read_songs(files.notes), {})
    if isinstance(error := record.get("error"), dict):
        raise RecordError("bad_notes", str(error.get("message")))
    tune = TuneOptions(lang=files.lang).build_tune(record)
    if tune.segments:
        first_segment = tune.segments[0]
        return first_segment._replace(
            end=first_segment.start + min(first_segment.notes[-1].end, MAX_PROMPT_SECONDS)
        )
    start = max(0.0, next(note.start for note in tune.notes if note.type != "rest") - _LEAD_SECONDS)
    span = TimeSpan(start, min(start + MAX_PROMPT_SECONDS, tune.seconds))
    return _build_prompt_segment(tune.notes, span, tune.lang, phone_table)


def _transcribe_prompt(
    files: PromptFiles, samples: Samples, analysis_models: AnalysisModels, phone_table: dict[str, int]
) -> SingingPrompt:
    log.info("transcribing the prompt; pass --prompt-notes to skip this step")
    try:
        contour = analysis_models.track_contour(samples)
        span = find_cleanest_span(contour)
        # A transcript covers the whole recording. Without one, only the span is transcribed.
        transcribed_span = TimeSpan(0, contour.duration) if files.text else span
        song = Song(files.audio, transcribed_span.start, contour.crop(*transcribed_span))
        transcript = analysis_models.transcriber().transcribe(
            song, text=files.text, lang=files.lang, fill_words=True
        )
    except UnavailableError as error:
        raise UnavailableError(f"{error}. It is not needed with --prompt-notes") from None
    prompt = crop_prompt(samples, contour, span)
    segment = _build_prompt_segment(
        shift_notes(transcript.notes, song.offset), span, transcript.lang, phone_table
    )
    return replace(prompt, segment=segment._replace(hz=prompt.hz))


def _build_prompt_segment(
    notes: Sequence[Note], span: TimeSpan, lang: str | None, phone_table: dict[str, int]
) -> SoulxSegment:
    """An unsupported language is pronounced as English, which is closer than omitting the lyrics."""
    span_notes = list(resolve_slurs(clip_notes([note for note in notes if not is_gap(note)], *span)))
    if all(note.type == "rest" for note in span_notes):
        raise RecordError("no_singing", "its labels have no sung notes")
    contiguous_notes = shift_notes(
        make_contiguous(shift_notes(span_notes, -span.start), span.end - span.start, keep_rest_pitch=True),
        span.start,
    )
    lang = (
        lang
        if lang in LANGUAGES
        else "zh"
        if infer_language_from_script(join_lyrics(contiguous_notes)) == "zh"
        else "en"
    )
    return build_soulx_segment(contiguous_notes, lang, "the prompt", phone_set=phone_table)
