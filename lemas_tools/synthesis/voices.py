"""Load the engine for a model, and cache the voices prepared for it."""

import logging
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lemas_tools.audio.array import parse_audio_array
from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files.provenance import sample_file
from lemas_tools.models.engines import detect_engine
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.arrays import AudioArray, AudioSource, wrap_array
from lemas_tools.records.schema import Record
from lemas_tools.runner.lazy import Lazy
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SpeechEngine, SpeechPrompt
from lemas_tools.synthesis.full import FullEngine, FullOptions
from lemas_tools.synthesis.prompts import PromptFile, load_transcribed_prompt, read_prompt
from lemas_tools.takes.selector import CandidateSelector
from lemas_tools.text.languages import parse_lang_option

if TYPE_CHECKING:
    from lemas_tools.models.whisper.recognizer import WhisperRecognizer

log = logging.getLogger(__name__)

_VOICE_CACHE_SIZE = 256


class Speaker(NamedTuple):
    voice: Any
    """The engine-specific voice object."""
    similarity: Callable[[Samples], float] | None
    """Scores a take's speaker similarity to the prompt. None for a stock voice."""


def load_engine(files: ModelFiles, runtime: Runtime, options: FullOptions) -> SpeechEngine[Any]:
    if detect_engine(files, "synth") != "kokoro":
        return FullEngine(files, runtime, options)
    from lemas_tools.synthesis.light import LightEngine

    return LightEngine(files, runtime)


def create_voice_fields(
    prompt: AudioSource | None, text: str | None, lang: str | None, voice: str | None = None
) -> Record:
    """Validate the voice options and return them as record fields."""
    if prompt is None:
        if text or lang:
            raise UsageError("--prompt-text and --prompt-lang require --prompt")
        return {"voice": voice} if voice else {}
    if voice:
        raise UsageError("pass --prompt or --voice, not both")
    return {"prompt": resolve_prompt(prompt), "prompt_text": text, "prompt_lang": parse_lang_option(lang)}


def resolve_prompt(prompt: AudioSource, option: str = "--prompt") -> AudioSource:
    """Return an absolute path, or an array that `convert_path_objects` makes readable for one record."""
    if isinstance(prompt, str | os.PathLike):
        if not Path(prompt).is_file():
            raise UsageError(f"{option}: {prompt} does not exist")
        return os.path.abspath(prompt)  # noqa: PTH100
    if not isinstance(array := wrap_array(prompt), AudioArray):
        raise UsageError(f"{option} must be a path or have `array` and `sampling_rate`, not {prompt!r:.60}")
    try:
        parse_audio_array(array)
    except RecordError as error:
        raise UsageError(f"{option}: {error}") from None
    return dict(array)


class SpeakerCache:
    def __init__(
        self, engine: SpeechEngine[Any], selector: CandidateSelector, runtime: Runtime, asr_model: str | None
    ) -> None:
        self._engine, self._selector = engine, selector
        self._recognizer = Lazy(lambda: _load_recognizer(runtime, asr_model))
        self._get_lazy_speaker = lru_cache(_VOICE_CACHE_SIZE)(
            lambda file, _: Lazy(lambda: self._prepare(file))
        )
        self._log_light_notice = Lazy(
            lambda: log.info("light voices resemble the prompt; they do not clone it")
        )

    def get_stock_speaker(self, name: str | None, lang: str) -> Speaker:
        return Speaker(self._engine.stock_voice(name, lang), None)

    def get_prompt_speaker(self, file: PromptFile) -> Speaker:
        file = file if self._engine.needs_transcript else PromptFile(file.path, None, None)
        try:
            # The content is in the key, since a client of a long-running process may reuse a path.
            return self._get_lazy_speaker(file, sample_file(file.path))()
        except RecordError as error:
            raise RecordError(error.code, f"the prompt: {error}") from None

    def _prepare(self, file: PromptFile) -> Speaker:
        if self._engine.needs_transcript:
            prompt = load_transcribed_prompt(
                file, self._recognizer, lambda: self._selector.checker().emission_model
            )
        else:
            self._log_light_notice()
            prompt = SpeechPrompt(read_prompt(file.path), None)
        return Speaker(
            self._engine.create_voice(prompt),
            self._selector.create_similarity_scorer(
                prompt.samples[: 30 * SYNTH_SAMPLE_RATE].copy(), SYNTH_SAMPLE_RATE
            ),
        )


def _load_recognizer(runtime: Runtime, name: str | None) -> "WhisperRecognizer":
    from lemas_tools.models.whisper.recognizer import WhisperRecognizer

    return WhisperRecognizer.load(
        runtime, name, "the transcript and language of prompts", "--prompt-text and --prompt-lang"
    )
