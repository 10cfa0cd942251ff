"""The features of `train tts`: a record's mel, its tokens, and the token boundaries from its word times."""

import string
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from torchaudio.functional import resample

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.downmix import mix_to_mono
from lemas_tools.audio.read import read_audio
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.formats.utterance import Utterance
from lemas_tools.formats.words import respell_words
from lemas_tools.models.flow_tts.loader import Family
from lemas_tools.models.flow_tts.prosody import ProsodyEncoder
from lemas_tools.networks.tts_mel import FFT_SIZE, HOP, SAMPLE_RATE, compute_log_mel
from lemas_tools.phonetics.f5 import to_f5_symbols
from lemas_tools.phonetics.lemas import get_pause_mark, to_lemas_symbols
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence, Symbols, Word
from lemas_tools.records.schema import Record
from lemas_tools.synthesis.infill import MAX_INFILL_FRAMES, prepare_model_waveform
from lemas_tools.synthesis.token_durations import LEADING_SILENCE_TOKEN
from lemas_tools.training.objective import Features

_FRAME_RATE = SAMPLE_RATE / HOP


@dataclass(frozen=True)
class FeatureExtractor:
    family: Family
    vocabulary: frozenset[str]
    """The base model's. It selects the spelling of punctuation; other symbols are added to it."""
    word_timed: bool
    prosody_encoder: ProsodyEncoder | None

    def __call__(self, record: Record) -> Features:
        utterance = Utterance.from_record(record)
        if not utterance.lang:
            raise RecordError("no_language", "the record has no `lang`; give --lang")
        if utterance.duration * _FRAME_RATE > MAX_INFILL_FRAMES:
            max_seconds = MAX_INFILL_FRAMES / _FRAME_RATE
            raise RecordError(
                "too_long", f"the model takes {max_seconds:.0f} s; cut it with `lemas align --segment`"
            )
        words = read_words(utterance.text, utterance.lang, markup=False)
        if not any(word.is_spoken for word in words):
            raise RecordError("no_words", "the record has no words; `lemas align` transcribes it")
        timed_words = respell_words(utterance.text, utterance.words) if utterance.words else []
        times = [(word.start, word.end) for word in timed_words] if len(timed_words) == len(words) else []
        if self.word_timed and not times:
            raise RecordError(
                "bad_field", "a word-timed model needs `words` that match `text`; run `lemas align`"
            )
        tokens = self.word_timed * [LEADING_SILENCE_TOKEN] + self._tokenize(
            _add_pause_marks(words, times), utterance.lang
        )

        audio = read_audio(utterance.audio, utterance.offset, utterance.duration)
        require_sound(samples := mix_to_mono(audio.samples), FFT_SIZE * audio.sample_rate // SAMPLE_RATE + 1)
        waveform, _ = prepare_model_waveform(samples, audio.sample_rate)
        arrays: dict[str, NDArray[Any]] = {"mel": compute_log_mel(waveform).half().numpy()}
        if len(tokens) >= (frame_count := len(arrays["mel"])):
            raise RecordError("text_too_long", f"the text has {len(tokens)} symbols for {frame_count} frames")
        if self.word_timed:
            spellings = [self._tokenize([word], utterance.lang) if word.is_spoken else [] for word in words]
            arrays["edges"] = compute_token_edges(
                tokens, spellings, _FRAME_RATE * np.array(times), frame_count
            )
        if self.prosody_encoder:
            arrays["prosody"] = (
                self.prosody_encoder(resample(waveform, SAMPLE_RATE, SPEECH_SAMPLE_RATE)).cpu().numpy()
            )
        return Features(frame_count, arrays, tokens, utterance.lang)

    def _tokenize(self, words: Sequence[Word], lang: str) -> list[str]:
        """Return the tokens that `synth` would produce for `words`."""

        def encode_words(vocabulary: Collection[str]) -> Symbols:
            if self.family == "lemas":
                return to_lemas_symbols(Sentence(tuple(words), lang), vocabulary, "target")
            return to_f5_symbols(Sentence((), lang), Sentence(tuple(words), lang), vocabulary)

        result = encode_words(
            known := self.vocabulary or frozenset(string.punctuation + LEADING_SILENCE_TOKEN)
        )
        return (encode_words(known.union(result.unknown)) if result.unknown else result).known


def _add_pause_marks(words: Sequence[Word], times: Sequence[tuple[float, float]]) -> list[Word]:
    marked = list(words)
    spoken = [index for index, word in enumerate(words) if word.is_spoken] if times else []
    for before, after in pairwise(spoken):
        marked[after - 1] = replace(
            words[after - 1], pause=get_pause_mark(times[after][0] - times[before][1])
        )
    return marked


def compute_token_edges(
    tokens: Sequence[str], spellings: Sequence[Sequence[str]], spans: NDArray[Any], frame_count: int
) -> NDArray[np.float32]:
    """Return [tokens + 1] boundaries in frames. Each word's span is divided evenly among its phones.

    Context changes a word's phones, so they are assigned to words by aligning `tokens` with the `spellings`
    of the isolated words.
    """
    phones = [[token for token in spelling if token.startswith("(")] for spelling in spellings]
    word_edges = [
        np.linspace(start, end, len(word_phones) + 1)
        for word_phones, (start, end) in zip(phones, spans, strict=True)
    ]
    isolated_phones, times = list(chain(*phones)), [span for edges in word_edges for span in pairwise(edges)]
    phone_indices = [index for index, token in enumerate(tokens) if token.startswith("(")]
    known = {0: 0.0, len(tokens): float(frame_count)}
    for opcode in Levenshtein.opcodes(
        [tokens[phone_index] for phone_index in phone_indices], isolated_phones
    ):
        pairs = zip(
            phone_indices[opcode.src_start : opcode.src_end],
            times[opcode.dest_start : opcode.dest_end],
            strict=False,
        )
        for phone_index, (start, end) in pairs:
            known[phone_index], known[phone_index + 1] = start, end
    edges = np.interp(np.arange(len(tokens) + 1), sorted(known), [known[index] for index in sorted(known)])
    return np.maximum.accumulate(edges).clip(0, frame_count).astype(np.float32)
