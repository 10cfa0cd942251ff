import pytest
from hypothesis import given

from lemas_tools.text.sentences import Break, breaks
from lemas_tools.text.tokens import tokenize
from tests.text.support import edge_case_text, languages, seeded


def find_tokens_before_break(strength, text, lang):
    tokens = tokenize(text)
    return [
        token.text
        for token, actual in zip(tokens, breaks(text, tokens, lang), strict=True)
        if actual is strength
    ]


@pytest.mark.parametrize(
    ("lang", "text", "last_words"),
    [
        ("en", "Dr. Lee met J. R. Smith. Pi is 3.14 or so! Yes", ["Smith.", "so!", "Yes"]),
        ("en", "“Stop.” He did. “Why?” she asked.", ["“Stop.”", "did.", "asked."]),
        ("en", "Figs etc. are in No. 5. So am I. Oh no. Pears etc. Go", ["5.", "I.", "no.", "etc.", "Go"]),
        ("en", "it is late. we left", ["late.", "left"]),
        ("de", "Am 3. Mai kam z. B. der 2. Zug. Er war 30. Dann", ["Zug.", "30.", "Dann"]),
        ("fr", "« Bonjour ! » M. Dupont fait 10 m. Quoi ? Rien", ["»", "m.", "?", "Rien"]),
        ("ru", "А. С. Пушкин, т. е. поэт. Да", ["поэт.", "Да"]),
        ("zh", "他说：“好。”iPhone涨了7.5%！对", ["“好。”", "7.5%！", "对"]),
        ("hi", "वह आया। ठीक", ["आया।", "ठीक"]),
    ],
)
def test_sentence_ends(lang, text, last_words):
    assert find_tokens_before_break(Break.SENTENCE, text, lang) == last_words


def test_clause_breaks():
    assert find_tokens_before_break(Break.CLAUSE, "One, two; pre- and post – 1,250: 好，的、了", "en") == [
        *["One,", "two;", "–", "1,250:", "好，", "的、"]
    ]


def test_only_a_blank_line_is_a_paragraph():
    assert find_tokens_before_break(Break.PARAGRAPH, "Title\r\n \r\nOne line\nand Dr.\n\nmore", "en") == [
        "Title",
        "Dr.",
    ]


@seeded
@given(edge_case_text, languages)
def test_one_break_per_token(text, lang):
    tokens = tokenize(text)
    actual = breaks(text, tokens, lang)
    assert len(actual) == len(tokens)
    assert actual[-1:] in ([], [Break.SENTENCE])
