"""`lemas separate`: split each song into a vocal stem and an accompaniment stem."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lemas_tools.audio.read import read_audio_info, stream_audio, stream_mono
from lemas_tools.audio.tags import derive_comment
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_seconds
from lemas_tools.audio.write import SEPARATED_COMMENT, open_audio_writer
from lemas_tools.records.schema import Record, get_audio_span, get_models, remove_offset
from lemas_tools.runner.destination import WritingStage, has_lemas_comment
from lemas_tools.runner.progress import create_progress_bar
from lemas_tools.runner.stage import Outcome
from lemas_tools.separation.encoding import StemEncoding
from lemas_tools.separation.separator import Separator
from lemas_tools.separation.spans import TimeSpan, separate_spans
from lemas_tools.separation.verification import is_sum_of_stems
from lemas_tools.stages.options import AudioOutputOptions

log = logging.getLogger(__name__)

_MIXTURE_LEVEL_FIELDS = ("hyp", "metrics")
_END_TOLERANCE_SECONDS = 0.01  # a `duration` this close to the end of its file means the end
_MAX_CONCURRENCY = 8  # each fills a batch alone


@dataclass(frozen=True, kw_only=True)
class SeparateOptions(AudioOutputOptions):
    dereverb: bool | None = None
    """None enables it in the full tier."""
    if_music: bool = False
    """Separate only the spans that have music, and pass on a record that has none."""
    model: str | None = None
    dereverb_model: str | None = None


class Separate(WritingStage):
    """Sets `audio` to the vocal stem, and adds `mixture` and `accompaniment`. See `SeparateOptions`."""

    name = "separate"
    options_class = SeparateOptions

    def __init__(self, folder: str | Path | None = None, **keywords: Any) -> None:
        self._options = options = SeparateOptions(folder=folder, **keywords)
        super().__init__(options.create_destination())
        self._runtime = runtime = options.create_runtime()
        self._separator = Separator(
            runtime, options.model, dereverb=options.dereverb, dereverb_model=options.dereverb_model
        )
        descriptions = (
            f"{model['model']} in {model['precision']}" for model in self._separator.models.values()
        )
        log.info("%s tier: %s", runtime.tier, ", then ".join(descriptions))
        self._music_gate = None
        if options.if_music:
            from lemas_tools.separation.music_gate import MusicGate

            self._music_gate = MusicGate(runtime)
        self.concurrency = min(runtime.concurrency, _MAX_CONCURRENCY)

    def get_resume_key(self) -> dict[str, Any]:
        return self._options.build_resume_key(self._runtime, self._separator.models)

    def make(self, record: Record) -> Outcome:
        source, offset, span_duration = get_audio_span(record)
        music_spans = None
        if self._music_gate:
            blocks = stream_mono(source, SPEECH_SAMPLE_RATE, offset, span_duration)
            if not (music_spans := self._music_gate.find_spans(blocks)) and not self.destination.file:
                return [record]
        models = {job: model for job, model in get_models(record).items() if job != "dereverb"}
        # Stems start at the record's offset, so the mixture needs a file with the same start.
        suffix_by_field = {
            "audio": "" if self.destination.file else ".vocals",
            "accompaniment": ".accompaniment",
        }
        suffix_by_field |= {"mixture": ".mixture"} if offset else {}
        suffix = self.destination.audio_suffix
        stems = [
            self.destination.get_path(record, suffix_by_field[name] + suffix)
            for name in ("audio", "accompaniment")
        ]
        # Cached, since the first stem has been replaced by the time that the second is committed.
        are_from_source = cache(lambda: is_sum_of_stems(stems, source, offset, span_duration))

        def is_replaceable(path: Path) -> bool:
            return has_lemas_comment(path) and (bool(self.destination.file) or are_from_source())

        paths = {
            field: self.destination.allocate_audio_path(record, stem_suffix, is_replaceable)
            for field, stem_suffix in suffix_by_field.items()
        }
        duration = self._write_stems(record, paths, music_spans)
        inherited_fields = {
            name: value for name, value in remove_offset(record).items() if name not in _MIXTURE_LEVEL_FIELDS
        }
        files = {"mixture": source} | {field: str(path) for field, path in paths.items()}
        if offset:
            files["source_audio"] = record.get("source_audio") or record.get("mixture") or source
        return [inherited_fields | files | {"duration": duration, "models": models | self._separator.models}]

    def _write_stems(self, record: Record, paths: dict[str, Path], spans: list[TimeSpan] | None) -> float:
        """Write the stems to `paths`, and return their duration in seconds. `spans` limits the separation."""
        source, offset, duration = get_audio_span(record)
        info = read_audio_info(source)
        if duration and abs(offset + duration - info.duration) < _END_TOLERANCE_SECONDS:
            duration = None
        seconds, sample_count = duration or max(0, info.duration - offset), 0
        encoding = StemEncoding.from_source(info, seconds, self.destination.audio_suffix)
        comment = derive_comment(source, SEPARATED_COMMENT)
        with ExitStack() as stack:
            writers = [
                stack.enter_context(
                    open_audio_writer(path, info.sample_rate, info.channel_count, encoding.subtype, comment)
                )
                for path in paths.values()
            ]
            bar = stack.enter_context(create_progress_bar(str(record.get("id", "")), round(seconds), "s"))
            blocks = stream_audio(source, offset, duration)
            for stems in separate_spans(self._separator, blocks, info.sample_rate, spans):
                for write, samples in zip(
                    writers, (*encoding.quantize_stems(stems), stems.mixture), strict=False
                ):
                    write(samples)
                sample_count += len(stems.mixture)
                bar.update(round(sample_count / info.sample_rate) - bar.n)
        return to_seconds(sample_count, info.sample_rate)
