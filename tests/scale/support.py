import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


def wait_until(condition, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_running(pid):
    """A terminated orphan process remains a zombie if init does not reap it, as in many containers."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def read_event_log(path):
    """Return (record id, pid) for each time that `ScriptedStage` started a record."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def run_in_namespace(flags, setup_command, script, **options):
    """Run a bash script in new Linux namespaces, or skip the test if they are unavailable."""
    command = ["unshare", "--map-root-user", *flags, "bash", "-ec"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*command, setup_command], capture_output=True, **options).returncode
    ):
        pytest.skip(f"needs `unshare {' '.join(flags)}` and, inside it, `{setup_command}`")
    env = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    return subprocess.run(
        [*command, f"{setup_command}\n{script}"], capture_output=True, text=True, env=env, **options
    )
