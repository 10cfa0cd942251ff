"""The SoulX-Singer engine: sing a whole tune, segment by segment."""

import re

from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import RecordError
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import join_lyrics
from lemas_tools.music.segments import MAX_SEGMENT_SECONDS
from lemas_tools.music.soulx import LANGUAGES, SoulxSegment
from lemas_tools.music.soulx_segments import build_soulx_segment
from lemas_tools.phonetics.sung import REST, get_solfege_phoneme
from lemas_tools.singing.engines import RenderPlan, choose_pitch_shift, compute_octave_shift
from lemas_tools.singing.frames import Control, compute_score_interval
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.singing.prompts import SingingPrompt, cache_per_prompt
from lemas_tools.singing.request import create_no_language_error
from lemas_tools.singing.timeline import apply_edge_fades
from lemas_tools.singing.tune import Tune, TuneChunk, shift_notes
from lemas_tools.synthesis.schedules import FlowSampling

_INITIAL_CONSONANT = re.compile(r"en_[^AEIOU]|(zh|yue)_[^aeiouwy]")
_CONSONANT_SECONDS = 0.06


class SoulxEngine:
    def __init__(self, files: ModelFiles, runtime: Runtime, sampling: FlowSampling) -> None:
        self._singer = SoulxSinger(files, runtime, sampling)
        self.phone_table = self._singer.phone_table
        self._encode_prompt = cache_per_prompt(
            lambda prompt: self._singer.encode_prompt(prompt.samples, prompt.segment)
        )

    def prepare_song(self, tune: Tune, prompt: SingingPrompt | None, transpose: int | None) -> RenderPlan:
        assert prompt and prompt.segment
        control: Control = "score" if tune.hz is None else "melody"
        if segments := list(tune.segments):
            chunks = [
                TuneChunk(
                    segment.start,
                    segment.end,
                    shift_notes(segment.notes, segment.start),
                    tune.crop_f0(segment.start, segment.end),
                )
                for segment in segments
            ]
        else:
            chunks = tune.split_into_chunks(MAX_SEGMENT_SECONDS - 0.1)
            segments = [self._build_segment(tune, chunk) for chunk in chunks]
        if transpose is None and control == "score":
            transpose = compute_octave_shift(
                compute_score_interval(prompt.segment, segments, self.phone_table)
            )
        encoded_prompt, shift = self._encode_prompt(prompt), choose_pitch_shift(tune, prompt, transpose)

        def sing(index: int, seed: int) -> Samples:
            samples = self._singer.sing(encoded_prompt, segments[index], control, shift, seed)
            return samples if tune.segments else apply_edge_fades(samples)

        return RenderPlan(chunks, shift, sing)

    def _build_segment(self, tune: Tune, chunk: TuneChunk) -> SoulxSegment:
        lang = "en" if tune.vowel or not join_lyrics(tune.notes) else tune.lang
        if lang is None:
            raise create_no_language_error()
        if lang not in LANGUAGES:
            message = f"SoulX-Singer sings {', '.join(LANGUAGES.values())}, not {lang!r}"
            raise RecordError("bad_language", f"{message}; sing the tune on one syllable with --vowel la")
        segment = build_soulx_segment(chunk.notes, lang, "the score", chunk.f0, self.phone_table)
        if tune.vowel and (syllable_phoneme := get_solfege_phoneme(tune.vowel)):
            segment = segment._replace(
                phonemes=[phoneme if phoneme == REST else syllable_phoneme for phoneme in segment.phonemes]
            )
        return segment if tune.recording or tune.hz is not None else advance_consonant_onsets(segment)


def advance_consonant_onsets(segment: SoulxSegment) -> SoulxSegment:
    """Return `segment` with each word that begins with a consonant starting up to 60 ms earlier.

    The model starts a note at its consonant, whereas a score's onset marks the vowel.
    """
    notes = list(segment.notes)
    for index, (previous, note) in enumerate(zip(segment.notes, segment.notes[1:], strict=False), 1):
        if note.type == "lyric" and _INITIAL_CONSONANT.match(segment.phonemes[index]):
            boundary = round(note.start - min(_CONSONANT_SECONDS, (previous.end - previous.start) / 3), 2)
            notes[index - 1 : index + 1] = (
                notes[index - 1]._replace(end=boundary),
                note._replace(start=boundary),
            )
    return segment._replace(notes=notes)
