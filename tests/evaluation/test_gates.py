"""Gates fail closed: no failed, missing or unscored output lets one pass."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.evaluation.catalog import METRIC_BY_FIGURE, METRICS
from lemas_tools.evaluation.render import render_junit, render_markdown
from lemas_tools.report.page import Report
from tests.evaluation.conftest import (
    create_utterance,
    create_words,
    evaluate_records,
    generate_tone,
    with_error,
)
from tests.evaluation.test_summary import create_system_output, is_gate_met

OPINION_METRICS = ("dnsmos", "utmos", "singmos", "sheet")
GOOD_SCORES = {"wer": 0, "sim": 0.9, "mos": 4.5, "ffe": 0, "mcd": 2, "timing": 10, "notes": 1, "sdr": 20}
GOOD_SCORES |= {"cer": 0, "der": 0, "stoi": 0.9} | dict.fromkeys(OPINION_METRICS, 4.5)
BAD_SCORES = {"wer": 1, "sim": 0.4, "mos": 2, "ffe": 0.6, "mcd": 9, "timing": 300, "notes": 0.2, "sdr": 2}
BAD_SCORES |= {"cer": 1, "der": 0.6, "stoi": 0.4} | dict.fromkeys(OPINION_METRICS, 2)
each_metric = pytest.mark.parametrize("name", [metric.name for metric in METRICS])


def create_scored(name, record_count, bad_count=0):
    return [
        {"id": str(index), "metrics": {name: (BAD_SCORES if index < bad_count else GOOD_SCORES)[name]}}
        for index in range(record_count)
    ]


@each_metric
def test_records_that_failed_before_gaining_a_reference_are_missing(name):
    midpoint = (GOOD_SCORES[name] + BAD_SCORES[name]) / 2
    gate = f"{name}{'>=' if METRIC_BY_FIGURE[name].higher_is_better else '<='}{midpoint}"
    assert is_gate_met(create_scored(name, 1), gate)
    records = [*create_scored(name, 1), with_error({"id": "b"}), with_error({"id": "c"})]
    summary = evaluate_records(records, require=[gate, "missing==0"])[1]
    assert [result["passed"] for result in summary["gates"]] == [False, False]
    assert summary["counts"][f"{name}_missing"] == summary["counts"]["missing"] == 2


@pytest.mark.parametrize("metrics", [None, "none", "sim"])
@pytest.mark.parametrize("records", [[], [with_error({"id": "a"})], [{"id": "a", "text": "Hi."}]])
def test_missing_is_not_zero_without_outputs(records, metrics):
    assert not is_gate_met(records, "missing==0", metrics)


def test_a_failure_without_text_is_not_outweighed_by_a_long_record():
    assert is_gate_met([create_utterance("a", 100), with_error(create_utterance("b", 2))], "wer<=0.05")
    assert not is_gate_met([create_utterance("a", 100), with_error({"id": "b"})], "wer<=0.05")


@pytest.mark.parametrize("gate", ["wer_substitutions<=0", "wer_insertions<1", "wer>=0.1"])
def test_a_gate_that_a_missing_output_helps_fails(gate):
    assert not is_gate_met([create_utterance("a", 2), with_error(create_utterance("b", 2))], gate)


def test_a_figure_that_some_records_lack_fails_its_gate():
    voiced, silent = {"metrics": {"ffe": 0, "ffe_gpe": 0}}, {"metrics": {"ffe": 1}}
    assert is_gate_met([voiced], "ffe_gpe<=0.1")
    assert not is_gate_met([voiced, silent], "ffe_gpe<=0.1")


def test_timing_is_not_met_by_dropping_words():
    words = create_words(
        *((word, index, index + 1) for index, word in enumerate(["we", "saw", "it", "there"]))
    )
    complete = {"id": "a", "words": words, "ref": {"words": words}}
    partial = complete | {"words": words[:1]}
    assert is_gate_met([complete], "timing<=20")
    assert not is_gate_met([partial], "timing<=20")
    assert not is_gate_met([partial], "regressions==0", baseline=evaluate_records([complete])[0])


@each_metric
@pytest.mark.parametrize(("bad_count", "record_count"), [(1, 1), (2, 8), (5, 8), (5, 1000)])
def test_a_few_collapsed_records_are_a_regression(name, bad_count, record_count):
    baseline = create_scored(name, record_count)
    assert is_gate_met(baseline, "regressions==0", baseline=baseline)
    assert not is_gate_met(create_scored(name, record_count, bad_count), "regressions==0", baseline=baseline)


def test_small_or_balanced_changes_are_noise_and_a_large_mean_change_is_not():
    baseline = evaluate_records(create_system_output([0, 0, 20, 1]))[0]
    assert is_gate_met(create_system_output([1, 1, 20, 1]), "regressions==0", baseline=baseline)
    assert is_gate_met(create_system_output([20, 0, 0, 1]), "regressions==0", baseline=baseline)
    assert not is_gate_met(create_system_output([4, 4, 20, 4]), "regressions==0", baseline=baseline)


@each_metric
@pytest.mark.parametrize("replacement", [None, {}, with_error({})], ids=["absent", "unscored", "failed"])
def test_a_lost_record_is_a_regression(name, replacement):
    baseline = create_scored(name, 20)
    records = baseline[:19] + ([] if replacement is None else [replacement | {"id": "19"}])
    summary = evaluate_records(records, baseline=baseline)[1]
    assert (summary["counts"]["regressions"], summary["baseline"]["metrics"][name]["records_lost"]) == (1, 1)


def test_a_lost_metric_is_a_regression_unless_it_was_deselected(tmp_path):
    records = create_system_output([0, 1])
    baseline = evaluate_records([record | {"metrics": {"sim": 0.9}} for record in records])[0]
    assert is_gate_met(records, "regressions==0", "wer", baseline=baseline)
    summary = evaluate_records(records, baseline=baseline, require="regressions==0")[1]
    Report("run").write(tmp_path / "report.html", summary)
    for report in (render_markdown(summary), render_junit(summary), (tmp_path / "report.html").read_text()):
        assert "worse: 2 lost" in report


@pytest.mark.parametrize("preset", ["lemas", "seed-tts"])
@pytest.mark.parametrize("text", ["", "…"])
def test_insertions_against_an_empty_reference_are_pooled(text, preset):
    empty = {"id": "b", "lang": "de", "text": text, "hyp": "danke sehr"}
    summary = evaluate_records([create_utterance("a", 10, 1), empty], "wer", preset=preset)[1]
    assert (summary["wer_pooled"], summary["counts"]["wer_units"]) == (0.3, 10)
    assert summary["by"]["lang"]["de"]["wer_pooled"] == evaluate_records([empty])[1]["wer"] == 2
    assert not is_gate_met([empty], "regressions==0", baseline=evaluate_records([empty | {"hyp": ""}])[0])


@given(st.integers(0, 3), st.integers(0, 3))
def test_the_parts_of_ffe_add_up(scored_count, failed_count):
    scored = {"metrics": {"ffe": 0.3, "ffe_pitch": 0.1, "ffe_voicing": 0.2}}
    summary = evaluate_records([scored] * (scored_count + 1) + [with_error({})] * failed_count)[1]
    assert summary["ffe_pitch"] + summary["ffe_voicing"] == pytest.approx(summary["ffe"])


def test_a_cover_is_scored_on_its_vocals(wav, fake_models):
    vocals = wav("vocals", generate_tone(200))
    record = {"audio": vocals, "prompt": vocals, "ref": {"audio": vocals, "vocals": vocals}}
    cover = record | {"audio": wav("mix", generate_tone(200) + 2 * generate_tone(290)), "vocals": vocals}
    (expected, actual), _ = evaluate_records([record, cover])
    assert actual["metrics"] == expected["metrics"] and actual["audio"] == cover["audio"]
    assert {"sim", "ffe", "mcd", "sdr"} <= actual["metrics"].keys()


@pytest.mark.parametrize("offset", [0, 2])
def test_an_edit_is_compared_with_its_span_of_the_original(wav, fake_models, offset):
    original = generate_tone(290, 5)
    original[offset * 16_000 : (offset + 1) * 16_000] = generate_tone(200, 1)
    record = {
        "audio": wav("edited", generate_tone(200)),
        "original": wav("talk", original),
        "original_offset": offset,
    }
    record["edits"] = [{"start": 0.2, "end": 0.8, "new_start": 0.2, "new_end": 0.3}]
    assert evaluate_records([record], "sim")[1]["sim"] == 1
