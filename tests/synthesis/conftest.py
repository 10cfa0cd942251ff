import numpy as np
import pytest

from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.model_check import espeak
from lemas_tools.phonetics.duration import estimate_sentence_seconds
from lemas_tools.phonetics.sentence import Symbols
from lemas_tools.stages import synth
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SentencePlan
from lemas_tools.takes.selector import TakeOptions
from support.standins.synthesis import write_tiny

PROMPT_TEXT = "The quick brown fox jumps over the lazy dog."
UNCHECKED = TakeOptions(check=False)


@pytest.fixture(scope="session")
def tiny_tts(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("models") / "tts")


@pytest.fixture(scope="session")
def voice(tmp_path_factory):
    """The record fields that specify a prompt."""
    path = tmp_path_factory.mktemp("voices") / "fox.wav"
    write_audio(path, Audio(espeak.synthesize_speech(PROMPT_TEXT)[:, None], espeak.SAMPLE_RATE))
    return {"prompt": str(path), "prompt_text": PROMPT_TEXT, "prompt_lang": "en"}


class ToneEngine:
    """Generates a tone of the requested duration, with silence at each end. The seed sets its pitch."""

    needs_transcript = False
    silence = 0.2

    def stock_voice(self, name, lang):
        return None

    def plan(self, voice, sentence):
        return SentencePlan(
            Symbols(list(sentence.spoken), []), estimate_sentence_seconds(sentence) + 2 * self.silence
        )

    def speak(self, voice, sentence, seconds, seed):
        times = (
            np.arange(round(max(0.05, seconds - 2 * self.silence) * SYNTH_SAMPLE_RATE)) / SYNTH_SAMPLE_RATE
        )
        tone = 0.5 * np.cos(2 * np.pi * (200 + seed % 100) * times)
        return np.pad(tone, round(self.silence * SYNTH_SAMPLE_RATE)).astype(np.float32)


@pytest.fixture
def create_tone_synth(tiny_tts, tmp_path, monkeypatch):
    """A factory of `Synth` stages that use `ToneEngine` instead of a model."""
    monkeypatch.setattr(synth, "load_engine", lambda *_: ToneEngine())

    def create_stage(directory="out", takes=UNCHECKED, **options):
        return synth.Synth(
            directory and tmp_path / directory, lang="en", model=str(tiny_tts), takes=takes, **options
        )

    return create_stage
