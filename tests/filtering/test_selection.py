import pytest

from tests.filtering.samples import (
    get_ids,
    get_rejecting_rule,
    make_align_models,
    make_even_words,
    make_record,
    make_words,
    run_filter,
)


def make_candidate(lang, length):
    return make_record(id=f"{lang}{length}", lang=lang, text="a" * length, words=make_even_words(10))


def test_each_language_keeps_those_nearest_its_mean_rate_in_input_order():
    records = [make_candidate("en", length) for length in (30, 62, 90, 58, 60)]
    records[2:2] = [make_candidate("de", length) for length in (20, 41, 39, 80)]
    kept, dropped = run_filter(records, preset="eval", per_language=2)
    assert get_ids(kept) == ["en62", "de41", "de39", "en60"]
    assert sorted(get_ids(kept + dropped)) == sorted(get_ids(records))
    assert dropped[0]["rejected"] == {"rule": "selection", "value": 7.5, "limit": 0.5}


def test_final_silence_is_trimmed_before_checks_and_only_in_kept_records():
    records = [make_record(id=name, duration=20) for name in "ab"]
    kept, dropped = run_filter(records, preset="eval", per_language=1)
    assert kept == [make_record(id="a", duration=3.4)]
    assert dropped[0]["duration"] == 20


def test_trimming_never_cuts_speech():
    kept, _ = run_filter([make_record(untranscribed=make_words((3.3, 3.9)))], preset="eval")
    assert kept[0]["duration"] == 4


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (make_record(confidence=0.9), "confidence"),
        (make_record(words=make_even_words(5, start=1.5) + make_words((3.5, 3.5))), "words"),
        (make_record(words=None), "words"),
        (make_record(words=make_even_words(6)), "duration"),
        (make_record(words=make_even_words(40), duration=16), "duration"),
        (make_record(text=None), "selection"),
        (make_record(lang="vi", models=make_align_models("wav2vec2-base"), confidence=0.3), None),
        (make_record(lang="vi", models=make_align_models("wav2vec2-base"), match=0.8), "match"),
    ],
)
def test_the_papers_conditions(record, expected):
    assert get_rejecting_rule(record, preset="eval") == expected


def test_options_override_the_preset():
    assert get_rejecting_rule(make_record(confidence=0.8), preset="eval", min_confidence=0.7) is None
