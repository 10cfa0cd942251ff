import pytest

from lemas_tools.models.runtime import Runtime
from lemas_tools.takes.checker import TakeChecker
from tests.alignment import tones


@pytest.fixture
def tone_checker(monkeypatch, tmp_path):
    """A `TakeChecker` whose CTC model is the synthetic tone model."""
    monkeypatch.setattr("lemas_tools.takes.checker.load_ctc", lambda *_: tones.MODEL)
    return TakeChecker(Runtime.choose("light", "cpu"), str(tmp_path))
