"""`lemas align`: a time span and a score for every word."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from threading import Semaphore
from typing import TYPE_CHECKING, Any

from lemas_tools.alignment.align import Alignment, align_text
from lemas_tools.alignment.emissions import PAPER_CLIP_SECONDS, EmissionEncoder
from lemas_tools.alignment.fields import Segments, create_segment_records, format_alignment_fields
from lemas_tools.alignment.recognition import RecognitionSpan, RecordingSegmenter
from lemas_tools.alignment.segments import AlignedSegment, DurationLimits
from lemas_tools.alignment.speakers import SpeakerSegment, SpeakerTimeline, cut_speaker_segments
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import read_audio_info
from lemas_tools.audio.spans import TimeSpans, cut_spans
from lemas_tools.diarization.diarizer import AudioSource, check_speaker_count, find_turns
from lemas_tools.diarization.regions import find_speech_regions
from lemas_tools.diarization.turns import Turn, parse_turns, qualify_speakers
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.fetch import ModelFiles, check_model_name
from lemas_tools.models.silero.detector import SpeechDetector
from lemas_tools.models.speaker.encoder import SpeakerEncoder
from lemas_tools.models.wav2vec2.loader import load_ctc
from lemas_tools.records.schema import Record, get_language, get_models, get_text_field
from lemas_tools.runner.lazy import Lazy
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.runner.threads import map_in_order
from lemas_tools.stages.options import StageOptions
from lemas_tools.stages.record_audio import (
    LONG_RECORD_SECONDS,
    is_small_file,
    measure_seconds,
    stream_samples,
)
from lemas_tools.text.languages import parse_lang_option

if TYPE_CHECKING:
    from lemas_tools.models.whisper.recognizer import WhisperRecognizer

log = logging.getLogger(__name__)

_STALE_FIELDS = {"untranscribed", "phones"}
_NO_SPEECH_MESSAGE = "the record has no `text`, and no speech was recognised"
_MAX_CONCURRENT_SPANS = 32
_MAX_CONCURRENT_LONG_RECORDS = 4  # each fills a batch alone, and keeps all its emissions in memory


@dataclass(frozen=True, kw_only=True)
class AlignOptions(StageOptions):
    lang: str | None = None
    segment: bool = False
    segment_long: bool = False
    """Segments only the records that are longer than `longest_segment`."""
    longest_segment: float = 30.0
    """In seconds."""
    min_duration: float = 1.5
    """A shorter sentence is merged with an adjacent one of the same speaker."""
    speakers: int | None = None
    """The number of speakers in a record that is segmented and has no `turns`. None estimates it."""
    phones: bool = False
    paper: bool = False
    model: str | None = None
    asr_model: str | None = None


class Align(Stage):
    """Adds `words`, `confidence` and `match`, and a missing `text` or `lang`. See `AlignOptions`."""

    name = "align"
    options_class = AlignOptions
    max_jobs_per_gpu = 6

    def __init__(self, **keywords: Any) -> None:
        self._options = options = AlignOptions(**keywords)
        self._lang, self._asr_model = parse_lang_option(options.lang), options.asr_model
        check_speaker_count(options.speakers)
        self._limits = DurationLimits(options.min_duration, options.longest_segment)
        if not 0 <= options.min_duration <= options.longest_segment:
            raise UsageError(
                f"--min-duration is {options.min_duration} s, expected 0 to --max-duration "
                f"({options.longest_segment} s)"
            )
        if options.asr_model:
            check_model_name(options.asr_model, "asr")
        self._runtime = options.create_runtime()
        self._files = self._runtime.fetch("align", options.model)
        self._runtime.log_model(self._files)
        self._emission_model = EmissionEncoder(load_ctc(self._files, self._runtime.hardware), self._runtime)
        self._recognizer = Lazy(self._load_recognizer)
        self._detector = Lazy(partial(SpeechDetector, self._runtime))
        self._speaker_encoder = Lazy(partial(SpeakerEncoder, None, self._runtime))
        self._span_concurrency = min(self._runtime.concurrency, _MAX_CONCURRENT_SPANS)
        self._long_record_slots = Semaphore(_MAX_CONCURRENT_LONG_RECORDS)
        self.concurrency = self._runtime.concurrency

    def get_resume_key(self) -> dict[str, Any]:
        return self._options.build_resume_key(self._runtime, self._runtime.describe(self._files))

    def apply(self, record: Record) -> Outcome:
        record = {name: value for name, value in record.items() if name not in _STALE_FIELDS}
        options = self._options
        if not (options.segment or options.segment_long) and is_small_file(record):
            return [self._align_record(record, 0)]
        seconds = measure_seconds(record)
        with self._long_record_slots if seconds > LONG_RECORD_SECONDS else nullcontext():
            if not options.segment and not (options.segment_long and seconds > options.longest_segment):
                return [self._align_record(record, seconds)]
            has_text = (get_text_field(record, "text") or "").strip()
            record, segments = (self._segment_text if has_text else self._segment_audio)(record, seconds)
        return create_segment_records(self._add_model(record, "align", self._files), segments)

    def _align_record(self, record: Record, seconds: float) -> Record:
        record = self._with_text_and_lang(record, seconds)
        alignment = self._align(partial(stream_samples, record, seconds), record["text"], record["lang"])
        duration, decoded_duration = record.get("duration"), alignment.emissions.duration
        full_span = AlignedSegment(range(len(alignment.times)), 0.0, decoded_duration)
        if not duration or duration - decoded_duration >= 0.01:
            duration = decoded_duration
        fields = {"duration": duration} | format_alignment_fields(alignment, full_span)
        return self._add_model(record, "align", self._files) | fields

    def _segment_text(self, record: Record, seconds: float) -> tuple[Record, Segments]:
        record = self._with_text_and_lang(record, seconds)
        alignment = self._align(partial(stream_samples, record, seconds), record["text"], record["lang"])
        if not (turns := self._get_declared_turns(record, seconds)):
            record, regions = self._detect_speech(record, seconds)
            record, turns = self._diarize(record, seconds, regions, expects_one_speaker=True)
        return record, cut_speaker_segments(alignment, SpeakerTimeline(turns), self._limits)

    def _segment_audio(self, record: Record, seconds: float) -> tuple[Record, Segments]:
        record, regions = self._detect_speech(record, seconds)
        if not (turns := self._get_declared_turns(record, seconds)):
            record, turns = self._diarize(record, seconds, regions)
        timeline = SpeakerTimeline(turns)
        segmenter = RecordingSegmenter(regions, timeline, get_language(record) or self._lang)
        errors: list[RecordError] = []

        def recognize_span(job: tuple[RecognitionSpan, Samples]) -> list[SpeakerSegment]:
            span, samples = job
            text, lang = self._recognizer().transcribe([samples], span.lang)
            try:
                alignment = self._align(lambda: [samples], text, lang) if text else None
            except RecordError as error:  # such as a hallucination that is too long for the audio
                errors.append(error)
                return []
            return cut_speaker_segments(alignment, timeline, self._limits, span.start) if alignment else []

        def recognize_spans(spans: list[RecognitionSpan]) -> Iterator[list[SpeakerSegment]]:
            clips = cut_spans(stream_samples(record, seconds), (span[:2] for span in spans))
            return map_in_order(recognize_span, zip(spans, clips, strict=True), self._span_concurrency)

        if not (segments := segmenter.recognize_all(recognize_spans)):
            raise errors[0] if errors else RecordError("no_speech", _NO_SPEECH_MESSAGE)
        if missed_turns := segmenter.find_missed_speech(seconds):
            missed_seconds = sum(turn.end - turn.start for turn in missed_turns)
            log.warning(
                "%s: %.1f s of speech was not recognized, and is in segments with an empty `text`",
                record.get("id"),
                missed_seconds,
            )
        return self._add_model(record, "asr", self._recognizer().files), [*segments, *missed_turns]

    def _align(self, source: AudioSource, text: str, lang: str) -> Alignment:
        targets = prepare_targets(text, lang, self._emission_model.alphabet)
        emissions = self._emission_model.compute_emissions(source())
        is_paper_clip = self._emission_model.alphabet.is_mms and emissions.duration <= PAPER_CLIP_SECONDS
        alignment = align_text(
            emissions, targets, paper_scores=is_paper_clip, paper_spans=self._options.paper
        )
        if not self._options.phones:
            return alignment
        from lemas_tools.alignment.phones import add_phones

        return add_phones(alignment, source(), moves_words=not self._options.paper)

    def _get_declared_turns(self, record: Record, seconds: float) -> list[Turn]:
        """Return the turns that the record or the options determine, or [] if it must be diarized."""
        if turns := [turn for turn in parse_turns(record) or () if turn.end > turn.start]:
            return qualify_speakers(turns, record)
        if record.get("speaker") not in (None, "") and (self._options.speakers or 1) == 1:
            return [Turn(record["speaker"], 0.0, seconds)]
        return qualify_speakers([Turn("S1", 0.0, seconds)], record) if self._options.speakers == 1 else []

    def _detect_speech(self, record: Record, seconds: float) -> tuple[Record, TimeSpans]:
        detector = self._detector()
        probabilities = detector.compute_probabilities(stream_samples(record, seconds))
        return _set_model(record, "vad", detector.description), find_speech_regions(probabilities, seconds)

    def _diarize(
        self, record: Record, seconds: float, regions: TimeSpans, expects_one_speaker: bool = False
    ) -> tuple[Record, list[Turn]]:
        encoder, source = self._speaker_encoder(), partial(stream_samples, record, seconds)
        turns = find_turns(source, regions, encoder, self._options.speakers, expects_one_speaker)
        record = _set_model(record, "diarize", encoder.description)
        return record, qualify_speakers(turns or [Turn("S1", 0.0, seconds)], record)

    def _add_model(self, record: Record, job: str, files: ModelFiles) -> Record:
        return _set_model(record, job, self._runtime.describe(files))

    def _with_text_and_lang(self, record: Record, seconds: float) -> Record:
        text, lang = get_text_field(record, "text"), get_language(record) or self._lang
        if text and text.strip() and lang:
            return record | {"lang": lang}
        read_audio_info(record["audio"])  # fail on a missing file before downloading the model
        recognizer = self._recognizer()
        if text and text.strip():
            lang, job = recognizer.detect_language(stream_samples(record)), "lang"
        else:
            (text, detected_lang), job = recognizer.transcribe(stream_samples(record, seconds), lang), "asr"
            lang = lang or detected_lang
            if not text:
                raise RecordError("no_speech", _NO_SPEECH_MESSAGE)
        return self._add_model(record, job, recognizer.files) | {"text": text, "lang": lang}

    def _load_recognizer(self) -> "WhisperRecognizer":
        from lemas_tools.models.whisper.recognizer import WhisperRecognizer

        return WhisperRecognizer.load(self._runtime, self._asr_model, "missing text and languages")


def _set_model(record: Record, job: str, description: Record) -> Record:
    return record | {"models": get_models(record) | {job: description}}
