"""Timed lyrics: forced alignment of known lyrics, preceded by recognition if they are unknown."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import regex

from lemas_tools.alignment.align import Alignment
from lemas_tools.alignment.ctc_graph import PAUSE
from lemas_tools.alignment.emissions import EmissionEncoder, Emissions
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.schema import Record
from lemas_tools.runner.lazy import Lazy
from lemas_tools.runner.threads import map_in_order
from lemas_tools.text.chinese_script import match_script
from lemas_tools.transcription.aligner import align_lyrics, extract_words
from lemas_tools.transcription.phrases import TimeSpan
from lemas_tools.transcription.reference import CorrectedLyrics, correct_lyrics
from lemas_tools.transcription.song import Song, SungPhrase
from lemas_tools.transcription.words import Lyrics

if TYPE_CHECKING:
    from lemas_tools.models.lyrics.loader import LyricsRecognizer

_CHINESE_LANGUAGES = ("zh", "yue")
_HAN, _KANA_OR_HANGUL = regex.compile(r"\p{Han}"), regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")
_MIN_LETTERS_PER_SECOND = 1.0  # of voiced audio; below this, a recognizer hallucinates words


class RecognizedLyrics(NamedTuple):
    phrases: list[SungPhrase]
    lang: str | None
    models: Record


class LyricsTranscriber:
    """Loads each model on first use."""

    def __init__(
        self, runtime: Runtime, align_model: str | None = None, asr_model: str | None = None
    ) -> None:
        def load_encoder() -> tuple[EmissionEncoder, ModelFiles]:
            from lemas_tools.models.wav2vec2.loader import load_ctc

            files = runtime.fetch("align", align_model)
            return EmissionEncoder(load_ctc(files, runtime.hardware), runtime), files

        def load_asr_model() -> "LyricsRecognizer":
            from lemas_tools.models.lyrics.loader import load_recognizer

            return load_recognizer(runtime, asr_model)

        self._runtime, self._get_encoder, self._get_recognizer = (
            runtime,
            Lazy(load_encoder),
            Lazy(load_asr_model),
        )

    def align(self, song: Song, lyrics: Lyrics, lang: str) -> tuple[Alignment, Record]:
        """Return the alignment of `lyrics`, and the entries for a record's `models`."""
        encoder, files = self._get_encoder()
        emissions = encoder.compute_emissions(song.stream_blocks(SPEECH_SAMPLE_RATE, label="aligning"))
        alignment = align_lyrics(emissions, song.contour, lyrics, lang, encoder.alphabet)
        return alignment, {"align": self._runtime.describe(files)}

    def identify_language(self, song: Song, spans: Sequence[TimeSpan], text: str | None = None) -> str:
        """Return the language detected in `spans`, constrained by the script of `text`."""
        is_chinese = text and _HAN.search(text) and not _KANA_OR_HANGUL.search(text)
        blocks: Iterator[Samples] = (song.read_samples(SPEECH_SAMPLE_RATE, span) for span in spans)
        return _correct_language(
            self._get_recognizer().detect_language(blocks, _CHINESE_LANGUAGES if is_chinese else None), text
        )

    def recognize(
        self, song: Song, spans: Sequence[TimeSpan], lang: str | None, reference: str | None
    ) -> RecognizedLyrics:
        """Return one phrase per span, with recognized words that `reference` corrects if given."""
        (encoder, files), thread_count = self._get_encoder(), self._runtime.concurrency
        models = {"align": self._runtime.describe(files)}
        emissions = list(
            map_in_order(
                lambda span: encoder.compute_emissions([song.read_samples(SPEECH_SAMPLE_RATE, span)]),
                spans,
                thread_count,
            )
        )
        spans_with_words = [
            span
            for span, span_emissions in zip(spans, emissions, strict=True)
            if _has_words(span_emissions, song, span)
        ]
        if not spans_with_words:
            return RecognizedLyrics([SungPhrase(*span) for span in spans], lang, models)
        sung_lang, recognizer = (
            lang or self.identify_language(song, spans_with_words, reference),
            self._get_recognizer(),
        )
        models["asr"] = self._runtime.describe(recognizer.get_model_files(sung_lang))

        def recognize_span(span: TimeSpan) -> str:
            return (
                recognizer.transcribe_lyrics(song.read_samples(SPEECH_SAMPLE_RATE, span), sung_lang)
                if span in spans_with_words
                else ""
            )

        texts = list(
            song.report_progress(map_in_order(recognize_span, spans, thread_count), spans, "recognising")
        )
        sung_lang = lang or _correct_language(sung_lang, "".join(texts))
        if sung_lang == "zh":  # Whisper chooses the script anew for each phrase
            texts = [match_script(text, reference or "") for text in texts]
        corrected = correct_lyrics(texts, reference, sung_lang) if reference else map(CorrectedLyrics, texts)
        rows = zip(spans, emissions, corrected, strict=True)
        return RecognizedLyrics(
            [self._align_phrase(song, *row, sung_lang) for row in rows],
            sung_lang if any(texts) else lang,
            models,
        )

    def _align_phrase(
        self, song: Song, span: TimeSpan, emissions: Emissions, lyrics: CorrectedLyrics, lang: str
    ) -> SungPhrase:
        try:
            alphabet = self._get_encoder()[0].alphabet
            alignment = align_lyrics(emissions, song.contour.crop(*span), Lyrics(lyrics.text), lang, alphabet)
        except RecordError:  # no words were recognized, or too many for the duration
            return SungPhrase(*span)
        words = extract_words(alignment, span.start)
        match = alignment.compute_match_score(range(len(words)), 0, emissions.duration)
        return SungPhrase(*span, words, (), match, lyrics.insertions, lyrics.deletions)


def _correct_language(detected_lang: str, text: str | None) -> str:
    """Return English for Chinese without Han characters: an accent can mislead language detection."""
    return "en" if detected_lang in _CHINESE_LANGUAGES and text and not _HAN.search(text) else detected_lang


def _has_words(emissions: Emissions, song: Song, span: TimeSpan) -> bool:
    letter_count = (1 - np.exp(emissions.log_probs[:, PAUSE])).sum()
    return (
        letter_count >= _MIN_LETTERS_PER_SECOND * song.contour.crop(*span).voiced.mean() * emissions.duration
    )
