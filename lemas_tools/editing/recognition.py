"""Confirm new words by speech recognition, where the aligner cannot.

The light tier's aligner knows only English. Elsewhere it finds a missing word, but not a wrong sound.
"""

from typing import TYPE_CHECKING

import soxr

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.editing.asr_errors import phonemize_words
from lemas_tools.editing.diff import diff_tokens
from lemas_tools.editing.window import EditWindow
from lemas_tools.text.tokens import join_words, tokenize

if TYPE_CHECKING:
    from lemas_tools.models.whisper.recognizer import WhisperRecognizer


def are_new_words_recognized(window: EditWindow, edited: Samples, recognizer: "WhisperRecognizer") -> bool:
    """Whether the transcript of the mono `edited` window has the new words or their homophones in place."""
    lang, texts, first = window.lang, [word.text for word in window.new_words], window.change.old.start
    transcript, _ = recognizer.transcribe(
        [soxr.resample(edited, window.sample_rate, SPEECH_SAMPLE_RATE)], lang
    )
    recognized = [token.text for token in tokenize(transcript)]
    return all(
        phonemize_words(recognized[actual.start : actual.stop], lang)
        == phonemize_words(texts[expected.start : expected.stop], lang)
        for actual, expected, differs in diff_tokens(transcript, join_words(texts), lang)
        if differs and max(expected.start, first) < min(expected.stop, first + len(window.change.new))
    )
