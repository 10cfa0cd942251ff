import numpy as np
import pytest

from lemas_tools import Align, read_records, write_records
from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.records.read import Source
from lemas_tools.runner.run import Shard, run
from tests.conftest import run_lemas


def test_align_gives_the_same_records_in_jobs_in_shards_and_in_one_process(tmp_path, tiny_mms):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, (80_000, 1)).astype(np.float32)
    write_audio(clip := tmp_path / "clip.wav", Audio(noise, 16000))
    record = {"audio": str(clip), "text": "so be it", "lang": "en"}
    records = [record | {"id": n, "duration": 1 + n / 10} for n in range(30)]
    records[7]["audio"] = str(tmp_path / "gone.wav")
    write_records(records, manifest := tmp_path / "in.jsonl.zst")

    options = "--model", tiny_mms, "--device", "cpu", "--jobs", 2, "-o", tmp_path / "jobs.jsonl.gz"
    messages = run_lemas("align", manifest, *options, expected_status=1).stderr
    assert messages.count(" tier: ") == messages.count("gone.wav does not exist") == 1
    stage = Align(model=str(tiny_mms), device="cpu")
    assert list(read_records(tmp_path / "jobs.jsonl.gz")) == (expected := list(stage(records)))
    for index in range(2):
        run(stage, Source([manifest]), tmp_path / "shard.jsonl", Shard(index, 2))
        assert list(read_records(tmp_path / "shard.jsonl")) == expected[index::2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["eval", "--devices", "0", "--device", "cpu"], "leave out --device"),
        (["synth", "--stream", "--jobs", "2"], "takes no --jobs"),
        (["eval", "--summary", "-"], "only one output"),
        (["filter", "--rejects", "-"], "only one output"),
    ],
)
def test_conflicting_options_are_named(arguments, cause):
    assert cause in run_lemas(*arguments, expected_status=2).stderr
