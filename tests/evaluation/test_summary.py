from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lemas_tools.errors import UsageError
from lemas_tools.evaluation.bootstrap import compute_confidence_interval, compute_weighted_mean
from lemas_tools.evaluation.render import render_junit, render_markdown, to_printable
from lemas_tools.stages.eval import Eval
from tests.evaluation.conftest import create_utterance, create_words, evaluate_records, with_error

WORDS = create_words(("a", 0, 1))
ON_TIME = {"id": "on time", "words": WORDS, "ref": {"words": WORDS}}


def create_system_output(errors):
    return [create_utterance(str(index), 20, int(count)) for index, count in enumerate(errors)]


def is_gate_met(records, condition, metrics=None, **options):
    return evaluate_records(records, metrics, require=condition, **options)[1]["gates"][0]["passed"]


@pytest.mark.parametrize("count", [300, 50_000])
def test_an_interval_matches_the_normal_approximation(count):
    values = np.random.default_rng(1).normal(3, 2, count)
    low, high = compute_confidence_interval(compute_weighted_mean, np.array([values, np.ones(count)]), seed=0)
    assert low < values.mean() < high
    assert high - low == pytest.approx(2 * 1.96 * values.std() / np.sqrt(count), rel=0.1)


def test_intervals_follow_the_seed():
    records = create_system_output(np.random.default_rng(0).integers(20, size=40))
    first, again, other = (evaluate_records(records, seed=seed)[1]["intervals"] for seed in (1, 1, 2))
    assert first == again != other


def test_breakdowns_include_missing_outputs():
    records = [
        create_utterance("a", 4, 1, team={"name": "x"}),
        with_error(create_utterance("b", 4, lang="de")),
    ]
    by = evaluate_records(records, by=["lang", "lang+team.name"])[1]["by"]
    assert {lang: (group["records"], group["wer"]) for lang, group in by["lang"].items()} == {
        "de": (1, 1),
        "en": (1, 0.25),
    }
    assert list(by["lang+team.name"]) == ["de+(none)", "en+x"]


@given(st.lists(st.integers(0, 20), min_size=1, max_size=6), st.data())
def test_a_failure_never_improves_wer(errors, data):
    records = create_system_output(errors)
    before = evaluate_records(records)[1]
    index = data.draw(st.integers(0, len(records) - 1))
    records[index] = with_error(records[index] | {"metrics": {"wer": 0}})
    after = evaluate_records(records, "wer")[1]
    assert after["wer"] >= before["wer"] and after["wer_mean"] >= before["wer_mean"]
    assert after["counts"]["missing"] == 1


def test_scored_shards_pool_to_the_unsharded_summary():
    records = [*create_system_output([1, 5, 0, 2]), with_error(create_utterance("lost", 3))]
    shards = evaluate_records(records[:2])[0] + evaluate_records(records[2:])[0]
    assert evaluate_records(shards, "none") == evaluate_records(records)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("wer<=0.15", True),
        ("wer<0.15", False),
        (" WER <= 15 % ", True),
        ("wer_errors==6", True),
        ("records>=3", False),
        ("sim>=0", False),
    ],
)
def test_gates(condition, expected):
    assert is_gate_met(create_system_output([2, 4]), condition) is expected


def test_a_gate_is_not_met_by_leaving_outputs_out():
    assert is_gate_met([ON_TIME], "timing<=20")
    assert not is_gate_met([ON_TIME, with_error(ON_TIME)], "timing<=20")
    assert not is_gate_met([ON_TIME, ON_TIME | {"words": None}], "timing<=20")
    assert not is_gate_met([with_error(create_utterance("a", 2))], "wer<=1")
    assert not is_gate_met([create_utterance("a", 2), with_error({"id": "line 2"}, "read")], "wer<=0.3")
    assert not is_gate_met([], "wer<=1")


@pytest.mark.parametrize(
    "options",
    [
        {"require": "wer"},
        {"require": "wer<=0,05"},
        {"require": "wer<=nan"},
        {"require": "speed>1"},
        {"require": "regressions==0"},
        {"require": "sim>0.5", "metrics": "wer"},
        {"metrics": "wer,pesq"},
        {"preset": "other"},
        {"by": "a b"},
        {"baseline": [create_utterance("unscored", 2)]},
    ],
)
def test_bad_options_are_refused_before_any_work(options):
    with pytest.raises(UsageError):
        Eval(**options)


def test_pairing_detects_a_change_smaller_than_the_between_record_variance():
    errors = np.random.default_rng(0).integers(1, 18, 30)
    old = evaluate_records(create_system_output(errors))[0]

    def compare_with_baseline(new):
        return evaluate_records(create_system_output(new)[::-1], baseline=old, require="regressions==0")[1]

    better, worse = compare_with_baseline(errors - 1), compare_with_baseline(errors + 1)
    noisy = compare_with_baseline(errors + np.resize([1, -1, 0, 1, -1, 1], 30))
    outcomes = [summary["baseline"]["metrics"]["wer"]["verdict"] for summary in (better, worse, noisy)]
    assert outcomes == ["better", "worse", "within noise"]
    assert [summary["gates"][0]["passed"] for summary in (better, worse, noisy)] == [True, False, True]
    assert worse["baseline"]["metrics"]["wer"]["difference"] == 0.05
    assert worse["intervals"]["wer"][0] < worse["baseline"]["metrics"]["wer"]["baseline"]


def test_a_small_sample_is_not_significant_and_unpaired_ones_are_counted():
    comparison = evaluate_records(
        create_system_output([5, 5]), baseline=evaluate_records(create_system_output([0, 0, 0]))[0]
    )[1]["baseline"]
    assert (comparison["paired"], comparison["only_in_baseline"]) == (2, 1)
    assert not comparison["metrics"]["wer"]["beyond_noise"]


def test_losing_an_output_that_has_no_worst_score_is_a_regression():
    hard = ON_TIME | {"id": "hard"}
    assert not is_gate_met(
        [ON_TIME, with_error(hard)], "regressions==0", baseline=evaluate_records([ON_TIME, hard])[0]
    )


@given(st.text("ab_*`|\\<>&#[]()!~:;\n\x00\x1b\ufffe", min_size=1, max_size=12))
def test_user_text_is_escaped(name):
    name = f"x{name}x"
    summary = evaluate_records([with_error(create_utterance(name, 2))], "wer", by="id", require="wer<=0")[1]
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render_markdown(summary))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    assert [child.content for child in inline].count(to_printable(name)) == 2

    suite = ElementTree.fromstring(render_junit(summary)).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert to_printable(name) in suite.findall("testcase")[1].findtext("system-out")
