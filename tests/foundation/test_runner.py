import pickle
import threading
import time
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import RecordError, UnavailableError, UsageError
from lemas_tools.records.schema import mark_failed
from lemas_tools.records.state import RecordState, is_new_failure, with_state
from lemas_tools.runner.batcher import Batcher
from lemas_tools.runner.journal import hash_input_record
from lemas_tools.runner.run import Shard, run
from lemas_tools.runner.stage import Stage

RECORDS = [{"id": number} for number in range(1000)]


class Doubler(Stage):
    """Record n becomes n % 3 records. Every hundredth fails, and `abort_id` ends the run."""

    name = "double"

    def __init__(self, concurrency=4, factor=2, abort_id=None):
        self.concurrency, self.factor, self.abort_id, self.processed_ids = concurrency, factor, abort_id, []

    def get_resume_key(self):
        return {"factor": self.factor}

    def apply(self, record):
        self.processed_ids.append(record["id"])
        if record["id"] == self.abort_id:
            raise UnavailableError("the device was lost")
        if record["id"] % 100 == 50:
            raise RecordError("scripted", "every hundredth fails")
        time.sleep(record["id"] % 7 / 1e5)
        return [
            record | {"value": self.factor * record["id"], "part": part} for part in range(record["id"] % 3)
        ]


def test_threads_keep_the_order():
    assert list(Doubler(concurrency=8)(RECORDS)) == list(Doubler(concurrency=1)(RECORDS))


def test_input_is_streamed():
    stage = Doubler()
    assert [record["id"] for record in islice(stage({"id": n} for n in count()), 3)] == [1, 2, 2]
    assert len(stage.processed_ids) < 50


def test_a_stalled_input_delays_no_result():
    has_result = threading.Event()

    def generate_records():
        yield {"id": 1}
        assert has_result.wait(30)

    results = Doubler()(generate_records())
    assert next(results)["id"] == 1
    has_result.set()
    assert not list(results)


def test_failed_records_pass_on_untouched_and_a_bug_fails_one_record():
    earlier = {"id": 1, "error": {"stage": "align", "code": "x", "message": "y"}}
    passed, broken, valid = Doubler()([earlier, {"id": "text"}, {"id": 4}])
    assert passed == earlier
    assert (broken["error"]["code"], valid["value"]) == ("unexpected", 8)


def test_a_new_failure_survives_merging_and_pickling():
    record = mark_failed({"id": 1}, "align", RecordError("code", "message"))
    assert all(
        map(is_new_failure, [record | {"lang": "en"}, record.copy(), pickle.loads(pickle.dumps(record))])
    )
    assert not any(map(is_new_failure, [dict(record), record | {"error": None}]))


def test_the_journal_key_covers_the_file_naming_state():
    states = [
        RecordState(),
        RecordState(is_nested=True),
        RecordState(is_duplicate=True),
        RecordState(stem_suffix="-a"),
    ]
    records = [{"id": 1}, *(with_state({"id": 1}, state) for state in states)]
    assert len(set(map(hash_input_record, records))) == len(records)


@pytest.fixture
def killed_run(tmp_path):
    """The output of a run that died at record 600, and what a complete run writes."""
    summary = run(Doubler(), [RECORDS], tmp_path / "reference.jsonl")
    assert (summary.read, summary.failed) == (1000, 10)
    with pytest.raises(UnavailableError):
        run(Doubler(abort_id=600), [RECORDS], tmp_path / "out.jsonl")
    assert not (tmp_path / "out.jsonl").exists()
    return tmp_path / "out.jsonl", (tmp_path / "reference.jsonl").read_bytes()


@pytest.mark.parametrize("truncated", ["partial", "journal"])
def test_a_rerun_redoes_only_the_truncated_record(killed_run, truncated):
    output, reference = killed_run
    file = output.with_name(f"out.jsonl.{truncated}")
    file.write_bytes(file.read_bytes()[:-5])
    summary = run(stage := Doubler(), [RECORDS], output)
    assert sorted(stage.processed_ids) == list(range(599, 1000))
    assert (summary.read, summary.resumed, summary.failed) == (1000, 599, 10)
    assert output.read_bytes() == reference
    assert sorted(path.name for path in output.parent.iterdir()) == ["out.jsonl", "reference.jsonl"]


@pytest.mark.parametrize(
    ("factor", "records", "resumed"),
    [(3, RECORDS, 0), (2, RECORDS[:100] + RECORDS[200:], 100), (2, RECORDS[:10], 10)],
    ids=["other options", "other input", "less input"],
)
def test_a_rerun_never_mixes_in_other_results(killed_run, factor, records, resumed):
    output, _ = killed_run
    assert run(Doubler(factor=factor), [records], output).resumed == resumed
    run(Doubler(factor=factor), [records], fresh_output := output.with_name("fresh_output.jsonl"))
    assert output.read_bytes() == fresh_output.read_bytes()


def test_an_unexpected_failure_is_retried(tmp_path):
    records = [{"id": 1}, {"id": "a bug"}, {"id": 3}]
    with pytest.raises(UnavailableError):
        run(Doubler(abort_id=3), [records], tmp_path / "out.jsonl")
    assert run(Doubler(), [records], tmp_path / "out.jsonl").resumed == 1


def test_replaced_audio_is_recomputed(tmp_path):
    (audio := tmp_path / "a.wav").write_bytes(b"one")
    records = [{"id": 1}, {"id": 2, "audio": str(audio)}, {"id": 3}]
    with pytest.raises(UnavailableError):
        run(Doubler(abort_id=3), [records], tmp_path / "out.jsonl")
    audio.write_bytes(b"another")
    assert run(Doubler(), [records], tmp_path / "out.jsonl").resumed == 1


@given(st.lists(st.integers(0, 9)), st.integers(1, 5))
def test_shards_cover_each_record_once(sizes, shards):
    numbers = count()
    chunks = [list(islice(numbers, size)) for size in sizes]
    for index in range(shards):
        selected = [number for chunk in Shard(index, shards).select(chunks) for number in chunk]
        assert selected == list(range(index, sum(sizes), shards))


@pytest.mark.parametrize("text", ["4/4", "1", "-1/2", "0/0", "a/b"])
def test_an_invalid_shard_is_a_usage_error(text):
    with pytest.raises(UsageError):
        Shard.parse(text)


def test_batches_hold_similar_lengths_and_overlap_the_reading():
    batches, all_read = [], threading.Event()

    def run_model(items):
        assert all_read.wait(30)  # the rest are submitted while the first batch runs
        batches.append(list(items))
        return [-item for item in items]

    def generate_items():
        yield from [10, 1, 11, 2, 12, 1, 10]
        all_read.set()

    assert list(Batcher(run_model, float, max_padded_length=36).map(generate_items())) == [
        -10,
        -1,
        -11,
        -2,
        -12,
        -1,
        -10,
    ]
    assert all(max(batch) * len(batch) <= 36 for batch in batches)
    assert len(batches) <= 4
    assert any({1, 2} <= set(batch) for batch in batches)


def test_a_failing_batch_is_bisected_to_the_failing_item():
    queued = threading.Event()

    def run_model(items):
        assert queued.wait(30)
        if len(items) > 2 or 0 in items:
            raise MemoryError
        return items

    def generate_items():
        yield from [1, 2, 3, 4, 5, 6, 0]
        queued.set()

    results = Batcher(run_model, lambda _: 1, max_padded_length=100).map(generate_items())
    assert list(islice(results, 6)) == [1, 2, 3, 4, 5, 6]
    with pytest.raises(MemoryError):
        next(results)
