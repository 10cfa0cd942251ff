"""Regenerate selected sentences of a previous result, and reuse the samples of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import stream_mono
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.records.schema import Record, get_audio_span
from lemas_tools.synthesis.duration_plan import DurationPlan
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.sentence_synthesizer import PreviousTake
from lemas_tools.takes.choice import derive_seed

_FAULTS_CHOICE = "faults"


class _SentenceFields(msgspec.Struct):
    text: str
    start: float
    end: float
    seed: int


class _FaultFields(msgspec.Struct):
    sentence: int | None = None


class _SynthFields(msgspec.Struct):
    sentences: list[_SentenceFields]
    faults: list[_FaultFields] = []


@dataclass(frozen=True)
class RedoSelection:
    numbers: tuple[int, ...]
    """Sentence numbers, starting at 1."""
    faulty: bool

    @classmethod
    def parse(cls, choices: Sequence[str | int]) -> "RedoSelection | None":
        parts = [part.strip().lower() for choice in choices for part in str(choice).split(",")]
        if not all(part == _FAULTS_CHOICE or (part.isdecimal() and int(part)) for part in parts):
            raise UsageError(
                f"--redo takes sentence numbers from 1, or `{_FAULTS_CHOICE}`; got {','.join(parts)!r}"
            )
        return (
            cls(tuple(int(part) for part in parts if part != _FAULTS_CHOICE), _FAULTS_CHOICE in parts)
            if parts
            else None
        )

    def get_previous_takes(self, record: Record, plan: DurationPlan) -> dict[int, PreviousTake]:
        """Return the previous takes by sentence index, omitting sentences whose text has changed."""
        try:
            result = msgspec.convert(record, _SynthFields)
        except msgspec.ValidationError as error:
            raise RecordError("bad_field", f"--redo expects records written by synth: {error}") from None
        if record.get("backing"):
            raise RecordError("bad_field", "--redo needs the speech alone; synthesize it without --backing")
        if len(result.sentences) != len(plan.lines):
            raise RecordError(
                "bad_field", "--redo needs the same sentences, speed and duration as the first run"
            )
        if max(self.numbers, default=0) > len(plan.lines):
            raise RecordError(
                "bad_field", f"--redo {max(self.numbers)}: the text has only {len(plan.lines)} sentences"
            )
        redo_numbers = {*self.numbers, *(fault.sentence for fault in result.faults if self.faulty)}
        return {
            index: PreviousTake(derive_seed(previous.seed, "redo"), None)
            if index + 1 in redo_numbers
            else PreviousTake(
                previous.seed, partial(_read_sentence_samples, get_audio_span(record)[0], previous)
            )
            for index, (previous, line) in enumerate(zip(result.sentences, plan.lines, strict=True))
            if previous.text == line.sentence.text
        }


def _read_sentence_samples(path: str, sentence: _SentenceFields) -> Samples:
    return np.concatenate(
        list(stream_mono(path, SYNTH_SAMPLE_RATE, sentence.start, sentence.end - sentence.start))
    )
