"""The singing engine interface, automatic transposition, and the guide vocal's engine."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0, F0_FRAME_RATE, hz_to_midi, midi_to_hz
from lemas_tools.models.engines import detect_engine
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.registry import get_default_spec
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import join_lyrics
from lemas_tools.singing.frames import compute_f0_interval
from lemas_tools.singing.guide import GuideSinger
from lemas_tools.singing.prompts import SingingPrompt, cache_per_prompt
from lemas_tools.singing.request import create_no_language_error
from lemas_tools.singing.timeline import apply_edge_fades
from lemas_tools.singing.tune import Tune, TuneChunk, shift_notes
from lemas_tools.synthesis.light_voice import LightVoice
from lemas_tools.transcription.phrases import TimeSpan

log = logging.getLogger(__name__)

_MAX_GUIDE_CHUNK_SECONDS = 15
# The allowed range of a song's median pitch around the prompt's. People sing higher than they speak.
_MAX_SEMITONES_BELOW, _MAX_SEMITONES_ABOVE = 7, 9
_VOICE_RANGE_SEMITONES = (-12, 24)  # of any note, around the prompt's median
# As MIDI pitches: from a bass's low E to a soprano's high C, and the part of that where a song may center.
_STOCK_RANGE, _STOCK_MEDIAN_RANGE = (40, 84), (45, 79)
_MIN_CONTOUR_FRAMES = 50  # a shorter excursion of a singer's F0 is a slide or a tracking error


class RenderPlan(NamedTuple):
    chunks: list[TuneChunk]
    """Sorted by start time."""
    shift: int
    sing: Callable[[int, int], Samples]
    """Takes a chunk index and a seed, and returns mono samples at 24 kHz."""


class SingingEngine(Protocol):
    """Splits a tune into chunks and sings them in the voice of a prompt."""

    def prepare_song(self, tune: Tune, prompt: SingingPrompt | None, transpose: int | None) -> RenderPlan: ...


def fetch_engine_files(runtime: Runtime, job: str, name: str | None) -> tuple[ModelFiles, bool]:
    """Return the model files, and whether they are the guide vocal's. `name` overrides the tier."""
    guide_spec = get_default_spec("synth", "light")
    is_guide = runtime.tier == "light" if name is None else detect_engine(name, job) == "kokoro"
    return runtime.fetch("synth", name or guide_spec.name) if is_guide else runtime.fetch(job, name), is_guide


def compute_octave_shift(interval: int) -> int:
    """Return the smallest whole-octave shift, in semitones, that moves a song into the prompt's range.

    `interval` is the prompt's median pitch minus the song's, in semitones.
    """
    if interval > _MAX_SEMITONES_BELOW:
        return -12 * ((_MAX_SEMITONES_BELOW - interval) // 12)
    return 12 * min(0, (interval + _MAX_SEMITONES_ABOVE) // 12)


def choose_pitch_shift(tune: Tune, prompt: SingingPrompt | None, transpose: int | None) -> int:
    """Return `transpose` if given, else the octave shift that fits the prompt's range, in semitones."""
    if transpose is not None:
        return transpose
    if prompt:
        return compute_octave_shift(compute_f0_interval(prompt.hz, tune.compute_f0_hz()))
    low, high = _STOCK_MEDIAN_RANGE
    excess = tune.median_pitch - min(max(tune.median_pitch, low), high)
    return -12 * int(math.copysign(math.ceil(abs(excess) / 12), excess))


def find_out_of_range_spans(tune: Tune, prompt: SingingPrompt | None, shift: int) -> list[TimeSpan]:
    """Return the spans of `tune`, `shift` semitones higher, that are too low or too high for the voice."""
    low, high = _STOCK_RANGE
    if prompt:
        if not (prompt_pitches := _list_prompt_pitches(prompt)):
            return []
        low, high = np.add(np.median(prompt_pitches), _VOICE_RANGE_SEMITONES)
    hz = tune.compute_f0_hz() * 2 ** (shift / 12)
    runs = find_true_runs((hz > 0) & ((hz < midi_to_hz(low - 0.5)) | (hz > midi_to_hz(high + 0.5))))
    runs = runs if tune.hz is None else runs[np.diff(runs)[:, 0] >= _MIN_CONTOUR_FRAMES]
    return [TimeSpan(*run) for run in (runs / F0_FRAME_RATE).tolist()]


def _list_prompt_pitches(prompt: SingingPrompt) -> list[float]:
    """A prompt with `--prompt-notes` may have no F0."""
    notes = prompt.segment.notes if prompt.segment else []
    return hz_to_midi(prompt.hz[prompt.hz > 0]).tolist() or [
        note.pitch for note in notes if note.type != "rest"
    ]


class GuideEngine:
    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        log.info("the voice is a guide vocal: speech retimed to the tune, which only approximates a prompt")
        self._singer = GuideSinger(files, runtime)
        self._adapt_voice = cache_per_prompt(lambda prompt: self._singer.adapt_voice(prompt.samples))

    def prepare_song(self, tune: Tune, prompt: SingingPrompt | None, transpose: int | None) -> RenderPlan:
        if not (tune.lang or tune.vowel) and join_lyrics(tune.notes):
            raise create_no_language_error()
        lang, shift = tune.lang or "en", choose_pitch_shift(tune, prompt, transpose)
        voice = (
            self._adapt_voice(prompt)
            if prompt
            else self._singer.get_stock_voice(lang, tune.median_pitch + shift)
        )
        chunks = tune.split_into_chunks(_MAX_GUIDE_CHUNK_SECONDS)

        def sing(index: int, seed: int) -> Samples:
            return apply_edge_fades(self._sing_chunk(tune, chunks[index], voice, prompt, shift, seed))

        return RenderPlan(chunks, shift, sing)

    def _sing_chunk(
        self,
        tune: Tune,
        chunk: TuneChunk,
        voice: LightVoice,
        prompt: SingingPrompt | None,
        shift: int,
        seed: int,
    ) -> Samples:
        start, end, notes, f0 = chunk
        f0 = F0(f0.times - start, f0.hz) if f0 else None
        notes, lang = shift_notes(notes, -start), tune.lang or "en"
        return self._singer.sing(
            voice, notes, lang, end - start, f0=f0, shift=shift, vowel=tune.vowel, seed=seed
        )
