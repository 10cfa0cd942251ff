from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.conversations import compose_conversation
from benchmarks.speakers import count_correct_words
from lemas_tools import Diarize, read_records
from lemas_tools.errors import UsageError
from lemas_tools.runner.executor import LocalExecutor
from lemas_tools.runner.run import run
from support.shared_data import get_shared_path
from tests.alignment.tones import write_record
from tests.conftest import load_or_skip
from tests.models.support import write_ecapa


def create_stage(**options):
    return load_or_skip(Diarize, tier="light", device="cpu", **options)


def get_speakers(record):
    return {turn["speaker"] for turn in record["turns"]}


def create_future(value):
    future = Future()
    future.set_result(value)
    return future


@pytest.fixture(scope="module")
def write_conversation(tmp_path_factory):
    get_shared_path("data")
    directory = tmp_path_factory.mktemp("conversations")
    return lambda *arguments, **options: compose_conversation("tuning", *arguments, **options).write(
        directory
    )


@pytest.mark.parametrize(("speaker_count", "defects"), [(1, ()), (3, ()), (2, ("noise", "band"))])
def test_speakers_are_found(write_conversation, speaker_count, defects):
    record = write_conversation(speaker_count, 0, 35, defects)
    (result,) = create_stage()([record])
    assert len(get_speakers(result)) == speaker_count
    assert count_correct_words(record["ref"]["words"], result["turns"]) > 0.95 * len(record["ref"]["words"])


def test_overlap_is_two_turns(write_conversation):
    def find_overlapped_times(turns):
        times = np.arange(0, 45, 0.1)
        return set(times[sum((turn["start"] < times) & (times < turn["end"]) for turn in turns) > 1])

    (result,) = create_stage()([write_conversation(2, 1, 35, ("overlap",))])
    expected, actual = find_overlapped_times(result["ref"]["turns"]), find_overlapped_times(result["turns"])
    assert len(expected & actual) > max(len(expected), len(actual)) / 3


@pytest.mark.parametrize("speakers", [1, 3])
def test_speakers_option_sets_the_count(write_conversation, speakers):
    (result,) = create_stage(speakers=speakers)([write_conversation(2, 0, 12)])
    assert len(get_speakers(result)) == speakers


def test_ecapa_stand_in_embeds_batches(write_conversation, tmp_path):
    (result,) = create_stage(model=str(write_ecapa(tmp_path)), speakers=2)([write_conversation(2, 0, 8)])
    assert len(get_speakers(result)) == 2


def test_link_is_the_same_in_one_process_in_workers_and_after_resuming(write_conversation, tmp_path):
    record = write_conversation(2, 0, 30)
    halves = [record | {"id": f"half{index}", "offset": 15 * index, "duration": 15} for index in range(2)]
    unlinked = list(create_stage()(halves))
    assert not get_speakers(unlinked[0]) & get_speakers(unlinked[1])
    linked = list(create_stage(link=True)(unlinked))
    assert [get_speakers(result) for result in linked] == [get_speakers(unlinked[0])] * 2

    worker = create_stage(link=True)
    pool = SimpleNamespace(
        profile=create_future(("diarize", None)),
        map_chunks=lambda _, chunks: LocalExecutor().map_chunks(worker, chunks),
    )
    assert list(Diarize.create_distributed(lambda **_: pool, link=True)(unlinked)) == linked

    def interrupt_input():
        yield unlinked[:1]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(create_stage(link=True), interrupt_input(), output := tmp_path / "out.jsonl")
    assert run(create_stage(link=True), [unlinked], output).resumed == 1
    assert list(read_records(output)) == linked


def test_silence_has_no_turns_and_a_missing_file_fails_its_record(tmp_path):
    silence = write_record(tmp_path, np.zeros(32000, np.float32), "")
    silent, missing = create_stage(link=True)([silence, {"id": "gone", "audio": str(tmp_path / "gone.wav")}])
    assert silent["turns"] == []
    assert missing["error"]["code"] == "missing_audio"


def test_invalid_speaker_count_is_a_usage_error():
    with pytest.raises(UsageError, match="speakers is 0"):
        Diarize(speakers=0)
