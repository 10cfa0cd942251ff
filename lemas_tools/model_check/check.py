"""Run the smoke test for a model's job."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.model_check import (
    editing,
    opinion_scores,
    singing,
    song_analysis,
    speech_analysis,
    synthesis,
)
from lemas_tools.model_check.context import CheckContext, Measurement
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.registry import find_spec
from lemas_tools.records.schema import Record

CHECK_BY_JOB: dict[str, Callable[[CheckContext], list[Measurement]]] = {
    "align": speech_analysis.check_aligner,
    "asr": speech_analysis.check_recognizer,
    "speaker": speech_analysis.check_speaker_encoder,
    "quality": speech_analysis.check_quality_model,
    **{job: partial(opinion_scores.check_opinion_model, job) for job in ("singmos", "sheet", "utmos")},
    "dnsmos": speech_analysis.check_dnsmos,
    "interference": speech_analysis.check_interference_detector,
    "vad": speech_analysis.check_speech_detector,
    "pitch": speech_analysis.check_pitch_tracker,
    "synth": synthesis.check_synthesizer,
    "vocoder": synthesis.check_vocoder,
    "codec": synthesis.check_codec,
    "edit": editing.check_editor,
    "separate": song_analysis.check_separator,
    "dereverb": song_analysis.check_dereverb,
    "melody": song_analysis.check_melody_tracker,
    "notes": song_analysis.check_note_transcriber,
    "lyrics": song_analysis.check_lyrics_recognizer,
    "sing": singing.check_singer,
    "convert": singing.check_converter,
    "phones": singing.check_phone_table,
}


def check_model(name: str, job: str | None = None, device: str = "auto", precision: str = "auto") -> Record:
    """Return a record with `passed` and the `findings`. `job` is required for an unregistered model."""
    job = job or (spec.job if (spec := find_spec(name)) else None)
    if job not in CHECK_BY_JOB:
        raise UsageError(f"the job of {name} is unknown; pass --job with one of {', '.join(CHECK_BY_JOB)}")
    files = fetch_model(name, job)
    result = {"model": files.name, "revision": files.revision, "job": job}
    with TemporaryDirectory() as directory:
        try:
            measurements = CHECK_BY_JOB[job](CheckContext(name, Path(directory), device, precision))
        except RecordError as error:
            return result | {"passed": False, "cause": error.message}
    rows = [
        {
            "measure": measurement.name,
            "value": round(measurement.value, 3),
            "least": measurement.minimum,
            "most": measurement.maximum,
            "holds": measurement.is_in_range,
        }
        for measurement in measurements
    ]
    return result | {"passed": all(measurement.is_in_range for measurement in measurements), "findings": rows}
