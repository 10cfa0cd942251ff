import pytest

from lemas_tools.errors import UsageError
from tests.formats.conftest import get_texts_or_error_codes, import_files, write_file, write_noise


def test_audio_is_paired_with_the_text_beside_it(tmp_path, caplog):
    for name in ("ann/a.wav", "ann/b.1.wav", "bob/a.flac", "bob/a.wav", "bob/c.wav"):
        write_noise(tmp_path / name)
    write_file(tmp_path / "ann/a.txt", "\ufeffOne.\r\n\r\nTwo.\r\n")
    write_file(tmp_path / "ann/b.1.lab", "three")
    write_file(tmp_path / "bob/a.TXT", "four")
    write_file(tmp_path / "bob/orphan.txt", "five")
    records = import_files(tmp_path, lang="English", speaker_from_folder=True, source="mine")
    assert get_texts_or_error_codes(records) == ["One.\n\nTwo.", "three", "four", "four", None]
    assert [record["id"] for record in records] == ["ann/a", "ann/b.1", "bob/a", "bob/a-2", "bob/c"]
    assert {(r["lang"], r["speaker"], r["source"]) for r in records} == {
        ("en", s, "mine") for s in ("ann", "bob")
    }
    assert "imported without text: 1" in caplog.text
    assert "orphan.txt" in caplog.text


@pytest.mark.parametrize("content", [b"caf\xe9", "hi".encode("utf-16-le"), "0 46797 She had your suit"])
def test_a_transcript_that_is_not_plain_text_fails_its_record(tmp_path, talk, content):
    write_file(tmp_path / "talk.txt", content)
    assert get_texts_or_error_codes(import_files(talk)) == ["bad_text"]


def test_a_directory_without_audio_is_rejected(tmp_path):
    with pytest.raises(UsageError, match="no audio"):
        import_files(tmp_path)
