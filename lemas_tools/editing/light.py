"""The light editor: synthesize the new words in context, cut them out, and match them to the recording."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import soxr

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.editing.cut import find_cut_frames, find_quiet_boundaries
from lemas_tools.editing.patch import Patch, build_replacement_splice, match_level
from lemas_tools.editing.window import EditWindow
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.kokoro.voices import DEFAULT_VOICES
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.swift_f0.loader import HOP, PitchTracker
from lemas_tools.phonetics.duration import estimate_sentence_seconds
from lemas_tools.phonetics.sentence import Sentence
from lemas_tools.records.schema import Record
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SpeechPrompt
from lemas_tools.synthesis.light import LightEngine, TimedSpeech
from lemas_tools.synthesis.light_prosody import compute_median_pitch, measure_speech_level
from lemas_tools.synthesis.light_voice import HIGH_VOICE_HZ, LightVoice, load_stock_voice
from lemas_tools.synthesis.spectrum import match_spectrum
from lemas_tools.text.sentences import Break

_SPOKEN_CONTEXT_SECONDS = 1.2
_NEIGHBOURHOOD_SECONDS = 0.3
_STRETCH_RANGE = (0.9, 1.2)
_PITCH_TOLERANCE_SEMITONES, _MAX_SHIFT_SEMITONES = 1.0, 5.0
_OUTWARD_SECONDS = 0.03
_ONSET_SECONDS = 0.03  # a word's first consonant starts before the model's time for it
_CLEAR_STRETCH = 1.2

_TimeSpan = tuple[float, float]


class LightEditor:
    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        self._engine, self._tracker = LightEngine(files, runtime), PitchTracker(runtime)

    def describe(self) -> Record:
        return {}

    def prepare(self, window: EditWindow) -> Callable[[int], Patch]:
        change, (sentence, new_indices) = window.change, _build_context_sentence(window)
        voice = self._engine.create_voice(
            SpeechPrompt(soxr.resample(window.mono, window.sample_rate, SYNTH_SAMPLE_RATE), None)
        )
        # Retakes are slower. They alternate between a break before the new words, and the language's stock
        # timbre, which is clearer than an adapted one.
        if window.retake_number % 2:
            sentence = _add_break_before(sentence, new_indices.start)
        elif window.retake_number:
            voice = _use_stock_timbre(voice, window.lang)
        plan = self._engine.plan(voice, sentence)
        stretch = np.clip(
            window.duration_ratio * estimate_sentence_seconds(sentence) / plan.seconds, *_STRETCH_RANGE
        )
        seconds = plan.seconds * (_CLEAR_STRETCH if window.retake_number else float(stretch))
        # In Mandarin the local pitch is that of the old words' tones, which the new words must not take.
        target_hz = None
        if window.lang != "zh" and not window.retake_number:
            target_hz = self._measure_local_pitch(window.mono, window.sample_rate, (change.start, change.end))

        def generate_patch(seed: int) -> Patch:
            speech = self._engine.speak_timed(voice, sentence, seconds, seed)
            # The voice has the window's median pitch; the speaker's local pitch may differ from it.
            hz = self._measure_local_pitch(
                speech.samples, SYNTH_SAMPLE_RATE, _get_time_span(speech, new_indices)
            )
            semitones = 12 * np.log2(target_hz / hz) if target_hz and hz else 0.0
            if voice.hz and abs(semitones) > _PITCH_TOLERANCE_SEMITONES:
                factor = 2 ** (float(np.clip(semitones, -_MAX_SHIFT_SEMITONES, _MAX_SHIFT_SEMITONES)) / 12)
                speech = self._engine.speak_timed(
                    replace(voice, hz=voice.hz * factor), sentence, seconds, seed
                )
            return _build_patch(window, speech, new_indices)._replace(unknown_symbols=plan.symbols.unknown)

        return generate_patch

    def _measure_local_pitch(self, samples: Samples, sample_rate: int, span: _TimeSpan) -> float | None:
        neighbourhood = soxr.resample(
            _crop_neighbourhood(samples, sample_rate, span), sample_rate, SPEECH_SAMPLE_RATE
        )
        return (
            compute_median_pitch(self._tracker.track(neighbourhood).hz.astype(np.float32))
            if len(neighbourhood) >= HOP
            else None
        )


def _build_context_sentence(window: EditWindow) -> tuple[Sentence, range]:
    """Return the new words with their context words, and the new words' indices in that sentence."""
    change, old = window.change, window.change.old
    before = [
        source.word
        for source in window.source_words[: old.start]
        if source.end > change.start - _SPOKEN_CONTEXT_SECONDS
    ]
    after = [
        source.word
        for source in window.source_words[old.stop :]
        if source.start < change.end + _SPOKEN_CONTEXT_SECONDS
    ]
    return Sentence((*before, *change.new, *after), window.lang), range(
        len(before), len(before) + len(change.new)
    )


def _add_break_before(sentence: Sentence, index: int) -> Sentence:
    words = list(sentence.words)
    if index and not words[index - 1].break_after:
        words[index - 1] = replace(words[index - 1], break_after=Break.CLAUSE)
    return Sentence(tuple(words), sentence.lang)


def _use_stock_timbre(voice: LightVoice, lang: str) -> LightVoice:
    stock_voice = load_stock_voice(DEFAULT_VOICES[lang][(voice.hz or 0) > HIGH_VOICE_HZ])
    return replace(voice, timbre=stock_voice.timbre, formant_ratio=1.0, gains=None)


def _build_patch(window: EditWindow, speech: TimedSpeech, new_indices: range) -> Patch:
    sample_rate, change, (start, end) = window.sample_rate, window.change, _get_time_span(speech, new_indices)
    samples = match_spectrum(
        soxr.resample(speech.samples, SYNTH_SAMPLE_RATE, sample_rate), window.mono, sample_rate
    )
    recorded, generated = (
        _crop_neighbourhood(window.mono, sample_rate, (change.start, change.end)),
        _crop_neighbourhood(samples, sample_rate, (start, end)),
    )
    samples *= np.float32(10 ** ((measure_speech_level(recorded) - measure_speech_level(generated)) / 20))

    # Include the synthesized pauses where the recording lacks them.
    previous_end = speech.words[new_indices.start - 1][1] if new_indices.start else 0.0
    next_start = (
        speech.words[new_indices.stop][0]
        if new_indices.stop < len(speech.words)
        else len(samples) / sample_rate
    )
    pause_before, pause_after = window.missing_pauses
    onset = max(0.0, start - _ONSET_SECONDS)
    span = min(onset, max(start - pause_before, previous_end)), min(end + pause_after, max(end, next_start))
    new, old = (
        find_quiet_boundaries(samples, sample_rate, span, _OUTWARD_SECONDS, _OUTWARD_SECONDS),
        find_cut_frames(window),
    )
    shift = (old.start - new.start) / sample_rate
    times = [
        (word_start + shift, word_end + shift)
        for word_start, word_end in speech.words[new_indices.start : new_indices.stop]
    ]
    splice = build_replacement_splice(window, old, match_level(samples, new, window), new, 0)
    return Patch(splice, () if window.keeps_length else times)  # stretching invalidates the times


def _get_time_span(speech: TimedSpeech, word_indices: range) -> _TimeSpan:
    words = speech.words[word_indices.start : word_indices.stop]
    return next((start for start, end in words if end > start), words[0][0]), words[-1][1]


def _crop_neighbourhood(samples: Samples, sample_rate: int, span: _TimeSpan) -> Samples:
    return samples[
        max(0, round((span[0] - _NEIGHBOURHOOD_SECONDS) * sample_rate)) : round(
            (span[1] + _NEIGHBOURHOOD_SECONDS) * sample_rate
        )
    ]
