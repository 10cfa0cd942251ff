"""What the smoke tests share: reference speech, a working directory, and the light tier's metrics."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import Audio, stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.write import write_audio
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.schema import Record
from lemas_tools.runner.stage import Stage
from lemas_tools.stages.eval import Eval
from lemas_tools.stages.synth import Synth
from lemas_tools.takes.selector import TakeOptions

TEXT = "The morning train was late again, and nobody seemed to know why."
OTHER_TEXT = "We walked home along the river and talked about the summer."
UNCHECKED = TakeOptions(check=False)


class Measurement(NamedTuple):
    """A measured value, and its expected range for a working model."""

    name: str
    value: float
    minimum: float | None = None
    maximum: float | None = None

    @property
    def is_in_range(self) -> bool:
        return (self.minimum is None or self.value >= self.minimum) and (
            self.maximum is None or self.value <= self.maximum
        )


@dataclass
class CheckContext:
    model: str
    directory: Path
    device: str
    precision: str

    @property
    def stage_options(self) -> dict[str, Any]:
        """Stage keywords. Every model except the one under test comes from the verified light tier."""
        return {"tier": "light", "device": self.device, "precision": self.precision}

    @property
    def runtime(self) -> Runtime:
        return Runtime.choose(**self.stage_options)

    @cached_property
    def _synthesizer(self) -> Synth:
        return Synth(self.directory / "known", takes=UNCHECKED, **self.stage_options)

    def synthesize_speech(self, text: str = TEXT, voice: str = "af_heart") -> Record:
        """Return the record of `text` spoken by the light tier's stock `voice`."""
        return run_stage(self._synthesizer, {"text": text, "lang": "en", "voice": voice})

    def save_audio(self, samples: Samples, sample_rate: int, name: str) -> Record:
        """Write mono `samples` to `name`.wav, and return a record whose `text` is `TEXT`."""
        write_audio(path := self.directory / f"{name}.wav", Audio(samples[:, None], sample_rate), "FLOAT")
        return {"id": name, "audio": str(path), "text": TEXT, "lang": "en"}

    def compute_metrics(self, record: Record, *metrics: str, **models: Any) -> dict[str, float]:
        return run_stage(Eval(metrics=metrics, **self.stage_options, **models), record)["metrics"]

    def measure_intelligibility(self, record: Record) -> Measurement:
        return Measurement("word error rate", self.compute_metrics(record, "wer")["wer"], maximum=0.25)


def run_stage(stage: Stage, record: Record) -> Record:
    """Return the output of `stage` for `record`. Raises `RecordError` if the record fails."""
    result = next(stage([record]))
    if error := result.get("error"):
        raise RecordError(error["code"], error["message"])
    return result


def read_samples(record: Record, sample_rate: int = SPEECH_SAMPLE_RATE) -> Samples:
    """Return the mono audio of `record` at `sample_rate`."""
    return np.concatenate(list(stream_mono(record["audio"], sample_rate)))
