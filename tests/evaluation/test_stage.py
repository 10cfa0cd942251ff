import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.records.read import read_records
from lemas_tools.runner.run import run
from lemas_tools.stages.eval import Eval
from tests.evaluation.conftest import create_utterance, create_words, evaluate_records, generate_tone


@pytest.fixture
def speech_records(wav):
    prompts = [wav("low", generate_tone(200)), wav("high", generate_tone(260))]
    line = {"audio": wav("out", generate_tone(200)), "text": "She has twelve cats."}
    return [line | {"id": str(index), "prompt": prompts[index % 2]} for index in range(12)]


def test_each_model_loads_once_and_each_prompt_is_embedded_once(speech_records, fake_models):
    before = copy.deepcopy(speech_records)
    scored, summary = evaluate_records(speech_records)
    assert fake_models.calls == {"asr": 1, "speaker": 1, "quality": 1, "transcribe": 12, "embed": 12 + 2}
    assert [record["metrics"]["sim"] for record in scored] == [1, 0.5] * 6
    assert (scored[0]["hyp"], scored[0]["lang"]) == ("she has 12 cats", "en")
    assert (summary["wer"], summary["sim"], summary["mos"]) == (0, 0.75, 4)
    assert summary["models"]["asr"]["model"] == "plain-asr"
    assert speech_records == before


def test_a_missing_prompt_fails_only_sim_and_missing_audio_loads_nothing(speech_records, fake_models):
    [scored], summary = evaluate_records([speech_records[0] | {"audio": "gone.wav"}], "wer,sim,mos")
    assert (summary["wer"], summary["sim"], summary["mos"]) == (1, 0, 1)
    assert not fake_models.calls

    [scored], summary = evaluate_records(
        [speech_records[0] | {"prompt": "gone.wav", "metrics": {"sim": 0.9}}]
    )
    assert scored["error"]["code"] == "missing_audio"
    assert (summary["wer"], summary["sim"], summary["counts"]["sim_missing"]) == (0, 0, 1)


def test_other_metrics_stay_and_those_measured_again_are_replaced():
    old = {"mos": 3.5, "mine": "kept", "wer": 1, "wer_stale": 1}
    [scored], summary = evaluate_records([create_utterance("a", 2, metrics=old)], "wer")
    assert scored["metrics"].items() >= {"mos": 3.5, "mine": "kept", "wer": 0}.items()
    assert "wer_stale" not in scored["metrics"]
    assert summary["mos"] == 3.5


def test_a_record_with_no_reference_is_reported_but_is_no_missing_output():
    summary = evaluate_records([create_utterance("a", 2), {"id": "b", "hyp": "um"}], "wer")[1]
    assert (summary["wer"], summary["counts"]["missing"]) == (0, 0)
    assert "no `text`" in summary["warnings"][0]


def run_until_interrupted(count, records, output):
    def iter_chunks():
        yield from ([record] for record in records[:count])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(Eval(), iter_chunks(), output)


def test_the_summary_and_the_watcher_cover_resumed_records(speech_records, fake_models, tmp_path):
    speech_records[1]["audio"] = str(tmp_path / "gone.wav")
    expected, summary = evaluate_records(speech_records)
    run_until_interrupted(7, speech_records, tmp_path / "out.jsonl")
    fake_models.calls.clear()
    watched = []
    stage = Eval(watch=watched.append)
    assert run(stage, [speech_records], tmp_path / "out.jsonl").resumed == 7
    assert fake_models.calls["transcribe"] == 5
    assert stage.summary() == summary
    assert watched == expected == list(read_records(tmp_path / "out.jsonl"))


def test_scores_by_another_model_are_not_resumed(speech_records, fake_models, tmp_path):
    run_until_interrupted(7, speech_records, tmp_path / "out.jsonl")
    fake_models.precision = "int8"
    stage = Eval()
    assert run(stage, [speech_records], tmp_path / "out.jsonl").resumed == 0
    assert stage.summary()["counts"]["records"] == 12


def test_scores_against_a_replaced_reference_are_not_resumed(speech_records, fake_models, tmp_path, wav):
    speech_records[3]["ref"] = {"vocals": wav("vocals", generate_tone(200))}
    run_until_interrupted(7, speech_records, tmp_path / "out.jsonl")
    wav("vocals", generate_tone(300, seconds=1))
    assert run(Eval(), [speech_records], tmp_path / "out.jsonl").resumed == 3


ARBITRARY_VALUES = st.sampled_from(
    [
        None,
        "",
        "a b",
        3,
        -1.5,
        10**400,
        True,
        [],
        [1],
        [{}],
        {"eval": 1},
        {"wer": "x"},
        create_words(("a", 0, 1)),
    ]
)
FIELDS = "id text new_text hyp lang words notes f0 span metrics models error"
RECORDS = st.dictionaries(st.sampled_from(FIELDS.split()), ARBITRARY_VALUES)


@given(st.lists(st.tuples(RECORDS, RECORDS | ARBITRARY_VALUES), max_size=6))
def test_fields_of_any_type_fail_only_their_record(pairs):
    scored, summary = evaluate_records([record | {"ref": ref} for record, ref in pairs])
    assert len(scored) == summary["counts"]["records"] == len(pairs)
    assert "unexpected" not in str(scored)
