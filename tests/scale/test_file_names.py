"""The names of generated files, however a run is divided."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from lemas_tools import read_records, write_records
from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.records.read import Source
from lemas_tools.runner import subdirectories
from lemas_tools.runner.run import Shard, run
from lemas_tools.runner.workers import Workers
from lemas_tools.stages.export import export_records
from tests.scale.stages import SubtitleWriter

EDGE_CASE_RECORDS = [
    *(
        {"id": name, "text": f"for {name}"}
        for name in ("a", "../x", "/etc/x", "..", "A", "a", "b" * 999, 7, "7")
    ),
    *[{"text": "no id"}] * 3,
]
PLAIN_RECORDS = [{"id": f"n{number}", "text": str(number)} for number in range(30)]
FILES_FOR_TEN_FLAT = subdirectories.MAX_FLAT_FILE_COUNT // 10


def get_relative_paths(records, directory):
    return {record["id"]: Path(record["subtitles"]).relative_to(directory) for record in records}


def test_unsafe_ids_stay_in_the_directory_and_a_duplicate_never_replaces_a_file(tmp_path):
    results = list(SubtitleWriter(tmp_path / "out")(EDGE_CASE_RECORDS))
    duplicates = [(result["id"], result["error"]["code"]) for result in results if "error" in result]
    assert duplicates == [("A", "duplicate_id"), ("a", "duplicate_id"), ("7", "duplicate_id")]
    expected_files = {
        Path(result["subtitles"]): result["text"] for result in results if "error" not in result
    }
    assert {path: path.read_text() for path in tmp_path.glob("out/*.srt")} == expected_files and len(
        expected_files
    ) == 9
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@pytest.mark.parametrize("files_per_record", [1, FILES_FOR_TEN_FLAT], ids=["small", "large"])
def test_shards_and_jobs_give_the_records_and_files_of_one_process(tmp_path, files_per_record):
    write_records(EDGE_CASE_RECORDS + PLAIN_RECORDS, manifest := tmp_path / "in.jsonl")
    directory, output = tmp_path / "out", tmp_path / "out.jsonl"

    def run_stage(workers, shard=None):
        with workers.start(SubtitleWriter, directory, files_per_record) as stage:
            run(stage, Source([manifest]), output, shard)
        return list(read_records(output))

    def pop_files():
        files = {path: path.read_text() for path in directory.rglob("*.srt")}
        shutil.rmtree(directory)
        return files

    expected, files = run_stage(Workers()), pop_files()
    assert (run_stage(Workers(jobs=2)), pop_files()) == (expected, files)
    for index in (2, 1, 0):
        assert run_stage(Workers(), Shard(index, 3)) == expected[index::3]
    assert pop_files() == files


def test_a_large_input_goes_in_subdirectories_whatever_its_order(tmp_path):
    forward = get_relative_paths(SubtitleWriter(tmp_path, FILES_FOR_TEN_FLAT)(PLAIN_RECORDS), tmp_path)
    assert (
        get_relative_paths(SubtitleWriter(tmp_path, FILES_FOR_TEN_FLAT)(PLAIN_RECORDS[::-1]), tmp_path)
        == forward
    )
    assert {len(path.parts) for path in forward.values()} == {2}
    assert get_relative_paths(SubtitleWriter(tmp_path, FILES_FOR_TEN_FLAT)(PLAIN_RECORDS[:10]), tmp_path)[
        "n9"
    ] == Path("n9.srt")


def test_a_stream_goes_in_subdirectories_after_the_flat_limit(tmp_path):
    paths = get_relative_paths(
        SubtitleWriter(tmp_path, FILES_FOR_TEN_FLAT)(iter(PLAIN_RECORDS)), tmp_path
    ).values()
    assert [len(path.parts) for path in paths] == [1] * 10 + [2] * 20


def test_many_small_runs_do_not_fill_a_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(subdirectories, "_FULL_DIRECTORY_FILE_COUNT", 12)
    for start in range(0, 30, 5):
        list(SubtitleWriter(tmp_path)(PLAIN_RECORDS[start : start + 5]))
    assert (len(list(tmp_path.glob("*.srt"))), len(list(tmp_path.glob("*/*.srt")))) == (15, 15)


def test_subdirectories_fill_evenly():
    sizes = Counter(
        subdirectories.get_output_directory(Path(), f"book-{number:07}", True).name
        for number in range(80_000)
    )
    assert len(sizes) == 4096 and max(sizes.values()) < 50


@pytest.mark.parametrize(("format_name", "suffix"), [("clips", "wav"), ("srt", "srt")])
def test_export_uses_subdirectories_too(tmp_path, monkeypatch, format_name, suffix):
    monkeypatch.setattr(subdirectories, "MAX_FLAT_FILE_COUNT", 2)
    records = [{"id": name, "audio": str(tmp_path / f"{name}.wav"), "text": "so"} for name in "abc"]
    for record in records:
        write_audio(record["audio"], Audio(np.zeros((800, 1), np.float32), 8000))
    export_records(records, format_name, folder=tmp_path / "out")
    assert len(list(tmp_path.glob(f"out/*/*.{suffix}"))) == 3
