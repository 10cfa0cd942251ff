from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr

from lemas_tools.alignment.align import align_text
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.takes.checker import TakeChecker
from tests.alignment import tones

TEXT = "Kato, sends five blue cards from Lima."
TRANSCRIPT = "kato sends five blue cards from lima"


@pytest.fixture
def check(tone_checker):
    def check(take, text=TEXT, **options):
        samples = tones.synthesize_text(take)[0] if isinstance(take, str) else take
        return tone_checker.check(samples, SPEECH_SAMPLE_RATE, text, "en", **options)

    return check


def list_faults(result):
    return [(fault.kind, fault.word) for fault in result.faults]


def test_a_correct_take_has_no_faults_and_the_times_of_align(tone_checker, check):
    text, samples = "Kato – sends 5 blue cards from Lima.", tones.synthesize_text(TRANSCRIPT)[0]
    emission_model = tone_checker.emission_model
    aligned = align_text(
        emission_model.compute_emissions([samples]), prepare_targets(text, "en", emission_model.alphabet)
    )
    result = check(samples, text)
    assert not result.faults
    np.testing.assert_array_equal(result.times, aligned.times)
    np.testing.assert_array_equal(result.scores, aligned.scores)


@pytest.mark.parametrize(
    ("transcript", "kind", "word"),
    [
        ("sends five blue cards from lima", "skipped", "Kato,"),
        ("kato sends five cards from lima", "skipped", "blue"),
        ("kato sends five blue cards", "skipped", "from Lima."),
        ("kato kato sends five blue cards from lima", "repeated", "Kato,"),
        ("kato sends five blue five blue cards from lima", "repeated", "five blue"),
        ("kato sends five blue cards from lima lima", "repeated", "Lima."),
        ("kato sends five quartz blue cards from lima", "leaked", None),
        ("kato sends five blue junkyp from lima", "garbled", "cards"),
    ],
)
def test_pitfall_27_a_fault_is_identified_and_lowers_intelligibility(check, transcript, kind, word):
    result = check(transcript)
    assert list_faults(result) == [(kind, word)]
    assert 0 <= result.intelligibility < check(TRANSCRIPT).intelligibility <= 1


def test_pitfall_24_the_end_of_the_prompt_is_a_leak(check):
    samples, times = tones.synthesize_text(f"brush {TRANSCRIPT}")
    (fault,) = check(samples).faults
    assert fault.kind == "leaked"
    assert (fault.start, fault.end) == pytest.approx(times[0], abs=0.1)


def test_a_text_may_repeat_itself(check):
    assert not check("say knock knock to kato", "Say knock knock to Kato.").faults
    assert list_faults(check("say knock to kato", "Say knock knock to Kato.")) == [("skipped", "knock")]


@pytest.mark.parametrize(
    ("focus", "is_reported"),
    [(range(2), False), (range(2, 3), True), (range(3, 4), True), (range(4, 4), True), (range(5, 7), False)],
)
def test_only_faults_in_or_beside_the_focus_count(check, focus, is_reported):
    assert bool(check("kato sends five cards from lima", focus=focus).faults) == is_reported


@pytest.mark.parametrize(
    "samples",
    [
        tones.create_silence(0),
        tones.create_silence(2),
        np.full(SPEECH_SAMPLE_RATE, np.nan, np.float32),
        tones.create_music(0.01),
        tones.create_music(3),
        tones.synthesize_text("ka")[0],
        tones.synthesize_text(tones.generate_text(6, seed=0))[0],
    ],
    ids=["empty", "silent", "nan", "click", "music", "too short", "other words"],
)
def test_an_unusable_take_is_reported_as_garbled(check, samples):
    result = check(samples, focus=range(2, 3))
    assert list_faults(result) == [("garbled", None)]
    assert result.intelligibility < 0.2
    assert result.times.shape == (7, 2)
    assert np.isfinite(result.times).all()


def test_long_noise_after_the_words_is_a_fault(check):
    assert list_faults(
        check(np.concatenate([tones.synthesize_text(TRANSCRIPT)[0], tones.create_music(5)]))
    ) == [("garbled", None)]


def test_a_text_without_words_has_no_faults(check):
    assert not check(TRANSCRIPT, "…").faults


def test_a_take_over_60_seconds_is_rejected(check):
    with pytest.raises(RecordError, match="60 s"):
        check(tones.create_silence(61))


def test_faults_are_independent_of_threads_and_sample_rate(tone_checker):
    samples = tones.synthesize_text("kato sends five cards from lima")[0]

    def check_at_rate(sample_rate):
        return list_faults(
            tone_checker.check(
                soxr.resample(samples, SPEECH_SAMPLE_RATE, sample_rate), sample_rate, TEXT, "en"
            )
        )

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(check_at_rate, [16_000, 24_000, 44_100, 48_000])) == [[("skipped", "blue")]] * 4


def test_it_runs_on_mms(tiny_mms):
    """The stand-in's weights are random, so its emissions cannot match the text."""
    checker = TakeChecker(Runtime.choose("full", "cpu"), str(tiny_mms))
    assert checker.check(tones.synthesize_text(TRANSCRIPT)[0], SPEECH_SAMPLE_RATE, TEXT, "en").faults
