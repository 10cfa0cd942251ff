import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools import read_records
from lemas_tools.records.directory import DirectoryListing
from lemas_tools.stages.import_ import import_records


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize("read", [read_records, lambda path: import_records([path])], ids=["read", "import"])
def test_links_are_followed_and_skipped_files_are_reported(tmp_path, caplog, read):
    create_files(
        tmp_path, "corpus/one/a.flac", "corpus/c.m4v", "corpus/d.xyz", "store/b.3gp", "sibling/x.wav"
    )
    links = {"two": "../store", "three": "../store", "alias": "one", "up": "..", "0.flac": "one/a.flac"}
    for name, target in links.items():
        (tmp_path / "corpus" / name).symlink_to(target)
    assert [record["id"] for record in read(tmp_path / "corpus")] == ["c", "one/a", "three/b"]
    skipped = [message.rpartition("/")[2] for message in caplog.messages if message.startswith("skipped")]
    assert sorted(skipped) == ["0.flac", "d.xyz", "up"]


DIRECTORIES = ["in", "in/a", "in/a/b", "in/.hidden", "out", "out/c"]


@given(
    st.lists(st.tuples(st.sampled_from(DIRECTORIES), st.sampled_from(DIRECTORIES), st.booleans()), max_size=6)
)
def test_each_reachable_file_is_listed_exactly_once(tmp_path_factory, links):
    root = tmp_path_factory.mktemp("tree").resolve()
    create_files(root, *(f"{name}/x.wav" for name in DIRECTORIES))
    for number, (parent, target, is_file) in enumerate(links):
        (root / parent / f"{number}.wav").symlink_to(root / target / ("x.wav" if is_file else ""))

    reachable, pending = set(), [root / "in"]
    while pending:
        if (path := pending.pop().resolve()) not in reachable:
            reachable.add(path)
            pending += path.glob("[!.]*")
    listed = [path.resolve() for path in DirectoryListing(root / "in", {".wav"}).list_files()]
    assert sorted(listed) == sorted(path for path in reachable if path.is_file())
