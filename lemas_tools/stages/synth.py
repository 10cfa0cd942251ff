"""`lemas synth`: text-to-speech, in a stock voice or cloned from a prompt."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from lemas_tools.audio.time_conversion import to_seconds
from lemas_tools.audio.wav_stream import start_wav_stream
from lemas_tools.audio.write import SYNTHETIC_COMMENT, SampleWriter, open_audio_writer
from lemas_tools.errors import UsageError
from lemas_tools.files.provenance import OutputOrigin, sample_file
from lemas_tools.formats.subtitles import encode_srt, encode_vtt
from lemas_tools.formats.utterance import Utterance
from lemas_tools.models.fetch import check_model_name
from lemas_tools.models.run_directory import read_default_prompt
from lemas_tools.records.arrays import AudioSource
from lemas_tools.records.schema import Record, get_models
from lemas_tools.runner.destination import Destination, WritingStage
from lemas_tools.runner.progress import create_progress_bar
from lemas_tools.runner.stage import Outcome
from lemas_tools.stages.options import NOT_IN_KEY, AudioOutputOptions
from lemas_tools.synthesis.concatenation import SentenceConcatenator
from lemas_tools.synthesis.dubbing import MAX_CUE_SPEED
from lemas_tools.synthesis.duration_plan import DurationPlan
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.full import FullEngine, FullOptions
from lemas_tools.synthesis.redo import RedoSelection
from lemas_tools.synthesis.request import SynthDefaults
from lemas_tools.synthesis.script import Script, ScriptPlanner
from lemas_tools.synthesis.sentence_synthesizer import PreviousTake, SentenceSynthesizer
from lemas_tools.synthesis.voices import SpeakerCache, create_voice_fields, load_engine, resolve_prompt
from lemas_tools.takes.selector import CandidateSelector, TakeOptions, format_fault_fields, warn_of_faults
from lemas_tools.takes.words import format_word_fields
from lemas_tools.text.languages import parse_lang_option

log = logging.getLogger(__name__)

_SUBTITLE_WRITERS = {"srt": encode_srt, "vtt": encode_vtt}


@dataclass(frozen=True, kw_only=True)
class SynthOptions(AudioOutputOptions):
    stream: BinaryIO | None = field(default=None, metadata=NOT_IN_KEY)
    """Receives WAV data in place of files. Such a run is not resumable."""
    lang: str | None = None
    prompt: AudioSource | None = None
    prompt_text: str | None = None
    prompt_lang: str | None = None
    voice: str | None = None
    cast: Mapping[str, AudioSource] | None = None
    """A prompt for each `speaker`."""
    backing: str | Path | None = None
    speed: float | None = None
    duration: float | None = None
    pronunciations: Mapping[str, str] | None = None
    words: bool = False
    subtitles: str | None = None
    redo: Sequence[int | str] = ()
    dry_run: bool = False
    takes: TakeOptions | None = None
    full: FullOptions | None = None
    model: str | None = None
    asr_model: str | None = None


class Synth(WritingStage):
    """Adds `audio`, `duration` and `sentences`. See `SynthOptions`."""

    name = "synth"
    options_class = SynthOptions

    def __init__(self, folder: str | Path | None = None, **keywords: Any) -> None:
        self._options = options = SynthOptions(folder=folder, **keywords)
        stream, dry_run = options.stream, options.dry_run
        if options.subtitles not in (None, *_SUBTITLE_WRITERS) or (options.subtitles and stream):
            raise UsageError(
                f"--subtitles takes srt or vtt and cannot be used with --stream, got {options.subtitles!r}"
            )
        super().__init__(Destination() if dry_run or stream else options.create_destination())
        if options.subtitles and self.destination.returns_arrays:
            raise UsageError("`subtitles` are files, so they need an output directory; `words=True` does not")
        if options.backing and (stream or options.redo):
            raise UsageError("--backing cannot be used with --stream or --redo")
        if options.backing and not Path(options.backing).is_file():
            raise UsageError(f"--backing {options.backing} does not exist or is not a file")
        voice = create_voice_fields(options.prompt, options.prompt_text, options.prompt_lang, options.voice)
        self._defaults = SynthDefaults(
            parse_lang_option(options.lang),
            voice,
            options.speed,
            options.duration,
            options.pronunciations or {},
            {
                str(name).casefold(): resolve_prompt(prompt, f"--cast {name}")
                for name, prompt in (options.cast or {}).items()
            },
        )
        self._needs_word_times, self._redo = (
            options.words or bool(options.subtitles),
            RedoSelection.parse(options.redo),
        )
        if options.asr_model:
            check_model_name(options.asr_model, "asr")

        self._runtime = options.create_runtime()
        self._files = self._runtime.fetch("synth", options.model)
        self._runtime.log_model(self._files)
        self._engine = load_engine(self._files, self._runtime, options.full or FullOptions())
        if not voice and isinstance(self._engine, FullEngine) and self._engine.checkpoint.card:
            self._defaults = replace(self._defaults, voice=read_default_prompt(self._files))
        self._description = self._runtime.describe(self._files)
        self._selector = CandidateSelector(self._runtime, options.takes or TakeOptions())
        if not dry_run:
            self._selector.require_models()
            self._description |= self._engine.describe() if isinstance(self._engine, FullEngine) else {}
        voices = SpeakerCache(self._engine, self._selector, self._runtime, options.asr_model)
        self._planner = ScriptPlanner(self._defaults, self._engine, voices)
        self._mixer = None
        if options.backing and not dry_run:
            from lemas_tools.stages.backing import BackingMixer

            self._mixer = BackingMixer(Path(options.backing).absolute(), self._runtime)
        self._synthesizer = SentenceSynthesizer(
            self._engine, self._selector, self._runtime, self._needs_word_times
        )
        self._write_stream = (
            start_wav_stream(stream, SYNTH_SAMPLE_RATE, SYNTHETIC_COMMENT) if stream and not dry_run else None
        )
        self.concurrency = 1 if stream else self._runtime.concurrency

    def get_resume_key(self) -> dict[str, Any] | None:
        if self._options.dry_run or self._write_stream:
            return None
        return self._options.build_resume_key(self._runtime, self._description)

    def get_origin(self, record: Record, input_paths: Sequence[Path]) -> OutputOrigin:
        """Identify the output by its manifest line, so that a revised line replaces its earlier audio."""
        prompt = record.get("prompt")
        content = [record.get(name) for name in ("text", "lang", "voice")]
        content += [sample_file(str(prompt)) if prompt else None]
        return OutputOrigin(self.name, input_paths, content + ([record["cues"]] if "cues" in record else []))

    def make(self, record: Record) -> Outcome:
        options = self._options
        paths = {} if options.dry_run or self._write_stream else self._claim_output_files(record)
        if self._selector.options.check and not options.dry_run:
            self._selector.checker.prefetch()
        script = self._planner.plan_record(record)
        result = script.record | _report_unknown_symbols(record, script.plan)
        _warn_of_overruns(record, script.faults)
        if options.dry_run:
            return [result | _format_plan_fields(script)]

        previous_takes = self._redo.get_previous_takes(record, script.plan) if self._redo else {}
        result |= {field: str(path) for field, path in paths.items()}
        with self._open_output(paths.get("audio"), result) as write:
            result |= self._synthesize_sentences(script, previous_takes, write)
            if options.subtitles:  # before the audio is committed, so a refusal changes neither file
                content = _SUBTITLE_WRITERS[options.subtitles]([Utterance.from_record(result)])
                self.destination.write_all(record, {paths["subtitles"]: content})
        warn_of_faults(result)
        result |= {"faults": result.get("faults", []) + script.faults} if script.faults else {}
        return [
            result
            | {"models": get_models(record) | {"synth": self._description} | self._selector.describe_models()}
        ]

    def _claim_output_files(self, record: Record) -> dict[str, Path]:
        inputs = record | self._defaults.get_voice_fields(record)
        inputs |= {"accompaniment": str(self._options.backing)} if self._mixer else {}
        paths = {"audio": self.destination.allocate_audio_path(inputs)}
        if self._options.subtitles:
            paths["subtitles"] = self.destination.allocate_path(
                inputs, f".{self._options.subtitles}", may_be_identical=lambda _: paths["audio"].exists()
            )
        return paths

    @contextmanager
    def _open_output(self, path: Path | None, result: Record) -> Iterator[SampleWriter]:
        """Yield the writer of the speech. A backing is mixed in on exit, under `result["sentences"]`."""
        open_writer = partial(
            open_audio_writer, sample_rate=SYNTH_SAMPLE_RATE, channel_count=1, comment=SYNTHETIC_COMMENT
        )
        if not path:
            assert self._write_stream
            yield self._write_stream
        elif not self._mixer:
            with open_writer(path) as write:
                yield write
        else:
            with TemporaryDirectory(prefix="lemas-") as directory:
                with open_writer(speech_path := Path(directory, "speech.wav")) as write:
                    yield write
                spans = [(sentence["start"], sentence["end"]) for sentence in result["sentences"]]
                result["duration"] = self._mixer.mix(speech_path, spans, path)
                result["backing"] = self._mixer.path.name

    def _synthesize_sentences(
        self, script: Script, previous_takes: Mapping[int, PreviousTake], write: SampleWriter
    ) -> Record:
        plan, concatenator = script.plan, SentenceConcatenator(script.plan, write)
        takes = self._synthesizer.synthesize_sentences(script.speakers, plan, previous_takes)
        sentences, words, faults = [], [], []
        with create_progress_bar(str(script.record["id"]), len(plan.lines), "sentences") as bar:
            for planned, fields, selected in zip(plan.lines, script.sentence_fields, takes, strict=True):
                start = to_seconds(concatenator.add(planned, selected.take), SYNTH_SAMPLE_RATE)
                times = {"start": start, "end": to_seconds(concatenator.position, SYNTH_SAMPLE_RATE)}
                take_fields = {"seed": selected.seed, "takes": selected.take_count}
                sentences.append({"text": planned.sentence.text} | times | take_fields | fields)
                if selected.check_result and self._needs_word_times:
                    words += format_word_fields(planned.sentence.words, selected.check_result, start)
                if self._selector.options.check:
                    faults += [
                        fault | {"sentence": len(sentences)}
                        for fault in format_fault_fields(selected.check_result, start)
                    ]
                bar.update()
        concatenator.finish()
        list_fields = {"sentences": sentences, "words": words, "faults": faults}
        return {"duration": to_seconds(concatenator.position, SYNTH_SAMPLE_RATE)} | {
            name: value for name, value in list_fields.items() if value
        }


def _warn_of_overruns(record: Record, overruns: Sequence[Record]) -> None:
    for fault in overruns:
        log.warning(
            "%s: cue %d does not fit even at speed %g, and delays the next by %.2f s; shorten its text",
            record["id"],
            fault["cue"],
            MAX_CUE_SPEED,
            fault["end"] - fault["start"],
        )


def _report_unknown_symbols(record: Record, plan: DurationPlan) -> Record:
    unknown = list(dict.fromkeys(symbol for planned in plan.lines for symbol in planned.symbols.unknown))
    if unknown:
        log.warning(
            "%s: the model has no symbol for %s, so they are not spoken", record["id"], " ".join(unknown)
        )
    return {"unknown_symbols": unknown} if unknown else {}


def _format_plan_fields(script: Script) -> Record:
    sentences = [
        {
            "text": planned.sentence.text,
            "spoken": planned.sentence.spoken,
            "phonemes": planned.symbols.known,
            "duration": round(planned.seconds, 3),
            "pause": round(planned.pause.seconds, 3),
        }
        | fields
        for planned, fields in zip(script.plan.lines, script.sentence_fields, strict=True)
    ]
    faults = {"faults": script.faults} if script.faults else {}
    return {"duration": round(script.plan.seconds, 3), "sentences": sentences} | faults
