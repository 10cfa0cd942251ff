"""The overwrite policy for derived file names, on a stage without a model."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.files import open_atomic_file, provenance
from lemas_tools.files.provenance import ProvenanceEntry, read_entry, write_entry
from lemas_tools.records.read import Source
from lemas_tools.records.write import write_records
from lemas_tools.runner.destination import Destination, WritingStage
from lemas_tools.runner.run import run
from lemas_tools.runner.workers import Workers


class TextWriter(WritingStage):
    """Writes `text` to ID.srt. `during_work` runs between the reservation and the write."""

    name = "text-writer"

    def __init__(self, directory, force=False, during_work=None):
        super().__init__(Destination.from_options(directory, force=force))
        self.during_work = during_work or (lambda: None)

    def get_resume_key(self):
        return {}

    def make(self, record):
        path = self.destination.allocate_path(record, ".srt")
        self.during_work()
        with open_atomic_file(path) as file:
            file.write(record["text"].encode())
        return [record | {"subtitles": str(path)}]


def create_record(audio_path, content=b"first recording", text="first"):
    audio_path.parent.mkdir(parents=True, exist_ok=True)
    audio_path.write_bytes(content)
    return {"id": "01", "audio": str(audio_path), "text": text}


def get_error_code(stage, record):
    (result,) = stage([record])
    return result.get("error", {}).get("code")


@pytest.fixture
def record(tmp_path):
    """Already written once, to project/out/01.srt."""
    record = create_record(tmp_path / "project/a/01.wav")
    assert get_error_code(TextWriter(tmp_path / "project/out"), record) is None
    return record


@pytest.fixture
def output(record, tmp_path):
    return tmp_path / "project/out/01.srt"


def test_a_rerun_replaces_its_previous_output_and_keeps_the_mode(record, output):
    output.chmod(0o640)
    assert get_error_code(TextWriter(output.parent), record | {"text": "second"}) is None
    assert (output.read_text(), output.stat().st_mode & 0o777) == ("second", 0o640)


@pytest.mark.parametrize("conflict", ["edited", "other source", "other offset", "unlisted"])
def test_a_conflict_is_refused_before_the_work_unless_forced(record, output, tmp_path, conflict):
    if conflict == "edited":
        status = output.stat()
        output.write_text("fixed")  # the same size and time
        os.utime(output, ns=(status.st_atime_ns, status.st_mtime_ns))
    elif conflict == "other source":
        record = create_record(tmp_path / "project/b/01.wav", b"other recording")
    elif conflict == "other offset":
        record |= {"offset": 5}
    else:
        (output.parent / provenance.INDEX_NAME).unlink()
    record, old_text = record | {"text": "second"}, output.read_text()
    assert get_error_code(TextWriter(output.parent, during_work=pytest.fail), record) == "would_overwrite"
    assert output.read_text() == old_text
    assert get_error_code(TextWriter(output.parent, force=True), record) is None
    assert output.read_text() == "second"
    assert get_error_code(TextWriter(output.parent), record | {"text": "third"}) is None


def test_force_does_not_replace_an_input(record, output):
    for fields in ({"subtitles": str(output)}, {"ref": {"subtitles": str(output)}}):
        assert get_error_code(TextWriter(output.parent, force=True), record | fields) == "would_overwrite"


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    output = tmp_path / "01.srt"
    stage = TextWriter(tmp_path, during_work=lambda: output.write_text("by the user"))
    assert get_error_code(stage, create_record(tmp_path / "01.wav")) == "would_overwrite"
    assert output.read_text() == "by the user" and not list(tmp_path.glob("*.partial"))


def test_provenance_survives_copying_the_output_directory(record, output, tmp_path):
    copy = shutil.copytree(output.parent, tmp_path / "copy", copy_function=shutil.copyfile)
    other_record = create_record(tmp_path / "b/01.wav", b"other recording", "other")
    assert get_error_code(TextWriter(copy), other_record) == "would_overwrite"
    assert get_error_code(TextWriter(copy), record | {"text": "second"}) is None


def test_a_source_revised_in_a_moved_project_is_the_same_source(record, tmp_path):
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    revised = create_record(moved / "a/01.wav", b"a new master", "second")
    assert get_error_code(TextWriter(moved / "out"), revised) is None


def test_a_kill_between_the_index_and_the_rename_blocks_no_rerun(record, output):
    with patch.object(Path, "replace", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        list(TextWriter(output.parent)([record | {"text": "second"}]))
    assert output.read_text() == "first"
    assert get_error_code(TextWriter(output.parent), record | {"text": "third"}) is None


@pytest.mark.parametrize("job_count", [1, 2])
def test_a_line_belongs_to_its_manifest(tmp_path, job_count):
    with Workers(job_count).start(TextWriter, tmp_path / "out") as stage:
        write_records([{"id": "1", "text": "first"}], tmp_path / "a.jsonl")
        assert not run(stage, Source([tmp_path / "a.jsonl"]), os.devnull).failed

    def count_failures(name, text):
        write_records([{"id": "1", "text": text}], tmp_path / name)
        return run(TextWriter(tmp_path / "out"), Source([tmp_path / name]), os.devnull).failed

    assert (count_failures("a.jsonl", "revised"), count_failures("b.jsonl", "other")) == (0, 1)
    assert (tmp_path / "out/1.srt").read_text() == "revised"


def test_separate_calls_may_reuse_an_id_and_lose_nothing(tmp_path):
    stage = TextWriter(tmp_path)
    texts = ["Hello.", "Good bye.", "Hello.", "Good bye."]
    paths = [Path(next(stage([{"id": "reply", "text": text}]))["subtitles"]) for text in texts]
    assert [path.read_text() for path in paths] == texts
    assert paths[0] == tmp_path / "reply.srt" and len(set(paths)) == 2
    _, duplicate = stage([{"id": "reply", "text": "Hello."}] * 2)
    assert duplicate["error"]["code"] == "duplicate_id"


def create_entry(number):
    return ProvenanceEntry(b"location", b"content!", number.to_bytes(16), bytes(16))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 80), st.integers(0, 2**64)), min_size=40, max_size=120))
def test_the_index_behaves_as_a_dictionary(tmp_path_factory, updates):
    directory = tmp_path_factory.mktemp("index")
    for name, value in updates:
        write_entry(directory / str(name), create_entry(value))
    expected = {name: create_entry(value) for name, value in updates}
    assert [read_entry(directory / str(name)) for name in range(81)] == list(map(expected.get, range(81)))


def test_concurrent_writers_lose_no_entry_and_a_lookup_reads_few_buckets(tmp_path):
    paths = [tmp_path / f"{number}.wav" for number in range(3000)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_entry, paths, map(create_entry, range(3000))))
    with patch.object(os, "pread", wraps=os.pread) as pread:
        assert list(map(read_entry, paths)) == list(map(create_entry, range(3000)))
    assert pread.call_count < 10 * len(paths)
    assert (tmp_path / provenance.INDEX_NAME).stat().st_size < 400 * len(paths)
