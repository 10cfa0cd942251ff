"""Speech recognition and language detection with Whisper, on audio of any length."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec
from tokenizers import Tokenizer

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.windows import WindowPlan, cut_windows
from lemas_tools.errors import RecordError, UnavailableError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_json, read_tensors, translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.whisper.decoding import GreedyDecoder, SpecialTokens, WindowRequest, WindowResult
from lemas_tools.models.whisper.network import WINDOW_SAMPLES, Whisper, WhisperConfig
from lemas_tools.networks.loading import load_network, select_prefix
from lemas_tools.text.languages import normalize_lang
from lemas_tools.text.tokens import join_words

log = logging.getLogger(__name__)

_WINDOW_PLAN = WindowPlan(max_length=WINDOW_SAMPLES, context_length=0, hop_length=320)
_MAX_BATCH_WINDOWS = 256
_DETECTION_WINDOW_COUNT = 3  # a recording may open with music, or with a jingle in another language
_NO_SPEECH_PROBABILITY, _MIN_LOG_PROBABILITY = 0.6, -1.0  # Whisper's own test for silence
_MODELS_WITH_SUBSAMPLED_PADDING = {"whisper-small"}  # it changes the predictions of tiny and base


def read_whisper_config(directory: Path) -> WhisperConfig:
    return msgspec.convert(read_json(directory, "config.json"), WhisperConfig)


def load_whisper(directory: Path, hardware: Hardware) -> Whisper:
    tensors = select_prefix(read_tensors(directory), "model.")
    tensors["decoder.head.weight"] = tensors["decoder.embed_tokens.weight"]
    return load_network(partial(Whisper, read_whisper_config(directory)), tensors, hardware)


class WhisperRecognizer:
    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        self.files, hardware = files, runtime.hardware
        with translate_load_errors(files.name, "a multilingual Whisper model"):
            generation = read_json(files.directory, "generation_config.json")
            self._language_tokens = {
                normalize_lang(name[2:-2]): token for name, token in generation["lang_to_id"].items()
            }
            special_tokens = SpecialTokens(
                start=generation["decoder_start_token_id"],
                end=read_json(files.directory, "config.json")["eos_token_id"],
                transcribe=generation["task_to_id"]["transcribe"],
                no_timestamps=generation["no_timestamps_token_id"],
                languages=list(self._language_tokens.values()),
                suppressed=generation.get("suppress_tokens") or [],
            )
            self._tokenizer = Tokenizer.from_str((files.directory / "tokenizer.json").read_text("utf-8"))
            network = load_whisper(files.directory, hardware)
        is_approximate_cpu = hardware.is_cpu and hardware.precision != "float32"
        subsamples_padding = is_approximate_cpu and files.name in _MODELS_WITH_SUBSAMPLED_PADDING
        self._decoder = decoder = GreedyDecoder(network, special_tokens, hardware, subsamples_padding)
        blocks = [*network.encoder.layers, *network.decoder.layers]
        self._batcher = runtime.create_batcher(decoder.decode, lambda _: 1, _MAX_BATCH_WINDOWS, blocks)

    @classmethod
    def load(
        cls, runtime: Runtime, name: str | None, purpose: str | None = None, alternative: str | None = None
    ) -> Self:
        """Fetch and load the Whisper model `name`, or the default of the runtime's tier.

        Args:
            purpose: What the model supplies, for a log line.
            alternative: The options that make the model unnecessary, for the error if it is unavailable.
        """
        try:
            files = runtime.fetch("asr", name)
        except UnavailableError as error:
            if not alternative:
                raise
            raise UnavailableError(f"{error}. It is not needed with {alternative}") from None
        if purpose:
            log.info("%s supplies %s", files.name, purpose)
        return cls(files, runtime)

    def detect_language(self, blocks: Iterable[Samples], among: Sequence[str] | None = None) -> str:
        """`blocks` is mono audio at 16 kHz. Only its beginning is read. `among` restricts the choice."""
        windows = islice(cut_windows(blocks, _WINDOW_PLAN), _DETECTION_WINDOW_COUNT)
        requests = (WindowRequest(window.samples, None, False) for window in windows)
        return self._select_language(self._batcher.map(requests), among)

    def transcribe(self, blocks: Iterable[Samples], lang: str | None) -> tuple[str, str]:
        """Return the text and its language. Without `lang`, each window is in the language detected in it."""
        if lang == "yue" and lang not in self._language_tokens:
            lang = "zh"  # releases before large-v3 learnt Cantonese under this code
        if lang and lang not in self._language_tokens:
            raise RecordError("bad_language", f"{self.files.name} cannot transcribe {lang}; supply a `text`")
        requests = (
            WindowRequest(
                window.samples, self._language_tokens[lang] if lang else None, window.samples.any().item()
            )
            for window in cut_windows(blocks, _WINDOW_PLAN)
        )
        results = list(self._batcher.map(requests))
        return join_words(map(self._decode_text, results)), lang or self._select_language(results)

    def _decode_text(self, result: WindowResult) -> str:
        is_uncertain = result.log_probability < _MIN_LOG_PROBABILITY * max(1, len(result.tokens))
        is_hallucinated = is_uncertain and result.no_speech_probability > _NO_SPEECH_PROBABILITY
        return "" if is_hallucinated else self._tokenizer.decode(result.tokens).strip()

    def _select_language(self, results: Iterable[WindowResult], among: Sequence[str] | None = None) -> str:
        """Each window's vote is discounted by the probability that it holds no speech."""
        votes: Counter[str] = Counter()
        for result in results:
            weight = 1.001 - result.no_speech_probability
            weighted = [weight * probability for probability in result.language_probabilities]
            votes.update(dict(zip(self._language_tokens, weighted, strict=True)))
        return max(among or votes, key=votes.__getitem__)
