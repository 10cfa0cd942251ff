"""Transcribe the lyrics of a phrase, with Whisper or with SoulX-Singer's models through sherpa-onnx."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from threading import Lock
from typing import Any, Protocol

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError, UnavailableError
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.fetch import ModelFiles, fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.whisper.recognizer import WhisperRecognizer

SHERPA_MODEL_NAME = "paper"

_MODEL_BY_LANGUAGE = {"zh": "paraformer", "yue": "sensevoice", "en": "parakeet"}
_DETECTION_MODEL = "sensevoice"
_DETECTION_SAMPLE_COUNT = 20 * SPEECH_SAMPLE_RATE
# Unrestricted, Whisper often classifies singing as Latin, Welsh or another low-resource language.
_CANDIDATE_LANGUAGES = (
    "zh yue en es ru fr de it pt id vi ja ko hi ar tr th pl nl sv "
    "uk cs ro el hu fi da no he fa ur bn ta te pa ms tl bg hr sr sk ca sw"
)
_ANNOTATION = re.compile(r"\[.*?\]|\(.*?\)|（.*?）|【.*?】|\*.*?\*|[♪♫🎵🎶]")  # such as [Music]


class LyricsRecognizer(Protocol):
    def detect_language(self, blocks: Iterable[Samples], among: Sequence[str] | None) -> str: ...

    def transcribe_lyrics(self, samples: Samples, lang: str) -> str: ...

    def get_model_files(self, lang: str) -> ModelFiles: ...


def load_recognizer(runtime: Runtime, name: str | None) -> LyricsRecognizer:
    return SherpaRecognizer() if name == SHERPA_MODEL_NAME else _WhisperLyricsRecognizer.load(runtime, name)


class _WhisperLyricsRecognizer(WhisperRecognizer):
    def detect_language(self, blocks: Iterable[Samples], among: Sequence[str] | None = None) -> str:
        return super().detect_language(blocks, among or _CANDIDATE_LANGUAGES.split())

    def transcribe_lyrics(self, samples: Samples, lang: str) -> str:
        return " ".join(_ANNOTATION.sub(" ", self.transcribe([samples], lang)[0]).split())

    def get_model_files(self, lang: str) -> ModelFiles:
        return self.files


class SherpaRecognizer:
    """The recognizers of SoulX-Singer's paper. Each is fetched on the first use of its language."""

    def __init__(self) -> None:
        try:
            import sherpa_onnx
        except ImportError:
            raise UnavailableError("the paper's recognisers need `pip install 'lemas[sherpa]'`") from None
        self._recognizer_class = sherpa_onnx.OfflineRecognizer
        self._get_model, self._load_lock = cache(self._load_model), Lock()

    def detect_language(self, blocks: Iterable[Samples], among: Sequence[str] | None) -> str:
        samples = np.zeros(0, np.float32)
        for block in blocks:
            if len(samples := np.concatenate([samples, block])) >= _DETECTION_SAMPLE_COUNT:
                break
        lang = self.decode(_DETECTION_MODEL, "auto", samples[:_DETECTION_SAMPLE_COUNT]).lang.strip("<|>")
        if lang not in (among or _MODEL_BY_LANGUAGE):
            raise RecordError(
                "bad_language",
                f"the detected language is {lang or 'none'}, which is not supported; pass --lang",
            )
        return lang

    def transcribe_lyrics(self, samples: Samples, lang: str) -> str:
        return self.decode(self.get_model_files(lang).name, lang, samples).text.strip()

    def get_model_files(self, lang: str) -> ModelFiles:
        if lang not in _MODEL_BY_LANGUAGE:
            raise RecordError(
                "bad_language",
                f"the paper's recognisers do not know {lang}; "
                f"expected one of {', '.join(_MODEL_BY_LANGUAGE)}, or use Whisper",
            )
        return fetch_model(_MODEL_BY_LANGUAGE[lang], "lyrics")

    def decode(self, name: str, lang: str, samples: Samples) -> Any:
        """Return sherpa-onnx's result for 16 kHz audio, with `text` and `lang`."""
        with self._load_lock:
            model = self._get_model(name, lang)
        stream = model.create_stream()
        stream.accept_waveform(SPEECH_SAMPLE_RATE, samples)
        model.decode_stream(stream)
        return stream.result

    def _load_model(self, name: str, lang: str) -> Any:
        files = [str(file) for file in fetch_model(name, "lyrics").named_paths]
        with translate_load_errors(name, "a sherpa-onnx model"):
            if name == "sensevoice":
                return self._recognizer_class.from_sense_voice(*files, language=lang, use_itn=False)
            if name == "paraformer":
                return self._recognizer_class.from_paraformer(*files)
            return self._recognizer_class.from_transducer(*files, model_type="nemo_transducer")
