"""Gates on a group, on the worst record, on faults and against a baseline."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.errors import UsageError
from lemas_tools.evaluation.conditions import parse_conditions
from lemas_tools.stages.eval import Eval
from tests.evaluation.conftest import create_utterance, evaluate_records, with_error

RECORDS = [
    create_utterance("en-1", 90, 0, speaker=7),
    create_utterance("de-1", 8, 0, lang="de", speaker="Anna B"),
    create_utterance("de-2", 2, 2, lang="de-DE", speaker=7),
]


def check_gate(records, condition, **options):
    return evaluate_records(records, require=condition, **options)[1]["gates"][0]


@pytest.mark.parametrize(
    ("condition", "value", "passed"),
    [
        ("wer<=0.1", 0.02, True),
        ("wer[lang=de]<=0.1", 0.2, False),
        ("WER [ lang == 'de' ] <= 20 %", 0.2, True),
        ("wer[lang!=de]==0", 0, True),
        ("wer[speaker=Anna B]==0", 0, True),
        ("wer[lang=de,speaker=7]<1", 1, False),
        ("wer_errors[lang=de]<=2", 2, True),
        ("records[lang=de]>=2", 2, True),
        ("max(wer)<=0.5", 1, False),
        ("max(wer[lang=en])<=0.5", 0, True),
        ("min(wer)[lang=de]<=0.5", 0, True),
        ("cer<=0.5", pytest.approx(10 / 597), True),
    ],
)
def test_gate_value(condition, value, passed):
    result = check_gate(RECORDS, condition)
    assert (result["value"], result["passed"]) == (value, passed)


def test_the_worst_record_is_named_and_a_missing_output_is_the_worst():
    assert check_gate(RECORDS, "max(wer)<=0.5")["detail"] == "max(wer) is 1, for record 'de-2'"
    assert not check_gate([RECORDS[0], with_error(RECORDS[1])], "max(wer)<=0.5")["passed"]


@pytest.mark.parametrize("subject", ["wer[lang=fr]", "max(wer[language=de])", "failed[lang=fr]"])
def test_a_gate_that_matches_no_record_fails(subject):
    result = check_gate(RECORDS, f"{subject}<=1")
    assert (result["passed"], result["detail"]) == (False, f"there is no {subject}: no record matches")


def test_a_failure_counts_in_every_group_that_it_may_belong_to():
    assert check_gate([*RECORDS, with_error(RECORDS[1])], "wer[lang=en]==0")["passed"]
    assert not check_gate([*RECORDS, with_error({"id": "unreadable"})], "wer[lang=en]<=0.5")["passed"]


def test_faults_are_counted_and_unchecked_output_does_not_pass():
    clean, unchecked = {"models": {"synth": {}, "check": {}}}, {"models": {"synth": {}}}
    faulty = clean | {"faults": [{"kind": "skipped"}, {"kind": "repeated"}]}
    assert check_gate([clean, {"faults": []}], "faults==0")["passed"]
    assert check_gate([clean, faulty], "faults==0")["detail"] == "faults is 2"
    for records in ([], RECORDS, [unchecked], [clean, unchecked], [clean, with_error(clean)]):
        assert not check_gate(records, "faults==0")["passed"]


@pytest.mark.parametrize(
    ("condition", "passed"),
    [
        ("wer<=baseline", False),
        ("wer<=baseline+0.01", True),
        ("wer <= baseline + 0.9%", False),
        ("wer<=1.5*baseline", True),
        ("wer<=baseline*1.4", False),
        ("wer[lang=de]<=baseline", True),
        ("max(wer)<=baseline", True),
        ("regressions[lang=de]==0", True),
    ],
)
def test_tolerance_against_the_baseline_uses_paired_records(condition, passed):
    records = [create_utterance("en-1", 90, 1), *RECORDS[1:], create_utterance("new", 50, 50)]
    assert check_gate(records, condition, baseline=evaluate_records(RECORDS)[0])["passed"] == passed


def test_a_baseline_gate_is_not_met_by_dropping_records_or_by_an_unscored_baseline():
    baseline = evaluate_records(RECORDS)[0]
    assert "lost: 1" in check_gate(RECORDS[:2], "wer<=baseline+1", baseline=baseline)["detail"]
    assert not check_gate(RECORDS, "cer<=baseline+1", baseline=baseline)["passed"]


@pytest.mark.parametrize(
    "condition",
    ["wer[]<1", "wer[lang]<1", "wer[lang=]<1", "max(wer<1", "max(faults)<1", "wer<baseline", "wer<1 0"],
)
def test_invalid_conditions_are_usage_errors(condition):
    with pytest.raises(UsageError, match="--require"):
        Eval(require=condition)


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["wer", "max(", ")", "[lang=de", "]", ",", "<=", "baseline", *"*+1% "])))
def test_parsing_raises_only_usage_errors(parts):
    with suppress(UsageError):
        assert all(condition.name == "wer" for condition in parse_conditions(["".join(parts)]))


def test_a_metric_that_a_gate_adds_is_in_the_resume_key():
    assert Eval(require="wer<1").get_resume_key() == Eval().get_resume_key()
    assert Eval(require="cer<1").get_resume_key() != Eval().get_resume_key()


def test_a_quoted_value_may_have_a_comma():
    records = [*RECORDS, create_utterance("a", 4, 1, speaker="Smith, J")]
    assert check_gate(records, "wer[speaker=\"Smith, J\",lang='en']<=1")["value"] == 0.25


def test_a_score_sung_without_a_check_fails_the_gate_on_faults():
    record = RECORDS[0] | {"control": "score", "models": {"sing": {}}}
    assert not check_gate([record], "faults==0")["passed"]
    assert check_gate([record | {"models": {"sing": {}, "check": {}}}], "faults==0")["passed"]
