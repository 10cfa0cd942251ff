from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from lemas_tools.audio.f0 import F0
from lemas_tools.evaluation.metric_models import MetricModels
from lemas_tools.stages.eval import Eval

SAMPLE_RATE = 16_000


def evaluate_records(records, metrics=None, **options):
    """The scored records and their summary."""
    stage = Eval(metrics, **options)
    return list(stage(records)), stage.summary()


def create_utterance(name, word_count, error_count=0, **fields):
    hyp = " ".join(["wrong"] * error_count + ["right"] * (word_count - error_count))
    return {"id": name, "lang": "en", "text": " ".join(["right"] * word_count), "hyp": hyp, **fields}


def with_error(record, stage="synth"):
    return record | {"error": {"stage": stage, "code": "broken", "message": "it broke"}}


def create_words(*words):
    return [{"word": word, "start": start, "end": end} for word, start, end in words]


def generate_tone(hz, seconds=0.5, sample_rate=SAMPLE_RATE):
    return (0.3 * np.sin(2 * np.pi * hz * np.arange(int(seconds * sample_rate)) / sample_rate)).astype(
        np.float32
    )


@pytest.fixture
def wav(tmp_path):
    def write(name, samples, rate=SAMPLE_RATE):
        path = tmp_path / f"{name}.wav"
        path.parent.mkdir(exist_ok=True)
        soundfile.write(path, samples, rate, subtype="FLOAT")
        return str(path)

    return write


@pytest.fixture
def fake_models(monkeypatch):
    """Fake metric models that use only a tone's frequency, and count their calls."""
    calls = Counter()
    state = SimpleNamespace(calls=calls, precision="float32")

    def detect_hz(samples):
        return float(np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples))

    def transcribe(blocks, lang):
        calls["transcribe"] += 1
        return "she has 12 cats", lang or "en"

    def embed(samples):
        calls["embed"] += 1
        angle = np.radians(detect_hz(samples))
        return np.array([np.cos(angle), np.sin(angle)])

    def track(samples):
        times = np.arange(0, len(samples) / SAMPLE_RATE, 0.01)
        return F0(times, np.full(len(times), detect_hz(samples)))

    def load(self, job):
        calls[job] += 1
        self.runtime = SimpleNamespace(concurrency=4)
        model = SimpleNamespace(transcribe=transcribe, embed=embed, track=track, score=lambda _: 4.0)
        return model, {"model": f"plain-{job}", "precision": state.precision}

    monkeypatch.setattr(MetricModels, "_load_and_log", load)
    return state
