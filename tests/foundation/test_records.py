import codecs
import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools import read_records, write_records
from lemas_tools.errors import UsageError
from lemas_tools.files import open_atomic_file, to_safe_stem
from lemas_tools.records import read
from lemas_tools.records.nesting import MAX_NESTING_DEPTH
from tests.conftest import as_jsonl, parse_jsonl

scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


class ShortReadStream(io.BytesIO):
    def __init__(self, content, step):
        super().__init__(content)
        self.step = step

    def read1(self, _size):
        return super().read1(self.step)


@given(
    st.lists(values, max_size=6),
    st.integers(1, 200),
    st.sampled_from([b"\n", b"\r\n", b"\n \n"]),
    st.booleans(),
)
def test_any_records_survive_however_they_are_saved_and_arrive(contents, step, ending, has_bom):
    records = [{"id": index, "unknown": content} for index, content in enumerate(contents)]
    saved = codecs.BOM_UTF8 * has_bom + as_jsonl(records).encode().replace(b"\n", ending).rstrip()
    assert [
        record for chunk in read.read_json_lines(ShortReadStream(saved, step), "test") for record in chunk
    ] == records


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "torn', "truncated"),
        ("7", "object"),
        ('{"a": NaN}', "NaN"),
        ('{"a":' + "[" * 99_999 + "]" * 99_999 + "}", "200 levels"),
        ('{"ref":' * 2000 + "1" + "}" * 2000, "200 levels"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_line_fails_in_isolation_and_is_quoted(tmp_path, line, cause):
    (path := tmp_path / "m.jsonl").write_text(f'{{"id": 1}}\n\n{line}\n{{"id": 2}}\n')
    first, bad, last = read_records(path)
    assert (first, last) == ({"id": 1}, {"id": 2})
    assert (bad["id"], bad["line"]) == (f"{path}:3", line)
    assert cause in bad["error"]["message"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"id": 1}\n'.encode("utf-16"), "UTF-16"), (b'[{"id": 1}]', "jq"), (b"x" * 200_000, "longer than")],
    ids=["UTF-16", "array", "endless line"],
)
def test_a_file_that_is_no_manifest_is_refused_whole(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(read, "MAX_LINE_BYTES", 100_000)
    (tmp_path / "m.jsonl").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        list(read_records(tmp_path / "m.jsonl"))


def test_a_corpus_can_be_moved(tmp_path):
    corpus_directory = tmp_path.resolve() / "old"
    record = {
        "id": "a",
        "audio": f"{corpus_directory}/audio/a.wav",
        "ref": {"f0": f"{corpus_directory}/lists/a.csv"},
        "note": "/x",
    }
    write_records([record], corpus_directory / "lists/m.jsonl")
    assert record["ref"]["f0"].startswith("/")
    (stored,) = parse_jsonl((corpus_directory / "lists/m.jsonl").read_text())
    assert stored == {"id": "a", "audio": "../audio/a.wav", "ref": {"f0": "a.csv"}, "note": "/x"}
    moved = corpus_directory.rename(corpus_directory.with_name("new"))
    (tmp_path / "link").symlink_to(moved / "lists")
    (opened,) = read_records(tmp_path / "link/m.jsonl")
    assert (opened["audio"], opened["ref"]["f0"]) == (f"{moved}/audio/a.wav", f"{moved}/lists/a.csv")


def test_a_directory_gives_its_audio_in_order(tmp_path):
    for name in ("b/2.WAV", "b/1.mp3", "a.flac", "notes.txt", "._a.flac", ".cache/x.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [record["id"] for record in read_records(tmp_path)] == ["a", "b/1", "b/2"]


@given(st.text() | st.sampled_from(["../x", "..", "-rf", "a/b", "é" * 300]))
def test_an_id_makes_a_plain_file_name(record_id):
    stem = to_safe_stem(record_id)
    assert stem and "/" not in stem and "\0" not in stem and stem[0] not in ".-"
    assert len(stem.encode()) < 200
    assert stem != to_safe_stem(record_id + "/")


def test_no_partial_file_appears_under_its_final_name(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), open_atomic_file(path) as file:
        file.write(b"half of the new")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), path.read_bytes()) == (["a.wav"], b"old")  # noqa: PTH208


def test_two_runs_cannot_write_one_file(tmp_path):
    with open_atomic_file(tmp_path / "a") as file:
        file.write(b"first")
        with pytest.raises(UsageError, match="another run"), open_atomic_file(tmp_path / "a"):
            pass
    assert (tmp_path / "a").read_bytes() == b"first"


@given(st.integers(MAX_NESTING_DEPTH - 3, MAX_NESTING_DEPTH + 3), st.randoms(), st.sampled_from(["", "1"]))
def test_the_nesting_limit_is_exact_and_ignores_brackets_in_text(depth, generator, innermost):
    text = f"[{innermost}]"
    for _ in range(depth - 2):
        text = generator.choice(["[{}]", '{{"}}]":{}}}', "[[],{}]"]).format(text)
    lines = f'{{"id":1,"a":{text}}}\n{{"id":2,"text":"{"[{" * 300}"}}\n'
    (deep, flat), *_ = read.read_json_lines(io.BytesIO(lines.encode()), "test")
    assert ("error" in deep, flat["id"]) == (depth > MAX_NESTING_DEPTH, 2)
