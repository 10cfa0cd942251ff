import logging
import sys

import numpy as np
import pytest
import soundfile

from tests.conftest import as_jsonl
from tests.training import toy


def write_toy_corpus(directory, count=60, letters="abc"):
    random, records = np.random.default_rng(count), []
    for number in range(count):
        samples = 0.3 * random.standard_normal(toy.BANDS * random.integers(36, 80))
        soundfile.write(directory / f"{number}.wav", samples, 8000)
        record = {"id": f"clip{number:02}", "audio": f"{number}.wav", "text": letters[number % len(letters)]}
        records.append(record | {"lang": "en" if number % 5 else "de", "speaker": number % 3})
    (directory / "corpus.jsonl").write_text(as_jsonl(records), encoding="utf-8")
    return directory / "corpus.jsonl"


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    return write_toy_corpus(tmp_path_factory.mktemp("toy"))


@pytest.fixture
def train_toy(monkeypatch, toy_corpus, tmp_path, caplog):
    """`train` with the toy as `tts`, in a temporary run directory, which it returns."""
    from lemas_tools.stages.train import train

    monkeypatch.setitem(sys.modules, "lemas_tools.training.tts", toy)
    caplog.set_level(logging.INFO, "lemas_tools")

    def run_training(name="run", records=toy_corpus, config="tiny", **options):
        train("tts", records, tmp_path / name, config, **{"device": "cpu", "precision": "float32"} | options)
        return tmp_path / name

    return run_training
