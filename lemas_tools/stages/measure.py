"""`lemas measure`: the audio quality of each record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lemas_tools.audio.read import read_audio_info, stream_audio
from lemas_tools.quality.meter import QualityMeter
from lemas_tools.records.schema import Record, get_audio_span, get_models
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.stages.options import StageOptions

_MAX_CONCURRENCY = 16  # the models take one window at a time


@dataclass(frozen=True, kw_only=True)
class MeasureOptions(StageOptions):
    skip: str | Sequence[str] = ()
    """The measures to leave out, as a list or separated by commas."""


class Measure(Stage):
    """Adds `quality`, and a missing `duration`. See `MeasureOptions`."""

    name = "measure"
    options_class = MeasureOptions
    max_jobs_per_gpu = 6

    def __init__(self, **keywords: Any) -> None:
        self._options = options = MeasureOptions(**keywords)
        names = options.skip if isinstance(options.skip, str) else ",".join(options.skip)
        self._runtime = options.create_runtime()
        self._meter = QualityMeter(self._runtime, names.replace("-", "_").replace(",", " ").split())
        self.concurrency = min(self._runtime.concurrency, _MAX_CONCURRENCY)

    def get_resume_key(self) -> dict[str, Any]:
        return self._options.build_resume_key(self._runtime, self._meter.models)

    def apply(self, record: Record) -> Outcome:
        path, offset, duration = get_audio_span(record)
        info, models = read_audio_info(path), get_models(record) | self._meter.models
        quality = self._meter.measure(stream_audio(path, offset, duration), info.sample_rate)
        duration = duration or round(info.duration - offset, 6)
        return [record | {"duration": duration, "quality": quality, "models": models}]
