"""Obtain a recording's text and word times, from its record or by recognition and alignment."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lemas_tools.alignment.align import Alignment, align_text
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.editing.asr_errors import correct_transcript
from lemas_tools.editing.filler_sounds import TimeSpan
from lemas_tools.editing.recording import Recording
from lemas_tools.editing.timing import map_times_to_tokens
from lemas_tools.errors import RecordError
from lemas_tools.formats.words import WordInterval, parse_words
from lemas_tools.models.runtime import Runtime
from lemas_tools.phonetics.reading import guess_lang
from lemas_tools.records.schema import Record, get_language, get_text_field
from lemas_tools.runner.lazy import Lazy
from lemas_tools.takes.selector import CandidateSelector
from lemas_tools.text.tokens import join_words

if TYPE_CHECKING:
    from lemas_tools.models.whisper.rescorer import Rescorer

UNKNOWN_LANG = "und"

_MIN_MATCH, _MIN_FRAME_CONFIDENCE = 0.1, 0.65


@dataclass(frozen=True)
class TimedTranscript:
    text: str
    lang: str
    words: list[WordInterval]
    """One for each token of the text."""
    seconds: float
    filler_spans: Sequence[TimeSpan] = ()
    """The audible fillers in seconds, if they were searched for."""


class TranscriptResolver:
    """Loads a model only if a record lacks a field. Shares its aligner with the candidate checker."""

    def __init__(
        self, runtime: Runtime, selector: CandidateSelector, lang: str | None, asr_model: str | None
    ) -> None:
        self._runtime, self._checker, self._lang = runtime, selector.checker, lang
        self._is_check_enabled = selector.options.check
        self.recognizer = Lazy(lambda: self._load_recognizer(asr_model))

    def read_timed_transcript(self, record: Record, recording: Recording) -> TimedTranscript | None:
        """Return the transcript without loading a model, or None if the record's `words` do not give it."""
        words, text, lang = self._read_fields(record, None)
        lang = lang or UNKNOWN_LANG
        timed = words and map_times_to_tokens(text, words, lang, recording.seconds)
        return TimedTranscript(text, lang, timed, recording.seconds) if timed else None

    def resolve(
        self,
        record: Record,
        recording: Recording,
        new_text: str | None,
        find_fillers: Callable[[Alignment, bool], tuple[list[TimeSpan], Alignment]] | None = None,
    ) -> tuple[TimedTranscript, Record]:
        """Return the transcript, and the `models` entries of the models that ran."""
        (words, text, lang), models = self._read_fields(record, new_text), {}
        if not (text and lang):
            models["lang" if text else "asr"] = self._runtime.describe(self.recognizer().files)
        if not text:
            text, lang = self.recognizer().transcribe(recording.stream_mono(SPEECH_SAMPLE_RATE), lang)
            if not text:
                raise RecordError("no_speech", "the record has no `text`, and no speech was recognised")
        lang = lang or self.recognizer().detect_language(recording.stream_mono(SPEECH_SAMPLE_RATE))
        timed = map_times_to_tokens(text, words, lang, recording.seconds) if words else None
        if timed and not find_fillers:
            return TimedTranscript(text, lang, timed, recording.seconds), models

        encoder = self._checker().emission_model
        emissions = encoder.compute_emissions(recording.stream_mono(SPEECH_SAMPLE_RATE))
        alignment = align_text(emissions, prepare_targets(text, lang, encoder.alphabet))
        if "asr" in models and new_text:
            new_script = prepare_targets(new_text, lang, encoder.alphabet)
            text = correct_transcript(alignment, new_script, recording, self.recognizer())
            if text != alignment.targets.text:
                alignment = align_text(emissions, prepare_targets(text, lang, encoder.alphabet))
        if self._is_check_enabled and not timed and "asr" not in models and _is_text_mismatch(alignment):
            hint = "correct it, omit it to use speech recognition, or pass --no-check"
            raise RecordError("wrong_text", f"the audio does not match `text`, the old transcript; {hint}")
        filler_spans: list[TimeSpan] = []
        if find_fillers:
            filler_spans, alignment = find_fillers(alignment, "asr" in models)
        if filler_spans or not timed:  # given times may include an unwritten filler in a word
            timed = _get_timed_words(alignment)
        models["align"] = self._checker().description
        return TimedTranscript(text, lang, timed, recording.seconds, filler_spans), models

    def _read_fields(
        self, record: Record, new_text: str | None
    ) -> tuple[list[WordInterval], str, str | None]:
        words = parse_words(record.get("words"))
        text = (get_text_field(record, "text") or "").strip() or join_words(word.word for word in words)
        return words, text, get_language(record) or self._lang or guess_lang(text or new_text or "")

    def _load_recognizer(self, name: str | None) -> "Rescorer":
        from lemas_tools.models.whisper.rescorer import Rescorer

        return Rescorer.load(self._runtime, name, "speech recognition", "--text and --lang, and --no-check")


def _get_timed_words(alignment: Alignment) -> list[WordInterval]:
    rows = zip(
        alignment.targets.tokens, alignment.times.round(3).tolist(), alignment.scores.tolist(), strict=True
    )
    return [
        WordInterval(token.text, start, end, None if math.isnan(score) else round(score, 3))
        for token, (start, end), score in rows
    ]


def _is_text_mismatch(alignment: Alignment) -> bool:
    """Whether a confident aligner rejects the text. A wrong text still aligns, and would misplace cuts."""
    is_confident = np.exp(alignment.emissions.log_probs.max(1)).mean() >= _MIN_FRAME_CONFIDENCE
    match = alignment.compute_match_score(
        range(len(alignment.times)), alignment.times[0, 0], alignment.times[-1, 1]
    )
    return bool(is_confident and match < _MIN_MATCH)
