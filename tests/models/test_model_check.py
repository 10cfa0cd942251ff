import pytest

from lemas_tools.errors import UsageError
from lemas_tools.model_check.check import CHECK_BY_JOB, check_model
from lemas_tools.models.registry import MODELS
from support.standins.synthesis import write_tiny
from tests.conftest import load_or_skip, parse_jsonl, run_lemas


def test_every_job_has_a_smoke_test():
    assert {spec.job for spec in MODELS} == set(CHECK_BY_JOB)


@pytest.mark.parametrize("name", ["wav2vec2-base", "swift-f0", "kokoro"])
def test_released_weights_pass(name):
    result = load_or_skip(check_model, name)
    assert result["passed"], result


def test_random_weights_fail(tiny_mms, tmp_path):
    [result] = parse_jsonl(run_lemas("models", "check", tiny_mms, "--job", "align", expected_status=1).stdout)
    assert not result["passed"] and not result["findings"][0]["holds"]
    assert not load_or_skip(check_model, str(write_tiny(tmp_path) / "vocos"), "vocoder")["passed"]


def test_unregistered_model_requires_job(tiny_mms):
    with pytest.raises(UsageError, match="--job"):
        check_model(str(tiny_mms))
