"""The interface between `synth` and a speech model. Every method must be thread-safe."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from lemas_tools.audio.decoders import Samples
from lemas_tools.phonetics.sentence import Sentence, Symbols

SYNTH_SAMPLE_RATE = 24_000
"""The sample rate of prompts and of synthesized speech. Both are mono."""


@dataclass(frozen=True)
class SpeechPrompt:
    samples: Samples
    transcript: Sentence | None
    """The exact transcript of `samples`. None unless the engine `needs_transcript`."""


class SentencePlan(NamedTuple):
    symbols: Symbols
    seconds: float
    """The sentence's duration at the voice's natural speaking rate."""


class SpeechEngine[Voice](Protocol):
    needs_transcript: bool

    def create_voice(self, prompt: SpeechPrompt) -> Voice:
        """Return a voice for `prompt`, reusable for any number of sentences in any language."""

    def stock_voice(self, name: str | None, lang: str) -> Voice:
        """Return the voice `name`, or the default for `lang`. Raise RecordError if there is none."""

    def plan(self, voice: Voice, sentence: Sentence) -> SentencePlan:
        """Return the symbols and duration, cheaply. An unsupported language is a RecordError with a hint."""

    def speak(self, voice: Voice, sentence: Sentence, seconds: float, seed: int) -> Samples:
        """Return about `seconds` of speech. It is determined by `seed`, regardless of concurrent calls."""
