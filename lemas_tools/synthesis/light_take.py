"""Synthesize one phrase with Kokoro: set durations, render, trim, and compute phone times.

Kokoro's training alignments are offset by one symbol: a symbol sounds during the previous symbol's frames.
So the start token ends with the first symbol, and the last three durations are silence.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import soxr

from lemas_tools.audio.activity import compute_frame_power, detect_active_frames
from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import RecordError
from lemas_tools.models.kokoro.decoder import HOP, SAMPLE_RATE
from lemas_tools.models.kokoro.loader import EncodedPhrase, Floats, Frames, Kokoro
from lemas_tools.models.kokoro.voices import interpolate_style
from lemas_tools.phonetics.espeak import GAP
from lemas_tools.phonetics.kokoro import KokoroToken
from lemas_tools.synthesis.light_prosody import sample_durations, sample_pitch_contour, set_speech_level
from lemas_tools.synthesis.light_voice import LightVoice
from lemas_tools.synthesis.spectrum import apply_equalizer

MAX_PHRASE_SECONDS = 90

_SPOKEN_SYMBOLS = slice(1, -3)
_DEFAULT_OVERHANG_FRAMES = 6  # audible frames outside the spoken symbols' durations
_EARLY_FRAMES, _TAIL_FRAMES = 0.5, 1.5
_MARGIN_HALF_FRAMES = 1
_SOUND_RANGE_DB = 35
_FADE = np.linspace(0, 1, SAMPLE_RATE // 200, dtype=np.float32)


class TimedPhone(NamedTuple):
    symbol: str
    """In Kokoro's symbols, with its stress, length or tone."""
    word: int
    start: float
    end: float


def estimate_phrase_seconds(encoded: EncodedPhrase) -> float:
    return (
        float(encoded.durations[_SPOKEN_SYMBOLS].clip(1).sum() + _DEFAULT_OVERHANG_FRAMES) * HOP / SAMPLE_RATE
    )


def synthesize_phrase(
    model: Kokoro,
    voice: LightVoice,
    units: Sequence[KokoroToken],
    encoded: EncodedPhrase,
    seconds: float,
    rng: np.random.Generator,
) -> tuple[Samples, list[TimedPhone]]:
    """Return about `seconds` of 24 kHz speech for the phrase, and its phones with times in seconds."""
    if not seconds <= MAX_PHRASE_SECONDS:
        limit = f"a phrase of {seconds:.1f} s exceeds the light engine's maximum of {MAX_PHRASE_SECONDS} s"
        raise RecordError("bad_duration", f"{limit}; request a shorter duration")
    # Resampling shifts the formants, so the model's durations and pitch are compensated in advance.
    render_rate = SAMPLE_RATE * voice.formant_ratio
    durations, curves = _predict_durations_and_curves(model, encoded, round(seconds * render_rate / HOP), rng)
    curves[0] = sample_pitch_contour(curves[0], voice.hz and voice.hz / voice.formant_ratio, rng)
    waveform = model.render_waveform(
        encoded, durations, curves, interpolate_style(voice.timbre, len(durations) - 2), rng
    )
    expected = _estimate_audible_range(durations, curves)
    active_indices = np.flatnonzero(
        detect_active_frames(compute_frame_power(waveform, HOP // 2), _SOUND_RANGE_DB)
    )
    start, stop = (
        min(expected.start, active_indices[0]) * HOP // 2,
        max(expected.stop, active_indices[-1] + 1) * HOP // 2,
    )
    speech = waveform[start:stop]
    if voice.gains is not None:
        speech = apply_equalizer(soxr.resample(speech, render_rate, SAMPLE_RATE), SAMPLE_RATE, voice.gains)
    speech[: len(_FADE)] *= _FADE
    speech[-len(_FADE) :] *= _FADE[::-1]
    starts = ((HOP * (durations.cumsum() - durations - _EARLY_FRAMES) - start) / render_rate).astype(
        np.float32
    )
    return set_speech_level(speech, voice.level), list(
        _iterate_timed_phones(units, starts, len(speech) / SAMPLE_RATE)
    )


def _predict_durations_and_curves(
    model: Kokoro, encoded: EncodedPhrase, frame_count: int, rng: np.random.Generator
) -> tuple[Frames, Floats]:
    """Return durations and curves. The overhang is known only from the energy curve, hence two passes."""
    durations, seed = np.rint(encoded.durations).clip(1).astype(np.int64), rng.integers(2**32)
    overhang = _DEFAULT_OVERHANG_FRAMES
    for _ in range(2):
        durations[_SPOKEN_SYMBOLS] = sample_durations(
            encoded.durations[_SPOKEN_SYMBOLS], frame_count - overhang, np.random.default_rng(seed)
        )
        curves = model.predict_curves(encoded, durations)
        overhang = len(_estimate_audible_range(durations, curves)) // 2 - int(
            durations[_SPOKEN_SYMBOLS].sum()
        )
        if overhang == _DEFAULT_OVERHANG_FRAMES:
            break
    return durations, curves


def _estimate_audible_range(durations: Frames, curves: Floats) -> range:
    """Return the half frames that cover all positive energy and every spoken symbol."""
    indices = [
        2 * durations[0] - 2,
        2 * durations[: _SPOKEN_SYMBOLS.stop].sum(),
        *np.flatnonzero(curves[1] > 0),
    ]
    return range(
        max(min(indices) - _MARGIN_HALF_FRAMES, 0),
        min(max(indices) + 1 + _MARGIN_HALF_FRAMES, curves.shape[1]),
    )


def _iterate_timed_phones(
    units: Sequence[KokoroToken], starts: Floats, seconds: float
) -> Iterator[TimedPhone]:
    """Yield the timed phones. A space extends the preceding phone; punctuation belongs to no phone."""
    times = [
        max(float(starts[offset]), 0.0)
        for offset in accumulate((len(unit.symbols) for unit in units), initial=0)
    ]
    for index, unit in enumerate(units):
        if unit.word_index is None:
            continue
        next_index = index + 1 + (units[index + 1].symbols == GAP)
        end = seconds if next_index == len(units) - 1 else times[next_index]
        if next_index < len(units) - 1 and units[next_index].word_index is None:
            end += _TAIL_FRAMES * HOP / SAMPLE_RATE
        yield TimedPhone(unit.symbols, unit.word_index, times[index], end)
