"""Which metrics score singing, and the levels that accompany `sim`."""

import jiwer
import pytest

from lemas_tools.evaluation.sim_levels import SIM_LEVELS
from tests.evaluation.conftest import evaluate_records, generate_tone


@pytest.fixture
def speech(wav, fake_models):
    return {"id": "speech", "audio": wav("tone", generate_tone(220))}


def test_singing_has_no_mos_by_default_and_is_not_missing(speech):
    records = [speech, speech | {"id": "song", "models": {"sing": {}}}]
    scored, summary = evaluate_records(records, require="mos>=4")
    assert [record.get("metrics") for record in scored] == [{"mos": 4}, None]
    assert summary["gates"][0]["passed"] and summary["counts"]["missing"] == 0
    assert [warning.partition(",")[0] for warning in summary["warnings"]] == ["mos is valid for speech only"]
    assert not evaluate_records(records[1:], require="mos>=4")[1]["gates"][0]["passed"]

    baseline, summary = evaluate_records(records, "mos")
    assert summary["counts"]["mos_scored"] == 2
    assert evaluate_records(records, baseline=baseline)[1]["counts"]["regressions"] == 0


def test_sim_has_the_levels_of_its_kind_of_audio(speech, monkeypatch):
    monkeypatch.setitem(SIM_LEVELS, "plain-speaker", levels := SIM_LEVELS["resemblyzer"])
    record = speech | {"prompt": speech["audio"]}
    scored, summary = evaluate_records([record, record | {"singing": True}], "sim")
    assert [record["metrics"] for record in scored] == [
        {"sim": 1, **levels[kind]._asdict()} for kind in ("speech", "singing")
    ]
    assert "sim_different_speaker" in summary and list(summary["intervals"]) == ["sim"]


def test_the_soulx_singer_preset_has_every_column_of_the_paper(speech, monkeypatch):
    monkeypatch.setattr("lemas_tools.evaluation.metrics.mcd.compute_mcd", lambda *_: 5.0)
    record = speech | {"text": "la", "prompt": speech["audio"], "ref": {"audio": speech["audio"]}}
    summary = evaluate_records([record], preset="soulx-singer")[1]
    assert {"wer", "sim", "ffe", "mcd", "singmos", "sheet"} <= set(summary) and "mos" not in summary


def test_cer_shares_the_transcript_of_wer(speech, fake_models):
    (scored,), _ = evaluate_records([speech | {"text": "She had twelve hats.", "lang": "en"}], "cer")
    assert scored["metrics"]["cer"] == jiwer.cer("she had twelve hats", "she has twelve cats")
    assert scored["metrics"]["wer"] == 0.5 and fake_models.calls["transcribe"] == 1
    assert (
        evaluate_records([{"text": "你好，世界", "hyp": "你 号 世界", "lang": "zh"}], "cer")[1]["cer"] == 0.25
    )
