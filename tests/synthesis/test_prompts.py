"""Prompts that are too long, cut off or untranscribed, with the light aligner and recogniser."""

from functools import cache

import numpy as np
import pytest

from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.model_check import espeak
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.whisper.recognizer import WhisperRecognizer
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.prompts import PromptFile, load_transcribed_prompt
from lemas_tools.takes.checker import TakeChecker
from tests.conftest import load_or_skip

LIGHT = Runtime.choose("light", "cpu")
SENTENCES = [
    "The morning train was late again and nobody seemed to know why.",
    "We waited under the clock for almost an hour.",
    "A man with a small brown dog sold us two cups of coffee.",
    "When the train came at last it was already full of people.",
    "So we walked home along the river and talked about the summer.",
    "That was the best part of the whole day.",
]


@cache
def load_emission_model():
    return load_or_skip(TakeChecker, LIGHT).emission_model


def fail_on_load():
    raise AssertionError("a model was loaded that the prompt does not need")


def write_prompt(samples, tmp_path):
    write_audio(tmp_path / "prompt.wav", Audio(samples[:, None], espeak.SAMPLE_RATE))
    return str(tmp_path / "prompt.wav")


def test_a_clean_prompt_loads_no_model(voice):
    prompt = load_transcribed_prompt(PromptFile(*voice.values()), fail_on_load, fail_on_load)
    assert prompt.transcript.text == voice["prompt_text"]


def test_pitfall_24_a_long_prompt_is_cut_with_its_text(tmp_path):
    parts = [
        np.concatenate([espeak.synthesize_speech(text), espeak.create_silence(0.3)]) for text in SENTENCES
    ]
    file = PromptFile(write_prompt(np.concatenate(parts), tmp_path), " ".join(SENTENCES), "en")
    prompt = load_transcribed_prompt(file, fail_on_load, load_emission_model)
    sentence_count = [" ".join(SENTENCES[:stop]) for stop in range(6)].index(prompt.transcript.text)
    assert 6 < len(prompt.samples) / SYNTH_SAMPLE_RATE <= 12.05
    assert len(prompt.samples) / SYNTH_SAMPLE_RATE == pytest.approx(
        sum(map(len, parts[:sentence_count])) / espeak.SAMPLE_RATE - 0.3, abs=0.15
    )


def test_pitfall_24_a_truncated_word_is_removed_from_audio_and_text(tmp_path):
    before = np.trim_zeros(espeak.synthesize_speech("We waited under the"))
    samples = np.concatenate([before, espeak.synthesize_speech("enormous")[:7000]])
    file = PromptFile(write_prompt(samples, tmp_path), "We waited under the enormous", "en")
    prompt = load_transcribed_prompt(file, fail_on_load, load_emission_model)
    assert prompt.transcript.text == "We waited under the"
    assert len(prompt.samples) / SYNTH_SAMPLE_RATE == pytest.approx(
        len(before) / espeak.SAMPLE_RATE, abs=0.15
    )


def test_a_missing_transcript_is_recognised(tmp_path):
    recognizer = WhisperRecognizer(load_or_skip(LIGHT.fetch, "asr", None), LIGHT)
    file = PromptFile(write_prompt(espeak.synthesize_speech(SENTENCES[5]), tmp_path), None, None)
    transcript = load_transcribed_prompt(file, lambda: recognizer, load_emission_model).transcript
    assert transcript.lang == "en" and "best part" in transcript.text
