import numpy as np
import pytest
import torch

from lemas_tools.errors import RecordError
from lemas_tools.models.distill_mos.loader import QualityModel
from lemas_tools.records.read import read_records
from support.shared_data import get_shared_path
from tests.models.support import RUNTIME, create_harmonic_tone, create_noise, create_silence, read_mono


@pytest.fixture(scope="module")
def model():
    return QualityModel(RUNTIME)


@pytest.mark.parametrize("sample_count", [20_000, 130_000])
def test_scores_equal_those_of_the_reference_segmentation(model, sample_count):
    from distillmos import ConvTransformerSQAModel

    waveform = create_harmonic_tone(np.linspace(100, 250, sample_count)) * np.abs(
        np.sin(np.arange(sample_count, dtype=np.float32) / 1500)
    )
    with torch.inference_mode():
        expected = ConvTransformerSQAModel().eval()(torch.from_numpy(waveform)[None]).item()
    assert model.score(waveform) == pytest.approx(expected, abs=1e-3)


def test_loading_writes_nothing_to_stdout(capsys):
    assert QualityModel(RUNTIME).description["model"] == "distill-mos"
    assert capsys.readouterr().out == ""


def test_silence_has_no_score(model):
    with pytest.raises(RecordError, match="silent"):
        model.score(create_silence(2))


def test_noise_lowers_the_score_of_speech(model):
    clips = read_records(get_shared_path("data/timing/manifest.jsonl"))
    speech = read_mono(next(clip["audio"] for clip in clips if clip["source"] == "ljspeech"))[:80_000]
    assert model.score(speech) > 4 > 3 > model.score(speech + create_noise(5)[: len(speech)])
