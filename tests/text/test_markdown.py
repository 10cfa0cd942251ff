import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_cli.options import read_text_option
from lemas_tools.phonetics.chunks import split_sentences
from lemas_tools.phonetics.reading import read_words
from lemas_tools.text.markdown import extract_prose


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("---\ntitle: A\n---\n# News #\n\nText\n====", "News\n\nText"),
        ("+++\ntitle = 'A'\n+++\nText", "Text"),
        ("---\n\nOne\n\n---\n\nTwo", "One\n\nTwo"),
        ("See [the *docs*](a_(b).md 'T') and [this][1].\n\n[1]: http://a.b", "See the docs and this."),
        ("![A chart](chart.png)\n\nA [![badge](b.svg)](c) B", "A B"),
        ("Run `ls`:\n\n```sh\nls -l\n```\n\n    indented\n\nDone", "Run ls:\n\nDone"),
        ("1. One\n2. Two\n   - [x] Three", "One\n\nTwo\n\nThree"),
        ("> [!NOTE]\n> **Bold** ~~old~~ &amp; a\\*b[^1]", "Bold old & a*b"),
        ("| A | B |\n|---|---|\n| 1 | 2 |", "A, B\n\n1, 2"),
        ("<!-- no -->\n\n<p align='center'>Hi <img src='a.png'></p>\n\nA<br>B <b>C</b>", "Hi\n\nA\nB C"),
        ("## Title {#id}\nWait [1.5s] now", "Title\n\nWait [1.5s] now"),
    ],
)
def test_only_prose_remains(markdown, expected):
    assert extract_prose(markdown) == expected


def test_headings_and_list_items_are_sentences(tmp_path):
    for name in ("notes.MD", "notes.txt"):
        (tmp_path / name).write_text("# Shopping\n- eggs\n- milk\n")
    words = read_words(read_text_option(None, tmp_path / "notes.MD"), "en")
    assert [sentence.text for sentence in split_sentences(words, "en", 14)] == ["Shopping", "eggs", "milk"]
    assert read_text_option(None, tmp_path / "notes.txt").startswith("# Shopping")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"[]()!`*#<>|- \n", "word"])).map("".join))
def test_prose_is_never_invalid_markup(markdown):
    assert all(word.phonemes is None for word in read_words(extract_prose(markdown), "en"))
