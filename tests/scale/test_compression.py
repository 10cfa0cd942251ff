import gzip
import io
import subprocess
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools import read_records, write_records
from lemas_tools.compression import open_decompressed
from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.records.read import Source
from lemas_tools.runner.run import run
from tests.conftest import LEMAS, as_jsonl, parse_jsonl, run_lemas
from tests.scale.stages import ScriptedStage

RECORDS = [{"id": number, "text": f"línea {number**3}"} for number in range(400)]
each_format = pytest.mark.parametrize("suffix", [".gz", ".zst"])


@pytest.fixture(scope="module", params=[".gz", ".zst"])
def compressed_bytes(request, tmp_path_factory):
    write_records(RECORDS, path := tmp_path_factory.mktemp("packed") / f"a.jsonl{request.param}")
    return path.read_bytes()


def decompress_bytes(content):
    with open_decompressed(io.BufferedReader(io.BytesIO(content)), "a.jsonl.gz") as file:
        return file.read()


@pytest.mark.parametrize(("suffix", "start"), [(".gz", b"\x1f\x8b"), (".ZST", b"\x28\xb5\x2f\xfd")])
@pytest.mark.parametrize("records", [RECORDS, []], ids=["some", "none"])
def test_records_survive_compression_and_cat(tmp_path, suffix, start, records):
    write_records(records, path := tmp_path / f"a.jsonl{suffix}")
    assert path.read_bytes().startswith(start) and path.stat().st_size < 5000
    (tmp_path / "misnamed.jsonl").write_bytes(2 * path.read_bytes())
    assert list(read_records(path, tmp_path / "misnamed.jsonl")) == 3 * records


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_manifest_is_detected(compressed_bytes, fraction):
    with pytest.raises(UsageError, match="cut short"):
        decompress_bytes(compressed_bytes[: int(fraction * len(compressed_bytes))])


@given(st.floats(0.02, 1, exclude_max=True))
def test_a_changed_byte_is_noticed(compressed_bytes, fraction):
    offset = int(fraction * len(compressed_bytes))
    with pytest.raises(UsageError, match=r"damaged|cut short"):
        decompress_bytes(
            compressed_bytes[:offset]
            + bytes([compressed_bytes[offset] ^ 0xFF])
            + compressed_bytes[offset + 1 :]
        )


@each_format
def test_a_compressed_output_resumes_to_the_same_bytes(tmp_path, suffix):
    output, reference = tmp_path / f"out.jsonl{suffix}", tmp_path / f"reference.jsonl{suffix}"
    with pytest.raises(UnavailableError):
        run(ScriptedStage(1), [[*RECORDS[:300], {"action": "abort"}]], output)
    assert not output.exists()
    assert run(ScriptedStage(), [RECORDS], output).resumed == 300
    run(ScriptedStage(), [RECORDS], reference)
    assert output.read_bytes() == reference.read_bytes()
    assert list(read_records(output)) == list(ScriptedStage()(RECORDS))
    assert sorted(tmp_path.iterdir()) == [output, reference]


def test_a_directory_of_shards_reads_as_one_manifest(tmp_path):
    for number in range(40):
        suffix = ("", ".gz", ".zst")[number % 3]
        write_records(RECORDS[10 * number :][:10], tmp_path / f"{number:02}.jsonl{suffix}")
    (tmp_path / "40.jsonl.partial").write_text("{")
    assert list(chain.from_iterable(source := Source([tmp_path]))) == RECORDS
    assert 300 < source.estimate_count() < 500
    assert (
        "already an input"
        in run_lemas("eval", tmp_path, "-o", tmp_path / "00.jsonl", expected_status=2).stderr
    )
    (tmp_path / "a.wav").touch()
    assert [record["id"] for record in read_records(tmp_path)] == ["a"]


def test_the_command_reads_a_compressed_pipe_and_writes_nothing_for_a_truncated_one(tmp_path):
    (tmp_path / "in").write_bytes(content := gzip.compress(as_jsonl(RECORDS).encode()))
    (tmp_path / "cut").write_bytes(content[:-20])
    for name, status in (("cut", 2), ("in", 0)):
        with (tmp_path / name).open("rb") as file:
            command = [*LEMAS, "filter", "--no-defaults", "-o", tmp_path / "out.jsonl.gz"]
            result = subprocess.run(command, stdin=file, capture_output=True, text=True)
        assert (result.returncode, "stdin is cut short" in result.stderr) == (status, bool(status))
        assert (tmp_path / "out.jsonl.gz").exists() == (not status)
    assert parse_jsonl(gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).decode()) == RECORDS
