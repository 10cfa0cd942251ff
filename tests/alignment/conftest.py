import pytest

from lemas_tools import Align
from tests.alignment import tones
from tests.conftest import load_or_skip


@pytest.fixture
def tone_aligner(monkeypatch, tmp_path_factory):
    """A factory of `Align` stages that use the model of `tones.py`."""
    monkeypatch.setattr("lemas_tools.stages.align.load_ctc", lambda *_: tones.MODEL)
    return lambda **options: Align(model=str(tmp_path_factory.mktemp("model")), device="cpu", **options)


@pytest.fixture
def align_tones(tone_aligner, tmp_path):
    def align(samples, text, lang="en", **options):
        results = list(tone_aligner(**options)([tones.write_record(tmp_path, samples, text, lang)]))
        return results if options.get("segment") else results[0]

    return align


@pytest.fixture(scope="session")
def light_aligner():
    return load_or_skip(Align, tier="light", asr_model="whisper-tiny")
