"""The light engine: Kokoro, with a stock voice or a voice adapted to a prompt."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.kokoro.loader import EncodedPhrase, Kokoro
from lemas_tools.models.kokoro.voices import (
    DEFAULT_VOICES,
    DURATION_FACTORS,
    interpolate_style,
    list_stock_voices,
)
from lemas_tools.models.runtime import Runtime
from lemas_tools.phonetics.kokoro import to_kokoro_tokens
from lemas_tools.phonetics.sentence import Sentence, Symbols
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SentencePlan, SpeechPrompt
from lemas_tools.synthesis.light_phrases import KokoroPhrase, split_into_phrases
from lemas_tools.synthesis.light_take import TimedPhone, estimate_phrase_seconds, synthesize_phrase
from lemas_tools.synthesis.light_voice import LightVoice, load_stock_voice
from lemas_tools.synthesis.voice_adaptation import VoiceAdapter
from lemas_tools.text.languages import PAPER_LANGUAGES

__all__ = ["LANGUAGES", "LightEngine", "LightVoice", "TimedPhone", "TimedSpeech", "list_stock_voices"]


LANGUAGES = tuple(DEFAULT_VOICES)

_SENTENCE_CACHE_SIZE = 256


class TimedSpeech(NamedTuple):
    samples: Samples
    words: list[tuple[float, float]]
    """Start and end of each word in seconds. An unspoken word has zero length, at the previous word's end."""
    phones: list[TimedPhone]


class _EncodedSentence(NamedTuple):
    symbols: Symbols
    phrases: list[tuple[KokoroPhrase, EncodedPhrase]]
    seconds: float


class LightEngine:
    needs_transcript = False

    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        self._model = Kokoro(files, runtime.hardware)
        self._voice_adapter = VoiceAdapter(runtime)
        # The batch size is 1 even on an accelerator, because padding would change the output.
        self._batcher = runtime.create_batcher(_run_jobs, lambda _: 1, 0)
        self._get_encoded_sentence = lru_cache(_SENTENCE_CACHE_SIZE)(self._encode_sentence)

    def create_voice(self, prompt: SpeechPrompt) -> LightVoice:
        return self._voice_adapter.create_voice(prompt.samples)

    def stock_voice(self, name: str | None, lang: str) -> LightVoice:
        _require_language(lang)
        return load_stock_voice(name or DEFAULT_VOICES[lang][1])

    def plan(self, voice: LightVoice, sentence: Sentence) -> SentencePlan:
        encoded_sentence = self._get_encoded_sentence(voice, sentence)
        return SentencePlan(encoded_sentence.symbols, encoded_sentence.seconds)

    def speak(self, voice: LightVoice, sentence: Sentence, seconds: float, seed: int) -> Samples:
        return self.speak_timed(voice, sentence, seconds, seed).samples

    def speak_timed(self, voice: LightVoice, sentence: Sentence, seconds: float, seed: int) -> TimedSpeech:
        """Return the same samples as `speak`, with the model's word and phone times in seconds."""
        encoded_sentence = self._get_encoded_sentence(voice, sentence)
        if not encoded_sentence.phrases:
            raise RecordError("bad_text", f"the text {sentence.text!r:.60} has no pronounceable words")
        time_scale, rng = seconds / encoded_sentence.seconds, np.random.default_rng(seed % 2**64)
        chunks, phones, start = list[Samples](), list[TimedPhone](), 0.0
        for phrase, encoded in encoded_sentence.phrases:
            phrase_seconds = time_scale * estimate_phrase_seconds(encoded)
            speech, phrase_phones = self._run(
                partial(synthesize_phrase, self._model, voice, phrase.units, encoded, phrase_seconds, rng)
            )
            phones += [
                phone._replace(start=start + phone.start, end=start + phone.end) for phone in phrase_phones
            ]
            # A pause absorbs its phrase's duration error, so that errors do not accumulate.
            pause_samples = (
                to_samples(phrase_seconds + time_scale * phrase.pause, SYNTH_SAMPLE_RATE) - len(speech)
                if phrase.pause
                else 0
            )
            chunks += [speech, np.zeros(max(pause_samples, 0), np.float32)]
            start += (len(speech) + len(chunks[-1])) / SYNTH_SAMPLE_RATE
        return TimedSpeech(np.concatenate(chunks), _compute_word_times(phones, len(sentence.words)), phones)

    def _encode_sentence(self, voice: LightVoice, sentence: Sentence) -> _EncodedSentence:
        for lang in (sentence.lang, *(word.lang for word in sentence.words if word.is_spoken)):
            _require_language(lang)
        units, unknown = to_kokoro_tokens(sentence, self._model.alphabet)
        encoded_phrases = []
        for phrase in split_into_phrases(units, sentence.words):
            style = interpolate_style(voice.get_prosody_style(sentence.lang), len(phrase.symbols))
            encoded = self._run(partial(self._model.encode_phrase, phrase.symbols, style))
            encoded_phrases.append(
                (
                    phrase,
                    encoded._replace(durations=encoded.durations * DURATION_FACTORS.get(sentence.lang, 1)),
                )
            )
        seconds = sum(estimate_phrase_seconds(encoded) + phrase.pause for phrase, encoded in encoded_phrases)
        return _EncodedSentence(Symbols([unit.symbols for unit in units], unknown), encoded_phrases, seconds)

    def _run[Result](self, job: Callable[[], Result]) -> Result:
        return next(self._batcher.map([job]))


def _run_jobs(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    return [job() for job in jobs]


def _require_language(lang: str) -> None:
    if lang not in LANGUAGES:
        supported = ", ".join(LANGUAGES)
        hint = "; use --tier full" if lang in PAPER_LANGUAGES else ""
        raise RecordError("bad_language", f"the light engine supports {supported}, not {lang!r}{hint}")


def _compute_word_times(phones: Sequence[TimedPhone], word_count: int) -> list[tuple[float, float]]:
    starts = {phone.word: phone.start for phone in reversed(phones)}
    ends = {phone.word: phone.end for phone in phones}
    spans, end = [], phones[0].start
    for word in range(word_count):
        spans.append((starts.get(word, end), end := ends.get(word, end)))
    return spans
