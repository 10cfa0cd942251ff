"""The light editor and recognition-error correction, on released weights."""

import numpy as np
import pytest
import soundfile
import soxr

from lemas_tools.alignment.align import align_text
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.read import stream_mono
from lemas_tools.editing.asr_errors import correct_transcript
from lemas_tools.editing.recording import Recording
from lemas_tools.model_check import editing
from lemas_tools.model_check.context import OTHER_TEXT, TEXT, CheckContext, read_samples
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.whisper.rescorer import Rescorer
from lemas_tools.stages.edit import Edit
from lemas_tools.synthesis.light_prosody import measure_speech_level
from tests.conftest import load_or_skip
from tests.editing.conftest import assert_untouched_outside_edits, read_float64

SAMPLE_RATE = 48_000


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    for name, job in (("kokoro", "synth"), ("wav2vec2-base", "align"), ("resemblyzer", "speaker")):
        load_or_skip(fetch_model, name, job)
    return CheckContext("kokoro", tmp_path_factory.mktemp("light"), "cpu", "auto")


@pytest.fixture(scope="module")
def record(context):
    """Quiet, in stereo, with some noise."""
    voice = 0.2 * soxr.resample(
        read_samples(context.synthesize_speech(voice="am_michael"), 24_000), 24_000, SAMPLE_RATE
    )
    noise = np.random.default_rng(0).normal(0, 2e-4, (len(voice), 2))
    soundfile.write(
        path := context.directory / "talk.wav", voice[:, None] * (1, 0.5) + noise, SAMPLE_RATE, "PCM_24"
    )
    return {"audio": str(path), "text": TEXT, "lang": "en"}


@pytest.fixture(scope="module")
def stage(context):
    return Edit(context.directory / "out", **context.stage_options)


def test_pitfalls_30_and_31_new_words_match_the_recording_level(stage, record):
    new = "The evening train was very late, and nobody seemed to know how."
    [result] = stage([record | {"new_text": new}])
    assert [edit["new"] for edit in result["edits"]] == ["evening", "very", "", "how."]
    assert "faults" not in result and [word["word"] for word in result["words"]] == new.split()
    assert_untouched_outside_edits(result)
    samples, first = read_float64(result["audio"])[0], result["edits"][0]
    generated = samples[round(first["new_start"] * SAMPLE_RATE) : round(first["new_end"] * SAMPLE_RATE)]
    assert result["words"][1]["score"] > 0.7 and 0.2 < len(generated) / SAMPLE_RATE < 0.8
    assert measure_speech_level(generated[:, 0]) == pytest.approx(
        measure_speech_level(samples[:, 0]), abs=4.5
    )
    assert generated[:, 1].std() / generated[:, 0].std() == pytest.approx(0.5, abs=0.02)


def test_a_mismatched_transcript_is_rejected(stage, record):
    [result] = stage([record | {"text": OTHER_TEXT, "new_text": OTHER_TEXT.replace("home", "")}])
    assert result["error"]["code"] == "wrong_text"


@pytest.fixture(scope="module")
def rescorer(stage):
    return Rescorer(load_or_skip(fetch_model, "whisper-small", "asr"), stage._runtime)


@pytest.fixture(scope="module")
def correct(stage, record, rescorer):
    """Corrects a given recognition of `record`."""
    encoder = stage._selector.checker().emission_model
    emissions = encoder.compute_emissions(stream_mono(record["audio"], 16_000))

    def run(recognised, new_text):
        old, new = (prepare_targets(text, "en", encoder.alphabet) for text in (recognised, new_text))
        return correct_transcript(align_text(emissions, old), new, Recording.from_record(record), rescorer)

    return run


@pytest.mark.parametrize(
    ("recognised", "requested"),
    [
        ("mourning", "morning"),
        ("warning", "morning"),
        ("morning", "warning"),
        ("", "morning"),
        ("morning", ""),
        ("morning express", "morning"),
        ("morning", "morning express"),
    ],
)
def test_a_recognition_error_is_corrected_and_a_requested_change_is_not(correct, recognised, requested):
    old, new = (" ".join(TEXT.replace("morning", words).split()) for words in (recognised, requested))
    assert correct(old, new) == TEXT


def test_a_recognition_error_and_a_requested_change_in_one_sentence(correct):
    assert correct(TEXT.replace("morning", "warning"), TEXT.replace("late", "early")) == TEXT


def test_a_long_recording_is_rescored_on_an_excerpt(stage, record, rescorer, tmp_path):
    encoder = stage._selector.checker().emission_model
    samples = np.concatenate(list(stream_mono(record["audio"], 16_000)))
    samples = np.concatenate([samples, np.zeros(40 * 16_000, np.float32), samples])
    soundfile.write(tmp_path / "long.wav", samples, 16_000)
    old, new = (
        prepare_targets(f"{TEXT} {text}", "en", encoder.alphabet)
        for text in (TEXT.replace("morning", "warning"), TEXT)
    )
    recording = Recording.from_record({"audio": str(tmp_path / "long.wav")})
    assert (
        correct_transcript(align_text(encoder.compute_emissions([samples]), old), new, recording, rescorer)
        == new.text
    )


def test_model_check_passes_a_trained_editor_and_fails_a_stand_in(context, models):
    load_or_skip(fetch_model, "whisper-small", "asr")
    assert all(measurement.is_in_range for measurement in editing.check_editor(context))
    assert not editing.check_editor(CheckContext(str(models["codec"]), context.directory, "cpu", "auto"))[
        0
    ].is_in_range
