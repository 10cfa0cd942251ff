"""The light tier's cover engine: the guide vocal, and the vocoded original wherever there are no words."""

from collections.abc import Sequence

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0, Series, midi_to_hz
from lemas_tools.audio.read import stream_mono
from lemas_tools.music.notes import Note
from lemas_tools.singing.engines import GuideEngine
from lemas_tools.singing.guide.melody import interpolate_contour_pitch
from lemas_tools.singing.guide.singer import render_vocal
from lemas_tools.singing.guide.timing import TimeWarp
from lemas_tools.singing.guide.vocoder import HOP, HOP_SECONDS, MAX_PERIOD, analyze_voice
from lemas_tools.singing.prompts import SingingPrompt
from lemas_tools.singing.tune import Tune, TuneChunk
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light_prosody import set_speech_level
from lemas_tools.synthesis.light_voice import STOCK_LEVEL_DB, LightVoice
from lemas_tools.synthesis.spectrum import match_spectrum

_FORMANT_RATIO_PER_OCTAVE = 1.15  # about that of a female voice to a male one
_MIN_PERIOD = 24
_CONSONANT_SECONDS = 0.08


class GuideCoverEngine(GuideEngine):
    def _sing_chunk(
        self,
        tune: Tune,
        chunk: TuneChunk,
        voice: LightVoice,
        prompt: SingingPrompt | None,
        shift: int,
        seed: int,
    ) -> Samples:
        """Under score control the singer's F0 is not at hand, so notes without words are sung on `la`."""
        wordless_notes = [note for note in chunk.notes if note.type != "rest" and not note.lyric]
        if not (wordless_notes and chunk.f0 and tune.recording):
            return super()._sing_chunk(tune, chunk, voice, prompt, shift, seed)
        worded_chunk = chunk._replace(notes=[note for note in chunk.notes if note.lyric])
        samples = super()._sing_chunk(tune, worded_chunk, voice, prompt, shift, seed)
        source = np.concatenate(
            list(stream_mono(tune.recording, SYNTH_SAMPLE_RATE, chunk.start, chunk.end - chunk.start))
        )[: len(samples)]
        if prompt:
            source = match_spectrum(source, prompt.samples, SYNTH_SAMPLE_RATE)
        times = chunk.start + np.arange(0, len(source), HOP) / SYNTH_SAMPLE_RATE
        mask = _compute_wordless_mask(chunk.notes, times)
        converted = convert_voice(
            set_speech_level(source, STOCK_LEVEL_DB),
            F0(chunk.f0.times - chunk.start, chunk.f0.hz),
            mask,
            shift,
            seed,
        )
        samples[: len(converted)] += converted
        return samples


def convert_voice(samples: Samples, f0: F0, gain: Series, shift: int, seed: int) -> Samples:
    """Return mono `samples` at 24 kHz, vocoded `shift` semitones above `f0`, with one `gain` per frame."""
    frames = np.arange(len(gain), dtype=float)
    pitch, voiced = interpolate_contour_pitch(f0, frames * HOP_SECONDS)
    periods = np.rint(SYNTH_SAMPLE_RATE / midi_to_hz(pitch.round())).astype(int).clip(_MIN_PERIOD, MAX_PERIOD)
    features = analyze_voice(samples, periods).shift_formants(
        _FORMANT_RATIO_PER_OCTAVE ** np.clip(shift / 12, -1, 1)
    )
    features = features._replace(voiced=features.voiced * voiced)  # an unvoiced frame becomes noise
    time_warp = TimeWarp(frames, gain, np.zeros(len(gain)))
    return render_vocal(features, time_warp, pitch + shift, voiced, np.random.default_rng(seed % 2**64))[
        : len(samples)
    ]


def _compute_wordless_mask(notes: Sequence[Note], times: Series) -> Series:
    """Return 1 at the `times` of notes without lyrics and of their first consonants, else 0."""
    mask = np.zeros(len(times))
    sung_notes = [note for note in notes if note.type != "rest"]
    for note in sorted(sung_notes, key=lambda note: bool(note.lyric)):
        onset = note.start - _CONSONANT_SECONDS * (not note.lyric)
        mask[slice(*times.searchsorted((onset, note.end)))] = not note.lyric
    return mask
