"""The lock file, and `make install` with a stand-in for the interpreter."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]

# Acts as Python 9.1, and as the python and uv of the environment that it creates.
FAKE_PYTHON = """#!/bin/sh
case "$1 $2" in
    "-c "*) echo 9.1 ;;
    "-m venv") rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python; cp "$0" .venv/bin/uv ;;
    "pip install") echo "$*" >> installs.log; [ ! -e fail ] ;;
esac
"""


def write_executable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    """Its PATH starts with a pyenv shim for a version that is not installed."""
    (tmp_path / "scripts").mkdir()
    for name in ("Makefile", "scripts/install.sh", "requirements.lock", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / ".python-version").write_text("9.1\n")
    write_executable(tmp_path / "shims/python9.1", "#!/bin/sh\necho 'pyenv: not found' >&2; exit 127\n")
    write_executable(tmp_path / "bin/python9.1", FAKE_PYTHON)
    return tmp_path


def run_install(checkout, *variables):
    environment = {"PATH": f"{checkout}/.venv/bin:{checkout}/shims:{checkout}/bin:/usr/bin:/bin"}
    command = [shutil.which("make"), "install", *variables]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def count_installs(checkout):
    return (checkout / "installs.log").read_text().count("--requirements requirements.lock")


def test_the_lock_file_pins_every_requirement_and_names_no_index():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w-]+==[\w.]+( ; .*)?", line)] == []
    versions = dict(line.partition(" ;")[0].split("==") for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run `make lock`"


@pytest.mark.parametrize("changed_file", ["requirements.lock", "pyproject.toml", ".python-version"])
def test_the_environment_is_rebuilt_only_when_an_input_changes(checkout, changed_file):
    assert run_install(checkout).returncode == 0
    (checkout / changed_file).touch()
    assert run_install(checkout).returncode == 0 and count_installs(checkout) == 1
    with (checkout / changed_file).open("a") as file:
        file.write("\n")
    assert run_install(checkout).returncode == 0 and count_installs(checkout) == 2


def test_a_failed_install_or_a_deleted_interpreter_is_repaired(checkout):
    (checkout / "fail").touch()
    assert run_install(checkout).returncode != 0
    (checkout / "fail").unlink()
    assert run_install(checkout).returncode == 0 and count_installs(checkout) == 2
    (checkout / ".venv/bin/python").unlink()
    assert run_install(checkout).returncode == 0 and count_installs(checkout) == 3


def test_a_missing_interpreter_is_reported_with_a_hint(checkout):
    interpreter = (checkout / "bin/python9.1").rename(checkout / "custom python")
    result = run_install(checkout)
    assert result.returncode != 0 and not (checkout / ".venv").exists()
    assert "needs Python 9.1" in result.stderr and "PYTHON=/path/to/python9.1" in result.stderr
    assert "PYTHON=python3 does not run it" in run_install(checkout, "PYTHON=python3").stderr
    assert run_install(checkout, f"PYTHON={interpreter}").returncode == 0
