"""Smoke tests of the singing models. The guide vocal provides a prompt with known notes."""

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import Series
from lemas_tools.model_check.context import OTHER_TEXT, TEXT, CheckContext, Measurement, read_samples
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.soulx.audio import HOP, SAMPLE_RATE
from lemas_tools.models.soulx.loader import read_phone_table
from lemas_tools.models.swift_f0.loader import PitchTracker
from lemas_tools.music.notes import Note, make_contiguous, serialize_notes
from lemas_tools.music.soulx import FRAME_SECONDS
from lemas_tools.music.soulx_segments import build_soulx_segment
from lemas_tools.phonetics.sung import count_syllables, phonemize_lyrics, tokenize_lyrics
from lemas_tools.singing.conversion import VoiceConverter
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.singing.guide import GuideSinger
from lemas_tools.synthesis.light_voice import load_stock_voice
from lemas_tools.synthesis.schedules import FlowSampling

_PITCHES = (52, 55, 59, 57, 60, 55)  # in both voices' range, with leaps that a constant pitch would miss
_SYLLABLE_SECONDS = 0.36
_REST_SECONDS = 0.2
_LYRICS_BY_LANGUAGE = {"en": TEXT, "zh": "春风吹绿江南岸", "yue": "海阔天空"}


def check_singer(context: CheckContext) -> list[Measurement]:
    singer = SoulxSinger(fetch_model(context.model, "sing"), context.runtime, FlowSampling())
    prompt, other_voice = _synthesize_guide_vocals(context, OTHER_TEXT)
    prompt_segment, target_segment = (
        build_soulx_segment(_build_melody(text), "en", phone_set=singer.phone_table)
        for text in (OTHER_TEXT, TEXT)
    )
    return _evaluate_singing(
        context,
        singer.sing(singer.encode_prompt(prompt, prompt_segment), target_segment, "score", 0, 0),
        prompt,
        other_voice,
    )


def check_converter(context: CheckContext) -> list[Measurement]:
    """Convert a female guide vocal to a male voice."""
    converter = VoiceConverter(fetch_model(context.model, "convert"), context.runtime, FlowSampling())
    (prompt, other_voice), (_, source) = (
        _synthesize_guide_vocals(context, OTHER_TEXT),
        _synthesize_guide_vocals(context, TEXT),
    )
    voice = converter.encode_prompt(prompt, _track_pitch(context, prompt))
    return _evaluate_singing(
        context, converter.convert(voice, source, _track_pitch(context, source), 0, 0), prompt, other_voice
    )


def check_phone_table(context: CheckContext) -> list[Measurement]:
    table = read_phone_table(fetch_model(context.model, "phones").get_weights_path())
    unknown_word_count = sum(
        phonemize_lyrics(tokenize_lyrics(line, lang), lang, table).count(None)
        for lang, line in _LYRICS_BY_LANGUAGE.items()
    )
    return [Measurement("words in three languages that it cannot spell", unknown_word_count, maximum=0)]


def _build_melody(text: str) -> list[Note]:
    notes, start = [], _REST_SECONDS
    for index, word in enumerate(tokenize_lyrics(text, "en")):
        end = start + _SYLLABLE_SECONDS * count_syllables(word, "en")
        notes.append(Note(start, end, _PITCHES[index % len(_PITCHES)], word))
        start = end
    return make_contiguous(notes, start + _REST_SECONDS)


def _synthesize_guide_vocals(context: CheckContext, text: str) -> list[Samples]:
    """Return `text` sung by a male voice and by a female voice."""
    guide, notes = GuideSinger(context.runtime.fetch("synth", None), context.runtime), _build_melody(text)
    voices = map(load_stock_voice, ("am_michael", "af_heart"))
    return [guide.sing(voice, notes, "en", notes[-1].end, seed=0) for voice in voices]


def _track_pitch(context: CheckContext, samples: Samples) -> Series:
    f0 = PitchTracker(context.runtime).track(
        read_samples(context.save_audio(samples, SAMPLE_RATE, "tracked"))
    )
    return f0.sample_at(np.arange(len(samples) // HOP, dtype=np.float64) * FRAME_SECONDS)


def _evaluate_singing(
    context: CheckContext, sung: Samples, prompt: Samples, other_voice: Samples
) -> list[Measurement]:
    generated = context.save_audio(sung, SAMPLE_RATE, "sung") | {
        "notes": serialize_notes(_build_melody(TEXT))
    }
    prompt_similarity, other_similarity = (
        context.compute_metrics(
            generated | {"prompt": context.save_audio(voice, SAMPLE_RATE, name)["audio"]}, "sim"
        )["sim"]
        for name, voice in (("prompt", prompt), ("other", other_voice))
    )
    return [
        context.measure_intelligibility(generated),
        Measurement(
            "frames with a pitch or voicing error",
            context.compute_metrics(generated, "ffe")["ffe"],
            maximum=0.3,
        ),
        Measurement(
            "similarity to the prompt, less that to another voice",
            prompt_similarity - other_similarity,
            minimum=0.05,
        ),
    ]
