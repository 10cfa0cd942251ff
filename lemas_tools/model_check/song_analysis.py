"""Smoke tests of the models that separate and transcribe a vocal."""

import numpy as np
from scipy.signal import fftconvolve

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import convert_notes_to_f0
from lemas_tools.audio.read import Audio
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.errors import UsageError
from lemas_tools.evaluation.metrics.sdr import compute_distortion_ratios
from lemas_tools.model_check.context import (
    TEXT,
    UNCHECKED,
    CheckContext,
    Measurement,
    read_samples,
    run_stage,
)
from lemas_tools.models.lyrics.loader import SherpaRecognizer
from lemas_tools.models.registry import find_spec
from lemas_tools.music.notes import Note, serialize_notes
from lemas_tools.separation.roformer import RoformerPass
from lemas_tools.separation.separator import Separator
from lemas_tools.stages.synth import Synth
from lemas_tools.stages.transcribe_notes import TranscribeNotes
from lemas_tools.transcription.contour import ContourTracker

_SAMPLE_RATE = 44_100
_CHORD_HZ, _PLUCK_SECONDS = (131, 262, 330, 392), 0.8
_REVERB_SECONDS = 1.2
_MANDARIN = "今天早上的火车又晚点了"

# Two words, the second over three notes.
_TUNE = (Note(0.5, 1.3, 60), Note(1.6, 2.2, 64), Note(2.2, 2.8, 67), Note(2.8, 3.6, 62))
_WORDS = [{"word": "ah", "start": 0.5, "end": 1.3}, {"word": "ah", "start": 1.6, "end": 3.6}]
_TUNE_SECONDS, _VIBRATO_HZ, _VIBRATO_DEPTH = 4, 5.5, 0.01
_FORMANTS_HZ = (750, 1200, 2800)


def check_separator(context: CheckContext) -> list[Measurement]:
    """Separate speech from plucked chords at the same level."""
    voice = read_samples(context.synthesize_speech(), _SAMPLE_RATE)
    time = np.arange(len(voice)) / _SAMPLE_RATE
    partials = [np.sin(2 * np.pi * hz * n * time) / n**1.5 for hz in _CHORD_HZ for n in range(1, 9)]
    mixture = _mix_at_equal_level(voice, np.sum(partials, 0) * np.exp(-3 * (time % _PLUCK_SECONDS)))
    return _measure_si_sdr_gain(
        voice,
        mixture,
        Separator(context.runtime, context.model).split(Audio(mixture, _SAMPLE_RATE)).vocals,
        5,
    )


def check_dereverb(context: CheckContext) -> list[Measurement]:
    voice, length = (
        read_samples(context.synthesize_speech(), _SAMPLE_RATE),
        to_samples(_REVERB_SECONDS, _SAMPLE_RATE),
    )
    impulse_response = np.random.default_rng(0).normal(size=length) * np.logspace(0, -3, length)
    wet = _mix_at_equal_level(voice, fftconvolve(voice, impulse_response)[: len(voice)])
    dereverb_pass = RoformerPass(
        context.runtime.fetch("dereverb", context.model), context.runtime, "dereverb"
    )
    return _measure_si_sdr_gain(
        voice, wet, np.concatenate(list(dereverb_pass(iter([wet]), _SAMPLE_RATE, 1))), 2
    )


def check_melody_tracker(context: CheckContext) -> list[Measurement]:
    times, hz = ContourTracker(context.runtime, context.model).track([_synthesize_tune()]).f0()
    expected_hz = convert_notes_to_f0(serialize_notes(_TUNE)).sample_at(times)
    is_in_tune = np.abs(hz - expected_hz) < 0.03 * expected_hz
    return [
        Measurement(
            "share of sung frames within half a semitone",
            float(is_in_tune[expected_hz > 0].mean()),
            minimum=0.85,
        ),
        Measurement(
            "share of silent frames with a pitch", float((hz[expected_hz == 0] > 0).mean()), maximum=0.2
        ),
    ]


def check_note_transcriber(context: CheckContext) -> list[Measurement]:
    record = context.save_audio(_synthesize_tune(), SPEECH_SAMPLE_RATE, "tune") | {
        "text": "ah ah",
        "words": _WORDS,
    }
    transcribed = run_stage(
        TranscribeNotes(folder=context.directory, model=context.model, **context.stage_options), record
    )["notes"]
    sung_notes = [note for note in transcribed if note["type"] != "rest"]
    correct_count = sum(
        any(abs(note["start"] - start) < 0.1 and round(note["pitch"]) == pitch for note in sung_notes)
        for start, _, pitch, *_ in _TUNE
    )
    return [
        Measurement(
            "F1 of notes, by onset and pitch", 2 * correct_count / (len(sung_notes) + len(_TUNE)), minimum=0.7
        )
    ]


def check_lyrics_recognizer(context: CheckContext) -> list[Measurement]:
    """SenseVoice is tested on Mandarin, since no Cantonese speech can be synthesized for it."""
    if not (spec := find_spec(context.model, "lyrics")):
        raise UsageError("only sensevoice, paraformer and parakeet are for lyrics; Whisper's job is asr")
    recognizers, (lang, text) = (
        SherpaRecognizer(),
        ("en", TEXT) if spec.name == "parakeet" else ("zh", _MANDARIN),
    )
    synthesized = run_stage(
        Synth(context.directory, takes=UNCHECKED, **context.stage_options), {"text": text, "lang": lang}
    )
    hypothesis = recognizers.decode(spec.name, lang, read_samples(synthesized)).text
    return [context.measure_intelligibility(synthesized | {"hyp": hypothesis})]


def _mix_at_equal_level(voice: Samples, other: Samples) -> Samples:
    return (voice + other * voice.std() / other.std()).astype(np.float32)[:, None]


def _measure_si_sdr_gain(
    voice: Samples, before: Samples, after: Samples, minimum: float
) -> list[Measurement]:
    input_si_sdr, output_si_sdr = (
        compute_distortion_ratios(estimate, voice[:, None]).si_sdr for estimate in (before, after)
    )
    return [Measurement("gain in SI-SDR, in dB", output_si_sdr - input_si_sdr, minimum=minimum)]


def _synthesize_tune() -> Samples:
    """Return an open vowel with vibrato over low-level noise, at 16 kHz."""
    time = np.arange(_TUNE_SECONDS * SPEECH_SAMPLE_RATE) / SPEECH_SAMPLE_RATE
    hz = convert_notes_to_f0(serialize_notes(_TUNE)).sample_at(time) * (
        1 + _VIBRATO_DEPTH * np.sin(2 * np.pi * _VIBRATO_HZ * time)
    )
    phase, harmonics = 2 * np.pi * np.cumsum(hz) / SPEECH_SAMPLE_RATE, np.arange(1, 16)[:, None]
    levels = sum(1 / (1 + ((harmonics * hz - formant) / 150) ** 2) for formant in _FORMANTS_HZ) + 0.3
    fade = np.convolve(hz > 0, np.full(320, 1 / 320), "same") * (hz > 0)
    vowel = 0.15 * fade * (levels * np.sin(harmonics * phase) / harmonics).sum(0)
    return (vowel + np.random.default_rng(0).normal(0, 1e-4, len(time))).astype(np.float32)
