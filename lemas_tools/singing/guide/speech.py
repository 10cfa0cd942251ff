"""Synthesize a phrase at constant pitch, and extract its vocoder features and phone boundaries."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.f0 import Series
from lemas_tools.models.kokoro import decoder
from lemas_tools.models.kokoro.loader import Floats, Frames, Kokoro
from lemas_tools.models.kokoro.voices import interpolate_style
from lemas_tools.phonetics.espeak import GAP
from lemas_tools.phonetics.kokoro import KokoroToken
from lemas_tools.phonetics.kokoro_phones import VOWEL
from lemas_tools.singing.guide.vocoder import BIN_HZ, HOP, VocoderFeatures, analyze_voice
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light_prosody import compute_median_pitch
from lemas_tools.synthesis.light_voice import HIGH_VOICE_HZ, LightVoice
from lemas_tools.synthesis.spectrum import BAND_HZ

_STEPS_PER_KOKORO_FRAME = decoder.HOP // HOP
_DURATION_SCALE_BY_LANGUAGE = {"zh": 1.3}
_DEFAULT_DURATION_SCALE = 1.15
_MIN_VOWEL_FRAMES = 3
_MIN_VOICED_HZ, _HZ_RANGE = 50, (90, 240)
_DYNAMIC_RANGE_DB = 38
_VOICELESS = "ptkfθsʃçxʦʧ"


class SpokenPhone(NamedTuple):
    """`start` and `stop` are vocoder frame indices."""

    symbols: str
    word_index: int
    start: int
    stop: int

    @property
    def is_vowel(self) -> bool:
        return VOWEL.search(self.symbols) is not None


class MonotoneSpeech(NamedTuple):
    spectra: VocoderFeatures
    phones: list[SpokenPhone]


def synthesize_monotone_speech(
    model: Kokoro, voice: LightVoice, units: Sequence[KokoroToken], lang: str, random: np.random.Generator
) -> MonotoneSpeech:
    """Return the features and phones of `units`, which start with a phone and end with punctuation."""
    symbols = "".join(unit.symbols for unit in units)
    encoded = model.encode_phrase(symbols, interpolate_style(voice.get_prosody_style(lang), len(symbols)))
    symbol_offsets = list(accumulate((len(unit.symbols) for unit in units), initial=0))
    frame_counts = _scale_durations(
        encoded.durations,
        _DURATION_SCALE_BY_LANGUAGE.get(lang, _DEFAULT_DURATION_SCALE),
        units,
        symbol_offsets,
        random,
    )
    curves = model.predict_curves(encoded, frame_counts)
    period = round(SYNTH_SAMPLE_RATE / np.clip(compute_median_pitch(curves[0]) or HIGH_VOICE_HZ, *_HZ_RANGE))
    curves[0] = np.where(curves[0] > _MIN_VOICED_HZ, SYNTH_SAMPLE_RATE / period, 0)
    samples = model.render_waveform(
        encoded, frame_counts, curves, interpolate_style(voice.timbre, len(symbols)), random
    )
    spectra = analyze_voice(samples, period)
    # A symbol is audible during the frames of the previous one, and half a frame early.
    edges = (
        (_STEPS_PER_KOKORO_FRAME * (frame_counts.cumsum() - frame_counts - 0.5)[symbol_offsets])
        .astype(int)
        .clip(0)
    )
    phones = _locate_phones(units, edges, spectra.compute_level_db())
    phone_mask = [unit.word_index is not None for unit in units if unit.symbols != GAP]
    clause_start_mask = [
        not follows_phone for follows_phone, is_phone in pairwise([False, *phone_mask]) if is_phone
    ]
    phones = [
        _trim_leading_voicing(phone, spectra.voiced) if starts_clause else phone
        for phone, starts_clause in zip(phones, clause_start_mask, strict=True)
    ]
    return MonotoneSpeech(_apply_voice_filter(spectra, voice), phones)


def _trim_leading_voicing(phone: SpokenPhone, voiced: Series) -> SpokenPhone:
    """Some voices insert a vowel before the voiceless consonant that starts a clause."""
    voiced_run_ends = find_true_runs(voiced[phone.start : phone.stop] > 0.5)[:, 1]
    interior_ends = voiced_run_ends[voiced_run_ends < phone.stop - phone.start]
    has_leading_voicing = phone.symbols[0] in _VOICELESS and len(interior_ends)
    return phone._replace(start=phone.start + int(interior_ends[0])) if has_leading_voicing else phone


def _scale_durations(
    predicted_durations: Floats,
    scale: float,
    units: Sequence[KokoroToken],
    symbol_offsets: list[int],
    random: np.random.Generator,
) -> Frames:
    """Return the frame count of each symbol. Reduced vowels are lengthened to reach their formants."""
    durations = predicted_durations.clip(1)
    durations[1:-3] *= scale  # the other symbols are silence
    for unit, start, stop in zip(units, symbol_offsets, symbol_offsets[1:], strict=False):
        if start and VOWEL.search(unit.symbols):
            durations[start:stop] *= max(1, _MIN_VOWEL_FRAMES / durations[start:stop].sum())
    return np.diff((durations.cumsum(dtype=float) + random.random()).astype(np.int64), prepend=0)


def _locate_phones(units: Sequence[KokoroToken], edges: Frames, level_db: Series) -> list[SpokenPhone]:
    """A word gap belongs to the previous phone. At punctuation, a phone extends to the silence."""
    silent_mask = level_db < level_db.max() - _DYNAMIC_RANGE_DB
    phone_units = [
        (index, unit.word_index) for index, unit in enumerate(units) if unit.word_index is not None
    ]
    phones, start = [], min(int(silent_mask.argmin()), edges[1] - 1)
    for (index, word_index), (next_index, _) in zip(
        phone_units, [*phone_units[1:], (len(units), 0)], strict=True
    ):
        stop = next_start = edges[next_index]
        if any(unit.symbols != GAP for unit in units[index + 1 : next_index]):
            first = edges[index] + _STEPS_PER_KOKORO_FRAME
            last = edges[next_index + 1] if next_index < len(units) else len(silent_mask)
            quietest_frame = edges[index + 1] + int(level_db[edges[index + 1] : last].argmin())
            stop = first + len(np.trim_zeros(~silent_mask[first:quietest_frame], "b"))
            next_start = min(last - len(np.trim_zeros(~silent_mask[quietest_frame:last], "f")), last - 1)
        phones.append(SpokenPhone(units[index].symbols, word_index, start, max(stop, start + 1)))
        start = next_start
    return phones


def _apply_voice_filter(spectra: VocoderFeatures, voice: LightVoice) -> VocoderFeatures:
    """Apply the formant shift and the equalization of an adapted voice."""
    if voice.gains is None:
        return spectra
    gains = np.interp(BIN_HZ, BAND_HZ, voice.gains * np.log(10) / 10).astype(np.float32)
    return spectra._replace(envelope=spectra.shift_formants(voice.formant_ratio).envelope + gains)
