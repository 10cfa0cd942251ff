"""Run by test_ray.py inside a network namespace: starts a real cluster and runs stages on it."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from threading import Thread

from lemas_tools.runner.run import run
from lemas_tools.runner.workers import Workers
from tests.conftest import as_jsonl, run_lemas
from tests.scale.stages import ScriptedStage
from tests.scale.support import is_running, read_event_log, wait_until

ADDRESS = "127.0.0.1:6379"
RECORDS = [{"id": number} for number in range(400)]
EVAL_RECORDS = [
    {"id": n, "lang": "en", "text": "so be it", "hyp": "so be" + " it" * (n % 3)} for n in range(20)
]


def start_cluster(temp_directory):
    assert "lo" in (names := [name for _, name in socket.if_nameindex()])
    assert not Path("/proc/net/route").read_text().splitlines()[1:], f"not confined to loopback: {names}"
    options = "--head --num-cpus=2 --num-gpus=0 --include-dashboard=false --disable-usage-stats"
    options += f" --node-ip-address=127.0.0.1 --object-store-memory=100000000 --temp-dir={temp_directory}"
    subprocess.run([sys.executable, "-m", "ray.scripts.scripts", "start", *options.split()], check=True)


def kill_worker(event_log):
    wait_until(lambda: len(read_event_log(event_log)) > 100)
    os.kill(read_event_log(event_log)[-1][1], signal.SIGKILL)


def main():
    logging.basicConfig()
    event_log = Path("event_log")
    Thread(target=kill_worker, args=[event_log], daemon=True).start()
    with Workers(jobs=2, ray=ADDRESS).start(ScriptedStage, seconds=0.02, event_log=event_log) as stage:
        run(stage, [RECORDS], Path("out.jsonl"))
    wait_until(lambda: not any(map(is_running, {pid for _, pid in read_event_log(event_log)})))
    Path("in.jsonl").write_text(as_jsonl(EVAL_RECORDS))
    assert "cannot join" in run_lemas("eval", "in.jsonl", "--ray", "127.0.0.1:1", expected_status=3).stderr
    run_lemas("eval", "in.jsonl", "--ray", ADDRESS, "-o", "scored.jsonl", "--summary", "summary.json")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short_directory:
        start_cluster(short_directory)  # socket paths have a length limit
        main()
