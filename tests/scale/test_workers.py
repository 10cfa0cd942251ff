import os
import sys
from itertools import count, islice
from types import SimpleNamespace

import pytest

from lemas_tools import Eval, Filter
from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.runner import pool, processes
from lemas_tools.runner.run import run
from lemas_tools.runner.stage import Stage
from lemas_tools.runner.workers import Workers
from tests.scale.stages import CrashOnLoadStage, InconsistentStage, ScriptedStage

RECORDS = [{"id": number} | ({"action": "fail"} if number % 50 == 7 else {}) for number in range(300)]


def create_records(**overrides):
    """Return RECORDS, with extra fields by id: `at40={...}`."""
    return [record | overrides.get(f"at{record['id']}", {}) for record in RECORDS]


def test_workers_give_the_records_of_one_process_and_log_each_message_once(tmp_path, caplog):
    with Workers(jobs=3).start(ScriptedStage, seconds=0.002) as stage:
        summary = run(stage, [RECORDS], tmp_path / "spread.jsonl")
    assert caplog.messages.count("the model is loaded") == 1
    assert (
        run(ScriptedStage(), [RECORDS], tmp_path / "one.jsonl").failures
        == summary.failures
        == {"scripted": 6}
    )
    assert (tmp_path / "spread.jsonl").read_bytes() == (tmp_path / "one.jsonl").read_bytes()


def test_a_run_resumes_on_other_workers(tmp_path):
    with pytest.raises(UnavailableError, match="was lost"), Workers(jobs=2).start(ScriptedStage) as stage:
        run(stage, [create_records(at200={"action": "abort"})], tmp_path / "out.jsonl")
    assert run(ScriptedStage(), [RECORDS], tmp_path / "out.jsonl").resumed == 200


def test_a_worker_death_loses_no_record(tmp_path, caplog):
    records = create_records(at100={"action": "die once", "marker_path": str(tmp_path / "marker_path")})
    with Workers(jobs=2).start(ScriptedStage) as stage:
        assert list(stage(records)) == list(ScriptedStage()(records))
    assert "a worker died (Killed" in caplog.text


def test_a_record_that_always_crashes_its_worker_fails_in_isolation():
    with Workers(jobs=2).start(ScriptedStage, seconds=0.002) as stage:
        results = list(stage(create_records(at100={"action": "die"})))
    (fatal_record,) = [record for record in results if record["id"] == 100]
    assert fatal_record["error"]["code"] == "worker_died"
    assert [record for record in results if record is not fatal_record] == [
        record for record in ScriptedStage()(RECORDS) if record["id"] != 100
    ]


def test_a_run_in_which_every_record_crashes_is_aborted(monkeypatch):
    monkeypatch.setattr(pool, "_MAX_CONSECUTIVE_FATAL_JOBS", 2)
    with (
        pytest.raises(UnavailableError, match="every record"),
        Workers(jobs=2).start(ScriptedStage, 1) as stage,
    ):
        list(stage({"action": "die"} for _ in count()))


def test_a_worker_runs_records_at_the_concurrency_of_its_stage():
    waiting = ({"id": 1, "action": "wait for batch"} for _ in count())
    with Workers(jobs=2).start(ScriptedStage, concurrency=128) as stage:
        assert len(list(islice(stage(waiting), 1000))) == 1000


def test_input_read_ahead_is_bounded():
    numbers = count()
    with Workers(jobs=2).start(ScriptedStage) as stage:
        assert len(list(islice(stage({"id": number} for number in numbers), 100))) == 100
    assert next(numbers) < 2500


def test_workers_share_the_cores_the_gpus_and_a_few_long_records(monkeypatch, capfd):
    torch = SimpleNamespace(cuda=SimpleNamespace(device_count=lambda: 3))
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,GPU-abc,7")
    monkeypatch.setattr(processes, "_count_cores", lambda: 5)
    with Workers(devices="1,2").start(ScriptedStage) as stage:
        reports = {}
        while len(reports) < 2:  # until both are up
            reports = {report["pid"]: report for report in stage([{"action": "report", "sleep": 0.2}] * 2)}
    assignments = {(report["CUDA_VISIBLE_DEVICES"], report["OMP_NUM_THREADS"]) for report in reports.values()}
    assert assignments == {("GPU-abc", "3"), ("7", "2")}
    assert not capfd.readouterr().out
    for pid in reports:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    assert processes.get_gpu_names(None) == ["4", "GPU-abc", "7"]
    with pytest.raises(UnavailableError, match="has 3"):
        processes.get_gpu_names([3])


@pytest.mark.parametrize(
    ("stage_class", "error", "cause"),
    [(CrashOnLoadStage, UnavailableError, "fewer --jobs"), (InconsistentStage, UsageError, "differ")],
)
def test_unusable_workers_abort_the_run(stage_class, error, cause):
    with pytest.raises(error, match=cause), Workers(jobs=2).start(stage_class) as stage:
        list(stage({"id": 0, "sleep": 0.01} for _ in count()))


@pytest.mark.parametrize(
    "options",
    [{"jobs": 0}, {"devices": "0;1"}, {"devices": ""}, {"devices": [-1]}, {"devices": "0", "ray": "auto"}],
)
def test_invalid_worker_options_are_usage_errors(options):
    with pytest.raises(UsageError):
        Workers(**options)


def test_a_stage_from_a_script_or_notebook_can_be_distributed():
    class LocalStage(Stage):
        name = "local"

        def apply(self, record):
            return [record | {"pid": os.getpid()}]

    with Workers(jobs=2).start(LocalStage) as stage:
        assert next(stage([{}]))["pid"] != os.getpid()


def test_filter_still_sees_every_duplicate():
    with Workers(jobs=2).start(Filter, unique="text", defaults=False) as stage:
        assert len(list(stage({"text": str(number % 5)} for number in range(100)))) == 5


def test_eval_summarizes_what_the_workers_scored():
    records = [
        {"id": n, "lang": "en", "text": "so be it", "hyp": "so be" + " it" * (n % 3)} for n in range(30)
    ]
    local_stage, watched = Eval("wer", require="wer<0.1"), []
    with Workers(jobs=2).start(Eval, "wer", require="wer<0.1", watch=watched.append) as stage:
        assert list(stage(records)) == list(local_stage(records)) == watched
    assert stage.summary() == local_stage.summary()


@pytest.mark.parametrize(
    ("max_jobs", "gpu_gigabytes", "core_count", "jobs", "expected_count"),
    [
        (1, [80, 80], 32, None, 2),
        (4, [80, 80], 32, None, 8),
        (4, [80, 24], 32, None, 4),  # limited by the smallest GPU
        (4, [8, 8], 32, None, 2),
        (4, [80, 80], 12, None, 6),  # limited by the cores
        (4, [80, 80], 1, None, 2),
        (4, [80, 80], 32, 3, 3),
    ],
)
def test_default_worker_count_of_devices(
    monkeypatch, max_jobs, gpu_gigabytes, core_count, jobs, expected_count
):
    cuda = SimpleNamespace(
        device_count=lambda: len(gpu_gigabytes),
        get_device_properties=lambda index: SimpleNamespace(total_memory=gpu_gigabytes[index] << 30),
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(processes, "_count_cores", lambda: core_count)
    monkeypatch.setattr(ScriptedStage, "max_jobs_per_gpu", max_jobs)
    assigned_gpus = []

    def create_pool(launchers, _get_profile):
        assigned_gpus.extend(launcher.args[1]["CUDA_VISIBLE_DEVICES"] for launcher in launchers)
        raise InterruptedError  # before any process starts

    monkeypatch.setattr(pool.WorkerPool, "__init__", lambda _, *arguments: create_pool(*arguments))
    with pytest.raises(InterruptedError), Workers(jobs, devices="all").start(ScriptedStage):
        pass
    assert assigned_gpus == [str(index % 2) for index in range(expected_count)]


def test_a_custom_resume_check_runs_in_a_worker():
    main_pid = os.getpid()

    class CustomResume(ScriptedStage):
        def resume(self, record, outcome):
            return os.getpid() == main_pid

    with Workers(jobs=2).start(CustomResume) as stage:
        assert not stage.resume({}, [])
