"""Ray probes external addresses at start-up, so it runs only in a loopback-only network namespace."""

import json
import secrets
import shlex
import sys
from collections import Counter
from importlib.util import find_spec

import pytest

from lemas_tools import Eval, read_records
from lemas_tools.runner.placement import allocate_resources
from tests.scale.on_ray import EVAL_RECORDS, RECORDS
from tests.scale.stages import ScriptedStage
from tests.scale.support import read_event_log, run_in_namespace


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
def test_a_cluster_gives_the_records_of_one_process_though_a_worker_is_killed(tmp_path):
    # The cluster's processes end with their namespace, whatever happens to the test.
    flags = ["--net", "--pid", "--kill-child", "--mount-proc"]
    variables = f"RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token RAY_AUTH_TOKEN={secrets.token_hex(32)}"
    script = f"{variables} {shlex.quote(sys.executable)} -m tests.scale.on_ray; exit"
    result = run_in_namespace(flags, "ip link set lo up", script, cwd=tmp_path, timeout=600)
    assert result.returncode == 0, result.stderr
    assert "a worker died" in result.stderr
    assert list(read_records(tmp_path / "out.jsonl")) == list(ScriptedStage()(RECORDS))
    start_counts = Counter(number for number, _ in read_event_log(tmp_path / "event_log"))
    assert len(RECORDS) < start_counts.total() <= len(RECORDS) + 6  # only the dead worker's jobs repeat

    local_stage = Eval()
    assert list(read_records(tmp_path / "scored.jsonl")) == list(local_stage(EVAL_RECORDS))
    assert json.loads((tmp_path / "summary.json").read_text()) == json.loads(
        json.dumps(local_stage.summary())
    )


CPUS = [{"CPU": 16}, {"CPU": 10}, {"memory": 1}]
MIXED = [{"CPU": 8}, {"CPU": 96, "GPU": 8}, {"CPU": 16, "GPU": 2}]


@pytest.mark.parametrize(
    ("nodes", "jobs", "device", "actor_count", "cores", "gpus"),
    [
        (CPUS, None, "auto", 6, 4, 0),
        (CPUS, 2, "auto", 2, 10, 0),
        (CPUS, 52, "auto", 52, 0.5, 0),
        (MIXED, None, "auto", 10, 8, 1),
        (MIXED, 30, "cuda", 30, 2, 0.333),
        (MIXED, None, "cpu", 30, 4, 0),
        (CPUS, 3, "cuda", 3, 1, 1),
    ],
)
def test_actors_fill_the_cluster_and_all_fit(nodes, jobs, device, actor_count, cores, gpus):
    assert allocate_resources(nodes, jobs, device) == (actor_count, {"num_cpus": cores, "num_gpus": gpus})
