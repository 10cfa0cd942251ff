"""The full engine: LEMAS-TTS or F5-TTS clones a voice by continuing its prompt with new text."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from lemas_tools.audio.activity import measure_speech_duration
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.flow_tts.loader import open_tts
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.vocos.loader import choose_vocoder
from lemas_tools.networks.flow import create_seeded_noise
from lemas_tools.networks.tts_mel import BAND_COUNT, HOP
from lemas_tools.phonetics.duration import estimate_sentence_seconds
from lemas_tools.phonetics.f5 import to_f5_symbols
from lemas_tools.phonetics.lemas import to_lemas_symbols
from lemas_tools.phonetics.sentence import Sentence, Symbols
from lemas_tools.records.schema import Record
from lemas_tools.runner.lazy import Lazy
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SentencePlan, SpeechPrompt
from lemas_tools.synthesis.infill import Infiller, InfillRequest, ReferenceFeatures, compute_infill_length
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.synthesis.word_timed import WordTimedVoice, apply_word_timed_defaults

_MIN_SECONDS = 0.6
_MAX_DURATION_RATIO = 2.0  # a larger deviation from the nominal duration implies a wrong transcript


@dataclass(frozen=True)
class FullOptions:
    sampling: FlowSampling = field(default_factory=FlowSampling)
    vocoder: str | None = None
    vocab: Path | str | None = None
    variant: str | None = None
    per_character: bool = False
    plain_mel: bool = False
    no_ref_audio: bool = False


@dataclass(frozen=True)
class ClonedVoice:
    transcript: Sentence
    symbols: Symbols
    """For LEMAS-TTS only. F5-TTS tokenizes the prompt together with each sentence."""
    seconds: float
    reference: Lazy[ReferenceFeatures]
    timed: WordTimedVoice | None = None


class FullEngine:
    needs_transcript = True

    def __init__(self, files: ModelFiles, runtime: Runtime, options: FullOptions) -> None:
        self.checkpoint = open_tts(files, options.vocab, options.variant)
        self._options = options
        sampling = (
            apply_word_timed_defaults(options.sampling) if self.checkpoint.is_word_timed else options.sampling
        )
        self.schedule = sampling.create_schedule(self.checkpoint.family)
        self._vocoder = Lazy(lambda: choose_vocoder(options.vocoder, self.checkpoint, runtime.hardware))
        self._coarse_mel_predictor = (
            self.checkpoint.load_coarse_mel_predictor(runtime.hardware)
            if self.checkpoint.is_word_timed
            else None
        )
        if self._coarse_mel_predictor and options.no_ref_audio:
            raise UsageError("--no-ref-audio is not supported by word-timed models; omit it")
        self._text_embedding = Lazy(lambda: self.checkpoint.load_text_embedding(runtime.hardware))
        # Planning needs no flow network, so `--dry-run` never builds one.
        self.infiller = Lazy(
            lambda: Infiller(
                self.checkpoint, self._vocoder().decode, self.schedule, runtime, options.plain_mel
            )
        )

    def describe(self) -> Record:
        """Return additional fields for the model's entry in a record's `models`."""
        return {"vocoder": self._vocoder().name, "steps": len(self.schedule.times)}

    def create_voice(self, prompt: SpeechPrompt) -> ClonedVoice:
        assert prompt.transcript
        is_lemas = self.checkpoint.family == "lemas"
        symbols = (
            to_lemas_symbols(prompt.transcript, self.checkpoint.vocabulary, "prompt")
            if is_lemas
            else Symbols([], [])
        )
        if is_lemas:
            _require_phones(symbols)
        reference = Lazy(lambda: self.infiller().extract_features(prompt.samples, SYNTH_SAMPLE_RATE))
        timed = None
        if self._coarse_mel_predictor:
            timed = WordTimedVoice(
                self._coarse_mel_predictor,
                self._text_embedding(),
                self.checkpoint.vocabulary,
                prompt.samples,
                symbols.known,
            )
        return ClonedVoice(
            prompt.transcript,
            symbols,
            measure_speech_duration(prompt.samples, SYNTH_SAMPLE_RATE),
            reference,
            timed,
        )

    def stock_voice(self, name: str | None, lang: str) -> ClonedVoice:
        raise RecordError("no_prompt", "this model has no stock voices; pass --prompt or --tier light")

    def plan(self, voice: ClonedVoice, sentence: Sentence) -> SentencePlan:
        nominal = estimate_sentence_seconds(sentence)
        if self.checkpoint.family == "lemas":
            target_symbols = to_lemas_symbols(sentence, self.checkpoint.vocabulary, "target")
            symbols = Symbols(target_symbols.known, voice.symbols.unknown + target_symbols.unknown)
            _require_phones(target_symbols)
            if voice.timed:
                return SentencePlan(symbols, voice.timed.predict_seconds(target_symbols.known))
            length_ratio = len(target_symbols.known) / len(voice.symbols.known)
        else:
            symbols = to_f5_symbols(
                voice.transcript, sentence, self.checkpoint.vocabulary, self._options.per_character
            )
            length_ratio = nominal / estimate_sentence_seconds(voice.transcript)
        seconds = min(
            max(voice.seconds * length_ratio, nominal / _MAX_DURATION_RATIO), nominal * _MAX_DURATION_RATIO
        )
        # A smooth lower bound: it lengthens a single word and leaves a sentence almost unchanged.
        return SentencePlan(symbols, seconds + _MIN_SECONDS * math.exp(-seconds / _MIN_SECONDS))

    def speak(self, voice: ClonedVoice, sentence: Sentence, seconds: float, seed: int) -> Samples:
        target_tokens = self.plan(voice, sentence).symbols.known
        if voice.timed:
            return voice.timed.speak(self.infiller(), target_tokens, seconds, seed)
        tokens = voice.symbols.known + target_tokens
        infiller, reference = self.infiller(), voice.reference()
        prompt_frames = len(reference.mel)
        frame_count = compute_infill_length(
            prompt_frames + to_samples(seconds, SYNTH_SAMPLE_RATE) // HOP, len(tokens), prompt_frames
        )
        ids = [self.checkpoint.vocabulary[token] for token in tokens]
        condition_noise = (
            create_seeded_noise(frame_count, BAND_COUNT, seed + 1) if self._options.no_ref_audio else None
        )
        mel = infiller.fill(
            InfillRequest(
                reference,
                ids,
                create_seeded_noise(frame_count, BAND_COUNT, seed),
                condition_noise=condition_noise,
            )
        )
        return infiller.vocode(mel[prompt_frames - 1 :], reference)


def _require_phones(symbols: Symbols) -> None:
    """Reject a text without any known phone. A custom model covers only the languages of its corpus."""
    if symbols.unknown and not any(token.startswith("(") for token in symbols.known):
        missing_phones = " ".join(list(dict.fromkeys(symbols.unknown))[:5])
        raise RecordError(
            "bad_language", f"the model's vocabulary has none of the text's phones: {missing_phones}"
        )
