import pytest

from lemas_tools.filtering.limits import DEFAULT_QUALITY_LIMITS, RULE_BY_LIMIT
from tests.filtering.samples import get_rejecting_rule, get_rejection, make_record

CLEAN = {"snr": 35.0, "clipping": 0.0, "bandwidth": 7900, "loudness": -24.0}
CLEAN |= {"music": 0.02, "overlap": 0.0, "second_voice": 0.2, "dnsmos": 3.2}
DEFECTIVE = {"snr": 9.0, "clipping": 0.03, "bandwidth": 3400, "loudness": -62.0}
DEFECTIVE |= {"music": 0.9, "overlap": 1.5, "second_voice": 0.7, "dnsmos": 1.8}


def test_clean_16_khz_speech_is_kept():
    assert get_rejection(make_record(quality=CLEAN)) is None


@pytest.mark.parametrize("name", DEFAULT_QUALITY_LIMITS)
def test_each_defect_is_named_and_its_rule_can_be_changed(name):
    rule = RULE_BY_LIMIT[name]
    record = make_record(quality=CLEAN | {rule: DEFECTIVE[rule]})
    assert get_rejection(record) == (rule, DEFECTIVE[rule], DEFAULT_QUALITY_LIMITS[name])
    for options in ({name: f"en={DEFECTIVE[rule]}"}, {name: "off"}, {"skip": rule}, {"defaults": False}):
        assert get_rejection(record, **options) is None


def test_the_cause_is_reported_before_its_symptoms():
    quality = CLEAN | {name: DEFECTIVE[name] for name in ("music", "snr", "dnsmos")}
    overlaps = [{"start": 0, "end": 1}]
    assert get_rejecting_rule(make_record(quality=quality, match=0.1, overlaps=overlaps)) == "music"


def test_singing_is_exempt_from_the_speech_defaults_only():
    notes = [{"start": 0, "end": 1, "pitch": 60}]
    assert get_rejection(make_record(quality=CLEAN | {"music": 1, "dnsmos": 2}, notes=notes)) is None
    assert get_rejecting_rule(make_record(quality=DEFECTIVE, notes=notes)) == "clipping"


def test_overlaps_from_the_diarizer_need_no_measurement():
    record = make_record(overlaps=[{"start": 1, "end": 1.1}])
    assert get_rejection(record) == ("overlap", 0.1, 0)
    assert get_rejection(record, skip="overlap") is get_rejection(record, max_overlap=0.5) is None


def test_a_foreign_quality_field_is_ignored_and_a_malformed_member_is_named():
    assert get_rejection(make_record(quality="high")) is None
    for value in ("loud", True):
        assert get_rejection(make_record(quality={"snr": value}))[:2] == (
            "bad_field",
            {"quality": {"snr": value}},
        )


def test_a_segment_that_was_not_recognized_is_dropped_as_untranscribed():
    record = make_record(text="", words=[], match=0, confidence=0, untranscribed=[{"start": 0, "end": 4}])
    assert get_rejection(record)[:2] == ("untranscribed", 4)


def test_annotations_do_not_count_in_the_speaking_rate():
    record = {"lang": "en", "text": "JOHN: [door closes slowly] (laughs) Come in, please.", "duration": 1}
    assert get_rejecting_rule(record, skip="symbols") is None
    assert (
        get_rejecting_rule(record | {"text": "Come in, please, and close the door slowly behind you."})
        == "rate"
    )
