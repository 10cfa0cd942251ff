import json
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

from lemas_tools.errors import UnavailableError

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, which the tests of it and their children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

LEMAS = [sys.executable, "-m", "lemas_cli"]


def as_jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def parse_jsonl(text):
    return [json.loads(line) for line in text.split("\n") if line]


def run_lemas(*arguments, stdin="", cwd=None, env=None, expected_status=0):
    """Run the real command. `stdin` is text or a list of records."""
    result = subprocess.run(
        [*LEMAS, *map(str, arguments)],
        input=stdin if isinstance(stdin, str) else as_jsonl(stdin),
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | (env or {}),
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == expected_status, result.stderr
    return result


def load_or_skip(load, *arguments, **options):
    """Return `load(*arguments, **options)`, or skip the test if the weights cannot be downloaded."""
    try:
        return load(*arguments, **options)
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def tiny_mms(tmp_path_factory):
    from support.standins.speech import write_tiny_mms

    return write_tiny_mms(tmp_path_factory.mktemp("mms"))
