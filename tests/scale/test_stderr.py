"""What reaches stderr: tracebacks only under `--debug`, and progress bars only on a terminal."""

import logging
import subprocess
import sys
from io import StringIO

import pytest
import typer

from lemas_cli.main import COMMAND_MODULES, app
from lemas_tools.runner.progress import create_progress_bar
from tests.conftest import parse_jsonl
from tests.scale.support import REPOSITORY


def run_buggy_command(*arguments):
    script = "from tests.scale.buggy_command import run_command; run_command()"
    command = [sys.executable, "-c", script, "filter", "--quiet", *arguments]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    return result


@pytest.mark.parametrize("name", COMMAND_MODULES)
def test_every_command_has_the_debug_option(name):
    command = typer.main.get_command(app).get_command(None, name)
    for owner in (command, *getattr(command, "commands", {}).values()):
        assert [parameter.opts for parameter in owner.params].count(["--debug"]) == 1


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_bug_in_a_record_has_a_traceback_only_with_debug(jobs):
    plain, debug = run_buggy_command("--jobs", jobs), run_buggy_command("--jobs", jobs, "--debug")
    [line] = plain.stderr.splitlines()
    assert "bad: KeyError: 'typo'" in line and "--debug" in line
    assert "Traceback" in debug.stderr and "in raise_bug" in debug.stderr
    assert debug.stdout == plain.stdout
    assert ["error" in record for record in parse_jsonl(plain.stdout)] == [True, False]


@pytest.mark.parametrize(("jobs", "kind"), [("1", "key"), ("1", "eof"), ("2", "key"), ("2", "unpicklable")])
def test_a_bug_outside_any_record_has_a_traceback_only_with_debug(jobs, kind):
    arguments = "--jobs", jobs, "--load-error", kind
    [line] = run_buggy_command(*arguments).stderr.splitlines()
    assert line.startswith("lemas filter: ") and "typo" in line and "--debug" in line
    assert "in raise_bug" in run_buggy_command(*arguments, "--debug").stderr


@pytest.mark.parametrize(
    ("is_terminal", "log_level", "expected_visible"),
    [(True, logging.INFO, True), (False, logging.INFO, False), (True, logging.WARNING, False)],
)
def test_a_progress_bar_needs_a_terminal(monkeypatch, caplog, is_terminal, log_level, expected_visible):
    stderr = StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    caplog.set_level(log_level, "lemas_tools")
    with create_progress_bar("align", 10, "records") as bar:
        bar.refresh()
    assert bool(stderr.getvalue()) == expected_visible
