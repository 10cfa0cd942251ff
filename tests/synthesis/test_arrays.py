"""Audio in memory, as input of any stage and as output of those that generate it."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from lemas_cli.separate import app
from lemas_tools import Filter, Synth, write_records
from lemas_tools.audio.array import parse_audio_array, read_audio_array
from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.write import write_audio
from lemas_tools.errors import UsageError
from lemas_tools.records.arrays import wrap_array
from lemas_tools.records.schema import get_audio_span
from lemas_tools.runner.destination import WritingStage
from lemas_tools.runner.stage import Stage
from lemas_tools.stages.options import AudioOutputOptions
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.synthesis.schedules import FlowSampling
from tests.synthesis.conftest import UNCHECKED

PCM = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 4000), dtype=np.int16)
STEREO = PCM / 2**15


class FrameCounter(Stage):
    name = "count"

    def apply(self, record):
        return [record | {"frame_count": len(read_audio(*get_audio_span(record)).samples)}]


class Inverter(WritingStage):
    name = "invert"

    def __init__(self, directory=None):
        super().__init__(AudioOutputOptions(folder=directory).create_destination())

    def make(self, record):
        samples, sample_rate = read_audio(source := get_audio_span(record)[0])
        path = self.destination.allocate_audio_path(record)
        write_audio(path, Audio(-samples, sample_rate), "FLOAT")
        return [record | {"audio": str(path), "original": source}]


class IndexOnlyDecoder:
    def __getitem__(self, name):
        return {"array": STEREO, "sampling_rate": 8000}[name]


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.mark.parametrize(
    "array",
    [
        *(STEREO, STEREO.T, STEREO.tolist(), torch.tensor(STEREO, requires_grad=True)),
        *(PCM, PCM.tolist(), PCM.astype(np.int32) << 16, torch.from_numpy(PCM)),
    ],
)
def test_every_array_type_gives_the_same_samples(array):
    samples, sample_rate = parse_audio_array({"array": array, "sampling_rate": np.int64(8000), "path": None})
    assert sample_rate == 8000 and samples.dtype == np.float32 and np.array_equal(samples, STEREO.T)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 6), st.integers(7, 300), st.integers(1000, 96000))
def test_an_array_round_trips_through_its_file(channel_count, frame_count, sample_rate):
    array = np.random.default_rng(0).normal(size=(channel_count, frame_count)).astype(np.float32).squeeze()
    wrapped = pickle.loads(pickle.dumps(wrap_array({"array": array, "sampling_rate": sample_rate})))
    actual = read_audio_array(wrapped)
    assert actual["sampling_rate"] == sample_rate and np.array_equal(actual["array"], array)


def test_the_file_of_an_array_has_no_timestamp():
    array = wrap_array({"array": STEREO, "sampling_rate": 8000})
    assert b"PEAK" not in Path(array).read_bytes()  # the chunk in which libsndfile stores the time


def test_a_reading_stage_returns_its_input_and_leaves_no_file(temporary_directory):
    audio = {"array": STEREO, "sampling_rate": 8000, "path": "absent.wav"}
    records = [{"audio": audio}, {"audio": audio, "duration": 0.25}, {"audio": IndexOnlyDecoder()}]
    results = list(FrameCounter()(records))
    assert [result["frame_count"] for result in results] == [4000, 2000, 4000]
    assert type(results[0]["audio"]) is dict and results[0]["audio"]["array"] is STEREO
    assert not list(temporary_directory.iterdir())


def test_a_stream_of_arrays_keeps_few_files(temporary_directory):
    records = ({"audio": {"array": STEREO * index, "sampling_rate": 8000}} for index in range(20))
    assert max(len(list(temporary_directory.iterdir())) for _ in FrameCounter()(records)) <= 2


@pytest.mark.parametrize(
    ("audio", "code", "message"),
    [
        ({"array": [0.0, 0.1]}, "bad_audio", "`sampling_rate` must be"),
        ({"array": [], "sampling_rate": 8000}, "empty_audio", "no samples"),
        ({"array": [[0.0], [0.0, 0.1]], "sampling_rate": 8000}, "bad_audio", "must be numbers"),
        ({"array": np.zeros((1, 2, 9)), "sampling_rate": 8000}, "bad_audio", "shape (1, 2, 9)"),
        ({"array": [0.0, np.nan], "sampling_rate": 8000}, "bad_audio", "the array contains samples that"),
        ({"path": "a.wav", "bytes": None}, "bad_field", "`audio` must be"),
    ],
)
def test_an_invalid_array_fails_only_its_record(audio, code, message):
    failed, valid = Inverter()([{"audio": audio}, {"audio": {"array": STEREO, "sampling_rate": 8000}}])
    assert failed["error"]["code"] == code and message in failed["error"]["message"] and "error" not in valid


def test_a_writing_stage_without_a_directory_returns_arrays(temporary_directory):
    record = {"id": "same", "audio": {"array": STEREO, "sampling_rate": 8000}}
    first, second = Inverter()(Filter(defaults=False)(Inverter()([record, record])))
    assert np.array_equal(first["audio"]["array"], STEREO) and first["audio"]["sampling_rate"] == 8000
    assert np.array_equal(second["original"]["array"], -STEREO)
    assert not list(temporary_directory.iterdir())


def test_arrays_without_ids_get_distinct_files_and_a_rerun_replaces_them(tmp_path):
    other = STEREO.copy()
    other[0, 2000] = 0  # absent from the abbreviated `repr`
    records = [{"audio": {"array": array, "sampling_rate": 8000}} for array in (STEREO, other)]
    first, second = ([result["audio"] for result in Inverter(tmp_path)(records)] for _ in range(2))
    assert first == second and len(set(first)) == 2 and all(Path(path).exists() for path in first)


def test_synth_gives_the_same_audio_with_arrays_as_with_files(tiny_tts, voice, tmp_path, temporary_directory):
    options = {"model": str(tiny_tts), "takes": UNCHECKED, "full": FullOptions(FlowSampling(steps=2))}
    records, prompt = [{"text": "Hi there.", "lang": "en"}], read_audio_array(voice["prompt"])
    [expected] = Synth(tmp_path, **options, **voice)(records)
    stage = Synth(**options, **voice | {"prompt": prompt})
    [actual] = stage(records)
    assert np.array_equal(actual["audio"]["array"], read_audio(expected["audio"]).samples[:, 0])
    assert actual["prompt"]["array"] is prompt["array"] and not list(temporary_directory.glob("lemas*"))
    with pytest.raises(UsageError, match="output directory"):
        write_records([actual], tmp_path / "out.jsonl")


def test_a_command_still_needs_an_output_location(tmp_path):
    (tmp_path / "song.wav").touch()
    assert "-d DIR" in str(CliRunner().invoke(app, [str(tmp_path / "song.wav")]).exception)
