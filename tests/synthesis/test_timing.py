"""Sentences, pauses and lengths, with an engine whose output is known."""

import io
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lemas_tools.audio.activity import compute_frame_power, find_true_runs
from lemas_tools.audio.read import read_audio
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.audio.write import SYNTHETIC_COMMENT, read_comment
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.takes import selector
from lemas_tools.takes.check_result import CheckResult, Fault
from lemas_tools.takes.selector import TakeOptions
from lemas_tools.text.tokens import tokenize
from tests.synthesis.conftest import ToneEngine

FRAME_SECONDS = 256 / SYNTH_SAMPLE_RATE
CHAPTER = "The first sentence is fine. The second one goes wrong. The third is fine again."


def synthesize_text(stage, text, **fields):
    [record] = stage([{"text": text, **fields}])
    assert "error" not in record, record["error"]
    return record, read_audio(record["audio"]).samples[:, 0]


def find_active_spans(samples):
    """Return the start and end of each non-silent span in seconds, as [spans, 2]."""
    return find_true_runs(compute_frame_power(samples, 48) > 1e-4) * 48 / SYNTH_SAMPLE_RATE


def extract_sentence(samples, sentence):
    return samples[
        to_samples(sentence["start"], SYNTH_SAMPLE_RATE) : to_samples(sentence["end"], SYNTH_SAMPLE_RATE)
    ]


def test_pitfall_26_a_text_without_full_stops_is_split_and_keeps_its_speaking_rate(
    create_tone_synth, monkeypatch
):
    monkeypatch.setattr(ToneEngine, "silence", 0)  # every take is cut off at full level, at both ends
    stage, phrase = create_tone_synth(), "and then we walked along the river to the mill "
    (short, _), (long, samples) = synthesize_text(stage, phrase * 5), synthesize_text(stage, phrase * 60)
    assert " ".join(sentence["text"] for sentence in long["sentences"]) == (phrase * 60).strip()
    assert max(sentence["end"] - sentence["start"] for sentence in long["sentences"]) <= 18
    assert long["duration"] / 60 == pytest.approx(short["duration"] / 5, rel=0.05)
    assert all(0.03 < after[0] - before[1] < 0.2 for before, after in pairwise(find_active_spans(samples)))
    assert np.abs(np.diff(samples)).max() < 0.04  # the tone's largest sample difference is 0.03


def test_slow_speech_is_split_into_shorter_sentences(create_tone_synth):
    record, _ = synthesize_text(
        create_tone_synth(speed=0.5), "and then we walked along the river to the mill " * 12
    )
    assert max(sentence["end"] - sentence["start"] for sentence in record["sentences"]) <= 18


def test_pitfall_29_a_pause_and_a_total_length_are_met(create_tone_synth):
    record, samples = synthesize_text(
        create_tone_synth(duration=6.0), "Wait for me here, [1.5s] and I will fetch the key."
    )
    first, second = find_active_spans(samples)
    assert len(samples) == 6 * SYNTH_SAMPLE_RATE and record["duration"] == 6.0
    assert second[0] - first[1] == pytest.approx(1.5, abs=FRAME_SECONDS)
    assert 6.0 - second[1] < 0.5
    for sentence, active_span in zip(record["sentences"], (first, second), strict=True):
        assert [sentence["start"], sentence["end"]] == pytest.approx(active_span, abs=FRAME_SECONDS)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from(["Yes.", "No, not now.", "[0.3s]", "It rained all day", "#2", "Well,"]), max_size=8
    ),
    st.floats(0.7, 4),
)
def test_any_length_is_met_to_the_sample(create_tone_synth, fragments, time_scale):
    text = " ".join([*fragments, "Good."])
    natural, _ = synthesize_text(create_tone_synth(), text)
    seconds = round(natural["duration"] * time_scale + 2.5, 3)
    record, samples = synthesize_text(create_tone_synth(), text, target_duration=seconds)
    assert len(samples) == to_samples(seconds, SYNTH_SAMPLE_RATE)
    assert len(record["sentences"]) == len(natural["sentences"])
    assert all(before["end"] <= after["start"] for before, after in pairwise(record["sentences"]))


def test_a_duration_below_the_minimum_is_rejected(create_tone_synth):
    [record] = create_tone_synth(duration=0.5)([{"text": CHAPTER}])
    assert record["error"]["code"] == "too_short" and "below the minimum of" in record["error"]["message"]


class FakeChecker:
    """Reports a skipped word in any take of the second sentence that has the pitch of seed 0."""

    description = {"model": "fake"}  # noqa: RUF012
    always = False

    def __init__(self, *_):
        pass

    def check(self, samples, sample_rate, text, lang):
        hz = np.abs(np.fft.rfft(samples, 4 * sample_rate)).argmax() / 4
        faults = (
            [Fault("skipped", "goes", 0.5, 0.6)] if "wrong" in text and (self.always or hz == 200) else []
        )
        boundaries = np.linspace(0, len(samples) / sample_rate, len(tokenize(text)) + 1)
        return CheckResult(
            faults, hz / 300, np.stack([boundaries[:-1], boundaries[1:]], 1), np.ones(len(boundaries) - 1)
        )


@pytest.fixture
def create_checked_synth(create_tone_synth, tiny_mms, monkeypatch):
    monkeypatch.setattr(selector, "TakeChecker", FakeChecker)
    return lambda *directory, tries=3, best_of=1, **options: create_tone_synth(
        *directory, takes=TakeOptions(tries=tries, best_of=best_of, align_model=str(tiny_mms)), **options
    )


def test_pitfall_27_only_the_faulty_sentence_is_regenerated_and_its_seed_reproduces_it(
    create_checked_synth, create_tone_synth
):
    record, samples = synthesize_text(create_checked_synth(), CHAPTER)
    assert [sentence["takes"] for sentence in record["sentences"]] == [1, 2, 1] and "faults" not in record
    second = record["sentences"][1]
    alone, repeated_samples = synthesize_text(create_tone_synth("alone", seed=second["seed"]), second["text"])
    assert np.array_equal(
        extract_sentence(repeated_samples, alone["sentences"][0]), extract_sentence(samples, second)
    )


def test_pitfall_27_a_persistent_fault_is_reported_and_can_be_redone_alone(create_checked_synth, monkeypatch):
    monkeypatch.setattr(FakeChecker, "always", True)
    record, samples = synthesize_text(create_checked_synth(), CHAPTER)
    [fault], second = record["faults"], record["sentences"][1]
    assert (fault["sentence"], fault["word"], second["takes"]) == (2, "goes", 3)
    assert fault["start"] == pytest.approx(second["start"] + 0.5, abs=1e-3)

    monkeypatch.setattr(FakeChecker, "always", False)
    redone, new_samples = synthesize_text(create_checked_synth("again", redo=["faults"]), **record)
    is_unchanged = [
        np.array_equal(extract_sentence(samples, old), extract_sentence(new_samples, new))
        for old, new in zip(record["sentences"], redone["sentences"], strict=True)
    ]
    assert is_unchanged == [True, False, True] and "faults" not in redone


def test_best_of_selects_the_highest_ranked_take(create_checked_synth):
    record, _ = synthesize_text(create_checked_synth(best_of=6), "A short one.")
    assert record["sentences"][0]["takes"] == 6 and record["sentences"][0]["seed"] % 100 > 50


def test_pitfall_29_word_times_and_subtitles_refer_to_the_joined_audio(create_checked_synth):
    record, _ = synthesize_text(create_checked_synth(subtitles="srt"), "It costs $25. [2s] Pay now.")
    assert [word["word"] for word in record["words"]] == record["text"].split()
    assert record["words"][2]["end"] == pytest.approx(record["sentences"][0]["end"], abs=1e-3)
    assert record["words"][3]["start"] == pytest.approx(record["sentences"][1]["start"], abs=1e-3)
    with open(record["subtitles"]) as file:  # noqa: PTH123
        assert f"{record['words'][3]['start']:06.3f}".replace(".", ",") in file.read()


@pytest.mark.parametrize("audio_format", ["wav", "flac", "mp3", "m4a", "opus"])
def test_every_file_is_tagged_as_synthetic(create_tone_synth, audio_format):
    record, _ = synthesize_text(create_tone_synth(audio_format=audio_format), "Hello.")
    assert record["audio"].endswith(audio_format) and read_comment(record["audio"]) == SYNTHETIC_COMMENT


def test_a_stream_is_sent_sentence_by_sentence_and_equals_the_file(create_tone_synth):
    class Pipe(io.BytesIO):
        sizes = []  # noqa: RUF012

        def flush(self):
            self.sizes.append(self.tell())

    _, samples = synthesize_text(create_tone_synth(), CHAPTER)
    list(create_tone_synth(stream=(pipe := Pipe()))([{"text": CHAPTER}]))
    assert len(pipe.sizes) >= 3
    with soundfile.SoundFile(io.BytesIO(pipe.getvalue())) as file:
        assert file.comment == SYNTHETIC_COMMENT
        assert np.abs(file.read(dtype="float32") - samples).max() <= 2**-15
