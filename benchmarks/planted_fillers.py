"""Real speech with fillers planted between its words, at known times."""

from functools import cache
from typing import NamedTuple

import numpy as np
import soxr

from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.editing.stretch import stretch_speech
from lemas_tools.models.runtime import Runtime
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light import LightEngine
from lemas_tools.synthesis.light_prosody import measure_speech_level

_SYNTHETIC_FILLERS = {
    "en": ("um,", "uh,", "er,", "um.", "uh.", "[hmm](/həm/),"),
    "fr": ("euh,",),
    "de": ("äh,", "ähm,"),
    "es": ("eh,",),
}
_CENTRAL_VOWELS = ("ah", "ax", "eh", "aa")
_PAUSE_SECONDS = (0.0, 0.05, 0.1, 0.2, 0.3)
_FADE = np.linspace(0, 1, SPEECH_SAMPLE_RATE // 100, dtype=np.float32)


class PlantedClip(NamedTuple):
    record: dict
    samples: np.ndarray
    fillers: list[tuple[float, float]]
    words: list[tuple[float, float]]


@cache
def synthesize_fillers(voices: tuple[str, ...]) -> list[np.ndarray]:
    """Return each filler in each of Kokoro's `voices`, 0.3 to 0.6 s long."""
    runtime, rng = Runtime.choose("light", "cpu"), np.random.default_rng(0)
    engine, fillers = LightEngine(runtime.fetch("synth", None), runtime), []
    for voice in voices:
        for lang, texts in _SYNTHETIC_FILLERS.items():
            for text in texts:
                sentence = Sentence(tuple(read_words(text, lang)), lang)
                samples = engine.speak(engine.stock_voice(voice, lang), sentence, rng.uniform(0.3, 0.6), 0)
                fillers.append(soxr.resample(samples, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE))
    return fillers


def insert_fillers(record, words, synthetic_fillers, rng) -> PlantedClip:
    """Insert a filler about every six `words`, with 0 to 0.3 s of pause on each side.

    With phone labels, half of the fillers are a central vowel of the speaker, sustained.
    """
    samples = np.concatenate(list(stream_mono(record["audio"], SPEECH_SAMPLE_RATE)))
    level, vowel = measure_speech_level(samples), _find_longest_vowel(record, samples)
    chunks, fillers, word_spans, position, shift = [], [], [], 0, 0.0
    for index, word in enumerate(words):
        if index % 6 == 2:
            if vowel is not None and rng.random() < 0.5:
                factor = rng.uniform(0.25, 0.6) * SPEECH_SAMPLE_RATE / len(vowel)
                filler = stretch_speech(vowel, SPEECH_SAMPLE_RATE, factor)
            else:
                filler = synthetic_fillers[rng.integers(len(synthetic_fillers))]
            filler = filler * np.float32(
                10 ** ((level - rng.uniform(0, 6) - measure_speech_level(filler)) / 20)
            )
            time, pauses = (words[index - 1]["end"] + word["start"]) / 2, rng.choice(_PAUSE_SECONDS, 2)
            stop, pause_lengths = (
                to_samples(time, SPEECH_SAMPLE_RATE),
                (pauses * SPEECH_SAMPLE_RATE).astype(int),
            )
            chunks += [_fade_edges(samples[position:stop]), np.pad(_fade_edges(filler), pause_lengths)]
            start = time + shift + pauses[0]
            fillers.append((start, start + len(filler) / SPEECH_SAMPLE_RATE))
            position, shift = stop, shift + len(chunks[-1]) / SPEECH_SAMPLE_RATE
        word_spans.append((word["start"] + shift, word["end"] + shift))
    planted = np.concatenate([*chunks, _fade_edges(samples[position:])])
    planted += rng.normal(0, 10 ** ((level - 45) / 20), len(planted)).astype(np.float32)
    return PlantedClip(record, planted, fillers, word_spans)


def _find_longest_vowel(record, samples):
    phones = [phone for phone in record.get("ref", {}).get("phones", ()) if phone["phone"] in _CENTRAL_VOWELS]
    if not phones:
        return None
    phone = max(phones, key=lambda phone: phone["end"] - phone["start"])
    margin = (phone["end"] - phone["start"]) / 6
    start, stop = (
        to_samples(t, SPEECH_SAMPLE_RATE) for t in (phone["start"] + margin, phone["end"] - margin)
    )
    return samples[start:stop] if stop - start > 5 * len(_FADE) else None


def _fade_edges(samples):
    faded = samples.copy()
    faded[: len(_FADE)] *= _FADE
    faded[-len(_FADE) :] *= _FADE[::-1]
    return faded
