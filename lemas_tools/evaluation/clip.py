"""A record under evaluation: its output, its references and the models used to score it."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import read_audio_info, stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.evaluation.metric_models import MetricModels
from lemas_tools.evaluation.metrics.der import Turn
from lemas_tools.evaluation.presets import Preset
from lemas_tools.formats.words import Seconds
from lemas_tools.records.schema import Record, get_audio_span, get_language, get_text_field


class NoteField(msgspec.Struct):
    start: Seconds
    end: Seconds
    pitch: Annotated[float, msgspec.Meta(ge=0, le=128)] | None = None
    type: str | None = None


class TurnField(msgspec.Struct):
    speaker: str | int
    start: Seconds
    end: Seconds


class EvalClip:
    def __init__(self, record: Record, preset: Preset, metric_models: MetricModels) -> None:
        self.record = record
        self.preset = preset
        self.metric_models = metric_models
        self.ref: Record = ref if isinstance(ref := record.get("ref"), dict) else {}
        self.models: Record = {}
        self.added_fields: Record = {}
        """Fields that the record gains besides `metrics`."""

        self._samples: Samples | None = None

    @property
    def target_text(self) -> str:
        """The reference transcript: `new_text`, else `text`."""
        return get_text_field(self.record, "new_text") or get_text_field(self.record, "text") or ""

    @property
    def lang(self) -> str | None:
        return get_language(self.record) or self.added_fields.get("lang")

    @property
    def is_singing(self) -> bool:
        """The record's `singing` field if it has one, else whether it has a melody or came from `sing`."""
        if isinstance(singing := self.record.get("singing"), bool):
            return singing
        models = self.record.get("models")
        return bool(
            self.preset.is_for_singing
            or any(map(self.record.get, ("notes", "midi", "vocals")))
            or any(map(self.ref.get, ("notes", "f0", "vocals")))
            or (isinstance(models, dict) and "sing" in models)
        )

    @property
    def samples(self) -> Samples:
        """The output as 16 kHz mono, decoded once for all metrics."""
        if self._samples is None:
            self._samples = read_mono(select_voice(self.record))
        return self._samples

    @property
    def labelled_span(self) -> tuple[float, float]:
        """The time span, in seconds, in which the reference notes, pitch and turns are valid."""
        span = self.ref.get("span")
        return validate_field(span, tuple[float, float], "ref.span") if span else (-np.inf, np.inf)

    def read_model_input(self, job: str, source: Record | None = None) -> Samples:
        """Return `source`, or the output, at 16 kHz as the authors of the loaded model for `job` resample."""
        if job in self.metric_models.sinc_resampled_jobs:
            return _read_sinc_resampled(source or select_voice(self.record))
        return read_mono(source) if source else self.samples

    def get_model(self, job: str) -> Any:
        """Return the model for `job`, and add its description to `models`."""
        model, self.models[job] = self.metric_models.get(job)
        return model


def select_voice(record: Record) -> Record:
    """The record with a cover's dry `vocals` as its `audio`. After `separate`, `audio` is the vocal."""
    is_cover = record.get("vocals") and record.get("audio") and not record.get("mixture")
    return record | {"audio": record["vocals"]} if is_cover else record


def stream_source(source: Record, sample_rate: int) -> Iterator[Samples]:
    """Decode the `audio` of a record or of its `ref` to mono blocks."""
    path, offset, duration = get_audio_span(source)
    return stream_mono(path, sample_rate, offset, duration)


def read_mono(source: Record, sample_rate: int = SPEECH_SAMPLE_RATE) -> Samples:
    return np.concatenate(list(stream_source(source, sample_rate)))


def _read_sinc_resampled(source: Record) -> Samples:
    """Decode to 16 kHz mono with torchaudio's default filter, whose aliasing affects some scores."""
    import torch
    from torchaudio.functional import resample

    sample_rate = read_audio_info(get_audio_span(source)[0]).sample_rate
    return resample(torch.from_numpy(read_mono(source, sample_rate)), sample_rate, SPEECH_SAMPLE_RATE).numpy()


def parse_turns(value: object, name: str, span: tuple[float, float]) -> list[Turn]:
    """Validate the field `name`, and return its turns, cut to `span`."""
    turns = validate_field(value, list[TurnField], name)
    if any(turn.end < turn.start for turn in turns):
        raise RecordError("bad_field", f"`{name}` holds a turn that ends before it starts")
    clipped = ((turn.speaker, max(turn.start, span[0]), min(turn.end, span[1])) for turn in turns)
    return [(speaker, start, end) for speaker, start, end in clipped if start < end]


def parse_sung_notes(value: object, name: str) -> list[NoteField]:
    """Validate the field `name`, and return its pitched notes without rests."""
    notes = [
        note for note in validate_field(value, list[NoteField], name) if note.pitch and note.type != "rest"
    ]
    if any(note.end < note.start for note in notes):
        raise RecordError("bad_field", f"`{name}` holds a note that ends before it starts")
    return notes


def validate_field[Value](value: object, expected_type: type[Value], name: str) -> Value:
    """Convert `value` to `expected_type`, or raise a `RecordError` that names the field `name`."""
    try:
        return msgspec.convert(value, expected_type, strict=False)
    except msgspec.ValidationError as error:
        raise RecordError("bad_field", f"`{name}`: {error}") from None
