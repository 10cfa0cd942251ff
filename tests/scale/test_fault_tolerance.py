"""Full disks, signals and oversized input: each gives a clear error and loses no data."""

import errno
import fcntl
import os
import random
import resource
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile

from lemas_tools import read_records, write_records
from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.write import write_audio
from lemas_tools.errors import RecordError, UnavailableError, UsageError
from lemas_tools.files import open_atomic_file
from lemas_tools.runner.run import run
from tests.conftest import LEMAS, run_lemas
from tests.scale.stages import ScriptedStage
from tests.scale.support import REPOSITORY, is_running, read_event_log, run_in_namespace, wait_until

RECORDS = [{"id": number, "text": "so be it " * 9} for number in range(1500)]
NOISE = Audio(np.random.default_rng(0).uniform(-0.3, 0.3, (80_000, 1)).astype(np.float32), 16000)


@contextmanager
def start_job(directory, name, jobs):
    """Start the job in a new process group, which receives signals as it would from a terminal."""
    command = [sys.executable, "-m", "tests.scale.job", directory / "in.jsonl", directory / name, str(jobs)]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  # CI may run with it ignored
    with subprocess.Popen(
        command, cwd=REPOSITORY, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=restore
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def set_file_size_limit(size):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@pytest.mark.parametrize(("name", "jobs"), [("out.jsonl", 1), ("out.jsonl.zst", 2)])
def test_signals_at_any_moment_lose_nothing_and_leave_no_worker(tmp_path, name, jobs):
    write_records([*RECORDS, {"id": 0, "sleep": 600}], tmp_path / "in.jsonl")
    generator, event_log = random.Random(0), tmp_path / "event_log"
    for stop_signal in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        stop_count = len(read_event_log(event_log)) + generator.randrange(1, 300)
        with start_job(tmp_path, name, jobs) as process:
            wait_until(lambda: len(read_event_log(event_log)) >= min(stop_count, len(RECORDS)))  # noqa: B023
            os.killpg(process.pid, stop_signal)
            assert "Traceback" not in process.stderr.read()  # returns once the workers have closed it
        assert process.returncode and not (tmp_path / name).exists()
    assert not any(map(is_running, {pid for _, pid in read_event_log(event_log)}))
    assert run(ScriptedStage(), [RECORDS], tmp_path / name).resumed
    assert list(read_records(tmp_path / name)) == list(ScriptedStage()(RECORDS))


def test_a_busy_worker_exits_with_its_killed_parent(tmp_path):
    write_records([{"id": 1, "sleep": 600}], tmp_path / "in.jsonl")
    with start_job(tmp_path, "out.jsonl", 2):
        wait_until(lambda: read_event_log(tmp_path / "event_log"))
    wait_until(lambda: not is_running(read_event_log(tmp_path / "event_log")[0][1]), 60)


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_a_second_run_on_one_output_does_not_affect_the_first(tmp_path, name):
    def generate_chunks():
        yield RECORDS[:700]
        with pytest.raises(UsageError, match="another run is writing"):
            run(ScriptedStage(), [RECORDS[::-1]], tmp_path / name)
        yield RECORDS[700:]

    run(ScriptedStage(1), generate_chunks(), tmp_path / name)
    assert list(read_records(tmp_path / name)) == list(ScriptedStage()(RECORDS))


def test_a_run_that_starts_as_another_ends_does_not_empty_its_result(tmp_path, monkeypatch):
    (tmp_path / "a.partial").write_bytes(b"whole")
    monkeypatch.setattr(fcntl, "flock", lambda *_: (tmp_path / "a.partial").rename(tmp_path / "a"))
    with pytest.raises(UsageError, match="another run"), open_atomic_file(tmp_path / "a"):
        pass
    assert (tmp_path / "a").read_bytes() == b"whole"


def test_a_corrupted_draft_is_recomputed_from_the_corruption(tmp_path):
    with pytest.raises(UnavailableError):
        run(ScriptedStage(), [[*RECORDS, {"action": "abort"}]], tmp_path / "out.jsonl")
    draft = tmp_path / "out.jsonl.partial"
    draft.write_bytes(draft.read_bytes().replace(b'"id":700,"text":"so', b'"id":700,"text":"  '))
    assert run(ScriptedStage(), [RECORDS], tmp_path / "out.jsonl").resumed == 700


def test_a_run_that_ran_out_of_space_resumes(tmp_path):
    with set_file_size_limit(100_000), pytest.raises(OSError) as caught:
        run(ScriptedStage(), [RECORDS], tmp_path / "out.jsonl")
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(tmp_path / "out.jsonl"))
    assert run(ScriptedStage(), [RECORDS], tmp_path / "out.jsonl").resumed > 700
    assert list(read_records(tmp_path / "out.jsonl")) == list(ScriptedStage()(RECORDS))


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".m4a", ".opus"])
@pytest.mark.parametrize("missing_fraction", [1, 0.5, 0.001])
def test_audio_that_runs_out_of_space_keeps_the_old_file(tmp_path, suffix, missing_fraction):
    write_audio(path := tmp_path / f"a{suffix}", NOISE)
    old = path.read_bytes()
    with set_file_size_limit(int(len(old) * (1 - missing_fraction))), pytest.raises(OSError) as caught:
        write_audio(path, NOISE)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)


def test_a_full_disk_and_a_read_only_one_are_named(tmp_path):
    write_records(RECORDS, tmp_path / "in.jsonl")
    (tmp_path / "disk").mkdir()
    command = f"{shlex.join(LEMAS)} filter in.jsonl --no-defaults -q -o disk/out.jsonl || echo $?"
    script = f"echo old > disk/out.jsonl; {command}; mount -o remount,ro disk; {command}; ls disk; cat disk/*"
    result = run_in_namespace(["--mount"], "mount -t tmpfs -o size=64k none disk", script, cwd=tmp_path)
    assert result.stdout.split() == ["1", "1", "out.jsonl", "old"]
    assert result.stderr.splitlines() == [
        "lemas filter: disk/out.jsonl: No space left on device",
        "lemas filter: disk/out.jsonl: cannot be written (Read-only file system)",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on memory")
def test_a_gigabyte_line_is_refused_in_bounded_memory(tmp_path):
    with (tmp_path / "in.jsonl").open("wb") as file:
        file.truncate(1 << 30)
    command = f"ulimit -v 500000; {shlex.join(LEMAS)} filter in.jsonl"
    result = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, "lemas filter: in.jsonl has a line longer than 256 MB\n")


def test_an_empty_manifest_gives_an_empty_one(tmp_path):
    (tmp_path / "in.jsonl").touch()
    assert "0 in, 0 out" in run_lemas("eval", "in.jsonl", "-j", 2, "-o", "out.jsonl", cwd=tmp_path).stderr
    assert (tmp_path / "out.jsonl").read_bytes() == b""


@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.flac"])
def test_a_truncated_recording_is_detected(tmp_path, name):
    soundfile.write(path := tmp_path / name, *NOISE)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(RecordError, match=rf"{name} is truncated"):
        read_audio(path)
    assert len(read_audio(path, 0, 1).samples) == 16000


@pytest.mark.parametrize("declared_size", [0xFFFFFFFF, 0x7FFFF024, 160_044])
def test_a_streamed_or_slightly_wrong_header_is_accepted(tmp_path, declared_size):
    soundfile.write(path := tmp_path / "a.wav", *NOISE)
    path.write_bytes(b"RIFF" + declared_size.to_bytes(4, "little") + path.read_bytes()[8:])
    assert len(read_audio(path).samples) == 80_000


def test_nan_from_a_model_never_reaches_a_file(tmp_path):
    with pytest.raises(RecordError, match="NaN"):
        write_audio(tmp_path / "a.wav", Audio(NOISE.samples * np.nan, 16000))
    assert not list(tmp_path.iterdir())
