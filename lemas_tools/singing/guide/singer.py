"""The guide vocal: synthesize speech, align its syllables to the notes, and vocode it at their pitch."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0, Series, midi_to_hz
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.kokoro.loader import Kokoro
from lemas_tools.models.kokoro.voices import DEFAULT_VOICES
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import Note, make_contiguous, split_into_words
from lemas_tools.phonetics.kokoro import KokoroToken, to_kokoro_tokens
from lemas_tools.phonetics.sentence import Sentence, Word
from lemas_tools.singing.guide import melody
from lemas_tools.singing.guide.speech import MonotoneSpeech, SpokenPhone, synthesize_monotone_speech
from lemas_tools.singing.guide.syllables import Syllable, assign_syllables
from lemas_tools.singing.guide.timing import TimeWarp, compute_time_warp
from lemas_tools.singing.guide.vocoder import (
    HOP,
    HOP_SECONDS,
    MAX_HARMONIC_HZ,
    VocoderFeatures,
    generate_pulse_train,
    synthesize_waveform,
)
from lemas_tools.singing.guide.words import phonemize_lyrics, phonemize_vowel
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light_phrases import split_into_phrases
from lemas_tools.synthesis.light_prosody import set_speech_level
from lemas_tools.synthesis.light_voice import STOCK_LEVEL_DB, LightVoice, load_stock_voice
from lemas_tools.synthesis.voice_adaptation import VoiceAdapter

MAX_CHUNK_SECONDS = 60

_DEFAULT_SYLLABLE = "la"
_MIN_HIGH_VOICE_PITCH = 60
_MIN_HZ = 20
_FADE_FRAMES = 3
_FRAMES_PER_BLOCK = 256

_PhraseRequest = tuple[LightVoice, Sequence[KokoroToken], str, np.random.Generator]


class GuideSinger:
    """Thread-safe."""

    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        self._model = Kokoro(files, runtime.hardware)
        self._voice_adapter = VoiceAdapter(runtime)
        self._batcher = runtime.create_batcher(self._speak_phrases, lambda _: 1, 0)

    def adapt_voice(self, prompt: Samples) -> LightVoice:
        """Return a voice adapted to `prompt`, which is mono audio at 24 kHz."""
        return self._voice_adapter.create_voice(prompt)

    def get_stock_voice(self, lang: str, median_pitch: float) -> LightVoice:
        """Return the default low or high voice of `lang`, whichever suits the MIDI `median_pitch`."""
        low, high = DEFAULT_VOICES.get(lang, DEFAULT_VOICES["en"])
        return load_stock_voice(high if median_pitch >= _MIN_HIGH_VOICE_PITCH else low)

    def sing(
        self,
        voice: LightVoice,
        notes: Sequence[Note],
        lang: str,
        seconds: float,
        *,
        f0: F0 | None = None,
        shift: float = 0,
        vowel: str | None = None,
        seed: int,
    ) -> Samples:
        """Return `seconds` of mono audio at 24 kHz.

        `f0` replaces the notes' pitches, `shift` is in semitones, and `vowel` replaces every lyric.
        """
        if not 0 <= seconds <= MAX_CHUNK_SECONDS + HOP_SECONDS:
            raise RecordError(
                "bad_duration",
                f"the guide vocal sings up to {MAX_CHUNK_SECONDS} s at a time, not {seconds:g}",
            )
        sample_count = to_samples(seconds, SYNTH_SAMPLE_RATE)
        sung_notes = [note for note in make_contiguous(notes, seconds) if note.type != "rest"]
        if not sung_notes:
            return np.zeros(sample_count, np.float32)
        random = np.random.default_rng(seed % 2**64)
        speech, sung_syllables = self._pronounce(voice, sung_notes, lang, vowel, random)
        times = np.arange(sample_count // HOP + 2, dtype=np.float64) * HOP_SECONDS
        time_warp = compute_time_warp(sung_syllables, speech, seconds, len(times))
        if f0 is None:
            pitch, voiced = melody.compute_score_pitch(sung_notes, times, random), np.ones(len(times))
        else:
            pitch, voiced = melody.interpolate_contour_pitch(f0, times)
        samples = render_vocal(speech, time_warp, pitch + shift, voiced, random)[:sample_count]
        return set_speech_level(samples, STOCK_LEVEL_DB) if (time_warp.vowel_mask * voiced).any() else samples

    def _pronounce(
        self, voice: LightVoice, notes: list[Note], lang: str, vowel: str | None, random: np.random.Generator
    ) -> tuple[VocoderFeatures, list[Syllable]]:
        """Return the speech features and their syllables. The filler syllable is synthesized once."""
        lyrics = split_into_words(notes)
        words = [[] for _ in lyrics] if vowel else phonemize_lyrics(lyrics, lang)
        utterances = self._speak_words(voice, [word for group in words for word in group], lang, random)
        lyric_indices = [index for index, group in enumerate(words) for _ in group]
        phones: list[list[SpokenPhone]] = [[] for _ in lyrics]
        for phone in _concatenate_phones(utterances):
            phones[lyric_indices[phone.word_index]].append(phone)
        filler_phones: list[SpokenPhone] = []
        if not all(phones):
            filler_utterances = self._speak_words(
                voice, phonemize_vowel(vowel or _DEFAULT_SYLLABLE), "en", random
            )
            filler_phones = _concatenate_phones(utterances + filler_utterances)[sum(map(len, phones)) :]
            if not filler_phones or sum(phone.is_vowel for phone in filler_phones) > 1:
                raise RecordError(
                    "bad_vowel", f"--vowel takes one syllable, such as la, a or ooh, not {vowel!r:.40}"
                )
            utterances += filler_utterances
        sung_syllables: list[Syllable] = []
        for lyric, lyric_phones in zip(lyrics, phones, strict=True):
            for syllable_notes in [[note] for note in lyric] if vowel else [lyric]:
                sung_syllables += assign_syllables(syllable_notes, lyric_phones or filler_phones)
        return VocoderFeatures(
            *map(np.concatenate, zip(*(utterance.spectra for utterance in utterances), strict=True))
        ), sung_syllables

    def _speak_words(
        self, voice: LightVoice, words: list[Word], lang: str, random: np.random.Generator
    ) -> list[MonotoneSpeech]:
        units, _ = to_kokoro_tokens(Sentence(tuple(words), lang), self._model.alphabet)
        requests = [
            (voice, phrase.units, lang, random.spawn(1)[0]) for phrase in split_into_phrases(units, words)
        ]
        return list(self._batcher.map(requests))

    def _speak_phrases(self, requests: Sequence[_PhraseRequest]) -> list[MonotoneSpeech]:
        return [synthesize_monotone_speech(self._model, *request) for request in requests]


def _concatenate_phones(utterances: Sequence[MonotoneSpeech]) -> list[SpokenPhone]:
    """Return all phones, with frame indices into the concatenated utterances."""
    phones, offset = [], 0
    for utterance in utterances:
        phones += [
            phone._replace(start=phone.start + offset, stop=phone.stop + offset) for phone in utterance.phones
        ]
        offset += len(utterance.spectra.envelope)
    return phones


def render_vocal(
    speech: VocoderFeatures, time_warp: TimeWarp, pitch: Series, voiced: Series, random: np.random.Generator
) -> Samples:
    """Return `speech`, retimed by `time_warp`, at the MIDI `pitch` of each frame."""
    hz = midi_to_hz(pitch).clip(_MIN_HZ, MAX_HARMONIC_HZ)
    pulses = generate_pulse_train(np.pad(hz, 1, "edge"))
    noise = random.standard_normal(len(pulses), np.float32)
    gains = uniform_filter1d(
        np.stack([time_warp.gain * voiced, time_warp.gain]), _FADE_FRAMES, mode="constant"
    )
    samples = np.zeros(len(pulses) + SYNTH_SAMPLE_RATE, np.float32)
    for start in range(0, len(hz), _FRAMES_PER_BLOCK):
        block = slice(start, start + _FRAMES_PER_BLOCK)
        if time_warp.gain[block].any():
            envelope, voicing, frication = speech.interpolate(time_warp.source_positions[block])
            vowel_mask = time_warp.vowel_mask[block]
            spectra = VocoderFeatures(envelope, np.maximum(voicing, vowel_mask), frication * (1 - vowel_mask))
            block_samples = synthesize_waveform(
                spectra, hz[block], gains[:, block], pulses[start * HOP :], noise[start * HOP :]
            )
            samples[start * HOP :][: len(block_samples)] += block_samples
    return samples[HOP:]
